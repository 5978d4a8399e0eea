"""Deciding from their names whether directories are classes, splits or groups of recordings."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from kshw.data.examples import REJECT_PREFIX
from kshw.data.readers.entries import format_names, normalize_name
from kshw.data.readers.tree import FileTree
from kshw.errors import InputError

_SPLIT = re.compile(
    r"(?:\w+[-_ ])?(train|training|val|valid|validate|validation|dev|devel|development|test|"
    r"testing|eval|evaluation|holdout)(?:[-_ ]?(?:set|data|split|audio|files|clean|other|\d+))*",
    re.IGNORECASE,
)
_SPLITS_THAT_ARE_WORDS = ("train", "test", "valid")
_IDENTIFIER = r"(?:[-_ ]?\d+[a-z]?|[-_ ][a-z]|(?-i:(?<=[a-z])[A-Z]))"
_SPEAKER = re.compile(
    rf"(?:speaker|spkr?|talker|subject|subj|participant|actor|user|person){_IDENTIFIER}"
    r"|(?:speaker|spkr?)[-_ ]\w+",
    re.IGNORECASE,
)
_OTHER_GROUP = re.compile(
    rf"(?:fold|split|site|session|day|night|week|batch|part|take|recorder|location|station|device"
    rf"|mic|deployment){_IDENTIFIER}|(?:site|session)[-_ ]\w+"
    r"|(?:19|20)\d\d([-_]?[01]\d)[-_]?[0-3]\d",
    re.IGNORECASE,
)


def is_group_name(name: str) -> bool:
    """Whether the name is that of a fold, site, date, session or speaker, such as fold1."""
    return bool(_SPEAKER.fullmatch(name) or _OTHER_GROUP.fullmatch(name))


def is_speaker_name(name: str) -> bool:
    return bool(_SPEAKER.fullmatch(name))


def is_split_name(name: str) -> bool:
    return bool(_SPLIT.fullmatch(name))


def can_be_speaker(name: str) -> bool:
    return not (_OTHER_GROUP.fullmatch(name) or is_split_name(name))


def check_single_split(tree: FileTree) -> None:
    """Raise if the first level at which the audio files diverge contains splits."""
    parents = {tree.get_parent_names(path) for path in tree.audio_files}
    depth = count_common_levels(parents)
    names = sorted({parts[depth] for parts in parents if len(parts) > depth})
    kinds = {name: match[1].lower() for name in names if (match := _SPLIT.fullmatch(name))}
    # Classes such as toy_train and steam_train share one kind.
    if (
        len(set(kinds.values())) > 1
        or sum(name.lower().startswith(kinds[name]) for name in kinds) > 1
    ):
        directory = tree.root.joinpath(*min(parents)[:depth])
        raise InputError(
            f"{directory}: it contains the splits {format_names(kinds)}; pass one of them as DATA, "
            f"or use --label-depth {depth + 1} if they are classes"
        )


def count_common_levels(parents: set[tuple[str, ...]]) -> int:
    """The number of leading directory names that all of `parents` share."""
    levels = zip(*parents, strict=False)
    shortest = min(map(len, parents), default=0)
    return next((depth for depth, names in enumerate(levels) if len(set(names)) > 1), shortest)


def infer_label_depth(tree: FileTree) -> int:
    """The level of the class directories, from 1. Raises if the names leave it in doubt."""
    all_parents = {tree.get_parent_names(path) for path in tree.audio_files}
    depth = 0
    while True:
        children: dict[str, set[str | None]] = defaultdict(set)
        for parts in all_parents:
            is_rejected = any(name.startswith(REJECT_PREFIX) for name in parts[: depth + 1])
            if len(parts) > depth and not is_rejected:
                children[parts[depth]].add(parts[depth + 1] if len(parts) > depth + 1 else None)
        groups = sorted(filter(is_group_name, children))
        if not groups or (len(groups) == 1 and len(children) > 1):
            _check_class_level(tree.root, children, depth + 1)
            return depth + 1
        is_nested = all(None not in names for names in children.values())
        if not is_nested or (len(children) > 1 and not _find_shared_names(children)):
            raise InputError(
                f"{tree.root}: the directories {format_names(groups)} look like folds, sites or "
                "speakers, and no label file or table labels their audio; add labels, or use "
                f"--label-depth {depth + 1} if they are classes"
            )
        depth += 1


def _check_class_level(root: Path, children: dict[str, set[str | None]], depth: int) -> None:
    """`children` has the subdirectories of each candidate class, and None for its own files."""
    for name, names in children.items():
        is_word = name.lower() in _SPLITS_THAT_ARE_WORDS and names == {None}
        is_split = (match := _SPLIT.fullmatch(name)) and match.start(1) == 0
        if is_split and not (is_word and len(children) > 1):
            raise InputError(
                f"{root}: the directory {name!r} looks like a split; pass it as DATA, move it "
                f"elsewhere, or use --label-depth {depth} if it is a class"
            )
    nested = {
        name: {each for each in names if each and not (is_group_name(each) or is_split_name(each))}
        for name, names in children.items()
        if None not in names
    }
    inner_names = sorted(set().union(*nested.values()))
    if len(inner_names) > 1 and (len(children) == 1 or _find_shared_names(nested)):
        raise InputError(
            f"{root}: the classes could be {format_names(sorted(children))} or their "
            f"subdirectories {format_names(inner_names)}; select them with --label-depth {depth} "
            f"or --label-depth {depth + 1}"
        )


def _find_shared_names[Name](children: dict[str, set[Name]]) -> list[Name]:
    counts = Counter(name for names in children.values() for name in names)
    return [name for name, count in counts.items() if count > 1]


def get_directory_label(parents: tuple[str, ...], depth: int) -> str | None:
    """The name at level `depth`, unless a directory above it is a reject class."""
    rejected = (name for name in parents[: depth - 1] if name.startswith(REJECT_PREFIX))
    name = next(rejected, parents[depth - 1] if len(parents) >= depth else None)
    return name and normalize_name(name)
