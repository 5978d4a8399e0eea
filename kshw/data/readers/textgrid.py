"""Praat TextGrid files."""

import re
from codecs import BOM_BE, BOM_LE
from functools import partial
from pathlib import Path
from typing import Any

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from kshw.data.readers.entries import Entry, format_names, normalize_name, parse_number
from kshw.errors import InputError

_LONG_FORM_TIME = re.compile(r"^([ \t]*(?:xmin|xmax|number) ?= ?)([-+.\deE]+)", re.MULTILINE)
_DECLARED_SIZE = re.compile(r'"IntervalTier"(?:.*\n){4}\D*(\d+)')


def read_textgrid(path: Path, audio_path: Path, tier: str | None = None) -> list[Entry]:
    """The intervals that have text, from the interval tier named `tier` or from the only one."""
    entries = []
    for *times, text in _read_tier(path, tier):
        start, end = (parse_number(str(time), str(path), decimal_comma=False) for time in times)
        if label := normalize_name(text):
            entries.append(Entry(audio_path, f"{path} at {start:.3f} s", label, start, end))
    return entries


def _read_tier(path: Path, tier_name: str | None) -> list[tuple[str, str, str]]:
    tiers = _read_interval_tiers(path)
    names = [normalize_name(tier["name"]) for tier in tiers]
    available = format_names(names)
    if not tiers:
        raise InputError(f"{path}: it has no interval tier")
    if tier_name is None and len(tiers) > 1:
        raise InputError(f"{path}: choose one of its tiers with --tier: {available}")
    name = names[0] if tier_name is None else normalize_name(tier_name)
    if name not in names:
        raise InputError(f"{path}: it has no interval tier {tier_name!r}, only {available}")
    if names.count(name) > 1:
        raise InputError(f"{path}: {names.count(name)} tiers are named {name!r}; rename one")
    return tiers[names.index(name)]["entries"]


def _read_interval_tiers(path: Path) -> list[dict[str, Any]]:
    try:
        content = path.read_bytes()
        # Praat saves UTF-16 as soon as a label is not ASCII.
        text = content.decode("utf-16" if content[:2] in (BOM_LE, BOM_BE) else "utf-8-sig")
        text = re.sub(r"\r\n?", "\n", text)
        # praatio reads neither an exponent nor a sign in the long form, and needs a final newline.
        text = _LONG_FORM_TIME.sub(partial(_format_time, path), text) + "\n"
        grid = parseTextgridStr(text, includeEmptyIntervals=True)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path}: this is neither UTF-8 nor UTF-16 text; save it as UTF-8"
        ) from None
    except (PraatioException, OSError, ValueError, LookupError, AttributeError) as error:
        cause = f": {error}" if isinstance(error, PraatioException | OSError) else ""
        raise InputError(f"{path}: cannot read it as a TextGrid in text form{cause}") from None
    tiers = [tier for tier in grid["tiers"] if tier["class"] == "IntervalTier"]
    for tier, size in zip(tiers, _DECLARED_SIZE.findall(text), strict=False):
        if len(tier["entries"]) < int(size):
            raise InputError(
                f"{path}: the file is truncated or corrupt: the tier {tier['name']!r} has "
                f"{len(tier['entries'])} of its {size} intervals"
            )
    return tiers


def _format_time(path: Path, match: re.Match[str]) -> str:
    if (seconds := float(match[2])) < 0:
        raise InputError(f"{path}: the time {match[2]} s is before the start of its recording")
    return f"{match[1]}{abs(seconds):.12f}"
