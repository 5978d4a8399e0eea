"""Each figure is read from the data sheet's text and compared with the simulated Verilog."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import get_window

from kshw.flow import designs
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Vector
from kshw.hdl.axi.core import Register
from kshw.model import Argmax, Events, Model
from kshw.model.array import Array
from kshw.spec.family import ICE40, ICE40_HX, PORTABLE
from tests.flow.datasheet_bench import ExportedDesign
from tests.small_models import CHANGE, FRONTEND, HIGH, LOW

pytestmark = pytest.mark.slow

FAMILIES = [PORTABLE, ICE40, ICE40_HX]
STARTUP_CYCLES = 1000

VECTOR = Vector(3, -5, 20, 0.25)
DIFFERENCE = Model(
    VECTOR, Argmax({"a": "s[0] - s[1]", "b": "s[2]"}, 1), events=Events(sensitivity_step=0.75)
)
ARRAY = Model(VECTOR, Array(["s[0]", "s[1]"], {"a": ["0 9", "5 3"], "b": ["70 40", "60 50"]}, 40))
DECIMATED = Model(FRONTEND, Argmax({"low": f"every(2, {LOW})", "high": f"every(2, {HIGH})"}))


def make_worst_case_samples(count, frame_size):
    """One positive full-scale impulse per frame on -32768 takes the window the most cycles."""
    samples = np.random.default_rng(0).integers(-32768, -32640, count)
    samples[frame_size // 2 :: frame_size] = 32767
    return samples


def schedule_samples(count, frame_size, cycles_per_sample):
    """Real-time arrival, except that the first frame arrives in one burst."""
    delays = np.ceil((np.arange(count) - frame_size + 1) * cycles_per_sample).astype(int)
    return np.maximum(STARTUP_CYCLES + delays, 0)


def get_packet_end_cycles(trace):
    return trace.cycles[trace.last]


@pytest.mark.parametrize(
    ("size", "family"),
    [(64, PORTABLE), (256, PORTABLE), (128, ICE40), (1024, ICE40), (64, ICE40_HX), (128, ICE40_HX)],
)
def test_fft_datasheet(tmp_path, size, family):
    design = ExportedDesign(designs.make_fft_design(size, family), tmp_path)
    cycles = design.read_figure("A frame takes at most {} clocks")
    assert design.read_figure("{} real samples make a frame") == size
    samples = np.random.default_rng(0).integers(-32768, 32768, size + 1)
    inputs, outputs = design.simulate(samples, cycles + 10).values()

    assert inputs.cycles[size] - inputs.cycles[0] == cycles
    assert outputs.cycles[-1] < inputs.cycles[size]
    assert np.flatnonzero(outputs.last).tolist() == [2 * design.read_figure("bins 0 to {}") + 1]
    assert design.read_figure("`tuser` has {} bits") == len(design.top.m_axis_tuser)
    spectrum = (outputs.data[:, 0] << outputs.user).astype(float).view(complex)
    expected = np.fft.rfft(samples[:size])
    assert abs(spectrum - expected).max() < 0.002 * abs(expected).max()


@pytest.mark.parametrize(
    ("size", "hop", "family"), [(128, 5, PORTABLE), (256, 160, ICE40), (64, 37, ICE40_HX)]
)
def test_frontend_datasheet(tmp_path, size, hop, family):
    design = ExportedDesign(
        designs.make_frontend_design(FrontEnd(16_000, size, hop), family), tmp_path
    )
    assert design.read_figure("is the {} samples") == size
    assert design.read_figure("from sample `{} * i`") == hop
    cycles = design.read_figure("A frame takes at most {} clocks")
    samples = make_worst_case_samples(size + hop, size)
    schedule = schedule_samples(len(samples), size, design.read_figure("lowest clock is {} times"))
    outputs = design.simulate(samples, schedule[-1] + cycles + 1, schedule)["m_axis"]

    # At the lowest clock a frame ends before the next is complete, so no backlog can build up.
    latencies = get_packet_end_cycles(outputs) - schedule[size - 1 :: hop]
    assert 0.98 * cycles < latencies.min() <= latencies.max() <= cycles
    assert cycles <= np.ptp(schedule[size - 1 :])

    frame = samples[:size] / 32768
    expected = np.log(abs(np.fft.rfft((frame - frame.mean()) * get_window("hann", size))))
    bin_count = design.read_figure("bins 0 to {}") + 1
    spectra = outputs.data.reshape(2, bin_count) * design.read_figure("one unit is {} nat")
    assert abs(spectra[0] - expected)[2:].max() < 0.05
    silence = design.simulate(np.zeros(size, int), size + cycles)["m_axis"]
    assert silence.data.ravel().tolist() == [design.read_figure("Silence gives {}")] * bin_count


@pytest.mark.parametrize(
    ("model", "arch", "family", "control"),
    [
        (CHANGE, "parallel", PORTABLE, False),
        (CHANGE, "folded", ICE40_HX, False),
        (DECIMATED, "folded", ICE40, True),
        (CHANGE, "parallel", ICE40, True),
    ],
)
def test_audio_core_datasheet(tmp_path, model, arch, family, control):
    design = ExportedDesign(designs.make_core_design(model, arch, family, control), tmp_path)
    cycles = design.read_figure("a frame takes at most {} clocks")
    cycles_per_sample = 1e6 * design.read_figure("is {} MHz") / design.read_figure("at {} Hz")
    assert cycles <= cycles_per_sample * FRONTEND.hop
    step_ends = design.read_figure("once `{} +") + design.read_figure("+ {} * n`") * np.arange(2)
    samples = make_worst_case_samples(step_ends[-1], FRONTEND.fft_size)
    schedule = schedule_samples(len(samples), FRONTEND.fft_size, cycles_per_sample)
    inputs, margins, events = design.simulate(samples, schedule[-1] + 2 * cycles, schedule).values()

    assert inputs.cycles[0] >= design.read_figure("no input for its first {} clocks")
    assert np.array_equal(inputs.cycles[FRONTEND.fft_size :], schedule[FRONTEND.fft_size :])
    latencies = get_packet_end_cycles(margins) - schedule[step_ends - 1]
    assert 0.85 * cycles < latencies.min() <= latencies.max() <= cycles
    assert all(events.cycles - schedule[step_ends - 1][events.data[:, 0] % 2**32] <= cycles)


def check_vector_timing(design, vectors):
    """Frames that arrive at the stated period are done, event included, within that period."""
    cycles = design.read_figure("a frame takes at most {} clocks")
    assert design.read_figure("{} make a frame") == vectors.shape[1]
    starts = STARTUP_CYCLES + cycles * np.arange(len(vectors))
    schedule = starts.repeat(vectors.shape[1])
    _, margins, events = design.simulate(vectors, starts[-1] + 2 * cycles, schedule).values()
    frames_per_step = design.read_figure("A step takes {} frame")
    step_starts = starts[frames_per_step - 1 :: frames_per_step]
    assert (get_packet_end_cycles(margins) - step_starts).max() < cycles
    assert (events.cycles - step_starts[events.data[:, 0] % 2**32]).max() <= cycles
    return margins, events


@pytest.mark.parametrize(
    ("arch", "family", "control"),
    [("parallel", PORTABLE, True), ("parallel", ICE40, False), ("folded", ICE40_HX, True)],
)
def test_vector_core_datasheet(tmp_path, arch, family, control):
    model = replace(DIFFERENCE, events=replace(DIFFERENCE.events, hold=3))
    design = ExportedDesign(designs.make_core_design(model, arch, family, control), tmp_path)
    # The winner alternates on every step, so events are as frequent as the hold time allows.
    vectors = np.tile([[127, -128, 0], [0, 0, 127], [30, 0, 0], [0, 0, 30]], (3, 1))
    margins, events = check_vector_timing(design, vectors)

    low, high = map(int, re.search(r"saturating at (\S+) and (\d+)", design.datasheet).groups())
    inputs = vectors.clip(low, high) * design.read_figure("per transfer, in units of {}")
    expected = np.c_[inputs[:, 0] - inputs[:, 1], inputs[:, 2]] - 1
    unit = design.read_figure("threshold) in units of {}")
    assert np.array_equal(margins.data.reshape(-1, 2) * unit, expected)

    labels, steps = np.divmod(events.data[:, 0], 2**32)
    assert np.array_equal(labels, expected.argmax(axis=1)[steps])
    # Step hold + 1 has the same winner as the event, which therefore continues for one step.
    assert set(np.diff(steps)) == {design.read_figure("no other starts for {} steps") + 2}
    if control:
        assert design.read_figure("A sensitivity of 1 is {}") * unit == 0.75
        rows = re.findall(r"\| `(0x\w+)` \| ([A-Z]+) \|", design.datasheet)
        registers = list(Register) if arch == "folded" else list(Register)[:4]
        assert [(int(address, 16), name) for address, name in rows] == [
            (register.value, register.name) for register in registers
        ]
    if arch == "folded":
        assert design.read_figure("with the margin {}") == design.top.abort_margin


@pytest.mark.parametrize("arch", ["parallel", "folded"])
def test_array_core_datasheet(tmp_path, arch):
    design = ExportedDesign(designs.make_core_design(ARRAY, arch), tmp_path)
    check_vector_timing(design, np.random.default_rng(0).integers(-20, 81, (40, 3)))


@pytest.mark.parametrize(
    ("family", "formula"),
    [(PORTABLE, "delay(100, s[1])"), (ICE40, "delay(100, every(4, max(last(4, s[1]))))")],
)
def test_state_initialisation_time(tmp_path, family, formula):
    model = Model(VECTOR, Argmax({"a": formula, "b": f"-{formula}"}))
    design = ExportedDesign(designs.make_core_design(model, "folded", family), tmp_path)
    cycles = design.read_figure("initialising its state takes up to {} clocks")
    startup_cycles = design.read_figure("no input for its first {} clocks")
    for start, reset_cycle in (startup_cycles, 0), (STARTUP_CYCLES + 1, STARTUP_CYCLES):
        traces = design.simulate([0], start + cycles + 1, reset_cycle, reset_cycle=reset_cycle)
        assert 0.95 * cycles < traces["s_axis"].cycles[0] - start <= cycles


def check_pipeline_timing(design, inputs, last):
    latency = design.read_figure("a latency of {} clock")
    sent, received = design.simulate(inputs, len(inputs) + latency + 10, last=last).values()
    assert set(np.diff(sent.cycles)) == {1}
    assert set(received.cycles - sent.cycles) == {latency}
    assert np.array_equal(received.last, last)
    return received.data


@pytest.mark.parametrize("family", FAMILIES)
def test_pipeline_datasheet(tmp_path, family):
    design = ExportedDesign(designs.make_pipeline_design(DIFFERENCE, family), tmp_path)
    vectors = np.random.default_rng(0).integers(-128, 128, (30, 3))
    margins = check_pipeline_timing(design, vectors, vectors[:, 0] > 0)
    low, high = map(int, re.search(r"saturate at (\S+) and (\d+)", design.datasheet).groups())
    unit = design.read_figure("One unit is {}")
    inputs = vectors.clip(low, high) * unit
    assert np.array_equal(margins * unit, np.c_[inputs[:, 0] - inputs[:, 1], inputs[:, 2]] - 1)


@pytest.mark.parametrize(
    ("count", "median", "family"), [(2, False, PORTABLE), (7, False, ICE40), (6, True, ICE40_HX)]
)
def test_sorting_network_datasheet(tmp_path, count, median, family):
    design = ExportedDesign(
        designs.make_sorting_network_design(count, 11, median, family), tmp_path
    )
    vectors = np.random.default_rng(0).integers(0, 2**16, (30, count))
    outputs = check_pipeline_timing(design, vectors, vectors[:, 0] % 3 == 0)
    expected = np.sort(vectors % 2 ** (design.read_figure("Bits {}:0 hold the value") + 1))
    assert np.array_equal(outputs, expected[:, [(count - 1) // 2]] if median else expected)


def test_serial_sorter_datasheet(tmp_path):
    design = ExportedDesign(designs.make_serial_sorter_design(5, 4), tmp_path)
    vectors = np.random.default_rng(0).integers(0, 2**7, (4, 5))
    bit_indices = np.arange(7)[::-1]

    def to_bit_planes(rows):
        return ((rows[:, None] >> bit_indices[:, None] & 1) << np.arange(5)).sum(axis=2).ravel()

    outputs = check_pipeline_timing(design, to_bit_planes(vectors), np.tile(bit_indices == 0, 4))
    assert np.array_equal(outputs.ravel(), to_bit_planes(np.sort(vectors)))


@pytest.mark.parametrize(
    "make_design",
    [
        lambda: designs.make_fft_design(64, ICE40),
        lambda: designs.make_frontend_design(FRONTEND),
        lambda: designs.make_core_design(CHANGE, "folded", control=True),
    ],
    ids=["fft", "frontend", "core"],
)
def test_one_reset_cycle_drops_work_in_progress(tmp_path, make_design):
    design = ExportedDesign(make_design(), tmp_path)
    cycles = design.read_figure("at most {} clocks")
    discarded, frame = np.random.default_rng(0).integers(-9000, 9000, (2, 64))
    expected = design.simulate(frame, STARTUP_CYCLES + 2 * cycles, STARTUP_CYCLES)["m_axis"]
    reset_cycle = STARTUP_CYCLES + cycles // 2
    schedule = np.repeat([STARTUP_CYCLES, reset_cycle + 1], 64)
    actual = design.simulate(
        [discarded, frame], reset_cycle + 2 * cycles, schedule, reset_cycle=reset_cycle
    )["m_axis"]
    assert expected.last.sum() == 1
    assert np.array_equal(actual.data, expected.data)
