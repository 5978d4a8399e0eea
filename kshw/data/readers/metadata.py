"""Finding the tables in or above a directory that label its audio files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kshw.data.examples import REJECT_PREFIX
from kshw.data.readers.columns import ALIASES, DESCRIPTIVE_COLUMNS
from kshw.data.readers.entries import split_transcript
from kshw.data.readers.manifest import METADATA_DIRECTORIES, locate_audio
from kshw.data.readers.roles import Selection, find_column, find_label_column, find_time_columns
from kshw.data.readers.table import Table, read_table
from kshw.data.readers.text import read_preview
from kshw.data.readers.tree import (
    AUDIO_FILE_NAME,
    AudioIndex,
    FileTree,
    get_parent_directory,
    scan_tree,
)
from kshw.errors import InputError
from kshw.files import read_header

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_PREDICTION_COLUMNS = frozenset({"example", "chosen", "detected"})
"""These identify the output of `kshw eval --scores`, which is not a source of labels."""

_NON_LABEL_COLUMNS = DESCRIPTIVE_COLUMNS | ALIASES["speaker"] | {"speaker"}


class MetadataTable(NamedTuple):
    """A table, and for each of its rows the audio file in the tree or None."""

    table: Table
    path_column: str
    audio_paths: list[Path | None]
    is_in_tree: bool


def find_metadata_tables(tree: FileTree, selection: Selection) -> list[MetadataTable]:
    """The tables that list audio files of `tree`, in it, its parent or a metadata sibling."""
    in_tree = [path for path in tree.other_files if _is_table(path) or _is_file_list(tree, path)]
    above = list(_find_tables_above(tree.root))
    if not in_tree and not above:
        return []
    index = AudioIndex(tree.audio_files)
    by_absolute_path = {_make_absolute(path): path for path in tree.audio_files}
    results = []
    for path, is_in_tree in (dict.fromkeys(in_tree, True) | dict.fromkeys(above, False)).items():
        try:
            if not is_in_tree and not AUDIO_FILE_NAME.search(read_preview(path)):
                continue
            table = read_table(path, selection.values())
            path_column = find_column(table, "path", selection)
            if path_column is None or _PREDICTION_COLUMNS.issubset(table.columns):
                continue
            located = locate_audio(table, path_column, path.parent, lambda: index)
        except InputError:
            if is_in_tree and _is_table(path) and _has_audio_name(path, tree):
                raise
            continue
        paths = [each and by_absolute_path.get(_make_absolute(each)) for each in located]
        # A table above the tree may describe another data set with some of the same file names.
        min_file_count = 1 if is_in_tree else len(tree.audio_files) / 2
        if len(set(paths) - {None}) >= min_file_count:
            results.append(MetadataTable(table, path_column, paths, is_in_tree))
    return results


def is_interval_table(path: Path) -> bool:
    """Whether `path` is a table of labelled times."""
    with suppress(InputError):
        table = read_table(path)
        return len(find_time_columns(table)) > 1
    return False


def find_conflicting_column(
    metadata: MetadataTable, labels: Mapping[Path, str], selection: Selection
) -> str | None:
    """The column, if any, that labels the audio files differently from `labels`."""
    table = metadata.table
    rows = [(row, path) for row, path in zip(table.rows, metadata.audio_paths, strict=True) if path]

    def matches_labels(column: str) -> bool:
        pairs = {(row.cells[column], labels.get(path, "")) for row, path in rows}
        if all(_normalize_label(cell) == _normalize_label(label) for cell, label in pairs):
            return True
        cells, names = zip(*pairs, strict=True)
        is_one_to_one = len(set(cells)) == len(set(names)) == len(pairs) > 1
        return is_one_to_one and table.is_numeric(column) and column != "fold"

    if labelled_by := find_label_column(table, selection):
        return None if matches_labels(labelled_by[1]) else labelled_by[1]
    candidates = [
        column
        for column in table.columns
        if column != metadata.path_column
        and column not in _NON_LABEL_COLUMNS
        and not table.is_numeric(column)
    ]
    if any(map(matches_labels, candidates)):
        return None
    is_categorical = {name: 1 < len(table.get_values(name)) < len(rows) for name in candidates}
    return next(filter(is_categorical.get, candidates), None)


def _normalize_label(text: str) -> str:
    return " ".join(split_transcript(text.replace(REJECT_PREFIX, " "))).casefold()


def _make_absolute(path: Path) -> str:
    """Unlike `Path.resolve`, this does not access the file system."""
    return os.path.abspath(path)  # noqa: PTH100


def _is_table(path: Path) -> bool:
    return path.name.lower().endswith(TABLE_SUFFIXES)


def _is_file_list(tree: FileTree, path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.parent == tree.root


def _has_audio_name(path: Path, tree: FileTree) -> bool:
    """Whether a malformed table contains the name of one of the first audio files."""
    with suppress(OSError):
        content = read_header(path).replace(b"\0", b"")
        return any(os.fsencode(audio.name) in content for audio in tree.audio_files[:10])
    return False


def _find_tables_above(root: Path) -> Iterator[Path]:
    parent = get_parent_directory(root)
    for directory in (parent, *(parent / name for name in METADATA_DIRECTORIES)):
        if directory.is_dir() and not directory.samefile(root):
            with suppress(InputError):
                yield from filter(_is_table, scan_tree(directory, 0).other_files)
