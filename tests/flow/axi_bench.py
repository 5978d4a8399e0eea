"""Two exported cores in one design, driven by cocotbext-axi. `test_export` runs this in Icarus."""

import itertools
import logging
import random
import re
from dataclasses import replace
from pathlib import Path

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, Timer
from cocotbext import axi

from kshw.golden.chip import GoldenChip
from kshw.hdl.axi.core import Register
from kshw.model import Argmax, Events, load_model
from tests.small_models import CHANGE, generate_two_tones

CLOCK_NS = 10
EDGES = load_model(str(Path(__file__).parents[2] / "examples" / "edges.toml"))
MOTION = replace(
    EDGES,
    classifier=Argmax(
        {"up": "s[4] - delay(1, s[4])", "down": "delay(1, s[4]) - s[4]", "spot": "s[0] - 150"}
    ),
    events=Events(hold=2),
)
WINDOWS = np.random.default_rng(0).integers(0, 256, (30, 9))


def generate_stalls(seed):
    """Mostly short stalls, and occasionally one long enough to backpressure the whole core."""
    rng = random.Random(seed)
    while True:
        yield from [True] * rng.choice([0, 0, 0, 1, 1, 2, 2, 3, 70])
        yield from [False] * rng.randint(1, 30)


class Host:
    def __init__(self, soc, name):
        logging.getLogger("cocotb").setLevel(logging.WARNING)
        self.soc, self.datasheet = soc, Path(name, f"{name}.md").read_text()
        clocking = soc.aclk, soc.aresetn, False

        def create_stream(kind, port):
            return kind(
                axi.AxiStreamBus.from_prefix(soc, f"{name}_{port}"), *clocking, byte_lanes=1
            )

        self.source = create_stream(axi.AxiStreamSource, "s_axis")
        self.margins = create_stream(axi.AxiStreamSink, "m_axis")
        self.events = create_stream(axi.AxiStreamSink, "m_axis_event")
        self.bus = axi.AxiLiteMaster(axi.AxiLiteBus.from_prefix(soc, f"{name}_s_axil"), *clocking)

    def enable_stalls(self, *channels):
        for seed, channel in enumerate(channels or (self.source, self.margins, self.events)):
            channel.set_pause_generator(generate_stalls(seed))

    async def write(self, register, value, length=4):
        return (await self.bus.write(register, (value % 2**32).to_bytes(4, "little")[:length])).resp

    async def check_results(self, inputs, steps):
        """Send `inputs`, and expect a packet of margins for each of `steps`, and their events."""
        await self.source.send((inputs.ravel().astype(int) % 2**self.source.width).tolist())
        for margins in steps.margins.astype(int) % 2**self.margins.width:
            assert list((await self.margins.recv()).tdata) == margins.tolist()
        assert steps.fired.sum() >= 2
        for step in np.flatnonzero(steps.fired):
            assert list((await self.events.recv()).tdata) == [int(steps.labels[step]) << 32 | step]
        await ClockCycles(self.soc.aclk, 100)
        assert self.margins.empty() and self.events.empty()


async def apply_reset(soc):
    soc.aresetn.value = 0
    await ClockCycles(soc.aclk, 1)
    soc.aresetn.value = 1
    await ClockCycles(soc.aclk, 1)


cocotb_test = cocotb.test(timeout_time=1, timeout_unit="ms")


@cocotb_test
async def test_two_cores_match_golden_model_under_stalls(soc):
    audio_core, vector_core, audio = (
        Host(soc, "audio_core"),
        Host(soc, "vector_core"),
        generate_two_tones(6),
    )
    await apply_reset(soc)
    audio_core.enable_stalls()
    vector_core.enable_stalls()
    edge_task = cocotb.start_soon(
        vector_core.check_results(WINDOWS, GoldenChip(EDGES).push_frames(WINDOWS))
    )
    await audio_core.check_results(audio, GoldenChip(CHANGE).push(audio))
    await edge_task
    assert await audio_core.bus.read_dword(Register.OVERRUNS) > 0


@cocotb_test
async def test_no_overrun_at_minimum_clock_frequency(soc):
    audio_core = Host(soc, "audio_core")
    await apply_reset(soc)
    clock_hz = float(re.search(r"keep up is (\S+) MHz", audio_core.datasheet)[1]) * 1e6
    for sample in generate_two_tones(8).tolist():
        await audio_core.source.send([sample % 2**16])
        await Timer(round(CLOCK_NS * clock_hz / CHANGE.source.sample_rate), "ns")
    assert (await audio_core.bus.read_dword(Register.OVERRUNS), audio_core.margins.count()) == (
        0,
        7,
    )


@cocotb_test
async def test_offset_equals_sensitivity(soc):
    vector_core = Host(soc, "vector_core")
    await apply_reset(soc)
    assert await vector_core.write(Register.OFFSET, -50) == axi.AxiResp.OKAY
    less_sensitive = replace(EDGES, events=Events(sensitivity=-50, sensitivity_step=1))
    await vector_core.check_results(WINDOWS, GoldenChip(less_sensitive).push_frames(WINDOWS))


@cocotb_test
async def test_invalid_access_gets_slverr_and_changes_nothing(soc):
    vector_core = Host(soc, "vector_core")
    await apply_reset(soc)
    rejected = (Register.PROGRAM, 1), (Register.HOLD, 9), (0x1C, 1), (Register.HALT, 1, 1)
    assert [await vector_core.write(*access) for access in rejected] == [axi.AxiResp.SLVERR] * 4
    assert (await vector_core.bus.read(0x1C, 4)).resp == axi.AxiResp.SLVERR
    await vector_core.check_results(WINDOWS, GoldenChip(EDGES).push_frames(WINDOWS))


@cocotb_test
async def test_program_loads_in_mid_frame_and_survives_reset(soc):
    vector_core, datasheet = Host(soc, "vector_core"), Path("motion", "motion.md").read_text()
    await apply_reset(soc)
    write_port, read_port = vector_core.bus.write_if, vector_core.bus.read_if
    vector_core.enable_stalls(
        write_port.aw_channel, write_port.w_channel, write_port.b_channel, read_port.r_channel
    )
    await vector_core.source.send([1, 2, 3, 4])
    await vector_core.source.wait()

    assert f"0x{await vector_core.bus.read_dword(Register.MACHINE):08X}" in datasheet
    program = [int(line, 16) for line in Path("motion", "motion_program.hex").read_text().split()]
    hold = int(re.search(r"(\d+) to HOLD", datasheet)[1])
    words = zip(itertools.repeat(Register.PROGRAM), program)
    for access in (Register.HALT, 1), *words, (Register.HOLD, hold), (Register.HALT, 0):
        assert await vector_core.write(*access) == axi.AxiResp.OKAY
    for _ in range(2):
        await vector_core.check_results(WINDOWS, GoldenChip(MOTION).push_frames(WINDOWS))
        await apply_reset(soc)
