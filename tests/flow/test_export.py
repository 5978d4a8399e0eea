"""Exported designs under Icarus, Verilator, Yosys and cocotbext-axi."""

import gc
import html
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from amaranth.hdl import Shape
from amaranth.lib.wiring import In
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner
from markdown_it import MarkdownIt

from kshw.errors import InputError
from kshw.flow.designs import make_core_design, make_pipeline_design
from kshw.flow.export import Transfer, export
from kshw.flow.tools.toolchain import run_yosys
from kshw.graph.vector import Vector
from kshw.model import Argmax, Model
from kshw.spec.family import ICE40
from tests.flow.axi_bench import CLOCK_NS, EDGES, MOTION
from tests.small_models import CHANGE, FRONTEND, PITCH, generate_two_tones


def run_shell(command, directory):
    return subprocess.run(command, shell=True, cwd=directory, capture_output=True, text=True)


def run_testbench(directory):
    """Run the command line that the data sheet gives."""
    return run_shell(
        re.search(r"To test it: `(.*)`", (directory / "kshw.md").read_text())[1], directory
    )


def check_export(directory):
    result = run_testbench(directory)
    assert (result.returncode, result.stdout.split()[0]) == (0, "PASS"), (
        result.stdout + result.stderr
    )
    models = [str(path) for path in directory.glob("models/*.v")]
    lint = run_shell(
        " ".join(["verilator --lint-only --top-module kshw kshw.v", *models]), directory
    )
    assert (lint.returncode, lint.stderr) == (0, "")
    assert ("SB_" in (directory / "kshw.v").read_text()) == bool(models)
    cells = ["read_verilog -lib +/ice40/cells_sim.v"] if models else []
    run_yosys([*cells, "read_verilog kshw.v", "prep -top kshw", "check -assert"], directory)
    listed = re.findall(r"[\w/]+\.(?:v|hex)\b", (directory / "kshw.core").read_text())
    assert [name for name in listed if not (directory / name).exists()] == []


@pytest.mark.parametrize(
    "options",
    [
        "fft --fft-size 64 --family ice40",
        "frontend --fft-size 64 --hop 50",
        "sort --inputs 5 --bits 12 --family ice40",
        "median --inputs 4 --bits 3",
        "serial-sort --inputs 11 --bits 5",
    ],
)
@pytest.mark.slow
def test_exported_block_passes_testbench_and_lint(run_cli, tmp_path, options):
    run_cli("export", "--block", *options.split(), "--out", tmp_path)
    check_export(tmp_path)


@pytest.mark.slow
def test_bench_input_sets_testbench_vectors(run_cli, save_model, tmp_path):
    soundfile.write(tmp_path / "a.wav", generate_two_tones(9), FRONTEND.sample_rate)
    options = "--family", "ice40", "--control", "--bench-input", tmp_path / "a.wav"
    run_cli("export", save_model(PITCH), *options, "--out", tmp_path)
    check_export(tmp_path)
    # {tlast, class, step}: low, high, and low again.
    events = (tmp_path / "kshw_m_axis_event.hex").read_text().split()
    assert events == ["10000000000", "10100000004", "10000000008"]


@pytest.mark.slow
def test_testbench_fails_on_mismatch_and_truncated_vectors(run_cli, tmp_path, edges_path):
    run_cli("export", edges_path, "--out", tmp_path)
    check_export(tmp_path)
    for port in "m_axis", "m_axis_event":
        vectors = tmp_path / f"kshw_{port}.hex"
        lines = vectors.read_text().splitlines()
        corrupted = [*lines[:2], f"{int(lines[2], 16) ^ 1:x}", *lines[3:]]
        for content, message in (corrupted, f"transfer 2 of {port} is"), (lines[:-1], "missing or"):
            vectors.write_text("\n".join(content))
            result = run_testbench(tmp_path)
            assert (result.returncode, message in result.stdout) == (1, True)
        vectors.write_text("\n".join(lines))


def check_export_with_vectors(design, directory, inputs, outputs):
    vectors = [[Transfer(row) for row in np.asarray(rows).tolist()] for rows in (inputs, outputs)]
    export(replace(design, vectors=vectors), directory)
    check_export(directory)


@pytest.mark.slow
def test_edge_detector_finds_edges_and_rejects_impulse_noise(tmp_path):
    image = np.full((12, 12), 40)
    image[4:, 6:], image[8, 2] = 200, 255
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    rows, columns = np.median(windows, axis=3), np.median(windows, axis=2)
    contrast = np.stack([abs(sides[..., 0] - sides[..., 2]) for sides in (rows, columns)], axis=-1)
    assert (contrast[2:4, 6:, 0].min(), contrast[4:, 4:6, 1].min()) == (160, 160)
    assert not contrast[:, :4].any()
    margins = contrast.reshape(-1, 2).astype(int) - 32
    check_export_with_vectors(
        make_pipeline_design(EDGES), tmp_path, windows.reshape(-1, 9), margins
    )


@pytest.mark.slow
def test_inputs_saturate_at_range_limits(tmp_path):
    model = Model(Vector(2, -5, 20, 1), Argmax({"a": "s[0] - s[1]", "b": "s[1]"}))
    inputs, margins = [[127, -128], [-6, 21], [3, 1]], [[25, -5], [-25, 20], [2, 1]]
    check_export_with_vectors(make_pipeline_design(model), tmp_path, inputs, margins)


