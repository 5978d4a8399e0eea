"""Raven selection tables."""

import re
from pathlib import Path

from kshw.data.readers.columns import DESCRIPTIVE_COLUMNS
from kshw.data.readers.entries import Entry, Listing, format_names
from kshw.data.readers.roles import (
    Selection,
    find_column,
    find_label_column,
    make_missing_column_error,
)
from kshw.data.readers.table import MAX_HEADER_LINE, Row, Table, parse_table
from kshw.data.readers.tree import AudioIndex, parse_path
from kshw.errors import InputError

BEGIN_TIME, END_TIME, FILE_OFFSET = "begin time (s)", "end time (s)", "file offset (s)"
_BEGIN_TIME_HEADER = re.compile(r"begin\s+time\s+\(s\)", re.IGNORECASE)
_BUILT_IN_COLUMN = re.compile(r"selection|view|channel|(begin|end) .*|.*\(.*\)")
_TABLE_SUFFIX = re.compile(r"(\.(table\.\d+|birdnet))?(\.selections?)?(\.table)?\.\w+$", re.I)


def is_raven_table(lines: list[str]) -> bool:
    return any(map(_BEGIN_TIME_HEADER.search, lines[:MAX_HEADER_LINE]))


def get_recording_name(path: Path) -> str:
    """The name of the recording that a label file is named after: rec.Table.1.selections.txt."""
    return _TABLE_SUFFIX.sub("", path.name)


def read_raven_table(
    path: Path, lines: list[str], index: AudioIndex, named_audio: list[Path], selection: Selection
) -> Listing:
    """One entry for each annotated selection, however many views and channels list it.

    A row's Begin File or Begin Path is looked up in `index`. Without those columns, the table
    describes the files in `named_audio`.
    """
    table, listing = parse_table(path, lines, [BEGIN_TIME]), Listing()
    for column in {BEGIN_TIME, END_TIME}.difference(table.columns):
        raise InputError(f"{path}: a Raven selection table needs the column {column!r}")
    if not table.rows:
        return listing
    label_column = _find_annotation_column(table, selection)
    speaker_column = find_column(table, "speaker", selection)
    is_multi_file = len(set(map(_get_audio_reference, table.rows))) > 1
    if is_multi_file and FILE_OFFSET not in table.columns:
        raise InputError(
            f"{path}: it covers several audio files, but has no column 'File Offset (s)'; "
            "add that measurement in Raven"
        )
    for rows in _group_views(table):
        annotated = [row for row in rows if row.cells[label_column]]
        row = (annotated or rows)[0]
        labels = sorted({view.get_label(label_column) for view in annotated})
        line = row.origin.removeprefix(f"{path} ")
        start, end = _get_interval(table, row)
        if len(labels) > 1:
            raise InputError(f"{row.origin}: the selection's views differ: {format_names(labels)}")
        if not labels:
            listing.skip_file(path, f"{line}: a selection with an empty {label_column}")
        elif start == end:
            listing.skip_file(path, f"{line}: a point selection, with no duration")
        elif _has_two_files(row):
            listing.skip_file(path, f"{line}: a selection that spans two audio files")
        else:
            speaker = row.get_optional_name(speaker_column)
            listing.entries += [
                Entry(audio_path, row.origin, labels[0], start, end, speaker)
                for audio_path in _locate_audio(
                    table, row, index, [] if is_multi_file else named_audio
                )
            ]
    return listing


def _find_annotation_column(table: Table, selection: Selection) -> str:
    if labelled_by := find_label_column(table, selection):
        return labelled_by[1]
    custom_columns = [
        name
        for name in table.columns
        if not (_BUILT_IN_COLUMN.fullmatch(name) or name in DESCRIPTIVE_COLUMNS)
        and not table.is_numeric(name)
    ]
    if len(custom_columns) == 1:
        return custom_columns[0]
    if not custom_columns and "annotation" in table.columns:
        return "annotation"
    raise make_missing_column_error(table, "label")


def _group_views(table: Table) -> list[list[Row]]:
    selections: dict[tuple[str, str, float, float], list[Row]] = {}
    for row in table.rows:
        number = row.cells.get("selection", row.origin)
        key = (number, _get_audio_reference(row), *_get_interval(table, row))
        selections.setdefault(key, []).append(row)
    return list(selections.values())


def _get_interval(table: Table, row: Row) -> tuple[float, float]:
    """Times within the row's file. Begin Time counts from the start of a file sequence."""
    begin, end = table.get_number(row, BEGIN_TIME), table.get_number(row, END_TIME)
    if not row.cells.get(FILE_OFFSET):
        return begin, end
    offset = table.get_number(row, FILE_OFFSET)
    if abs(offset - begin) < 1e-3:
        return begin, end
    if not _get_audio_reference(row):
        raise InputError(
            f"{row.origin}: File Offset differs from Begin Time, but no column names the audio "
            "file; add the measurement Begin File in Raven"
        )
    return offset, offset + (end - begin)


def _get_audio_reference(row: Row) -> str:
    return row.cells.get("begin path") or row.cells.get("begin file", "")


def _has_two_files(row: Row) -> bool:
    last_file = row.cells.get("end path") or row.cells.get("end file")
    first_name = parse_path(_get_audio_reference(row)).name
    return bool(last_file and first_name) and parse_path(last_file or "").name != first_name


def _locate_audio(table: Table, row: Row, index: AudioIndex, named_audio: list[Path]) -> list[Path]:
    reference = parse_path(_get_audio_reference(row))
    matches = index.find_in_directory(table.path.parent, reference.name)
    # Begin Path is usually absolute on another machine, so use its longest suffix that matches.
    for first in range(len(reference.parts)):
        matches = matches or index.find_anywhere(Path(*reference.parts[first:]))
    if len(matches) == 1:
        return matches
    if named_audio:
        return named_audio
    name = reference.name or get_recording_name(table.path)
    raise InputError(
        f"{row.origin}: expected one audio file named {name!r}, found {len(matches)}; "
        "put the table beside its audio, or pass the table as DATA with --audio-dir"
    )
