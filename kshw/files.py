"""Overwrite protection and atomic writes for every output file."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from kshw.errors import InputError

HEADER_BYTES = 1 << 16
_CHECKSUM_LINE = re.compile(rb"^\S+ kshw-checksum: ([0-9a-f]{16})(?: -->)?\n?", re.MULTILINE)


class OutputKind(NamedTuple):
    """A type of output file. An existing file is replaced only if `matches(path)` is true.

    A `ValueError` from `matches`, such as an `InputError` from a parser, counts as false.
    `description` completes the message "PATH exists and is not ...".
    """

    description: str
    matches: Callable[[Path], bool]
    replaces_empty: bool = True

    def matches_file(self, path: Path) -> bool:
        try:
            return path.is_file() and self.matches(path)
        except ValueError, RecursionError:
            return False


NEW_FILE = OutputKind("safe to replace", lambda path: False, replaces_empty=False)
"""For formats that users also write, such as labels and recordings: never replaces a file."""

CACHE_FILE = OutputKind("a cache entry", lambda path: True)
"""For files in a directory that kshw owns: always replaces the file."""


def read_header(path: Path) -> bytes:
    """The first `HEADER_BYTES` bytes of a file."""
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def make_prefix_kind(description: str, prefix: str) -> OutputKind:
    """The kind of the files that start with `prefix`."""
    return OutputKind(description, lambda path: read_header(path).startswith(prefix.encode()))


def append_checksum(text: str, comment_template: str) -> str:
    """Append a comment, such as "// {}", by which `check_output` detects later edits."""
    text = text.removesuffix("\n") + "\n"
    comment = comment_template.format(f"kshw-checksum: {_compute_checksum(text.encode())}")
    return f"{text}{comment}\n"


def _compute_checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


def _is_edited(path: Path) -> bool:
    """Whether the file has a checksum that does not match. Line endings are ignored."""
    content = path.read_bytes().replace(b"\r\n", b"\n")
    match = _CHECKSUM_LINE.search(content)
    return bool(match and match[1].decode() != _compute_checksum(_CHECKSUM_LINE.sub(b"", content)))


def check_output(path: Path, kind: OutputKind) -> None:
    """Raise `InputError` unless `write_output` may write `path`. Call it before long work."""
    with report_write_errors(path):
        target = Path(os.path.realpath(path))
        directory = next(filter(Path.exists, target.parents))
        if not directory.is_dir():
            raise InputError(f"cannot write {path}: {directory} is not a directory")
        if not os.access(directory, os.W_OK):
            raise InputError(f"cannot write {path}: {directory} is read-only")
        try:
            is_empty = path.stat().st_size == 0
        except FileNotFoundError:
            return
        if not target.is_file():
            raise InputError(f"cannot write {path}: it is a directory or a device")
        if not ((is_empty and kind.replaces_empty) or kind.matches_file(path)):
            raise InputError(
                f"{path} exists and is not {kind.description}; move it, or choose another path"
            )
        if _is_edited(path):
            raise InputError(
                f"{path} was edited after kshw wrote it; move it, or choose another path"
            )
        if not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")


def write_output(path: Path, content: str | bytes, kind: OutputKind) -> None:
    """Repeat `check_output`, then replace `path` atomically. Text is encoded as UTF-8.

    Missing parent directories are created. A symbolic link is followed.
    """
    check_output(path, kind)
    target = path.resolve()
    partial = target.with_name(f".kshw-{token_hex(8)}.partial")
    with report_write_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def check_new_directory(path: Path) -> None:
    """Raise `InputError` unless `path` is an empty directory or can be created."""
    with report_write_errors(path):
        if path.is_dir() and any(path.iterdir()):
            raise InputError(f"{path} is not empty; choose another directory")
    check_output(path / "file", NEW_FILE)


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` to an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
