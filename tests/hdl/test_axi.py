"""The AXI handshake rules on every port, halts, and the check of program images."""

import random
from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator

from kshw.golden.chip import GoldenChip
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Vector
from kshw.hdl.axi import core as core_module
from kshw.hdl.axi.core import AxiCore, Register
from kshw.hdl.axi.lite import OKAY, SLVERR
from kshw.hdl.axi.program_loader import ImageFormat
from kshw.hdl.axi.stream import AxiBlock
from kshw.hdl.frontend import Analyser
from kshw.hdl.frontend.fft import Fft
from kshw.hdl.parallel.sorter import Sorter
from kshw.model import Argmax, Model

MODEL = Model(
    Vector(2, -100, 100, 1), Argmax({"a": "s[0] - s[1]", "b": "s[1] - s[0]", "c": "s[0] - 50"})
)
OTHER_MODEL = replace(MODEL, classifier=Argmax({"a": "s[1]", "b": "s[0]", "c": "s[0] + s[1]"}))
FRAMES = np.array([[10, 20], [70, -3], [-5, 9]])
TIMEOUT_CYCLES = 5000
CHANNEL_FIELDS = {
    "s_axis_t": ("data", "last"),
    "m_axis_t": ("data", "last", "user"),
    "m_axis_event_t": ("data", "last"),
    "s_axil_aw": ("addr",),
    "s_axil_w": ("data", "strb"),
    "s_axil_b": ("resp",),
    "s_axil_ar": ("addr",),
    "s_axil_r": ("data", "resp"),
}
INPUT_CHANNELS = ("s_axis_t", "s_axil_aw", "s_axil_w", "s_axil_ar")


@pytest.fixture(autouse=True)
def short_startup(monkeypatch):
    monkeypatch.setattr(core_module, "STARTUP_CYCLES", 2)


class Channel:
    """One valid/ready channel: a driver that stalls at random, and a protocol monitor."""

    def __init__(self, top, prefix):
        self.prefix, self.is_input = prefix, prefix in INPUT_CHANNELS
        self.valid, self.ready = getattr(top, prefix + "valid"), getattr(top, prefix + "ready")
        names = (prefix + field for field in CHANNEL_FIELDS[prefix])
        self.fields = [getattr(top, name) for name in names if hasattr(top, name)]
        self.queue, self.transfers, self.pending, self.stall_probability = [], [], None, 0

    def read_outputs(self, ctx):
        signals = [self.ready] if self.is_input else [self.valid, *self.fields]
        return [ctx.get(signal) for signal in signals]

    def drive_inputs(self, ctx, rng):
        is_active = rng.random() >= self.stall_probability
        if not self.is_input:
            ctx.set(self.ready, is_active)
        elif self.pending is None:
            is_valid = bool(self.queue) and is_active
            ctx.set(self.valid, is_valid)
            # A payload is undefined while `valid` is low.
            values = self.queue.pop(0) if is_valid else [rng.getrandbits(32) for _ in self.fields]
            for field, value in zip(self.fields, values, strict=True):
                ctx.set(field, value)

    def check_handshake(self, ctx):
        payload = tuple(map(ctx.get, self.fields)) if ctx.get(self.valid) else None
        assert self.pending in (None, payload), f"{self.prefix} changed before its handshake"
        self.pending = payload
        if payload and ctx.get(self.ready):
            self.transfers.append(payload)
            self.pending = None


