"""Speaker identities from file names."""

import re
from dataclasses import replace

from kshw.data.examples import REJECT_PREFIX
from kshw.data.readers.entries import Entry
from kshw.errors import InputError

NAMING_CONVENTIONS = (
    re.compile(r"^([0-9a-f]{8})_"),  # Speech Commands: 0a7c2a8d_nohash_0.wav
    re.compile(r"^(?:\d_)?([a-z]+)_\d+\.\w+$"),  # FSDD: 7_jackson_32.wav, or seven/jackson_32.wav
)


def assign_speakers(entries: list[Entry], pattern: str | None) -> list[Entry]:
    """Take each speaker from the first group of `pattern`, a regular expression for file names.

    Without a pattern, existing speakers are kept; if there are none, a naming convention is used
    if every file follows it. Entries of a reject class need no speaker.
    """
    if pattern is not None:
        matched = _apply_pattern(entries, _compile_pattern(pattern))
        if unmatched := _find_missing_speaker(matched):
            raise InputError(
                f"{unmatched.path}: the speaker pattern {pattern} does not match its name"
            )
        return matched
    if not any(entry.speaker for entry in entries):
        for convention in NAMING_CONVENTIONS:
            matched = _apply_pattern(entries, convention)
            if not _find_missing_speaker(matched) and _has_plausible_speakers(matched):
                return matched
    return entries


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"the speaker pattern {pattern} is not a valid regular expression: {error}"
        ) from None
    if not compiled.groups:
        raise InputError(
            f"the speaker pattern {pattern} needs parentheses around the speaker, as in ^([^_]+)_"
        )
    return compiled


def _apply_pattern(entries: list[Entry], pattern: re.Pattern[str]) -> list[Entry]:
    matches = (pattern.search(entry.path.name) for entry in entries)
    return [
        replace(entry, speaker=match[1] if match else None)
        for entry, match in zip(entries, matches, strict=True)
    ]


def _find_missing_speaker(entries: list[Entry]) -> Entry | None:
    positives = (entry for entry in entries if not entry.label.startswith(REJECT_PREFIX))
    return next((entry for entry in positives if not entry.speaker), None)


def _has_plausible_speakers(entries: list[Entry]) -> bool:
    """False for `yes_01.wav`, whose prefix is the class, and for a constant `take_01.wav`."""
    pairs = {(entry.speaker, entry.label) for entry in entries if entry.speaker}
    return 1 < len({speaker for speaker, _ in pairs}) < len(pairs)
