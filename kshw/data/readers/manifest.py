"""Tables that list audio files, with a label or a transcript in each row."""

import os
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from kshw.data.readers.entries import Entry, format_names, split_transcript
from kshw.data.readers.roles import (
    Selection,
    find_column,
    find_interval_columns,
    find_label_column,
    make_missing_column_error,
)
from kshw.data.readers.table import Row, Table
from kshw.data.readers.tree import AudioIndex, get_parent_directory, parse_path, scan_tree
from kshw.errors import InputError

METADATA_DIRECTORIES = ("meta", "metadata", "annotations", "labels", "selections", "tables")
"""A table in one of these describes audio elsewhere under the parent directory."""

MAX_SEARCH_DEPTH = 3


def read_manifest(
    table: Table, path_column: str, selection: Selection, audio_directory: Path | None
) -> list[Entry]:
    """One entry for each row. Paths are relative to `audio_directory`, or else to the table."""
    audio_paths = locate_audio(
        table,
        path_column,
        audio_directory or table.path.parent,
        lambda: AudioIndex(search_audio_files(table.path, audio_directory)),
    )
    for row, audio_path in zip(table.rows, audio_paths, strict=True):
        if audio_path is None:
            text = row.get_required(path_column)
            is_absolute = PureWindowsPath(text).anchor
            raise InputError(
                f"{row.origin}: there is no file "
                f"{(audio_directory or table.path.parent) / parse_path(text)}; "
                + ("use paths relative to the table" if is_absolute else "see --audio-dir")
            )
    return make_entries(table, audio_paths, selection)


def search_audio_files(table_path: Path, audio_directory: Path | None) -> list[Path]:
    """The audio files that a table may refer to by name alone."""
    root = table_path.parent
    if root.absolute().name.lower() in METADATA_DIRECTORIES:
        root = get_parent_directory(root)
    return scan_tree(audio_directory or root, MAX_SEARCH_DEPTH).audio_files


def locate_audio(
    table: Table, path_column: str, base_directory: Path, build_index: Callable[[], AudioIndex]
) -> list[Path | None]:
    """Each row's audio file, or None if it is missing.

    Only if no path exists relative to `base_directory` are the files looked up in the index,
    which finds them in subdirectories such as Common Voice's clips or UrbanSound8K's folds.
    """
    references = [parse_path(row.cells[path_column]) for row in table.rows]
    # Unlike Path.is_file, os.path.isfile does not raise for a name that is too long.
    paths = [
        path if os.path.isfile(path := base_directory / reference) else None  # noqa: PTH113
        for reference in references
    ]
    if any(paths):
        return paths
    index = build_index()
    return [
        _select_match(row, index.find_anywhere(reference))
        for row, reference in zip(table.rows, references, strict=True)
    ]


def _select_match(row: Row, matches: list[Path]) -> Path | None:
    if len(matches) > 1 and (fold := row.cells.get("fold")):
        in_fold = [path for path in matches if path.parent.name in (fold, f"fold{fold}")]
        matches = in_fold or matches
    if len(matches) > 1:
        raise InputError(
            f"{row.origin}: the path matches {len(matches)} files, {format_names(matches[:2])}; "
            "select their directory with --audio-dir, or use paths relative to the table"
        )
    return matches[0] if matches else None


def make_entries(table: Table, audio_paths: list[Path | None], selection: Selection) -> list[Entry]:
    """One entry for each row whose element of `audio_paths` is not None."""
    if (labelled_by := find_label_column(table, selection)) is None:
        raise make_missing_column_error(table, "label")
    role, label_column = labelled_by
    speaker_column = find_column(table, "speaker", selection)
    interval_columns = find_interval_columns(table, selection)
    if role == "transcript" and interval_columns:
        raise InputError(
            f"{table.path}: a transcript covers a whole file; with start and end times, "
            f"use --column label={label_column}"
        )

    def make_entry(row: Row, path: Path) -> Entry:
        speaker = row.get_optional_name(speaker_column)
        if role == "transcript":
            words = split_transcript(row.get_required(label_column))
            return Entry(path, row.origin, speaker=speaker, words=words)
        label = row.get_label(label_column)
        if interval_columns and any(row.cells[column] for column in interval_columns):
            start, end = (table.get_number(row, column) for column in interval_columns)
            return Entry(path, row.origin, label, start, end, speaker)
        return Entry(path, row.origin, label, speaker=speaker)

    rows = zip(table.rows, audio_paths, strict=True)
    return [make_entry(row, path) for row, path in rows if path]
