"""Reading the text files of a data set."""

import gzip
import zlib
from pathlib import Path

from kshw.errors import InputError

MAX_CHARACTERS = 1 << 27
PREVIEW_CHARACTERS = 1 << 14


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file, which is decompressed if its name ends in `.gz`."""
    text = _read_text(path, MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: it exceeds the limit of {MAX_CHARACTERS >> 20} MB of text")
    return [line + "\n" for line in text.split("\n")]


def read_preview(path: Path) -> str:
    """The first `PREVIEW_CHARACTERS` characters, from which a file's format is identified."""
    return _read_text(path, PREVIEW_CHARACTERS)


def _read_text(path: Path, character_count: int) -> str:
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig") as file:
            return file.read(character_count)
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
