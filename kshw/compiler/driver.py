"""The compiler's entry points: back end selection, processor sizing and the real-time check."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from kshw.boards import Board
from kshw.compiler.compiled import CompiledChip, CompiledModel
from kshw.compiler.network.configuration import LANE_COUNTS, NetworkProgram
from kshw.compiler.parallel.schedule import MulticycleSchedule, compile_schedule
from kshw.compiler.processor.compiler import compile_program
from kshw.compiler.processor.network_interface import find_network
from kshw.compiler.processor.program import Program
from kshw.compiler.resources.array import estimate_array_resources
from kshw.compiler.resources.decoder import count_sweep_cycles, estimate_decoder_resources
from kshw.compiler.resources.frontend import estimate_frontend_resources
from kshw.compiler.resources.peripherals import (
    FLASH_LOADER_CELLS,
    count_word_cycles,
    estimate_peripheral_resources,
)
from kshw.errors import InputError
from kshw.graph.nodes import Graph
from kshw.model import Model
from kshw.spec.chip import ChipSpec, get_audio_frontend
from kshw.spec.family import PORTABLE, Family
from kshw.spec.resources import ResourceEstimate
from kshw.tensor.passes.scalarize import LayeredGraph

ARCHITECTURES: dict[str, Callable[[Graph], Program | MulticycleSchedule]] = {
    "parallel": compile_schedule,
    "folded": compile_program,
}
"""Each back end's compiler, by its `--arch` name. They cache their results by graph."""


def compile_model(
    model: Model,
    arch: str = "auto",
    family: Family = PORTABLE,
    max_cycles: float = math.inf,
    lanes: int | None = None,
) -> CompiledModel:
    """Compile `model` for the back end `arch`. Raises `InputError` if it cannot run the model.

    "auto" selects the smaller back end of those that take at most `max_cycles` per frame. If
    neither does, it selects the faster one. `lanes` applies to int8 layers, and defaults to 1.
    """
    if arch not in ("auto", *ARCHITECTURES):
        raise InputError(f"arch must be auto, {' or '.join(ARCHITECTURES)}, got {arch!r}")
    if has_network(model):
        if arch == "parallel":
            raise InputError("arch must be auto or folded for a model with int8 layers")
        program = compile_program(model.graph, 1 if lanes is None else lanes)
        _check_spram_capacity(program, family)
        return CompiledModel(model, family, program)
    candidates, errors = [], []
    for name in ARCHITECTURES if arch == "auto" else [arch]:
        try:
            candidates.append(CompiledModel(model, family, ARCHITECTURES[name](model.graph)))
        except InputError as error:
            errors.append(str(error))
    if not candidates:
        raise InputError("; ".join(errors))

    def get_sort_key(candidate: CompiledModel) -> tuple[float, int]:
        resources = candidate.backend_resources
        return max(resources.cycles, max_cycles), resources.cell_equivalent

    return min(candidates, key=get_sort_key)


def compile_for_board(
    model: Model,
    board: Board,
    spec: ChipSpec | None = None,
    arch: str = "auto",
    lanes: int | None = None,
) -> CompiledChip:
    """`compile_chip` for the FPGA of `board`. `spec` defaults to `board.spec()`."""
    return compile_chip(model, spec or board.spec(), arch, board.family, board.capacity, lanes)


def compile_chip(
    model: Model,
    spec: ChipSpec,
    arch: str = "auto",
    family: Family = PORTABLE,
    capacity: ResourceEstimate | None = None,
    lanes: int | None = None,
) -> CompiledChip:
    """Compile an audio model into a chip. "auto" prefers a back end that meets real time.

    A folded chip with a full serial port, and without an array or a decoder, is loadable. Its
    processor gets spare capacity, unless the estimate would then exceed `capacity`. For int8
    layers, `lanes` defaults to the fewest that meet real time, or else to the most that fit.
    """
    if lanes is not None or not has_network(model):
        return _compile_chip(model, spec, arch, family, capacity, lanes)
    chip = _compile_chip(model, spec, arch, family, capacity, LANE_COUNTS[0])
    for lane_count in LANE_COUNTS[1:]:
        if not chip.meets_real_time:
            with suppress(InputError):
                chip = _compile_chip(model, spec, arch, family, capacity, lane_count)
    return chip


