import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from kshw.processes import defer_termination, handle_termination, run_process

# A tool with a grandchild process and a temporary file, like a compiler driver.
TOOL = ["sh", "-c", "sleep 600 & touch $TMPDIR/ready; wait"]


def wait_until(predicate, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def terminate_python(arguments, directory, signal_number, ready_pattern):
    """Signal Python alone once `ready_pattern` matches in TMPDIR; return its exit status.

    Asserts that no descendant and no temporary file is left.
    """
    temporary_directory = directory / "tmp"
    temporary_directory.mkdir()
    process = subprocess.Popen(
        [sys.executable, *arguments],
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        # A background job or nohup would pass on ignored signals.
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    )
    descendants = []
    try:
        wait_until(
            lambda: process.poll() is not None or any(temporary_directory.glob(ready_pattern))
        )
        descendants = psutil.Process(process.pid).children(recursive=True)
        assert descendants
        process.send_signal(signal_number)
        status = process.wait(60)
        wait_until(lambda: not any(map(is_running, descendants)), 2)
    finally:
        process.kill()
        for descendant in filter(is_running, descendants):
            descendant.kill()
    assert list(temporary_directory.iterdir()) == []
    return status


def test_run_process_returns_status_and_output(tmp_path):
    result = run_process(["sh", "-c", "pwd; echo error >&2; exit 3"], tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (3, f"{tmp_path}\n", "error\n")


def test_keyboard_interrupt_in_library_call_kills_process_tree(tmp_path):
    script = f"from kshw.processes import run_process; run_process({TOOL})"
    assert terminate_python(["-c", script], tmp_path, signal.SIGINT, "*/ready") == -signal.SIGINT


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_signal_kills_process_tree_of_worker_thread(tmp_path, signal_number):
    script = (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from kshw.processes import handle_termination, run_process\n"
        "with handle_termination(), ThreadPoolExecutor(1) as pool:\n"
        f"    pool.submit(run_process, {TOOL}).result()"
    )
    assert terminate_python(["-c", script], tmp_path, signal_number, "*/ready") != 0


@pytest.mark.slow
def test_sigterm_during_synthesis_leaves_no_process_or_file(tmp_path):
    output_directory = tmp_path / "out"
    arguments = ["-m", "kshw", "build", "--board", "icestick", "--out", output_directory]
    # Yosys creates this directory for ABC.
    assert terminate_python(arguments, tmp_path, signal.SIGTERM, "**/yosys-abc-*") == 143
    assert list(output_directory.glob("*")) == []


def test_ignored_signal_stays_ignored():
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with handle_termination():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, previous)


def test_deferred_signal_is_delivered_after_critical_section():
    events = []
    previous = signal.signal(signal.SIGTERM, lambda *_: events.append("signal"))
    try:
        with defer_termination():
            signal.raise_signal(signal.SIGTERM)
            events.append("critical section")
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert events == ["critical section", "signal"]
