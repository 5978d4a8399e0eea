"""Listing the files under a directory, and finding audio files among them by name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

from kshw.data.audio import AUDIO_SUFFIXES
from kshw.data.readers.entries import SkippedFile
from kshw.errors import InputError

IGNORED_PREFIXES = (".", "__MACOSX", "@eaDir", "__pycache__")
AUDIO_FILE_NAME = re.compile(rf"[^\s.]({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.I)
"""Finds the end of an audio file's name in text."""


@dataclass
class FileTree:
    """The sorted contents of `root`. `directories` excludes `root` itself."""

    root: Path
    audio_files: list[Path] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)
    directories: list[Path] = field(default_factory=list)
    skipped_files: list[SkippedFile] = field(default_factory=list)

    def get_parent_names(self, path: Path) -> tuple[str, ...]:
        """The names of the directories between `root` and `path`."""
        return path.parts[len(self.root.parts) : -1]


def scan_tree(root: Path, max_depth: float = float("inf")) -> FileTree:
    """List `root` down to `max_depth` levels of subdirectories. Follows symbolic links."""
    tree = FileTree(root)
    visited = {root.resolve(): root}
    pending = [(root, 0)]
    while pending:
        directory, depth = pending.pop()
        for item in _list_directory(directory):
            path = directory / item.name
            if item.name.startswith(IGNORED_PREFIXES):
                tree.skipped_files.append(SkippedFile(path, "hidden or system file"))
            elif not item.is_dir():
                if is_audio_file(path):
                    tree.audio_files.append(path)
                elif item.is_file() or not path.exists():
                    tree.other_files.append(path)
                else:
                    tree.skipped_files.append(SkippedFile(path, "not a regular file"))
            elif depth >= max_depth:
                continue
            elif (first := visited.setdefault(path.resolve(), path)) != path:
                tree.skipped_files.append(SkippedFile(path, f"the same directory as {first}"))
            else:
                tree.directories.append(path)
                pending.append((path, depth + 1))
    # The files of a directory precede those of its subdirectories.
    for paths in (tree.audio_files, tree.other_files, tree.directories):
        paths.sort(key=lambda path: (path.parts[:-1], path.name))
    return tree


def _list_directory(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as items:
            return sorted(items, key=lambda item: (item.is_symlink(), item.name))
    except OSError as error:
        raise InputError(f"cannot read {directory}: {error.strerror}") from None


def get_parent_directory(directory: Path) -> Path:
    """Like `directory.parent`, but also correct for "." and ".."."""
    return Path(os.path.normpath(directory / os.pardir))


def is_audio_file(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


class AudioIndex:
    """Audio files, looked up by name or by stem."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_directory: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        for path in paths:
            for name in (path.name, path.stem):
                self._by_name[normalize("NFC", name)].append(path)
                self._by_directory[path.parent, normalize("NFC", name).casefold()].append(path)

    def find_in_directory(self, directory: Path, name: str) -> list[Path]:
        """The files with exactly this name or stem, or else those that differ only in case."""
        matches = self._by_directory.get((directory, normalize("NFC", name).casefold()), [])
        return [path for path in matches if name in (path.name, path.stem)] or matches

    def find_anywhere(self, reference: Path) -> list[Path]:
        """The files whose path ends with `reference`, in which the suffix is optional."""
        parents = reference.parts[:-1]
        candidates = self._by_name.get(normalize("NFC", reference.name), [])
        return [path for path in candidates if path.parts[-len(reference.parts) : -1] == parents]


def parse_path(text: str) -> Path:
    """Convert a path with either kind of separator."""
    return Path(text.replace("\\", "/"))
