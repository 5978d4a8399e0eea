"""Plain-text label files: Audacity label tracks, timed `.lab` files and transcripts."""

import re
from pathlib import Path

from kshw.data.audio import read_audio_info
from kshw.data.readers.entries import Entry, Listing, normalize_name, parse_number, split_transcript
from kshw.errors import InputError

HTK_UNITS_PER_SECOND = 10_000_000
_NUMBER = r"\"?[-+\N{MINUS SIGN}]?[.,]?\d[-+\d.,:eE]*\"?"
_INTERVAL_LINE = re.compile(rf"\s*{_NUMBER}\s+{_NUMBER}\s")
_DIGIT_STRING = re.compile(r"\d{1,3}( +\d{1,3})*")
_STRUCTURED_TEXT = re.compile(r"\S\t+\S|\d[.,:;]\d|\w\w: |=|^#")


def has_intervals(lines: list[str]) -> bool:
    """Whether some line starts with two times. A string of spoken digits is a transcript."""
    return any(map(_INTERVAL_LINE.match, lines)) and not _is_digit_string(lines)


def _is_digit_string(lines: list[str]) -> bool:
    return bool(_DIGIT_STRING.fullmatch("".join(lines).strip()))


def read_transcript(path: Path, lines: list[str], audio_path: Path) -> Entry:
    """The transcript of a whole audio file, as in a Montreal Forced Aligner corpus."""
    for number, line in enumerate(lines, 1):
        if _STRUCTURED_TEXT.search(line):
            raise InputError(
                f"{path} line {number}: expected an Audacity label (start, end and text) or a "
                f"transcript, got {line.strip()[:60]!r}; rename the file if it is neither"
            )
    words = split_transcript("".join(lines))
    is_ambiguous = _is_digit_string(lines) and len(words) == 3 and int(words[0]) < int(words[1])
    if is_ambiguous and path.suffix.lower() == ".txt":
        raise InputError(
            f"{path}: {' '.join(words)!r} could be an Audacity label or a transcript; separate "
            "a label's fields with tabs, or give a transcript the suffix .lab"
        )
    return Entry(audio_path, str(path), words=words)


def read_intervals(path: Path, lines: list[str], audio_path: Path) -> Listing:
    """Read lines of start, end and text. Point labels and labels without text are skipped."""
    rows = []
    for number, line in enumerate(lines, 1):
        # In Audacity's format, a backslash starts the frequency range of the preceding label.
        if line.strip() and not line.lstrip('" ').startswith("\\"):
            rows.append((number, *_parse_interval(line, f"{path} line {number}")))
    is_integer = all(start.is_integer() and end.is_integer() for _, start, end, _ in rows)
    is_htk = path.suffix.lower() == ".lab" and is_integer
    is_htk = is_htk and _has_htk_units(path, max(row[2] for row in rows), audio_path)
    scale = HTK_UNITS_PER_SECOND if is_htk else 1
    listing = Listing()
    for number, start, end, text in rows:
        origin = f"{path} line {number}"
        if not text:
            listing.skip_file(path, f"line {number}: a label without text")
        elif start == end:
            listing.skip_file(path, f"line {number}: {text!r} is a point label, with no duration")
        elif "\t" in text and not is_htk:
            raise InputError(f"{origin}: expected the fields start, end and text, got more")
        else:
            # HTK may append a score and auxiliary labels.
            label = normalize_name(text.split()[0] if is_htk else text)
            listing.entries.append(Entry(audio_path, origin, label, start / scale, end / scale))
    return listing


def _parse_interval(line: str, origin: str) -> tuple[float, float, str]:
    fields = [_unquote_field(field) for field in _split_fields(line)]
    if len(fields) < 2 or not any(map(str.isdigit, fields[0])):
        raise InputError(f"{origin}: expected an Audacity label: start, end and text")
    start, end = (parse_number(field, origin, decimal_comma=True) for field in fields[:2])
    return start, end, fields[2] if len(fields) == 3 else ""


def _split_fields(line: str) -> list[str]:
    return line.strip().split("\t" if line.strip().count("\t") > 1 else None, maxsplit=2)


def _unquote_field(field: str) -> str:
    """Remove the quotes that a spreadsheet puts around a whole cell."""
    match = re.fullmatch(r'"((?:[^"]|"")*)"', field.strip())
    return match[1].replace('""', '"') if match else field.strip()


def _has_htk_units(path: Path, max_time: float, audio_path: Path) -> bool:
    """Whether the integer times of a `.lab` file are in units of 100 ns, and not in seconds."""
    info = read_audio_info(audio_path)
    if max_time <= info.seconds + 1:
        return False
    if max_time <= (info.seconds + 1) * info.rate:
        raise InputError(
            f"{path}: its times, up to {max_time:.0f}, look like samples or milliseconds; "
            "a .lab file needs seconds, or HTK's units of 100 ns"
        )
    return True