class Harness:
    def __init__(self, top, ctx, seed):
        self.top, self.ctx, self.rng = top, ctx, random.Random(seed)
        prefixes = (prefix for prefix in CHANNEL_FIELDS if hasattr(top, prefix + "valid"))
        self.channels = {prefix: Channel(top, prefix) for prefix in prefixes}
        self.source, self.margins = self.channels["s_axis_t"], self.channels["m_axis_t"]
        self.events = self.channels.get("m_axis_event_t")
        self.registered = [c for c in self.channels.values() if c.prefix.startswith("s_axil")]
        self.reset()

    def reset(self):
        for level in (0, 1):
            self.ctx.set(self.top.aresetn, level)
            self.run_cycles(1)

    def run_cycles(self, count):
        ctx = self.ctx
        for _ in range(count):
            before = [channel.read_outputs(ctx) for channel in self.registered]
            for channel in self.channels.values():
                channel.drive_inputs(ctx, self.rng)
            after = [channel.read_outputs(ctx) for channel in self.registered]
            assert before == after, "an AXI4-Lite output depends combinationally on an input"
            if self.registered:
                self.check_response_order()
            for channel in self.channels.values():
                channel.check_handshake(ctx)
            ctx.set(self.top.aclk, 1)
            ctx.set(self.top.aclk, 0)

    def check_response_order(self):
        aw, w, b, ar, r = self.registered
        for response, requests in (b, (aw, w)), (r, (ar,)):
            response_count = len(response.transfers) + self.ctx.get(response.valid)
            assert all(response_count <= len(request.transfers) for request in requests)

    def wait_until(self, condition):
        for _ in range(TIMEOUT_CYCLES):
            if condition():
                return
            self.run_cycles(1)
        pytest.fail(f"timeout after {TIMEOUT_CYCLES} cycles")

    def wait_for_response(self, prefix):
        transfers = self.channels[prefix].transfers
        count = len(transfers)
        self.wait_until(lambda: len(transfers) > count)
        return transfers[-1]

    def write(self, register, value):
        self.channels["s_axil_aw"].queue.append((register,))
        self.channels["s_axil_w"].queue.append((value, 0xF))
        return self.wait_for_response("s_axil_b")[0]

    def read(self, register):
        self.channels["s_axil_ar"].queue.append((register,))
        value, response = self.wait_for_response("s_axil_r")
        assert response == OKAY
        return value

    def load_image(self, image):
        """Returns the response to the write that clears HALT."""
        self.write(Register.HALT, 1)
        for word in image:
            self.write(Register.PROGRAM, word)
        return self.write(Register.HALT, 0)

    def send_frames(self, frames):
        self.source.queue += [(value, 0) for value in frames.ravel().tolist()]

    def pop_packets(self):
        packets, sign = [[]], 1 << len(self.top.m_axis_tdata) - 1
        for value, is_last in self.margins.transfers:
            packets[-1].append((value ^ sign) - sign)
            packets += [[]] * is_last
        assert packets.pop() == [], "a packet has no tlast"
        self.margins.transfers.clear()
        return packets

    def pop_events(self):
        events = [divmod(value, 1 << 32) for value, _ in self.events.transfers]
        self.events.transfers.clear()
        return events

    def wait_until_idle(self):
        self.wait_until(lambda: not self.source.queue and not self.source.pending)
        self.margins.stall_probability = self.events.stall_probability = 0
        self.run_cycles(80)

    def check_model(self, model):
        self.send_frames(FRAMES)
        self.wait_until_idle()
        assert (self.pop_packets(), self.pop_events()) == compute_expected(model, FRAMES)


def compute_expected(model, frames):
    steps = GoldenChip(model).push_frames(frames)
    return steps.margins.tolist(), [(steps.labels[i], i) for i in np.flatnonzero(steps.fired)]


def simulate_top(top, run_scenario, seed=0):
    async def run_testbench(ctx):
        run_scenario(Harness(top, ctx, seed))

    simulator = Simulator(top)
    simulator.add_testbench(run_testbench)
    simulator.run()


