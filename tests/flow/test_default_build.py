"""The default build, verified at bitstream level, and builds that must fail."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from importlib import resources
from itertools import groupby

import numpy as np
import pytest
import soundfile

from kshw.flow.build_directory import save_build
from kshw.flow.run import recognise
from kshw.flow.simulation import chip_runtime
from kshw.flow.simulation.harness import SimulatedChip
from kshw.flow.simulation.stimuli import generate_modulated_tone
from kshw.model import DEFAULT_MODEL, load_model
from tests.small_models import FRONTEND, PITCH

pytestmark = pytest.mark.slow

MODEL = load_model(DEFAULT_MODEL)
LEDS_OFF, GREEN, RED = (1, 1), (0, 1), (1, 0)


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("default_build")
    command = [sys.executable, "-m", "kshw", "build", "--board", "icebreaker"]
    subprocess.run(command, cwd=directory, check=True)
    return directory / "rtl_out"


@pytest.fixture(scope="module")
def bitstream_options(build_directory):
    """`run` options that reuse the fixture's bitstream, which is unpacked only once."""

    def copy_build(model, board, output_directory, arch):
        shutil.copytree(build_directory, output_directory, dirs_exist_ok=True)

    load_chip, get_cached_chip = (
        chip_runtime.load_bitstream,
        cache(lambda: load_chip(build_directory)),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chip_runtime, "build", copy_build)
        patch.setattr(chip_runtime, "load_bitstream", lambda directory: get_cached_chip())
        yield "--on", "bitstream"


def write_tone(directory, frame_count):
    samples = generate_modulated_tone(MODEL.source, frame_count, np.random.default_rng(0))
    soundfile.write(directory / "tone.wav", samples, MODEL.source.sample_rate)
    return directory / "tone.wav"


def test_default_build_meets_limits_and_netlist_matches_golden(
    run_records, build_directory, tmp_path, monkeypatch
):
    report = json.loads((build_directory / "report.json").read_text())
    assert 500 < report["logic_cells"] <= 5280
    assert (0 < report["dsp"] <= 8, 0 < report["block_ram"] <= 30) == (True, True)
    assert report["fmax_mhz"] >= report["clock_mhz"] == 12
    assert 0 < report["cycles_per_frame"] < 12e6 * MODEL.source.hop_seconds
    assert (build_directory / "kshw.bin").stat().st_size > 100_000

    synthesised, to_netlist = [], chip_runtime.to_netlist
    monkeypatch.setattr(
        chip_runtime, "to_netlist", lambda *args: synthesised.append(args[0]) or to_netlist(*args)
    )
    args = DEFAULT_MODEL, write_tone(tmp_path, MODEL.graph.memory_frames + 20), "--frames"
    expected = run_records(*args)
    assert len({record["score"] for record in expected}) > 5
    assert run_records(*args, "--on", "netlist") == expected
    assert (build_directory / "kshw.v").read_text().endswith(synthesised[0])


def test_bitstream_scores_match_golden(run_records, bitstream_options, tmp_path):
    args = DEFAULT_MODEL, write_tone(tmp_path, 5 * MODEL.graph.period), "--frames"
    expected = run_records(*args)
    assert len({record["score"] for record in expected}) > 2
    assert run_records(*args, *bitstream_options) == expected


def test_bitstream_detects_keywords_and_drives_leds(
    run_records, real_data, bitstream_options, tmp_path, monkeypatch
):
    def find_detected_clip(word):
        clips = sorted((real_data / "commands" / "test" / word).iterdir())
        return next(clip for clip in clips if [e.label for e in recognise(MODEL, clip)] == [word])

    clips = [soundfile.read(find_detected_clip(word), dtype="int16")[0] for word in ("yes", "no")]
    soundfile.write(tmp_path / "words.wav", np.concatenate(clips), 16_000)
    leds, exchange = [], SimulatedChip.exchange_bytes

    def record_leds(chip, *args, **options):
        received = exchange(chip, *args, **options)
        leds.append(chip.leds)
        return received

    monkeypatch.setattr(SimulatedChip, "exchange_bytes", record_leds)
    expected = run_records(DEFAULT_MODEL, tmp_path / "words.wav")
    assert [record["label"] for record in expected] == ["yes", "no"]
    assert run_records(DEFAULT_MODEL, tmp_path / "words.wav", *bitstream_options) == expected
    # The first LED sample precedes the first clock edge.
    led_states = [state for state, _ in groupby(leds[1:])]
    assert (led_states[0], [state for state in led_states if state != LEDS_OFF]) == (
        LEDS_OFF,
        [GREEN, RED],
    )


@pytest.mark.parametrize(
    ("frontend", "clock_hz", "reason"),
    [
        ({"fft_size": 1024, "hop": 1024}, "12_000_000", "does not fit"),
        ({}, "192_000_000", "misses timing"),
    ],
)
def test_failed_build_reports_reason_and_keeps_previous_build(
    kshw, save_model, tmp_path, frontend, clock_hz, reason
):
    board_text = (resources.files("kshw.boards") / "definitions/icestick.toml").read_text()
    (tmp_path / "board.toml").write_text(board_text.replace("12_000_000", clock_hz))
    model = save_model(replace(PITCH, source=replace(FRONTEND, **frontend)))
    save_build(tmp_path, {"bitstream": "kshw.bin"}, "", b"previous")
    status, _, error = kshw("build", model, "--board", tmp_path / "board.toml", "--out", tmp_path)
    assert (status, (tmp_path / "kshw.bin").read_text()) == (1, "previous")
    assert reason in error.splitlines()[-1]
    assert "$ nextpnr-ice40" in (tmp_path / "kshw-failed.log").read_text()
