"""Child processes and termination signals."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

TERMINATION_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
]
CLEANUP_SECONDS = 2.0
"""Repeated SIGTERM and SIGHUP are ignored for this long, so that they do not abort cleanup."""


class Terminated(BaseException):
    """Raised by SIGTERM or SIGHUP. `exit_status` is 128 + the signal number, as in a shell."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.exit_status = 128 + signal_number


def run_process(
    command: Sequence[str | Path],
    directory: Path | None = None,
    *,
    capture: bool = True,
    environment: Mapping[str, str] = os.environ,
) -> subprocess.CompletedProcess[str]:
    """Run `command` in `directory`, without standard input, and wait for it to exit.

    Any exception, `KeyboardInterrupt` included, kills the process and its descendants. It gets a
    private TMPDIR, which is removed. With `capture=False` it inherits stdout and stderr.
    """
    output = subprocess.PIPE if capture else None
    with (
        TemporaryDirectory(prefix="kshw-") as temporary_directory,
        subprocess.Popen(
            command,
            cwd=directory,
            env={**environment, "TMPDIR": temporary_directory},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        try:
            stdout, stderr = process.communicate()
        except BaseException:
            if process.poll() is None:
                _kill_descendants(process.pid)
                process.kill()
                process.wait()
            raise
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


@contextmanager
def handle_termination() -> Iterator[None]:
    """On a termination signal, kill all child processes, then unwind the stack.

    SIGINT raises `KeyboardInterrupt`; SIGTERM and SIGHUP raise `Terminated`. This also covers
    processes that libraries or other threads have started.
    """
    cleanup_deadline = 0.0

    def handle_signal(number: int, frame: FrameType | None) -> None:
        nonlocal cleanup_deadline
        if time.monotonic() < cleanup_deadline:
            return
        if number != signal.SIGINT:
            cleanup_deadline = time.monotonic() + CLEANUP_SECONDS
        _kill_descendants(os.getpid())
        raise KeyboardInterrupt if number == signal.SIGINT else Terminated(number)

    with _install_handler(handle_signal):
        yield


@contextmanager
def defer_termination() -> Iterator[None]:
    """Delay termination signals until the end of a short critical section."""
    received: list[int] = []
    try:
        with _install_handler(lambda number, frame: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def _install_handler(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Signals that are ignored, as under nohup, stay ignored. Only the main thread has handlers."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, handler)
        for number in TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, original in previous.items():
            signal.signal(number, original)


def _kill_descendants(pid: int) -> None:
    """Suspend each process before listing its children, so that none can fork unnoticed."""
    import psutil  # Deferred: only needed on termination, and slow to import.

    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            child.suspend()
            _kill_descendants(child.pid)
            child.kill()
