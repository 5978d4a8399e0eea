"""Tables of precomputed features, such as spectra."""

import re
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kshw.data.examples import Example
from kshw.data.readers.entries import format_names
from kshw.data.readers.roles import (
    Selection,
    find_column,
    find_label_column,
    make_missing_column_error,
)
from kshw.data.readers.table import Table
from kshw.errors import InputError
from kshw.graph.vector import MAX_SIZE

MIN_INDEX_ROW_COUNT = 10
"""With this many rows, a column of consecutive integers is a row index and not a feature."""


def read_feature_examples(table: Table, selection: Selection) -> list[Example]:
    """One example for each row. Every column but the label and the speaker is a feature."""
    role, label_column = find_label_column(table, selection) or (None, "")
    if role != "label":
        raise make_missing_column_error(table, "path" if role else "label")
    speaker_column = find_column(table, "speaker", selection)
    values = read_feature_values(table, selection)
    return [
        Example(
            row.get_label(label_column),
            row.get_optional_name(speaker_column),
            row.origin,
            values,
            index,
            index + 1,
        )
        for index, row in enumerate(table.rows)
    ]


def read_feature_values(table: Table, selection: Selection | None = None) -> NDArray[np.float64]:
    """The feature columns from left to right, with shape (row_count, feature_count)."""
    _, label_column = find_label_column(table, selection or {}) or (None, None)
    excluded = (label_column, find_column(table, "speaker", selection or {}))
    columns = [name for name in table.columns if name not in excluded]
    if not any(re.search(r"\d", table.rows[0].cells[name]) for name in columns):
        raise InputError(
            f"{table.path}: it has neither a column named path nor numeric columns; select one "
            f"of {format_names(table.columns)} with --column path=NAME"
        )
    if len(columns) > MAX_SIZE:
        raise InputError(f"{table.path}: {len(columns)} feature columns; the limit is {MAX_SIZE}")
    if set(columns) == set(indexed := [f"s[{index}]" for index in range(len(columns))]):
        columns = indexed
    _check_column_order(table, columns)
    try:
        values = np.array([[table.get_number(row, name) for name in columns] for row in table.rows])
    except InputError as error:
        raise InputError(
            f"{error} (with no path column, this is a table of features; see --column path=NAME)"
        ) from None
    if len(values) >= MIN_INDEX_ROW_COUNT and (np.diff(values[:, 0]) == 1).all():
        raise InputError(f"{table.path}: the column {columns[0]} only numbers the rows; remove it")
    is_total = len(values) > 3 and values[-1].any() and np.allclose(values[:-1].sum(0), values[-1])
    if is_total:
        raise InputError(f"{table.rows[-1].origin}: it is the total of the rows above; remove it")
    return values


def _check_column_order(table: Table, columns: list[str]) -> None:
    """With `x10` to the left of `x2`, the order could follow the names or the positions."""
    matches = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in columns]
    if all(matches) and len({match[1] for match in matches if match}) == 1:
        for left, right in pairwise(filter(None, matches)):
            if int(left[2]) > int(right[2]):
                raise InputError(
                    f"{table.path}: the column {left[0]} comes before {right[0]}; "
                    "put the columns in order, or name them s[0], s[1], ..."
                )
