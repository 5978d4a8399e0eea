"""CSV and TSV tables as spreadsheets and corpora write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kshw.data.readers.columns import KNOWN_COLUMNS, normalize_column
from kshw.data.readers.entries import normalize_name, parse_number
from kshw.data.readers.text import read_lines
from kshw.data.readers.tree import AUDIO_FILE_NAME, is_audio_file
from kshw.errors import InputError

DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 20
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)


class Row(NamedTuple):
    origin: str
    cells: dict[str, str]

    def get_required(self, column: str) -> str:
        if not self.cells[column]:
            raise InputError(f"{self.origin}: its {column} is empty")
        return self.cells[column]

    def get_label(self, column: str) -> str:
        label = self.get_required(column)
        if "\n" in label or (label.startswith('"') and label.count('"') == 1):
            raise InputError(f"{self.origin}: the label {label!r} is malformed; check its quotes")
        return normalize_name(label)

    def get_optional_name(self, column: str | None) -> str | None:
        return normalize_name(self.cells[column]) or None if column else None


@dataclass(frozen=True)
class Table:
    """Rows of stripped cells under lower-case column names, without blank rows or columns."""

    path: Path
    columns: list[str]
    rows: list[Row]
    delimiter: str

    def get_number(self, row: Row, column: str) -> float:
        text, origin = row.get_required(column), f"{row.origin}, column {column}"
        if self._has_decimal_commas and "." in text:
            raise InputError(
                f"{origin}: {text!r} has a decimal point, but other numbers have a decimal comma; "
                "use one decimal mark and no thousands separator"
            )
        return parse_number(text, origin, self._has_decimal_commas)

    def get_values(self, column: str) -> set[str]:
        """The distinct non-empty cells of a column."""
        return {row.cells[column] for row in self.rows} - {""}

    def is_numeric(self, column: str) -> bool:
        return not any(re.search(r"[^-+\d.,eE]|^[eE]", cell) for cell in self.get_values(column))

    @cached_property
    def _has_decimal_commas(self) -> bool:
        cells = (cell for row in self.rows for cell in row.cells.values())
        return self.delimiter != "," and any(map(_DECIMAL_COMMA_NUMBER.fullmatch, cells))


class _Header(NamedTuple):
    body_index: int
    delimiter: str
    names: list[str]


def read_table(path: Path, expected_columns: Iterable[str] = ()) -> Table:
    """Read a table with at least one row. `expected_columns` help to identify its header."""
    table = parse_table(path, read_lines(path), expected_columns)
    if not table.rows:
        raise InputError(f"{path}: there are no rows under the header")
    return table


def parse_table(path: Path, lines: list[str], expected_columns: Iterable[str] = ()) -> Table:
    """Parse the `lines` of `path`. Without a header, the columns are named 1, 2, 3..."""
    header = _find_header(path, lines, {normalize_column(name) for name in expected_columns})
    columns = [name for name in header.names if name]
    [(name, count)] = Counter(columns).most_common(1)
    if count > 1:
        raise InputError(f"{path}: {count} columns are named {name!r}")
    return Table(path, columns, list(_parse_rows(path, lines, header)), header.delimiter)


def _find_header(path: Path, lines: list[str], expected_columns: set[str]) -> _Header:
    """Identify the header, and thereby the delimiter, by its names or else by its position."""
    decisive_names = expected_columns - {""} | {"label", "transcript"}
    candidates: list[_Header] = []
    for index, line in enumerate(lines[:MAX_HEADER_LINE]):
        row_widths = {}
        for delimiter in DELIMITERS:
            names = [normalize_column(cell) for cell in _split_line(line, delimiter)]
            if len(distinct_names := set(names) - {""}) < 2:
                continue
            if any(is_audio_file(Path(name)) for name in names):
                row_widths[delimiter] = len(names)
            elif distinct_names & decisive_names or _are_numbered(distinct_names):
                return _Header(index + 1, delimiter, names)
            elif not AUDIO_FILE_NAME.search(line):
                candidates.append(_Header(index + 1, delimiter, names))
        if row_widths and _are_rows(lines[index + 1 :]):
            if preceding := [header for header in candidates if header.delimiter in row_widths]:
                return max(reversed(preceding), key=_count_known_names)
            delimiter = max(row_widths, key=row_widths.__getitem__)
            return _Header(index, delimiter, [str(n + 1) for n in range(row_widths[delimiter])])
    if not candidates:
        raise InputError(
            f"{path}: found no header; a table needs the columns path and label, path and "
            "transcript, or label and one for each feature"
        )
    return max(candidates, key=lambda header: (_count_known_names(header), len(header.names)))


def _count_known_names(header: _Header) -> int:
    return len(KNOWN_COLUMNS.intersection(header.names))


def _are_rows(lines: list[str]) -> bool:
    """Whether no header can follow, as one does after a title that names an audio file."""
    next_line = next((line for line in lines if line.strip(DELIMITERS + " \n")), None)
    return next_line is None or bool(AUDIO_FILE_NAME.search(next_line))


def _are_numbered(names: Iterable[str]) -> bool:
    """Whether the names differ only in an index, such as s[0] and s[1]."""
    stems = {re.sub(r"\d+", "#", name) for name in names if name != "speaker"}
    return len(stems) == 1 and bool(re.fullmatch(r"[a-z].*#.*", stems.pop()))


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _parse_rows(path: Path, lines: list[str], header: _Header) -> Iterator[Row]:
    names = header.names
    column_count = max(index for index, name in enumerate(names) if name) + 1
    for line_number, record in _parse_records(path, lines, header, column_count):
        cells = [cell.strip() for cell in record]
        origin = f"{path} line {line_number}"
        if any(cells[column_count:]):
            raise InputError(
                f"{origin}: more cells than the header has names; "
                f"put quotes around a cell that contains {header.delimiter!r}"
            )
        is_repeated_header = all(
            normalize_column(cell) == name for cell, name in zip(cells, names, strict=False)
        )
        if any(cells) and not is_repeated_header:
            cells += [""] * (len(names) - len(cells))
            yield Row(origin, dict(zip(names, cells, strict=False)))


def _parse_records(
    path: Path, lines: list[str], header: _Header, column_count: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield each record with its first line number.

    A quoted cell may span lines, but never other rows. In a TSV file, which need not use
    quoting, such a quote is literal text; with any other delimiter it is an error.
    """
    index, delimiter = header.body_index, header.delimiter

    def is_row(line: str) -> bool:
        has_audio = delimiter in line and AUDIO_FILE_NAME.search(line)
        return bool(has_audio) or line.count(delimiter) >= max(column_count - 1, 1)

    def iterate_record_lines() -> Iterator[str]:
        row_count = 0
        for position in range(index, len(lines)):
            yield lines[position]
            # The reader requests another line only from inside quotes.
            row_count += is_row(lines[position])
            if position + 1 < len(lines) and row_count and is_row(lines[position + 1]):
                break
        raise csv.Error("a quote is not closed")

    while index < len(lines):
        reader = csv.reader(iterate_record_lines(), delimiter=delimiter, skipinitialspace=True)
        try:
            record, line_count = next(reader), reader.line_num
        except csv.Error as error:
            if delimiter != "\t":
                raise InputError(f"{path} line {index + 1}: {error}; check its quotes") from None
            record, line_count = lines[index].split(delimiter), 1
        yield index + 1, record
        index += line_count
