"""The cocotb testbench for a block with input and output streams. Payloads are raw bits."""

import random
from dataclasses import asdict, dataclass, field
from typing import Any

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.triggers import RisingEdge, Timer, select

from kshw.sim.job import read_job, write_result

STEPS_PER_CYCLE = 2
RESET_CYCLES = 1
MIN_DRAIN_CYCLES = 64
MISMATCH = "mismatch"
VIOLATION_MESSAGES = {
    1: "a handshake or a valid output is undefined (X)",
    2: "o.valid fell before its transfer",
    3: "o.payload changed before its transfer",
}


@dataclass
class Job:
    """Stimuli and expected outputs. `kshw.flow.simulation.bench` documents the settings."""

    inputs: list[int]
    expected: list[tuple[int, int]]
    """For each output, its bits and a mask of the bits to compare."""
    pre_reset_inputs: list[int]
    stall: float
    seed: int
    timeout_cycles: int


@dataclass
class Result:
    """The transfers since the last reset. Times are in cycles."""

    outputs: list[int] = field(default_factory=list)
    sent_at: list[int] = field(default_factory=list)
    received_at: list[int] = field(default_factory=list)
    error: str | None = None


def get_cycle() -> int:
    return int(get_sim_time("step")) // STEPS_PER_CYCLE


async def wait_cycles(cycle_count: int) -> None:
    await Timer(cycle_count * STEPS_PER_CYCLE, "step")


class Driver:
    """Drives the design's input stream and consumes its output stream, between two resets."""

    def __init__(self, dut: Any, job: Job) -> None:
        self.dut, self.job = dut, job
        self.random = random.Random(job.seed)
        self.result = Result()
        self.start_cycle = get_cycle()

    def sample_stall_cycles(self) -> int:
        """Heavy-tailed: usually 1 or 2 cycles, but sometimes enough to fill or drain a pipeline."""
        if self.random.random() >= self.job.stall:
            return 0
        return min(int(self.random.paretovariate(1)), MIN_DRAIN_CYCLES)

    async def reset_dut(self) -> None:
        self.dut.rst.value, self.dut.i_valid.value, self.dut.o_ready.value = 1, 0, 0
        await wait_cycles(RESET_CYCLES)
        self.dut.rst.value = 0
        self.start_cycle = get_cycle()

    async def send_inputs(self, payloads: list[int]) -> None:
        dut = self.dut
        for payload in payloads:
            if stall_cycles := self.sample_stall_cycles():
                dut.i_valid.value = 0
                dut.i_payload.value = self.random.getrandbits(len(dut.i_payload))
                await wait_cycles(stall_cycles)
            dut.i_valid.value, dut.i_payload.value = 1, payload
            await dut.sent.value_change
            self.result.sent_at.append(get_cycle() - self.start_cycle)
        dut.i_valid.value = 0

    async def receive_output(self) -> int:
        dut = self.dut
        if stall_cycles := self.sample_stall_cycles():
            dut.o_ready.value = 0
            # A receiver may wait for `valid`. Only then does its stall apply backpressure.
            if self.random.getrandbits(1):
                await RisingEdge(dut.stalled)
            await wait_cycles(stall_cycles)
        dut.o_ready.value = 1
        await dut.received.value_change
        self.result.received_at.append(get_cycle() - self.start_cycle)
        return int(dut.last_payload.value)

    async def discard_outputs(self) -> None:
        while True:
            await self.receive_output()

    async def compare_outputs(self) -> str:
        """Receive outputs until a mismatch or an unexpected extra output."""
        for bits, mask in self.job.expected:
            self.result.outputs.append(await self.receive_output())
            if self.result.outputs[-1] & mask != bits:
                return MISMATCH
        await self.receive_output()
        return f"more than the {len(self.job.expected)} outputs expected"

    async def monitor_protocol(self) -> str:
        while not self.dut.violation.value:
            await self.dut.violation.value_change
        return VIOLATION_MESSAGES[int(self.dut.violation.value)]

    async def monitor_progress(self, input_count: int, output_count: int) -> str | None:
        """Return None after all transfers and a drain period, or an error on timeout."""
        sent, received = self.result.sent_at, self.result.received_at
        max_idle_cycles = MIN_DRAIN_CYCLES
        while True:
            await wait_cycles(MIN_DRAIN_CYCLES)
            idle_cycles = get_cycle() - self.start_cycle - max([0, *sent[-1:], *received[-1:]])
            if len(sent) == input_count and len(received) >= output_count:
                await wait_cycles(2 * max_idle_cycles)
                return None
            if idle_cycles > self.job.timeout_cycles:
                return (
                    f"timeout after {len(sent)} of {input_count} inputs "
                    f"and {len(received)} of {output_count} outputs"
                )
            max_idle_cycles = max(max_idle_cycles, idle_cycles)

    async def run_until_reset(self) -> str | None:
        """Send the pre-reset inputs, and stop while the design is still processing them."""

        async def send_and_stop() -> None:
            await self.send_inputs(self.job.pre_reset_inputs)
            await wait_cycles(self.random.randint(1, 8))

        await self.reset_dut()
        timeout = self.monitor_progress(len(self.job.pre_reset_inputs) + 1, 0)
        _, error = await select(
            send_and_stop(), self.discard_outputs(), self.monitor_protocol(), timeout
        )
        return error

    async def run_job(self) -> str | None:
        await self.reset_dut()
        cocotb.start_soon(self.send_inputs(self.job.inputs))
        progress = self.monitor_progress(len(self.job.inputs), len(self.job.expected))
        _, error = await select(self.monitor_protocol(), self.compare_outputs(), progress)
        return error


@cocotb.test()
async def run_stream_job(dut: Any) -> None:
    job = Job(**read_job())
    await wait_cycles(1)
    driver = Driver(dut, job)
    error = await driver.run_until_reset() if job.pre_reset_inputs else None
    if error is None:
        driver = Driver(dut, job)
        error = await driver.run_job()
    driver.result.error = error
    write_result(asdict(driver.result))
