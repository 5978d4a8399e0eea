"""Atomic replacement of a group of files in a directory that may also hold the user's files.

The new files are staged in a hidden subdirectory, and renaming it commits them. They are then
moved into position under a lock. If the process is killed between those moves, the next holder of
the lock completes them, so no kshw command sees a mixture of two groups.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kshw.errors import InputError
from kshw.files import OutputKind, check_output, report_write_errors
from kshw.processes import defer_termination

LOCK_FILE = ".kshw-lock"
LOCK_TIMEOUT_SECONDS = 600
"""Longer than programming a flash memory, during which the lock is held."""
STAGING_DIRECTORY = ".kshw-staging"
COMMIT_DIRECTORY = ".kshw-commit"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Exclude other kshw processes from `directory`, and complete an interrupted commit.

    A directory that is missing or read-only has no writer, and is not locked.
    """
    from filelock import SoftFileLock, Timeout  # Deferred: slow to import.

    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        yield
        return
    try:
        lock = SoftFileLock(directory / LOCK_FILE).acquire(LOCK_TIMEOUT_SECONDS)
    except Timeout:
        raise InputError(
            f"{directory} is locked; delete {directory / LOCK_FILE} if no other kshw is running"
        ) from None
    with lock:
        _apply_commit(directory)
        yield


def check_outputs(directory: Path, kinds: Mapping[str, OutputKind]) -> None:
    """`check_output` for each file name in `kinds`."""
    with report_write_errors(directory), lock_directory(directory):
        for name, kind in kinds.items():
            check_output(directory / name, kind)


def write_outputs(
    directory: Path, contents: Mapping[str, str | bytes], kinds: Mapping[str, OutputKind]
) -> None:
    """Write all of `contents`, by relative file name, or none. Text is encoded as UTF-8.

    `kinds` covers every file that such a group can have. Those that are not in `contents` are
    deleted if they match their kind.
    """
    staging = directory / STAGING_DIRECTORY
    with report_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(directory), defer_termination():
            try:
                for name, content in contents.items():
                    check_output(directory / name, kinds[name])
                    _stage_file(staging / "write" / name, content)
                for name, kind in kinds.items():
                    if name not in contents and kind.matches_file(directory / name):
                        _stage_file(staging / "delete" / name, b"")
                staging.rename(directory / COMMIT_DIRECTORY)
            finally:
                _apply_commit(directory)


def _stage_file(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _apply_commit(directory: Path) -> None:
    """Move committed files into position, and discard uncommitted ones. Idempotent."""
    commit = directory / COMMIT_DIRECTORY
    for source in sorted(filter(Path.is_file, commit.rglob("*"))):
        action, *parts = source.relative_to(commit).parts
        target = directory.joinpath(*parts)
        if action == "delete":
            target.unlink(missing_ok=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.move(target.resolve())
    for leftover in filter(Path.exists, (commit, directory / STAGING_DIRECTORY)):
        shutil.rmtree(leftover)
