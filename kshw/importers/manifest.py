"""Reads microWakeWord's JSON manifests, of version 2."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from kshw.errors import InputError
from kshw.importers.builder import read_network_file

MAX_WINDOW_SIZE = 255
MAX_STEP_MS = 30
"""The length of the front end's window."""


class Manifest(NamedTuple):
    model_path: Path
    wake_word: str
    cutoff: float
    """The mean probability of the last `window_size` inferences must exceed it."""
    window_size: int
    step_ms: int
    """The time between feature frames."""


def read_manifest(path: Path) -> Manifest:
    content = read_network_file(path)
    try:
        table = json.loads(content, object_pairs_hook=_create_table)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None
    if not isinstance(table, dict) or table.get("type") != "micro":
        raise InputError('it is not a microWakeWord manifest: "type" must be "micro"')
    if table.get("version") != 2:
        raise InputError(f"version must be 2, got {table.get('version')!r:.30}")
    if not isinstance(micro := table.get("micro"), dict):
        raise InputError(f"micro must be an object, got {micro!r:.30}")
    model_path = path.parent / _get_string(table, "model")
    if not model_path.is_file():
        raise InputError(f"model must name a file beside the manifest, got {table['model']!r:.80}")
    return Manifest(
        model_path,
        _get_string(table, "wake_word"),
        _get_number(micro, "probability_cutoff", 0, 1),
        _get_integer(micro, "sliding_window_size", MAX_WINDOW_SIZE),
        _get_integer(micro, "feature_step_size", MAX_STEP_MS),
    )


def _create_table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if table.get(key, value) is not value and table[key] != value:
            raise ValueError(f"the key {key!r:.40} has two values")
        table[key] = value
    return table


def _get_string(table: dict[str, Any], key: str) -> str:
    if not isinstance(value := table.get(key), str) or not value.strip():
        raise InputError(f"{key} must be a non-empty string, got {value!r:.30}")
    return value.strip()


def _get_number(table: dict[str, Any], key: str, low: int, high: int) -> float:
    value: Any = table.get(key)
    if type(value) not in (int, float) or not low <= value <= high:
        raise InputError(f"micro.{key} must be a number in [{low}, {high}], got {value!r:.30}")
    return float(value)


def _get_integer(table: dict[str, Any], key: str, high: int) -> int:
    if not (value := _get_number(table, key, 1, high)).is_integer():
        raise InputError(f"micro.{key} must be an integer, got {value}")
    return int(value)
