"""The labels of a data set, before any audio is decoded."""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kshw.data.examples import Example
from kshw.errors import InputError

TRAILING_PUNCTUATION = ",.;!?"
QUOTATION_MARKS = '"“”„«»'
MAX_LISTED_NAMES = 12


@dataclass(frozen=True)
class Entry:
    """The label of an audio file from `start` to `end` seconds, or its transcript in `words`.

    `end` is None for the whole file. `origin` identifies the entry in error messages.
    """

    path: Path
    origin: str
    label: str = ""
    start: float = 0.0
    end: float | None = None
    speaker: str | None = None
    words: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.end is not None and self.end <= self.start:
            raise InputError(
                f"{self.origin}: {self.label!r} ends at {self.end:g} s, which is not after its "
                f"start at {self.start:g} s; a label must cover an interval"
            )

    @property
    def labels(self) -> tuple[str, ...]:
        return self.words or (self.label,)


class SkippedFile(NamedTuple):
    """A file, or the part of it that `reason` names, that contributes no example."""

    path: Path
    reason: str


@dataclass
class Listing:
    """A reader's result: `entries` for audio, or `feature_examples` for precomputed features."""

    entries: list[Entry] = field(default_factory=list)
    skipped_files: list[SkippedFile] = field(default_factory=list)
    feature_examples: list[Example] = field(default_factory=list)

    def skip_file(self, path: Path, reason: str) -> None:
        self.skipped_files.append(SkippedFile(path, reason))

    def add_listing(self, other: Listing) -> None:
        self.entries += other.entries
        self.skipped_files += other.skipped_files


def normalize_name(text: str) -> str:
    """Normalize a label or speaker name: Unicode NFC, with single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def split_transcript(text: str) -> tuple[str, ...]:
    """Split into words, without quotation marks or trailing punctuation."""
    return tuple(
        word.lstrip(QUOTATION_MARKS).rstrip(TRAILING_PUNCTUATION + QUOTATION_MARKS) or word
        for word in normalize_name(text).split()
    )


def parse_number(text: str, origin: str, decimal_comma: bool) -> float:
    """Parse a finite number. `origin` prefixes the error message."""
    normalized = text.replace("\N{MINUS SIGN}", "-")
    try:
        number = float(normalized.replace(",", ".") if decimal_comma else normalized)
    except ValueError:
        raise InputError(f"{origin}: expected a plain number such as 1.5, got {text!r}") from None
    if not math.isfinite(number):
        raise InputError(f"{origin}: the value {text!r} is NaN or infinite")
    return number


def format_names(names: Iterable[object]) -> str:
    """Join quoted names for an error message, truncated to `MAX_LISTED_NAMES`."""
    quoted = [repr(str(name)) for name in names]
    omitted_count = len(quoted) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(quoted[:MAX_LISTED_NAMES]) + suffix