@pytest.mark.slow
def test_two_cores_in_one_design_under_cocotbext_axi(tmp_path, monkeypatch):
    for variable in "WAVES", "GUI":
        monkeypatch.delenv(variable, raising=False)
    designs = {
        "audio_core": make_core_design(CHANGE, control=True),
        "vector_core": make_core_design(EDGES, "folded", control=True),
    }
    export(make_core_design(MOTION, like=EDGES), tmp_path / "motion", "motion")
    lines = ["`timescale 1ns / 1ps", "module soc;", "reg aclk = 0, aresetn = 0;"]
    lines.append(f"always #{CLOCK_NS // 2} aclk = !aclk;")
    for name, design in designs.items():
        export(design, tmp_path / name, name)
        ports = {p: m for p, m in design.top.signature.members.items() if "_axi" in p}
        for port, member in ports.items():
            declaration = f"[{Shape.cast(member.shape).width - 1}:0] {name}_{port}"
            lines.append(f"reg {declaration} = 0;" if member.flow == In else f"wire {declaration};")
        wires = "".join(f", .{port}({name}_{port})" for port in ports)
        lines.append(f"{name} {name} (.aclk(aclk), .aresetn(aresetn){wires});")
    (tmp_path / "soc.v").write_text("\n".join([*lines, "endmodule\n"]))

    runner = get_runner("icarus")
    sources = [
        tmp_path / name
        for name in ("soc.v", "audio_core/audio_core.v", "vector_core/vector_core.v")
    ]
    runner.build(sources=sources, hdl_toplevel="soc", build_args=["-g2005"], build_dir=tmp_path)
    settings = {"COCOTB_REWRITE_ASSERTION_FILES": "axi_bench.py"}
    assert get_results(runner.test("tests.flow.axi_bench", "soc", extra_env=settings)) == (5, 0)


@pytest.mark.slow
def test_class_names_are_escaped(run_cli, save_model, tmp_path):
    names = ["<b>x</b> &amp;", "כן é", '*/ "q" `r` $finish; //', "x _a_ *b* [c](d) | \\"]
    model = Model(EDGES.source, Argmax({name: f"s[{k}] - s[8]" for k, name in enumerate(names)}))
    run_cli("export", save_model(model), "--out", tmp_path)
    check_export(tmp_path)
    page = MarkdownIt().render((tmp_path / "kshw.md").read_text("utf-8"))
    listing = re.search(r"<li>Classes: (.*)\.</li>", page)[1]
    assert "<" not in listing
    assert html.unescape(listing) == ", ".join(f'{k} is "{name}"' for k, name in enumerate(names))


@pytest.mark.slow
def test_export_replaces_only_previous_export(kshw, run_cli, tmp_path, edges_path):
    run_cli("export", edges_path, "--control", "--arch", "folded", "--out", tmp_path)
    assert (tmp_path / "kshw_program.hex").exists()
    written = run_cli("export", edges_path, "--pipeline", "--out", tmp_path).splitlines()
    assert sorted(written) == sorted(map(str, tmp_path.iterdir()))
    (tmp_path / "mine.v").write_text("module mine; endmodule")
    status, _, error = kshw("export", edges_path, "--name", "mine", "--out", tmp_path)
    assert (status, "mine.v exists and is not from kshw export" in error) == (2, True)
    assert [path.read_text() for path in tmp_path.glob("mine*")] == ["module mine; endmodule"]


@pytest.fixture
def export_without_yosys(monkeypatch, tmp_path):
    """Exports a loadable iCE40 core, which has every kind of file, with a placeholder module."""
    monkeypatch.setattr("kshw.flow.export.to_verilog", lambda top, name: f"module {name}();")
    yield lambda **options: export(make_core_design(EDGES, "folded", ICE40, **options), tmp_path)
    gc.collect()


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_each_foreign_file_beside_previous_export_is_kept(export_without_yosys, tmp_path):
    paths = export_without_yosys(control=True)
    for path in (path for path in paths if path.suffix != ".hex"):
        original = path.read_bytes()
        path.write_text("// mine")
        with pytest.raises(InputError, match=f"{path.name} exists and is not from kshw export"):
            export_without_yosys()
        assert path.read_text() == "// mine"
        assert all(map(Path.exists, paths))
        path.write_bytes(original)


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_hex_file_that_no_export_references_is_kept(export_without_yosys, tmp_path):
    (tmp_path / "kshw_program.hex").write_text("12ab")
    export_without_yosys()
    export_without_yosys()
    with pytest.raises(InputError, match="exists and is not from kshw export"):
        export_without_yosys(control=True)
    assert (tmp_path / "kshw_program.hex").read_text() == "12ab"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "either a MODEL or --block"),
        ("vowel --block fft", "either a MODEL or --block"),
        ("vowel --bits 3", "--bits does not apply"),
        ("vowel --pipeline", "a pipeline takes vectors"),
        ("vowel --name a-b", "cannot name a Verilog module"),
        ("vowel --like digits", r"\[frontend\] or \[input\] differs"),
        ("vowel --bench-input missing.wav", "missing.wav"),
        ("--block fft --fft-size 100", "size must be one of"),
        ("--block frontend --hop 0", "hop must be"),
        ("--block sort --inputs 4", "needs --inputs and --bits"),
        ("--block sort --inputs 1000 --bits 8", "128"),
        ("--block median --inputs 3 --bits 2 --name edge", "cannot name a Verilog module"),
    ],
)
@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.slow
def test_invalid_options_give_one_line_error_and_no_output(kshw, tmp_path, options, cause):
    status, _, error = kshw("export", *options.split(), "--out", tmp_path / "out")
    assert (status, error.count("\n"), (tmp_path / "out").exists()) == (2, 1, False)
    assert re.search(cause, error)
    gc.collect()
