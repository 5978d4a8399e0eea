"""A cocotb testbench for a whole chip's Verilog, from microphone pins to UART bytes."""

import math
from dataclasses import asdict, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from kshw.compiler.driver import compile_chip
from kshw.compiler.load_image import create_boot_image
from kshw.errors import CheckError, InputError
from kshw.flow.live import protocol
from kshw.flow.simulation.harness import (
    PORTS,
    add_harness,
    check_fault_flags,
    create_serial_audio_setup,
    create_simulated_chip,
    get_harness_parameters,
    read_steps,
)
from kshw.flow.simulation.icarus import Icarus
from kshw.flow.simulation.simulator import CYCLES_PER_BATCH
from kshw.flow.tools.toolchain import make_temporary_directory
from kshw.flow.tools.verilog import to_verilog
from kshw.hdl.chip.flash_reader import FLASH_PORTS
from kshw.hdl.chip.system import Chip
from kshw.hdl.chip.top import Top
from kshw.model import Model
from kshw.sim.chip_bench import Job, Result
from kshw.spec.chip import MIN_CLOCKS_PER_BIT, ChipSpec, get_audio_frontend
from kshw.spec.family import Family
from kshw.spec.flash_image import count_boot_cycles
from kshw.spec.microphone import STARTUP_FRAMES, select_microphone_clock
from kshw.spec.protocol import BITS_PER_BYTE

MIN_CYCLES_PER_SAMPLE = 256
"""I2S has 64 bits per sample, and a bit takes at least four cycles."""
STARTUP_SAMPLES = 4
MAX_WINDOW_CYCLES = 600_000


class ChipBench:
    """Simulates a chip near the slowest clock that meets real time, to minimize idle cycles.

    Audio is sent by UART if the I2S microphone does not support the model's sample rate, or if the
    hop is so short that filling the first window by I2S would take too many cycles.
    Int8 layers take too many cycles for Icarus, so such a chip runs in CXXRTL, with a flash model.
    """

    def __init__(self, model: Model, arch: str, family: Family, lanes: int | None = None) -> None:
        self._source = source = get_audio_frontend(model.graph)
        for multiple in count(1):
            self.cycles_per_sample = multiple * MIN_CYCLES_PER_SAMPLE
            clock_hz = self.cycles_per_sample * source.sample_rate
            baud = clock_hz // MIN_CLOCKS_PER_BIT
            self.spec = ChipSpec(clock_hz, baud, startup_scale=STARTUP_SAMPLES / STARTUP_FRAMES)
            self._compiled = compile_chip(model, self.spec, arch, family, lanes=lanes)
            if self._compiled.meets_real_time:
                break
        self._startup_samples = STARTUP_SAMPLES
        if boot_image := create_boot_image(self._compiled.core):
            self._startup_samples += (
                count_boot_cycles(boot_image, clock_hz) // self.cycles_per_sample
            )
            self.spec = replace(self.spec, startup_scale=self._startup_samples / STARTUP_FRAMES)
        if not self._can_use_microphone():
            self.spec = replace(self.spec, mic="none")
        self._compiled = compile_chip(model, self.spec, arch, family, lanes=lanes)

    def _can_use_microphone(self) -> bool:
        try:
            select_microphone_clock(self.spec, self._source.sample_rate)
        except InputError:
            return False
        window_cycles = self.cycles_per_sample * self._source.fft_size
        return window_cycles <= MAX_WINDOW_CYCLES or bool(self._compiled.core.network)

    def run_audio(self, samples: NDArray[np.int16]) -> tuple[list[protocol.Packet], int]:
        """Process `samples`, and return the step packets and the number of cycles simulated."""
        if self.spec.mic == "none":
            first_window, remaining = np.split(samples, [self._source.fft_size])
            rx_bytes = create_serial_audio_setup(self._compiled)
            rx_bytes += protocol.encode_samples(first_window, self.spec.baud, math.inf)
            rx_bytes += protocol.encode_samples(remaining, self.spec.baud, self._source.sample_rate)
            job = Job([], list(rx_bytes), len(rx_bytes) * BITS_PER_BYTE * self.spec.clocks_per_bit)
        else:
            job = Job(
                samples.tolist(),
                [],
                (self._startup_samples + len(samples)) * self.cycles_per_sample,
            )
        # A frame may be delayed by the previous one.
        job.cycle_count += 2 * self._compiled.resources.cycles + 2 * self.cycles_per_sample

        chip = Chip(self._compiled)
        ports = [*PORTS, *(FLASH_PORTS if self._compiled.core.loads_weights else ())]
        verilog = to_verilog(Top(chip, ports, active_low=()))
        if network := self._compiled.core.network:
            job.cycle_count += network.cycles + 2 * self._compiled.resources.cycles
            tx_bytes = self._run_cxxrtl(verilog, job)
        else:
            tx_bytes = self._run_icarus(verilog, job)
        return read_steps(protocol.PacketReader(), tx_bytes), job.cycle_count

    def _run_icarus(self, verilog: str, job: Job) -> bytes:
        parameters = get_harness_parameters(self.spec)
        with make_temporary_directory() as directory:
            icarus = Icarus("chip_bench", add_harness(verilog), parameters, directory)
            result = Result(**icarus.run_job(asdict(job)))
        check_fault_flags(result.fault_flags)
        if result.has_undefined_bits:
            raise CheckError("a bit on the serial line is undefined (X)")
        return bytes(result.tx_bytes)

    def _run_cxxrtl(self, verilog: str, job: Job) -> bytes:
        chip = create_simulated_chip(verilog, self._compiled)
        chip.enqueue_samples(job.samples)
        batch_count, remainder = divmod(job.cycle_count, CYCLES_PER_BATCH)
        tx_bytes = chip.exchange_bytes(bytes(job.rx_bytes), remainder)
        return tx_bytes + b"".join(
            chip.exchange_bytes(b"", CYCLES_PER_BATCH) for _ in range(batch_count)
        )
