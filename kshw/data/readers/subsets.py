"""Selecting the rows of one split from a table that lists several."""

from collections.abc import Iterable
from dataclasses import replace

from kshw.data.readers.columns import ALIASES
from kshw.data.readers.directory_names import is_split_name
from kshw.data.readers.entries import format_names
from kshw.data.readers.roles import (
    Selection,
    find_column,
    find_label_column,
    make_missing_column_error,
)
from kshw.data.readers.table import Row, Table
from kshw.data.readers.tree import parse_path
from kshw.errors import InputError

DIRECTORY_COLUMN = "first directory of the path"


def select_subset(table: Table, selection: Selection, subset: str | None) -> Table:
    """The rows whose split is `subset`, in any case. Without `subset`, there must be one split."""
    table = _add_directory_column(table, selection)
    column = _find_split_column(table, selection)
    if subset is None:
        check_unmixed_rows(table, table.rows, selection)
    elif column is None:
        raise make_missing_column_error(table, "split")
    elif rows := [row for row in table.rows if row.cells[column].casefold() == subset.casefold()]:
        table = replace(table, rows=rows)
    else:
        raise InputError(
            f"{table.path}: --subset must be one of "
            f"{format_names(sorted(table.get_values(column)))}, got {subset!r}"
        )
    # In a table of features, the column would otherwise count as a feature.
    return replace(table, columns=[name for name in table.columns if name != column])


def check_unmixed_rows(table: Table, rows: Iterable[Row], selection: Selection) -> None:
    """Raise InputError if `rows` of `table` belong to several splits."""
    if column := _find_split_column(table, selection):
        splits = sorted({row.cells[column].casefold() for row in rows})
        if len(splits) > 1:
            raise InputError(
                f"{table.path}: the column {column!r} has the splits {format_names(splits)}; pass "
                "this table as DATA with --subset NAME, or use every row with --column split="
            )


def _find_split_column(table: Table, selection: Selection) -> str | None:
    """The selected column, else a known one that names a split, else one of only split names."""
    if "split" in selection:
        return find_column(table, "split", selection)
    for name in table.columns:
        if name in ALIASES["split"] and any(map(is_split_name, table.get_values(name))):
            return name
    for name in table.columns:
        if all(is_split_name(row.cells[name]) for row in table.rows):
            _, label_column = find_label_column(table, selection) or (None, None)
            if name not in (label_column, find_column(table, "path", selection), "speaker"):
                return name
    return None


def _add_directory_column(table: Table, selection: Selection) -> Table:
    """Without a split column, paths such as train/a.wav and test/b.wav give the splits."""
    if _find_split_column(table, selection) or not (
        column := find_column(table, "path", selection)
    ):
        return table
    names = ["".join(parse_path(row.cells[column]).parts[:-1][:1]) for row in table.rows]
    if not all(map(is_split_name, set(names))):
        return table
    rows = [
        row._replace(cells=row.cells | {DIRECTORY_COLUMN: name})
        for row, name in zip(table.rows, names, strict=True)
    ]
    return replace(table, columns=[*table.columns, DIRECTORY_COLUMN], rows=rows)
