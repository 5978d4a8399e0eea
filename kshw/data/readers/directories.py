"""Directories of audio, labelled by label files, a metadata table or the directory names."""

from collections import defaultdict
from dataclasses import replace
from itertools import compress
from pathlib import Path

from kshw.data.examples import REJECT_PREFIX
from kshw.data.readers import edge_impulse
from kshw.data.readers.directory_names import (
    can_be_speaker,
    check_single_split,
    count_common_levels,
    get_directory_label,
    infer_label_depth,
    is_speaker_name,
)
from kshw.data.readers.entries import Entry, Listing, format_names, normalize_name
from kshw.data.readers.manifest import METADATA_DIRECTORIES, make_entries, read_manifest
from kshw.data.readers.metadata import MetadataTable, find_conflicting_column, find_metadata_tables
from kshw.data.readers.options import ReaderOptions
from kshw.data.readers.raven import get_recording_name
from kshw.data.readers.sidecars import Sidecars, read_sidecars
from kshw.data.readers.subsets import check_unmixed_rows
from kshw.data.readers.tree import FileTree, get_parent_directory, scan_tree
from kshw.data.readers.unsupported import check_unsupported_labels
from kshw.errors import InputError

EMPTY_FILE_REASON = "an empty label file; the directory name is the label"


def read_directory(root: Path, options: ReaderOptions) -> Listing:
    """Read the labels under `root`. Every file is either used or among the skipped files."""
    tree = scan_tree(root)
    if options.label_depth is not None:
        listing, used_files = _label_by_directory(tree, options.label_depth), set[Path]()
    else:
        check_single_split(tree)
        listing, used_files = _read_edge_impulse_export(tree) or _read_labels(tree, options)
    listing.skipped_files += tree.skipped_files
    used_files |= {entry.path for entry in listing.entries}
    used_files |= {skipped.path for skipped in listing.skipped_files}
    for paths, reason in [
        (tree.audio_files, "audio without a label"),
        (tree.other_files, "not audio, and not used as a label file"),
    ]:
        for path in paths:
            if path not in used_files:
                listing.skip_file(path, reason)
    return listing


def read_recording(path: Path, options: ReaderOptions) -> Listing:
    """Read the label file beside a single recording."""
    siblings = scan_tree(path.parent, 0).other_files
    names = (path.stem.casefold(), path.name.casefold())
    label_files = [other for other in siblings if get_recording_name(other).casefold() in names]
    sidecars = read_sidecars(FileTree(path.parent, [path], label_files), options)
    if not sidecars.label_files:
        raise _make_unlabelled_error(path)
    return sidecars.listing


def list_audio_files(directory: Path) -> list[Path]:
    """The audio files at any depth."""
    return scan_tree(directory).audio_files


def _read_edge_impulse_export(tree: FileTree) -> tuple[Listing, set[Path]] | None:
    paths = [path for path in tree.other_files if path.name == edge_impulse.FILE_NAME]
    above = get_parent_directory(tree.root) / edge_impulse.FILE_NAME
    listing = Listing()
    labelled_audio: set[Path] = set()
    for path in paths or filter(Path.is_file, [above]):
        # The file at the root of an export repeats those in its subdirectories.
        part = edge_impulse.read_info_labels(path, tree.root)
        part.entries = [entry for entry in part.entries if entry.path not in labelled_audio]
        labelled_audio |= {entry.path for entry in part.entries}
        listing.add_listing(part)
    if not paths and not listing.entries:
        return None
    listed_audio = labelled_audio | {skipped.path for skipped in listing.skipped_files}
    _label_unlisted_audio(tree, listing, listed_audio, paths[0] if paths else above)
    return listing, set(paths)


def _label_unlisted_audio(
    tree: FileTree, listing: Listing, listed_audio: set[Path], label_file: Path
) -> None:
    """Audio that `label_file` omits is skipped, unless its directory is a reject class."""
    for path in tree.audio_files:
        if path not in listed_audio:
            label = get_directory_label(tree.get_parent_names(path), 1) or ""
            if label.startswith(REJECT_PREFIX):
                listing.entries.append(Entry(path, str(path), label))
            else:
                listing.skip_file(path, f"not listed in {label_file}")


def _read_labels(tree: FileTree, options: ReaderOptions) -> tuple[Listing, set[Path]]:
    """Return the listing, and the label files that it came from."""
    sidecars = read_sidecars(tree, options)
    unused_files = [path for path in tree.other_files if path not in sidecars.recognized]
    has_labels = set(sidecars.label_files.values()) != sidecars.empty_files
    if has_labels:
        listing = _label_by_sidecars(tree, sidecars)
        for path in sidecars.orphans:
            listing.skip_file(path, "a label file that matches no audio file")
        return listing, sidecars.recognized
    tables = find_metadata_tables(replace(tree, other_files=unused_files), options.columns)
    for table, _, audio_paths, _ in tables:
        check_unmixed_rows(table, compress(table.rows, audio_paths), options.columns)
    try:
        _check_no_label_files(tree, sidecars)
        listing = _label_by_directory(tree, infer_label_depth(tree))
    except InputError:
        if not tables:
            raise
        return _label_by_table(tree, tables, options)
    labels = {entry.path: entry.label for entry in listing.entries}
    for metadata in tables:
        if column := find_conflicting_column(metadata, labels, options.columns):
            if options.columns or len(set(labels.values())) == 1:
                return _label_by_table(tree, tables, options)
            raise InputError(
                f"{tree.root}: the column {column!r} of {metadata.table.path} disagrees with the "
                "directory names; pass that table as DATA, or use --label-depth 1 if the "
                "directories are the classes"
            )
        if metadata.is_in_tree:
            listing.skip_file(metadata.table.path, "the directory names are the labels")
    if not tables:
        check_unsupported_labels(unused_files, labels)
    for path in sorted(sidecars.empty_files):
        listing.skip_file(path, EMPTY_FILE_REASON)
    return listing, set()


