from itertools import count, islice, pairwise

import numpy as np
import pytest
from amaranth.sim import Simulator

from kshw.boards import list_bundled_boards, load_board
from kshw.errors import InputError
from kshw.hdl.chip.microphone import Microphone
from kshw.spec.chip import ChipSpec
from kshw.spec.microphone import describe_microphone, select_microphone_clock

DATA_SHEET_HZ = {"i2s": (0.5e6, 3.2e6), "pdm": (1.2e6, 3.25e6)}


def simulate_receiver(spec, sample_rate, bits, sample_count, change_on_rising_edge=False):
    """Return the first samples, and the cycle of each rising edge of the microphone clock."""
    dut, samples, rising_edges = Microphone(spec, sample_rate), [], []

    async def run_testbench(ctx):
        ctx.set(dut.data, next(bits))
        level = strobe = 0
        for cycle in count():
            await ctx.tick()
            if strobe:
                samples.append(ctx.get(dut.o.data))
            if len(samples) == sample_count:
                return
            if level != (level := ctx.get(dut.clock)):
                rising_edges.extend([cycle] * level)
                if level == change_on_rising_edge:
                    ctx.set(dut.data, next(bits))
            strobe = ctx.get(dut.o.strobe)

    simulator = Simulator(dut)
    simulator.add_clock(1e-6)
    simulator.add_testbench(run_testbench)
    simulator.run()
    return samples, rising_edges


def encode_i2s(samples):
    for sample in samples:
        yield from (1, *(sample >> bit & 1 for bit in reversed(range(16))), *[1, 0, 1] * 15, 0, 1)


@pytest.mark.parametrize(
    ("part", "sample_rate", "min_hz", "max_hz"),
    [
        pytest.param("INMP441", 8000, 0.5e6, 3.2e6, marks=pytest.mark.slow),
        ("INMP441", 32_000, 0.5e6, 3.2e6),
        ("SPH0645", 16_000, 1e6, 4.096e6),
    ],
)
def test_i2s_discards_startup_samples_and_meets_clock_limits(part, sample_rate, min_hz, max_hz):
    spec = ChipSpec(startup_scale=3 / 4096, mic_part=part)
    audio = [1, 2, 3, -32768, 32767, -1, 0, 12345]
    samples, edges = simulate_receiver(spec, sample_rate, encode_i2s(audio), 5, part == "SPH0645")
    assert samples == audio[3:]
    frequencies = [spec.clock_hz / (end - start) for start, end in pairwise(edges)]
    assert min_hz <= min(frequencies) <= max(frequencies) <= max_hz
    measured_rate = spec.clock_hz * (len(edges) - 1) / (edges[-1] - edges[0]) / 64
    assert measured_rate == pytest.approx(sample_rate, rel=0.001)


def modulate_sigma_delta(signal):
    """A second-order modulator."""
    first = second = 0.0
    for value in signal:
        output = 1 if second > 0 else -1
        first += value - output
        second += first - output
        yield int(output > 0)


@pytest.mark.slow
@pytest.mark.parametrize(("clock_hz", "sample_rate"), [(9_000_000, 16_000), (12_000_000, 48_000)])
def test_pdm_matches_sinc3_filter(clock_hz, sample_rate):
    spec = ChipSpec(clock_hz, 1_000_000, mic="pdm", startup_scale=4 / 4096)
    ratio = select_microphone_clock(spec, sample_rate).bits_per_sample
    tone = (0.5 * np.sin(2 * np.pi * time / ratio / 16) for time in count())
    bits = list(islice(modulate_sigma_delta(tone), 22 * ratio))
    samples, _ = simulate_receiver(spec, sample_rate, iter(bits), 16)

    filtered = 2.0 * np.array(bits) - 1
    for _ in range(3):
        filtered = np.convolve(filtered, np.ones(ratio) / ratio)
    # The pipelined integrators delay the input by two bits.
    expected = 32768 * filtered[5 * ratio - 3 :: ratio][:16]
    np.testing.assert_allclose(samples, expected, atol=1.5)
    assert max(samples) > 15_000


@pytest.mark.parametrize("board", list_bundled_boards())
@pytest.mark.parametrize("mic", DATA_SHEET_HZ)
@pytest.mark.parametrize("sample_rate", [8000, 11_025, 16_000, 22_050, 32_000, 44_100])
def test_every_board_supports_common_sample_rates(board, mic, sample_rate):
    spec = load_board(board).spec(mic)
    clock = select_microphone_clock(spec, sample_rate)
    frequency = spec.clock_hz * clock.toggle_rate / 2
    assert DATA_SHEET_HZ[mic][0] <= frequency <= DATA_SHEET_HZ[mic][1]
    assert frequency / clock.bits_per_sample == pytest.approx(sample_rate, rel=0.001)


@pytest.mark.parametrize("board", list_bundled_boards())
@pytest.mark.parametrize(
    ("sample_rate", "expected"),
    [
        (7000, ["ICS-43434"]),
        (8000, ["INMP441", "ICS-43434"]),
        (16_000, ["INMP441", "ICS-43434", "SPH0645"]),
        (22_050, ["INMP441", "SPH0645"]),
        (32_000, ["INMP441", "ICS-43434", "SPH0645"]),
    ],
)
def test_part_is_accepted_only_within_its_clock_range(board, sample_rate, expected):
    for part in ("INMP441", "ICS-43434", "SPH0645"):
        spec = load_board(board).spec(part)
        if part in expected:
            info = describe_microphone(spec, sample_rate)
            assert list(info.parts) == expected
            assert info.clock_hz == pytest.approx(64 * sample_rate, rel=0.001)
        else:
            with pytest.raises(InputError, match=f"clock the {part}.*--mic {expected[0]}"):
                describe_microphone(spec, sample_rate)


@pytest.mark.parametrize("sample_rate", [4000, 48_000])
def test_sample_rate_outside_default_part_range_is_rejected(sample_rate):
    with pytest.raises(InputError, match=r"cannot clock the INMP441.*sample_rate 8000 or 16000"):
        select_microphone_clock(ChipSpec(), sample_rate)


@pytest.mark.parametrize(
    ("name", "interface", "part"),
    [
        ("I2S", "i2s", None),
        ("none", "none", None),
        ("ics43434", "i2s", "ICS-43434"),
        ("SPH0645LM4H-B", "i2s", "SPH0645"),
        ("mp34dt05-a", "pdm", "MP34DT05"),
    ],
)
def test_mic_name_selects_interface_and_part(name, interface, part):
    spec = load_board("icebreaker").spec(name)
    assert (spec.mic, spec.mic_part) == (interface, part)


@pytest.mark.parametrize("name", ["", "ICS-43432", "INMP4410", "SPH0641"])
def test_unknown_mic_name_is_rejected(name):
    with pytest.raises(InputError, match=r"mic must be one of i2s, pdm, none, INMP441"):
        load_board("icebreaker").spec(name)


def test_part_of_another_interface_is_rejected():
    with pytest.raises(InputError, match="mic_part must be"):
        ChipSpec(mic="pdm", mic_part="SPH0645")
