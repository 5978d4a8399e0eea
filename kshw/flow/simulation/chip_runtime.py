"""Runtimes that simulate the iCEBreaker build at its pins, and read results from its UART."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.compiler.driver import compile_for_board
from kshw.errors import CheckError
from kshw.flow.build import build, generate_board_verilog
from kshw.flow.build_directory import read_report
from kshw.flow.live import protocol
from kshw.flow.simulation.core_runtime import count_steps
from kshw.flow.simulation.harness import (
    SimulatedChip,
    create_serial_audio_setup,
    create_simulated_chip,
    read_steps,
)
from kshw.flow.simulation.simulator import CYCLES_PER_BATCH, GATES, TIMEOUT_CYCLES
from kshw.flow.simulation.unpack import find_icestorm, unpack_bitstream
from kshw.flow.tools.synthesis import to_netlist
from kshw.flow.tools.toolchain import make_temporary_directory
from kshw.golden.results import Blocks, Runtime, Steps
from kshw.hdl.chip.top import is_input_port
from kshw.model import Model
from kshw.spec.chip import get_audio_frontend
from kshw.spec.flash_image import BOOT_IMAGE_ADDRESS

FeedFunction = Callable[[SimulatedChip, NDArray[np.integer]], object]

MAX_PENDING_INPUTS = 1024
"""More samples than the microphone consumes in `CYCLES_PER_BATCH`, so it never underruns."""


def create_netlist_runtime(model: Model, arch: str) -> Runtime:
    """Simulate the synthesized netlist. Audio is sent by UART, as fast as the chip accepts it."""
    board = load_board(DEFAULT_BOARD)
    spec = board.spec()
    compiled = compile_for_board(model, board, spec, arch)
    netlist = to_netlist(generate_board_verilog(compiled, board), board.family)
    chip, source = create_simulated_chip(netlist, compiled, GATES), get_audio_frontend(model.graph)
    max_sample_rate = spec.clock_hz * source.hop / compiled.resources.cycles
    if compiled.core.network:
        max_sample_rate = source.sample_rate
    setup_bytes = create_serial_audio_setup(compiled)

    def feed_samples(chip: SimulatedChip, samples: NDArray[np.integer]) -> None:
        chip.exchange_bytes(protocol.encode_samples(samples, spec.baud, max_sample_rate), 0)

    return partial(_run_recording, model, chip, setup_bytes, feed_samples)


def create_bitstream_runtime(model: Model, arch: str) -> Runtime:
    """Simulate the unpacked bitstream from power-up, with an I2S microphone model."""
    find_icestorm()
    with make_temporary_directory() as directory:
        build(model, load_board(DEFAULT_BOARD), directory, arch=arch)
        return create_microphone_runtime(model, load_bitstream(directory))


def create_microphone_runtime(model: Model, chip: SimulatedChip) -> Runtime:
    """Simulate `chip` from power-up, with the audio on its I2S pins."""
    return partial(_run_recording, model, chip, b"", SimulatedChip.enqueue_samples)


def load_bitstream(directory: Path) -> SimulatedChip:
    """Return a simulated iCEBreaker that is configured with the bitstream in `directory`."""
    report = read_report(directory)
    inputs = {port: pin for port, pin in report["pins"].items() if is_input_port(port)}
    outputs = {port: pin for port, pin in report["pins"].items() if not is_input_port(port)}
    flash_image = (directory / report["bitstream"]).read_bytes()
    verilog = unpack_bitstream(flash_image[:BOOT_IMAGE_ADDRESS], inputs, outputs)
    spec = load_board(DEFAULT_BOARD).spec()
    return SimulatedChip(verilog, spec, GATES, flash_image if "flash_cipo" in inputs else None)


def _run_recording(
    model: Model,
    chip: SimulatedChip,
    setup_bytes: bytes,
    feed_samples: FeedFunction,
    blocks: Blocks,
) -> Iterator[Steps]:
    chip = copy(chip)
    chip.power_cycle()
    chip.exchange_bytes(setup_bytes, 0)
    reader, sample_count, step_count = protocol.PacketReader(), 0, 0

    def collect_steps(should_continue: Callable[[], bool]) -> Iterator[Steps]:
        nonlocal step_count
        idle_cycles = 0
        while should_continue():
            pending_count = chip.pending_input_count
            steps = read_steps(reader, chip.exchange_bytes(b"", CYCLES_PER_BATCH))
            # After the last sample the microphone outputs silence, which produces extra steps.
            steps = steps[: count_steps(model, sample_count) - step_count]
            has_progress = steps or chip.pending_input_count < pending_count
            idle_cycles = 0 if has_progress else idle_cycles + CYCLES_PER_BATCH
            if idle_cycles > TIMEOUT_CYCLES:
                raise CheckError(f"the simulated chip timed out after {step_count} steps")
            if steps:
                step_count += len(steps)
                yield protocol.to_steps(steps)

    for block in blocks:
        feed_samples(chip, block)
        sample_count += len(block)
        yield from collect_steps(lambda: chip.pending_input_count > MAX_PENDING_INPUTS)
    yield from collect_steps(lambda: step_count < count_steps(model, sample_count))