def _check_no_label_files(tree: FileTree, sidecars: Sidecars) -> None:
    """Raise if label files, though they label nothing, show that directories are not classes."""
    for path in sidecars.orphans:
        raise InputError(
            f"{path}: this label file matches no audio file; name it after its recording, "
            "or use --label-depth 1 if the directory names are the labels"
        )
    if sidecars.empty_files and len(sidecars.label_files) == len(tree.audio_files):
        raise InputError(
            f"{tree.root}: every label file is empty: {format_names(sorted(sidecars.empty_files))}"
            "; add labels, or use --label-depth 1 if the directory names are the labels"
        )


def _label_by_table(
    tree: FileTree, tables: list[MetadataTable], options: ReaderOptions
) -> tuple[Listing, set[Path]]:
    if len(tables) > 1:
        raise InputError(
            f"{tree.root}: its audio is listed in the tables "
            f"{format_names(metadata.table.path for metadata in tables)}; pass one of them as DATA"
        )
    [(table, path_column, audio_paths, is_in_tree)] = tables
    if is_in_tree and not all(audio_paths):
        # This reports the first row whose file is missing.
        read_manifest(table, path_column, options.columns, None)
    listing = Listing(make_entries(table, audio_paths, options.columns))
    _label_unlisted_audio(tree, listing, {entry.path for entry in listing.entries}, table.path)
    return listing, {table.path}


def _label_by_directory(tree: FileTree, depth: int) -> Listing:
    entries = []
    for path in tree.audio_files:
        parents = tree.get_parent_names(path)
        if not (label := get_directory_label(parents, depth)):
            raise _make_unlabelled_error(path)
        outer_names = [] if label.startswith(REJECT_PREFIX) else parents[: depth - 1]
        speakers = [*filter(is_speaker_name, parents[depth:])][:1] or [
            *filter(can_be_speaker, outer_names)
        ]
        entries.append(Entry(path, str(path), label, speaker="/".join(speakers) or None))
    labels = {entry.label for entry in entries}
    for directory in tree.directories:
        is_class = len(tree.get_parent_names(directory)) == depth - 1
        label = get_directory_label((*tree.get_parent_names(directory), directory.name), depth)
        if is_class and label not in labels and directory.name not in METADATA_DIRECTORIES:
            raise InputError(f"{directory}: this class is empty: it contains no audio files")
    return Listing(_remove_sole_speaker(entries))


def _label_by_sidecars(tree: FileTree, sidecars: Sidecars) -> Listing:
    """A top-level directory without label files must be a reject class or evidently a class."""
    listing = sidecars.listing

    def get_class_name(path: Path) -> str:
        return get_directory_label(tree.get_parent_names(path), 1) or ""

    labels = {label for entry in listing.entries for label in entry.labels}
    are_classes = bool(labels) and all(
        set(entry.labels) == {get_class_name(entry.path)} for entry in listing.entries
    )
    if not are_classes:
        listing.entries = _assign_directory_speakers(tree, listing.entries, labels)
    labelled_audio = {entry.path for entry in listing.entries}
    by_directory: dict[str, list[Path]] = defaultdict(list)
    for path in tree.audio_files:
        by_directory[get_class_name(path)].append(path)
    for name, paths in by_directory.items():
        label_files = [sidecars.label_files[path] for path in paths if path in sidecars.label_files]
        is_class = bool(name) and (are_classes or name in labels or name.startswith(REJECT_PREFIX))
        if is_class and sidecars.empty_files.issuperset(label_files):
            listing.entries += [Entry(path, str(path), name) for path in paths]
            for path in label_files:
                listing.skip_file(path, EMPTY_FILE_REASON)
            continue
        for path in paths:
            if path not in sidecars.label_files:
                raise _make_unlabelled_error(path, next(iter(sidecars.label_files.values())))
            if path not in labelled_audio:
                listing.skip_file(path, f"{sidecars.label_files[path].name} contains no labels")
    return listing


def _assign_directory_speakers(
    tree: FileTree, entries: list[Entry], labels: set[str]
) -> list[Entry]:
    """Utterances are grouped by speaker, as in an MFA corpus; long recordings only may be."""
    depth = count_common_levels({tree.get_parent_names(entry.path) for entry in entries})

    def assign_speaker(entry: Entry) -> Entry:
        name = normalize_name("".join(tree.get_parent_names(entry.path)[depth : depth + 1]))
        is_utterance_speaker = entry.end is None and can_be_speaker(name) and name not in labels
        is_speaker = is_speaker_name(name) or is_utterance_speaker
        return replace(entry, speaker=name) if name and is_speaker and not entry.speaker else entry

    return [assign_speaker(entry) for entry in entries]


def _remove_sole_speaker(entries: list[Entry]) -> list[Entry]:
    """A directory that contains the whole data set does not identify a speaker."""
    if len({entry.speaker for entry in entries} - {None}) != 1:
        return entries
    return [replace(entry, speaker=None) for entry in entries]


def _make_unlabelled_error(path: Path, other_label_file: Path | None = None) -> InputError:
    if other_label_file:
        return InputError(
            f"{path}: it has no label file, unlike other recordings ({other_label_file}); add "
            "one, move the recording, or use --label-depth 1 if the directory names are the labels"
        )
    return InputError(
        f"{path}: it has no label; put it in the directory of its class, or put "
        f"{path.stem}.txt or {path.stem}.TextGrid beside it"
    )