def export_image(model, like):
    top = AxiCore(model, like=like)
    Simulator(top)  # Amaranth warns about a component that is never elaborated.
    return top.program_image


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["folded", "parallel"])
def test_random_halts_under_backpressure_keep_packets_complete_and_correct(arch):
    def run_scenario(harness):
        rng, stalled_halt_count = harness.rng, 0
        for _ in range(25):
            for channel in harness.channels.values():
                channel.stall_probability = rng.choice([0, 0.5, 0.8])
            frames = np.array([[rng.randint(-100, 100) for _ in "xy"] for _ in range(8)])
            harness.send_frames(frames)
            harness.run_cycles(rng.randrange(10, 90))
            harness.source.queue.clear()
            harness.wait_until(lambda: not harness.source.pending)
            rng.choice([harness.margins, harness.events]).stall_probability = rng.choice([0.9, 1])
            harness.run_cycles(rng.randrange(30))
            assert (harness.write(Register.HALT, 1), harness.read(Register.HALT)) == (OKAY, 1)
            stalled_halt_count += bool(harness.margins.pending or harness.events.pending)
            assert harness.write(Register.HALT, 0) == OKAY
            harness.wait_until_idle()
            packets = harness.pop_packets()
            expected_packets, expected_events = compute_expected(MODEL, frames)
            assert packets == expected_packets[: len(packets)]
            assert harness.pop_events() == [e for e in expected_events if e[1] < len(packets)]
        assert stalled_halt_count >= 3

    simulate_top(AxiCore(MODEL, arch, control=True), run_scenario)


@pytest.mark.parametrize("accepted_count", [0, 1, 2, 3])
def test_load_with_stalled_outputs_ends_the_packet_and_keeps_the_event(accepted_count):
    top = AxiCore(MODEL, "folded", control=True)
    image = export_image(OTHER_MODEL, MODEL)

    def run_scenario(harness):
        harness.events.stall_probability = 1
        harness.send_frames(FRAMES[:1])
        harness.wait_until(lambda: len(harness.margins.transfers) == accepted_count)
        harness.margins.stall_probability = 1
        harness.run_cycles(60)
        assert harness.load_image(image) == OKAY
        harness.send_frames(FRAMES)
        harness.run_cycles(30)
        harness.margins.stall_probability = harness.events.stall_probability = 0
        harness.wait_until_idle()

        [packet], events = compute_expected(MODEL, FRAMES[:1])
        if accepted_count < 2:
            packet, events = [*packet[: accepted_count + 1], top.abort_margin], []
        new_packets, new_events = compute_expected(OTHER_MODEL, FRAMES)
        assert harness.pop_packets() == [packet, *new_packets]
        assert harness.pop_events() == events + new_events

    simulate_top(top, run_scenario)


@pytest.mark.slow
def test_a_faulty_image_leaves_the_core_halted_with_an_error():
    top = AxiCore(MODEL, "folded", control=True)
    image, rng = list(export_image(OTHER_MODEL, MODEL)), random.Random(0)
    image_format = ImageFormat(16, top.processor_config.program_words, top.machine_id)
    wrong_count = [*image[:-2], image[-2] + 1]
    faulty_images = [
        image[:-2],
        [0, *image],
        [*image, 0],
        image * 2,
        [*wrong_count, image_format.compute_crc(wrong_count)],
        replace(image_format, machine_id=top.machine_id + 1).encode_image(image[:-2]),
    ]
    for index in (0, rng.randrange(1, len(image) - 3), len(image) - 2, len(image) - 1):
        head, word, tail = image[:index], image[index], image[index + 1 :]
        corrupted = word ^ 1 << rng.randrange(16)
        faulty_images += [head + tail, [*head, word, word, *tail], [*head, corrupted, *tail]]
        faulty_images += [[*head, tail[0], word, *tail[1:]]] if tail else []

    def run_scenario(harness):
        for faulty_image in faulty_images:
            assert harness.load_image(faulty_image) == SLVERR
            assert (harness.read(Register.STATUS), harness.read(Register.HALT)) == (1, 1)
        assert harness.write(Register.HALT, 0) == SLVERR
        harness.source.queue.append((0, 0))
        harness.reset()
        harness.run_cycles(20)
        assert (harness.read(Register.STATUS), harness.source.transfers) == (1, [])
        assert harness.load_image(image) == OKAY
        assert (harness.read(Register.STATUS), harness.read(Register.HALT)) == (0, 0)
        harness.wait_until_idle()
        assert len(harness.source.transfers) == 1
        harness.reset()
        harness.check_model(OTHER_MODEL)

    simulate_top(top, run_scenario)