def has_network(model: Model) -> bool:
    """Whether `model` has int8 layers."""
    graph = model.graph
    return isinstance(graph, LayeredGraph) and find_network(graph.partition) is not None


def _compile_chip(
    model: Model,
    spec: ChipSpec,
    arch: str,
    family: Family,
    capacity: ResourceEstimate | None,
    lanes: int | None,
) -> CompiledChip:
    source = get_audio_frontend(model.graph)
    frontend_cycles = estimate_frontend_resources(source, family).cycles
    cycles_per_sample = spec.clock_hz / source.sample_rate
    frame_cycles = source.hop * cycles_per_sample
    peripherals = estimate_peripheral_resources(
        spec, len(model.classes), model.margin_bits, loadable=False
    )
    array_cycles = estimate_array_resources(model.array).cycles if model.array else 0
    spare_cycles = frame_cycles - frontend_cycles - peripherals.cycles - array_cycles
    core = compile_model(model, arch, family, spare_cycles, lanes)

    if core.arch == "folded" and spec.serial == "full" and not (model.array or model.automaton):
        for config in (core.program.config.with_spare_capacity(family), core.program.config):
            core = replace(core, processor_config=config)
            peripherals = estimate_peripheral_resources(
                spec, len(model.classes), config.output_bits, loadable=True
            )
            if not capacity or (core.resources + peripherals).fits_within(capacity):
                break

    resources, step_cycles = core.resources + peripherals, peripherals.cycles + array_cycles
    if model.automaton:
        # Any step may end a segment and cause a sweep. Utterance ends are rare enough to ignore.
        step_cycles += count_sweep_cycles(model.automaton)
        report_cycles = count_word_cycles(spec, model.margin_bits)
        resources += estimate_decoder_resources(model.automaton, report_cycles, family)
    busy_cycles = frontend_cycles + core.mean_backend_cycles + step_cycles / model.graph.period
    utilization = busy_cycles / frame_cycles
    if core.loads_weights:
        resources += ResourceEstimate(FLASH_LOADER_CELLS)
    if core.network:
        _check_network_capacity(core.network, resources, capacity)
        # The unit idles while the processor finishes a frame, both before and after an inference.
        network_cycles = core.network.cycles + 2 * resources.cycles
        utilization = max(utilization, network_cycles / (core.network.period * frame_cycles))
    # A long frame delays the next one. The frame buffer holds one extra window of samples.
    backlog = resources.cycles - frame_cycles + frontend_cycles
    meets_real_time = utilization <= 1 and backlog <= source.fft_size * cycles_per_sample
    return CompiledChip(core, spec, resources, utilization, meets_real_time)


def _check_spram_capacity(program: Program, family: Family) -> None:
    config = program.config.network
    if config and family.has_spram and program.weight_bytes > config.max_spram_weight_bytes:
        raise InputError(
            f"the int8 layers need {program.weight_bytes} bytes of weight memory, but the SPRAM "
            f"holds {config.max_spram_weight_bytes} with lanes = {config.lanes}"
        )


def _check_network_capacity(
    network: NetworkProgram, resources: ResourceEstimate, capacity: ResourceEstimate | None
) -> None:
    if capacity and (resources.block_ram > capacity.block_ram or resources.dsp > capacity.dsp):
        raise InputError(
            f"with {2 * len(network.words)} bytes of weights and lanes = {network.config.lanes}, "
            f"the chip needs {resources.block_ram} block RAMs and {resources.dsp} DSPs, but the "
            f"FPGA has {capacity.block_ram} and {capacity.dsp}"
        )
