"""The cocotb testbench for a whole chip: microphone samples in, and UART bytes both ways."""

from dataclasses import asdict, dataclass, field
from typing import Any

import cocotb

from kshw.sim.job import read_job, write_result
from kshw.sim.stream_bench import wait_cycles


@dataclass
class Job:
    """Run for `cycle_count` cycles, with `samples` on the microphone and `rx_bytes` on the UART."""

    samples: list[int]
    rx_bytes: list[int]
    cycle_count: int


@dataclass
class Result:
    """An X bit is received as 0, and sets `has_undefined_bits`. See harness.v for the flags."""

    tx_bytes: list[int] = field(default_factory=list)
    has_undefined_bits: bool = False
    fault_flags: int = 0


async def drive_microphone(dut: Any, samples: list[int]) -> None:
    for sample in samples:
        dut.sample.value = sample
        await dut.sample_taken.value_change
    dut.sample.value = 0


async def drive_uart(dut: Any, rx_bytes: list[int]) -> None:
    for byte in rx_bytes:
        dut.i_valid.value, dut.i_payload.value = 1, byte
        await dut.sent.value_change
    dut.i_valid.value = 0


async def monitor_uart(dut: Any, result: Result) -> None:
    while True:
        await dut.received.value_change
        byte = dut.o_payload.value
        result.has_undefined_bits |= not byte.is_resolvable
        result.tx_bytes.append(int(byte.resolve("zeros")))


@cocotb.test()
async def run_chip_job(dut: Any) -> None:
    job, result = Job(**read_job()), Result()
    await wait_cycles(1)
    for coroutine in (
        drive_microphone(dut, job.samples),
        drive_uart(dut, job.rx_bytes),
        monitor_uart(dut, result),
    ):
        cocotb.start_soon(coroutine)
    await wait_cycles(job.cycle_count)
    result.fault_flags = int(dut.fault_flags.value)
    write_result(asdict(result))