@pytest.mark.slow
def test_an_image_may_fill_the_program_memory_but_not_exceed_it(monkeypatch):
    configure_processor = core_module._configure_processor
    monkeypatch.setattr(
        core_module,
        "_configure_processor",
        lambda *args: replace(configure_processor(*args), program_words=256),
    )
    top = AxiCore(MODEL, "folded", control=True)
    program = export_image(OTHER_MODEL, MODEL)[:-2]
    image_format = ImageFormat(16, 256, top.machine_id)

    def run_scenario(harness):
        full_image = image_format.encode_image([*program, *[0] * (256 - len(program))])
        assert harness.load_image([*full_image, 0, 0]) == SLVERR
        assert harness.load_image(image_format.encode_image([0] * 257)) == SLVERR
        assert harness.load_image(full_image) == OKAY
        harness.check_model(OTHER_MODEL)

    simulate_top(top, run_scenario)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (Vector(2, -100, 100, 1), 0xD831CC42),
        (Vector(2, -100.0, 100.0, 1.0), 0xD831CC42),
        (FrontEnd(8000, 64, 64), 0xC44BBF1B),
    ],
)
def test_machine_id_is_stable(source, expected):
    """Cores in the field reject program images that were exported with another value."""
    top = AxiCore(replace(MODEL, source=source), "folded", control=True)
    Simulator(top)
    assert top.machine_id == expected


def test_core_exported_like_another_reports_all_of_its_classes():
    scores = {f"c{index}": f"s[0] + {index}" for index in range(18)}
    base_model = replace(MODEL, classifier=Argmax(scores))
    image = export_image(base_model, base_model)

    def run_scenario(harness):
        assert harness.load_image(image) == OKAY
        harness.send_frames(FRAMES[:1])
        harness.wait_until(lambda: harness.events.transfers)
        assert harness.pop_events() == [(17, 0)]

    simulate_top(
        AxiCore(replace(MODEL, classifier=Argmax({"a": "s[0]"})), like=base_model), run_scenario
    )


def test_overrun_count_saturates(monkeypatch):
    monkeypatch.setattr(core_module, "OVERRUN_BITS", 2)

    def run_scenario(harness):
        harness.send_frames(FRAMES)
        for _ in range(3):
            harness.send_frames(FRAMES)
            harness.wait_until_idle()
            assert harness.read(Register.OVERRUNS) == 3

    simulate_top(AxiCore(MODEL, "parallel", control=True), run_scenario)


def test_offset_changes_between_steps_and_hold_survives_reset():
    def run_scenario(harness):
        harness.send_frames(FRAMES)
        harness.wait_until(lambda: harness.margins.transfers)
        harness.margins.stall_probability = 1
        assert harness.write(Register.OFFSET, 7) == OKAY
        harness.margins.stall_probability = 0
        harness.wait_until_idle()
        offsets = np.subtract(harness.pop_packets(), compute_expected(MODEL, FRAMES)[0])
        assert offsets.tolist() == [[0, 0, 0], [7, 7, 7], [7, 7, 7]]
        assert [harness.write(Register.HALT, 1), harness.write(Register.HOLD, 9)] == [OKAY] * 2
        harness.reset()
        assert (harness.read(Register.HOLD), harness.read(Register.OFFSET)) == (9, 0)

    simulate_top(AxiCore(MODEL, "folded", control=True), run_scenario)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_block, input_count, output_count",
    [
        (lambda: Sorter(3, 8), 40, 40),
        (lambda: Fft(64), 64, 66),
        (lambda: Analyser(FrontEnd(8000, 64, 64)), 64, FrontEnd(8000, 64, 64).size),
    ],
    ids=["sorter", "fft", "frontend"],
)
def test_blocks_hold_each_transfer_until_its_handshake(make_block, input_count, output_count):
    def run_scenario(harness):
        harness.source.stall_probability = harness.margins.stall_probability = 0.6
        harness.source.queue += [
            (harness.rng.getrandbits(24), index % 8 == 7) for index in range(input_count)
        ]
        harness.wait_until(lambda: len(harness.margins.transfers) == output_count)
        assert harness.margins.transfers[-1][1] == 1

    simulate_top(AxiBlock(make_block()), run_scenario)
