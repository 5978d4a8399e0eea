"""`kshw verify` passes correct hardware, and reports the first mismatch of faulty hardware."""

import re
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from kshw.compiler.driver import compile_chip
from kshw.errors import CheckError
from kshw.flow import verification
from kshw.flow.live.protocol import to_steps
from kshw.flow.simulation import chip_bench
from kshw.flow.simulation.comparison import require_prefix
from kshw.golden.chip import GoldenChip
from kshw.graph.vector import Vector
from kshw.hdl.chip.top import Top
from kshw.hdl.core import Core
from kshw.hdl.frontend import Analyser
from kshw.model import Argmax, Model
from kshw.spec.family import ICE40
from tests.expressions import DELAYS, FRAME_OPERATORS, TIME_OPERATORS, make_random_expressions
from tests.small_models import CHANGE, FRONTEND, PITCH, generate_two_tones

pytestmark = pytest.mark.slow

PITCH_OFF_BY_ONE_LSB = replace(
    PITCH, classifier=replace(PITCH.classifier, threshold=0.25 + FRONTEND.step)
)
MISMATCH_PATTERN = r"the hardware gives (?:margin )?(-?\d+), the golden model (-?\d+)\n$"


def test_vowel_model_passes_from_blocks_to_chip(run_cli):
    out = run_cli("verify", "vowel", "--arch", "parallel")
    parts = ("front end", "parallel back end", "core", "I2S pins to UART bytes")
    cases = ("silence", "square wave", "-32768", "reset in mid-frame", "equals the golden model")
    assert [text for text in parts + cases if text not in out] == []


def test_portable_model_with_delays_and_hold_time_passes(run_cli, save_model):
    out = run_cli("verify", save_model(CHANGE), "--arch", "folded", "--family", "portable")
    assert "folded back end" in out
    assert "I2S pins to UART bytes: 9 values" in out


@pytest.mark.parametrize(
    ("arch", "time_operators"), [("parallel", DELAYS), ("folded", TIME_OPERATORS)]
)
def test_random_expressions_pass_through_core(arch, time_operators):
    scores = make_random_expressions(
        5, 10, operators=FRAME_OPERATORS + time_operators, size=12, count=3
    )
    model = Model(Vector(10, -4, 4), Argmax(dict(zip("abc", scores, strict=True))))
    [result] = verification.Verification(model, arch=arch)
    assert result.value_count >= 3 * 40 // model.graph.period - 3


@pytest.mark.parametrize("overrides", [{"sample_rate": 4000}, {"fft_size": 256, "hop": 1}])
def test_chip_bench_falls_back_to_uart_audio(overrides):
    source = replace(FRONTEND, **overrides)
    model = replace(PITCH, source=source)
    samples = generate_two_tones(5)[: source.fft_size + source.hop]
    bench = chip_bench.ChipBench(model, "parallel", ICE40)
    packets, _ = bench.run_audio(samples)
    assert bench.spec.mic == "none"
    assert to_steps(packets).margins.tolist() == GoldenChip(model).push(samples).margins.tolist()


class FrontEndWithFullScaleBug(Analyser):
    """Replaces the input -32768 with 0."""

    def elaborate(self, platform):
        outer = self.i
        self.i = outer.signature.create()
        m = super().elaborate(platform)
        m.d.comb += [self.i.valid.eq(outer.valid), outer.ready.eq(self.i.ready)]
        with m.If(outer.payload != -32768):
            m.d.comb += self.i.payload.eq(outer.payload)
        return m


@pytest.fixture
def run_failing_verify(kshw, save_model):
    def run_verify(*options):
        status, out, err = kshw("verify", save_model(PITCH), *options)
        assert (status, "equals" in out) == (1, False)
        return err

    return run_verify


def test_frontend_bug_at_negative_full_scale_is_detected(run_failing_verify, monkeypatch):
    monkeypatch.setattr(verification, "Analyser", FrontEndWithFullScaleBug)
    location = r"front end, a full-scale square wave: bin \d+: "
    assert re.search(location + MISMATCH_PATTERN, run_failing_verify())


def test_one_lsb_core_error_is_detected_on_recording(run_failing_verify, tmp_path, monkeypatch):
    monkeypatch.setattr(
        verification,
        "CompiledCore",
        lambda compiled: Core(PITCH_OFF_BY_ONE_LSB, compiled.arch, compiled.family),
    )
    soundfile.write(tmp_path / "a.wav", generate_two_tones(3), FRONTEND.sample_rate)
    err = run_failing_verify(tmp_path / "a.wav")
    match = re.search(r"core, .*a\.wav: frame 0, class 'low': " + MISMATCH_PATTERN, err)
    margin = GoldenChip(PITCH).push(generate_two_tones(3)).margins[0, 0]
    assert tuple(map(int, match.groups())) == (margin + 1, margin)


def test_chip_level_bug_is_detected(run_failing_verify, monkeypatch):
    monkeypatch.setattr(
        chip_bench,
        "compile_chip",
        lambda _, *args, **options: compile_chip(PITCH_OFF_BY_ONE_LSB, *args, **options),
    )
    assert re.search(r"chip, .*: frame 0, class 'low': " + MISMATCH_PATTERN, run_failing_verify())


def test_inverted_word_select_is_detected(monkeypatch):
    monkeypatch.setattr(
        chip_bench, "Top", lambda chip, ports, **_: Top(chip, ports, ["mic_select"])
    )
    with pytest.raises(CheckError, match="violates its data sheet"):
        chip_bench.ChipBench(PITCH, "parallel", ICE40).run_audio(generate_two_tones(1))


def test_missing_outputs_are_detected():
    with pytest.raises(CheckError, match="only 1 of 2 margins"):
        require_prefix([{"margin": 1}, {"margin": 2}], [{"margin": 1}])


@pytest.mark.parametrize(("sample_count", "cause"), [(10, "too short"), (10**7, "too long")])
def test_recording_length_out_of_range_is_rejected(kshw, save_model, tmp_path, sample_count, cause):
    soundfile.write(tmp_path / "a.wav", np.zeros(sample_count, np.int16), FRONTEND.sample_rate)
    status, _, err = kshw("verify", save_model(PITCH), tmp_path / "a.wav")
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err
