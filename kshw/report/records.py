"""Events, frames and phrases as output records."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kshw.golden.results import Event, Frame
    from kshw.sequence import Parse, Phrase


def format_record(record: Mapping[str, object], as_json: bool) -> str:
    """One line of JSON, or of tab-separated values."""
    return json.dumps(record) if as_json else "\t".join(map(_format_cell, record.values()))


def format_event(event: Event) -> dict[str, Any]:
    return {"start": event.start, "end": event.end, "label": event.label, "score": event.score}


def format_frame(frame: Frame) -> dict[str, Any]:
    return {"frame": frame.frame, "label": frame.label, "score": frame.score}


def format_phrase(phrase: Phrase, as_json: bool) -> dict[str, Any]:
    return {"start": phrase.start, "end": phrase.end} | _format_words([phrase], as_json)


def format_parse(parse: Parse, rank: int, as_json: bool) -> dict[str, Any]:
    """One of the N best parses of an utterance, with all its phrases."""
    fields = {"start": parse.start, "end": parse.end, "rank": rank, "cost": parse.cost}
    return fields | _format_words(parse.phrases, as_json)


def _format_words(phrases: Sequence[Phrase], as_json: bool) -> dict[str, Any]:
    words = [word for phrase in phrases for word in phrase.words]
    if not as_json:
        return {"words": " ".join(word.text for word in words) or None}
    return {
        "words": [word.text for word in words],
        "times": [[word.start, word.end] for word in words],
        "tree": " ".join(str(phrase.tree) for phrase in phrases if phrase.tree) or None,
    }


def _format_cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else "-" if value is None else str(value)
