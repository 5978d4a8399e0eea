"""Detecting labels in formats that have no reader, so that they are not silently ignored."""

import re
from collections.abc import Mapping
from pathlib import Path

from kshw.data.readers.columns import ALIASES
from kshw.data.readers.text import read_preview
from kshw.data.readers.tree import AUDIO_FILE_NAME, AudioIndex, parse_path
from kshw.errors import InputError

MAX_INSPECTED_FILES = 200
_JSON_SUFFIXES = (".json", ".jsonl")
_LIST_SUFFIXES = (".txt", ".lst", ".list")
_JSON_PAIR = re.compile(r'"([^"]+)"\s*:\s*"([^"\\]+)"')
_LABEL_KEYS = ALIASES["label"] | ALIASES["transcript"] | {"label", "transcript"}


def check_unsupported_labels(paths: list[Path], labels: Mapping[Path, str]) -> None:
    """Raise if a JSON file or a Kaldi-style list disagrees with the audio files' `labels`."""
    candidates = [
        path
        for path in paths
        if path.suffix.lower() in _JSON_SUFFIXES + _LIST_SUFFIXES or path.name == "text"
    ]
    if not candidates:
        return
    index, classes = AudioIndex(labels), {label.casefold() for label in labels.values()}
    for path in candidates[:MAX_INSPECTED_FILES]:
        try:
            text = read_preview(path)
        except InputError:
            continue
        is_json = path.suffix.lower() in _JSON_SUFFIXES
        values = _find_json_labels(path, text, index) if is_json else _find_list_labels(text, index)
        if values and classes.isdisjoint(value.casefold() for value in values):
            raise InputError(
                f"{path}: it seems to label the audio ({values[0][:40]!r}) in an unsupported "
                "format; convert it to a CSV table with the columns path and label, or use "
                "--label-depth 1 if the directory names are the labels"
            )


def _find_json_labels(path: Path, text: str, index: AudioIndex) -> list[str]:
    if not AUDIO_FILE_NAME.search(text) and not index.find_in_directory(path.parent, path.stem):
        return []
    return [value for key, value in _JSON_PAIR.findall(text) if key.lower() in _LABEL_KEYS]


def _find_list_labels(text: str, index: AudioIndex) -> list[str]:
    """The text after the file name, if most lines start with one. Numbers are not labels."""
    lines = [line.split(maxsplit=1) for line in text.splitlines() if line.strip()]
    values = [
        fields[1].strip()
        for fields in lines
        if len(fields) == 2
        and not fields[0].isdigit()
        and any(map(str.isalpha, fields[1]))
        and index.find_anywhere(parse_path(fields[0]))
    ]
    return values if 2 * len(values) > len(lines) else []
