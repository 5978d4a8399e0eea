"""The iCEstick's serial multiplier, logarithm and memories are bit-exact with the golden model."""

import json
from dataclasses import replace

import numpy as np
import pytest

from kshw.boards import load_board
from kshw.compiler.driver import compile_for_board
from kshw.flow.live.protocol import PacketReader, to_steps
from kshw.flow.simulation.harness import PORTS, SimulatedChip, read_steps
from kshw.flow.simulation.simulator import GATES
from kshw.flow.simulation.stimuli import generate_modulated_tone
from kshw.flow.tools.synthesis import to_netlist
from kshw.flow.tools.verilog import to_verilog
from kshw.golden.chip import GoldenChip
from kshw.hdl.chip.system import Chip
from kshw.hdl.chip.top import Top
from kshw.model import load_model

pytestmark = pytest.mark.slow

BOARD = load_board("icestick")
MODEL = load_model(BOARD.model)


def check_netlist(samples):
    """Feed `samples` to the netlist through an I2S microphone with a short start-up time."""
    spec = replace(BOARD.spec(), startup_scale=0.01)
    top = Top(Chip(compile_for_board(MODEL, BOARD, spec)), PORTS, active_low=())
    chip = SimulatedChip(to_netlist(to_verilog(top), BOARD.family), spec, GATES)
    chip.enqueue_samples(samples)
    seconds = len(samples) / MODEL.source.sample_rate + 2 * MODEL.source.hop_seconds
    packets = read_steps(PacketReader(), chip.exchange_bytes(b"", round(seconds * spec.clock_hz)))
    expected = GoldenChip(MODEL).push(samples)
    actual = to_steps(packets[: len(expected.labels)])
    for actual_values, expected_values in zip(actual[:3], expected[:3], strict=True):
        assert np.array_equal(actual_values, expected_values)
    return expected


def test_netlist_matches_golden():
    samples = generate_modulated_tone(
        MODEL.source, 6 * MODEL.graph.period, np.random.default_rng(0)
    )
    assert len(np.unique(check_netlist(samples).margins)) > 4


def test_build_fits_with_default_options(run_cli, tmp_path):
    run_cli("build", "--board", "icestick", "--out", tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["classes"], report["dsp"]) == (["yes", "no"], 0)
    assert report["logic_cells"] <= 1280
    assert (tmp_path / "kshw.bin").stat().st_size > 30_000
