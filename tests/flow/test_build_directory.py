"""Overwrite protection, atomicity and flashing, with the synthesis tools mocked."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from kshw.boards import load_board
from kshw.errors import CheckError, InputError
from kshw.flow import build as build_module
from kshw.flow.build_directory import read_report, save_build
from kshw.flow.output_directory import lock_directory
from kshw.flow.tools.placement import Placement, check_estimated_fit
from kshw.flow.tools.toolchain import TOOL_LOG_NAME
from kshw.model import Binary, Model
from kshw.spec.resources import ResourceEstimate
from tests.small_models import FRONTEND, PITCH

BUILD_FILES = ["kshw.bin", "kshw.v", "report.json"]


def save_version(directory, version, board="icebreaker", bitstream="kshw.bin"):
    report = {"board": board, "bitstream": bitstream, "version": version}
    save_build(directory, report, version, version.encode())


def read_versions(directory):
    with lock_directory(directory):
        return {
            read_report(directory)["version"],
            (directory / "kshw.v").read_text().splitlines()[-1],
            (directory / "kshw.bin").read_text(),
        }


def list_files(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture
def synthesis_calls(monkeypatch):
    calls = []

    def run_synthesis(verilog, family, directory):
        calls.append(family)
        (directory / TOOL_LOG_NAME).write_text("yosys output")

    monkeypatch.setattr(build_module, "generate_board_verilog", lambda *_: "new")
    monkeypatch.setattr(build_module, "run_synthesis", run_synthesis)
    monkeypatch.setattr(
        build_module, "place_and_route", lambda *_: Placement(ResourceEstimate(900), 30, 0)
    )
    monkeypatch.setattr(build_module, "pack_bitstream", lambda *_: b"new")
    return calls


@pytest.fixture
def run_build(kshw, save_model, tmp_path, synthesis_calls):
    def run_command(*options, model=PITCH):
        return kshw("build", save_model(model), "--out", tmp_path / "out", *options)

    return run_command


def test_report_has_released_keys(run_build, tmp_path):
    assert run_build()[0] == 0
    assert " ".join(json.loads((tmp_path / "out/report.json").read_text())) == (
        "generator board device bitstream arch loadable mic serial baud outputs classes words "
        "logic_cells dsp block_ram spram weight_bytes lanes fmax_mhz clock_mhz cycles_per_frame "
        "cycles_per_inference busy_share pins active_low"
    )


@pytest.mark.parametrize("name", [*BUILD_FILES, "kshw-failed.log"])
def test_foreign_file_is_rejected_before_synthesis(run_build, synthesis_calls, tmp_path, name):
    path = tmp_path / "out" / name
    path.parent.mkdir()
    path.write_text('{"notes": "kshw build"}')
    status, _, error = run_build()
    assert (status, synthesis_calls) == (2, [])
    assert f"{name} exists and is not from kshw build" in error
    assert [file.read_text() for file in path.parent.iterdir()] == ['{"notes": "kshw build"}']


def test_foreign_file_created_during_build_is_kept(tmp_path):
    (tmp_path / "kshw.bin").write_text("mine")
    with pytest.raises(InputError, match="exists and is not from kshw build"):
        save_version(tmp_path, "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_only_the_previous_builds_bitstream_is_deleted(tmp_path):
    (tmp_path / "kshw.fs").write_text("mine")
    save_version(tmp_path, "old", "ulx3s", "kshw.bit")
    save_version(tmp_path, "new")
    assert list_files(tmp_path) == sorted([*BUILD_FILES, "kshw.fs"])


def test_failed_build_keeps_previous_build_and_writes_log(run_build, tmp_path, monkeypatch):
    def fail_routing(*_):
        raise CheckError("unroutable")

    directory = tmp_path / "out"
    save_version(directory, "old")
    with monkeypatch.context() as patch:
        patch.setattr(build_module, "place_and_route", fail_routing)
        status, _, error = run_build()
    assert (status, read_versions(directory)) == (1, {"old"})
    assert f"unroutable (log: {directory / 'kshw-failed.log'})" in error
    assert "yosys output" in (directory / "kshw-failed.log").read_text()
    assert (run_build()[0], list_files(directory)) == (0, BUILD_FILES)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (replace(PITCH, source=replace(FRONTEND, hop=1)), "cannot keep up"),
        (
            Model(FRONTEND, Binary("B", "median(s[1:32]) - s[0]", ["a", "b"], 0)),
            "does not fit.*estimated",
        ),
    ],
)
def test_infeasible_design_is_rejected_before_synthesis(synthesis_calls, tmp_path, model, reason):
    save_version(tmp_path, "old")
    with pytest.raises(CheckError, match=reason):
        build_module.build(model, load_board("icestick"), tmp_path, arch="parallel")
    assert (synthesis_calls, read_versions(tmp_path)) == ([], {"old"})


@pytest.mark.parametrize("resource", ["cells", "dsp", "block_ram"])
def test_estimate_within_its_error_is_left_to_synthesis(resource):
    board = load_board("icebreaker")
    capacity = getattr(board.capacity, resource)
    check_estimated_fit(board, ResourceEstimate(**{resource: int(1.2 * capacity)}))
    with pytest.raises(CheckError, match=f"available: {capacity}"):
        check_estimated_fit(board, ResourceEstimate(**{resource: int(1.4 * capacity)}))


def test_full_disk_keeps_previous_build(tmp_path, monkeypatch):
    def write_bytes(path, content, original=Path.write_bytes):
        if path.name == "kshw.bin":
            raise OSError(28, "No space left on device")
        original(path, content)

    save_version(tmp_path, "old")
    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    with pytest.raises(InputError, match="No space"):
        save_version(tmp_path, "new")
    assert (list_files(tmp_path), read_versions(tmp_path)) == (BUILD_FILES, {"old"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signal_number", "method", "expected"),
    [
        (signal.SIGKILL, "write_bytes", "old"),
        (signal.SIGKILL, "move", "new"),
        (signal.SIGTERM, "move", "new"),
    ],
)
def test_signal_during_commit_never_mixes_builds(tmp_path, signal_number, method, expected):
    save_version(tmp_path, "old")
    script = (
        "import signal; from pathlib import Path\n"
        "from kshw.flow.build_directory import save_build\n"
        f"original = Path.{method}\n"
        f"Path.{method} = lambda *args: (original(*args), signal.raise_signal({signal_number}))\n"
        "from kshw.processes import handle_termination\n"
        "with handle_termination():\n"
        "    save_build(Path(), {'bitstream': 'kshw.bin', 'version': 'new'}, 'new', b'new')"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode != 0
    if signal_number == signal.SIGTERM:
        assert list_files(tmp_path) == BUILD_FILES
    assert (read_versions(tmp_path), list_files(tmp_path)) == ({expected}, BUILD_FILES)


def test_concurrent_builds_never_mix(tmp_path):
    def save_and_read(index):
        save_version(tmp_path, str(index))
        return len(read_versions(tmp_path))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_read, range(24))) == {1}
    assert list_files(tmp_path) == BUILD_FILES


@pytest.fixture
def install_programmer(tmp_path, monkeypatch):
    """Creates a mock programmer, the only program on the PATH."""

    def write_script(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", os.fspath(tmp_path / "bin"))
    return write_script


@pytest.mark.parametrize(
    ("board", "programmer", "options", "bitstream"),
    [
        ("icebreaker", "iceprog", [], "kshw.bin"),
        (
            "upduino3",
            "openFPGALoader",
            ["--board=ice40_generic", "--cable=ft232", "--write-flash"],
            "kshw.bin",
        ),
        ("ulx3s", "openFPGALoader", ["--board=ulx3s", "--write-flash"], "kshw.bit"),
    ],
)
def test_flash_runs_programmer_under_lock(
    run_cli, install_programmer, tmp_path, board, programmer, options, bitstream
):
    save_version(tmp_path / "rtl_out", "old", board, bitstream)
    install_programmer(programmer, 'test -e rtl_out/.kshw-lock && echo "$@" > arguments')
    run_cli("flash")
    expected = [*options, str(tmp_path / "rtl_out" / bitstream)]
    assert (tmp_path / "arguments").read_text().split() == expected


def test_flash_reports_each_failure(kshw, install_programmer, tmp_path):
    def check_failure(expected_status, message, *options):
        status, _, error = kshw("flash", *options)
        assert (status, message in error) == (expected_status, True), error

    check_failure(2, "contains no build")
    save_version(tmp_path / "rtl_out", "old")
    check_failure(2, "not on the PATH")
    check_failure(2, "is for icebreaker, not icestick", "--board", "icestick")
    install_programmer("iceprog", "exit 3")
    check_failure(1, "iceprog failed with status 3")
    (tmp_path / "rtl_out/kshw.bin").unlink()
    check_failure(2, "kshw.bin is missing")
