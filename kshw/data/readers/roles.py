"""Assigning a table's columns to the roles path, label, transcript, speaker, start and end."""

import re
from collections.abc import Mapping

from kshw.data.readers.columns import ALIASES, normalize_column
from kshw.data.readers.entries import format_names
from kshw.data.readers.table import Table
from kshw.data.readers.tree import AUDIO_FILE_NAME
from kshw.errors import InputError

Selection = Mapping[str, str]
"""The user's column name for some roles. An empty name disables the role."""

_TIME_COLUMN = re.compile(
    r"(?<![a-z])(start|begin|onset|end|stop|offset|[tx]m(in|ax))(time|sec|ms|\b|_)"
)


def find_column(table: Table, role: str, selection: Selection) -> str | None:
    """The selected column, else the one named `role`, else the only one with an alias."""
    if role in selection:
        return _get_selected_column(table, role, selection)
    candidates = [role] if role in table.columns else _find_aliases(table, role)
    if role == "path" and role not in table.columns:
        first_row = table.rows[0].cells
        with_audio = [name for name in table.columns if AUDIO_FILE_NAME.search(first_row[name])]
        candidates = [name for name in with_audio if name in candidates] or with_audio or candidates
    return _get_only_candidate(table, role, candidates)


def find_label_column(table: Table, selection: Selection) -> tuple[str, str] | None:
    """The role, "label" or "transcript", and the column that contains the table's labels."""
    roles = ("label", "transcript")
    for role in roles:
        if column := _get_selected_column(table, role, selection):
            return role, column
    enabled_roles = [role for role in roles if role not in selection]
    for role in enabled_roles:
        if role in table.columns:
            return role, role
    role_of = {column: role for role in enabled_roles for column in _find_aliases(table, role)}
    # A numeric class index, such as ESC-50's target, usually accompanies the class name.
    candidates = [column for column in role_of if not table.is_numeric(column)] or list(role_of)
    column = _get_only_candidate(table, "label", candidates)
    return (role_of[column], column) if column else None


def find_interval_columns(table: Table, selection: Selection) -> tuple[str, str] | None:
    """The columns of the start and end times, or None if each row labels a whole file."""
    selected = [selection[role] for role in ("start", "end") if role in selection]
    # UrbanSound8K's times locate each clip in its source recording on Freesound.
    is_clip_table = "slice_file_name" in table.columns or "fsid" in table.columns
    if not any(selected) and (selected or is_clip_table):
        return None
    start, end = find_column(table, "start", selection), find_column(table, "end", selection)
    if start and end:
        return start, end
    if start or end:
        raise InputError(
            f"{table.path}: the columns start and end go together, but only {start or end!r} is "
            f"present; use --column {'end' if start else 'start'}=NAME"
        )
    for name in find_time_columns(table):
        raise InputError(
            f"{table.path}: the column {name!r} looks like a time; select times in seconds with "
            "--column start=NAME --column end=NAME, or whole files with --column start="
        )
    return None


def find_time_columns(table: Table) -> list[str]:
    return [name for name in table.columns if _TIME_COLUMN.search(name)]


def make_missing_column_error(table: Table, role: str) -> InputError:
    return InputError(
        f"{table.path}: it needs a column named {role}; select one of "
        f"{format_names(table.columns)} with --column {role}=NAME"
    )


def _get_selected_column(table: Table, role: str, selection: Selection) -> str | None:
    name = normalize_column(selection.get(role, ""))
    if name and name not in table.columns:
        raise InputError(
            f"{table.path}: --column {role}={selection[role]} matches no column; "
            f"the columns are {format_names(table.columns)}"
        )
    return name or None


def _find_aliases(table: Table, role: str) -> list[str]:
    aliases = ALIASES.get(role, ())
    return [name for name in table.columns if name in aliases and table.get_values(name)]


def _get_only_candidate(table: Table, role: str, candidates: list[str]) -> str | None:
    if len(candidates) > 1:
        raise InputError(
            f"{table.path}: each of the columns {format_names(candidates)} could be the {role}; "
            f"select one with --column {role}=NAME"
        )
    return candidates[0] if candidates else None
