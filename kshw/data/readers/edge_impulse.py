"""The `info.labels` file of an Edge Impulse export."""

import json
import os
from pathlib import Path
from typing import Any

from kshw.data.audio import read_audio_info
from kshw.data.readers.entries import Entry, Listing, format_names, normalize_name
from kshw.data.readers.text import read_lines
from kshw.data.readers.tree import is_audio_file, parse_path
from kshw.errors import InputError

FILE_NAME = "info.labels"


def read_info_labels(path: Path, directory: Path) -> Listing:
    """The entries of `path` for the audio under `directory`, which must be of one split."""
    try:
        return _parse_records(path, json.loads("".join(read_lines(path)))["files"], directory)
    except json.JSONDecodeError as error:
        raise InputError(f"{path} line {error.lineno}: invalid JSON: {error.msg}") from None
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: not in Edge Impulse's format: {error!r}") from None


def _parse_records(path: Path, records: list[dict[str, Any]], directory: Path) -> Listing:
    listing, splits = Listing(), set()
    for number, record in enumerate(records, 1):
        relative_path = Path(os.path.relpath(path.parent / parse_path(record["path"]), directory))
        if relative_path.parts[0] == os.pardir:
            continue
        audio_path, origin = directory / relative_path, f"{path} file {number}"
        splits.add(record.get("category"))
        label = record.get("label") or {"type": "unlabeled"}
        if not is_audio_file(audio_path):
            raise InputError(f"{origin}: {audio_path.name} is not audio; export the data as WAV")
        if not audio_path.is_file():
            raise InputError(f"{origin}: there is no file {audio_path}")
        if label["type"] == "unlabeled":
            listing.skip_file(audio_path, f"unlabeled in {path.name}")
        elif label["type"] == "multi-label":
            listing.entries += _parse_segments(label["labels"], audio_path, origin)
        else:
            listing.entries.append(Entry(audio_path, origin, _parse_label(label)))
    if {"training", "testing"} <= splits:
        raise InputError(
            f"{path}: it mixes the splits {format_names(['training', 'testing'])}; "
            "pass a directory that contains only one of them as DATA"
        )
    return listing


def _parse_label(record: dict[str, Any]) -> str:
    label = record["label"]
    return normalize_name(str(label) if isinstance(label, int) else label)


def _parse_segments(segments: list[dict[str, Any]], audio_path: Path, origin: str) -> list[Entry]:
    """Segments tile the file, so the last index shows whether they count samples or ms."""
    info = read_audio_info(audio_path)
    index_count = max((segment["endIndex"] for segment in segments), default=0) + 1
    for rate in (info.rate, 1000):
        if abs(index_count / rate - info.seconds) < 0.01:
            return [
                Entry(
                    audio_path,
                    origin,
                    _parse_label(segment),
                    segment["startIndex"] / rate,
                    (segment["endIndex"] + 1) / rate,
                )
                for segment in segments
            ]
    raise InputError(
        f"{origin}: the last endIndex, {index_count - 1}, is the end of {audio_path.name} neither "
        "in samples nor in milliseconds; label the file to its end"
    )
