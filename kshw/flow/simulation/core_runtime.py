"""A runtime that feeds a bare core at full throughput, so only busy cycles are simulated."""

from collections.abc import Iterator

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from kshw.compiler.compiled import CompiledModel
from kshw.compiler.driver import compile_model
from kshw.errors import CheckError
from kshw.flow.simulation.bench import StreamsOnly
from kshw.flow.simulation.simulator import (
    CYCLES_PER_BATCH,
    GATES,
    TIMEOUT_CYCLES,
    Simulation,
    compile_simulator,
)
from kshw.flow.simulation.weight_preloader import WeightPreloader
from kshw.flow.tools.synthesis import to_netlist
from kshw.flow.tools.verilog import TOP, to_verilog
from kshw.golden.results import Blocks, Report, Runtime, Steps
from kshw.graph.frontend import FrontEnd
from kshw.hdl.core import CompiledCore
from kshw.model import Model
from kshw.spec.decoder import REPORT_BITS
from kshw.spec.family import ICE40, PORTABLE


def count_steps(model: Model, input_count: int) -> int:
    """Return the steps that `input_count` samples (or frames, without a front end) produce."""
    source = model.source
    if isinstance(source, FrontEnd):
        input_count = max(0, (input_count - source.fft_size) // source.hop + 1)
    return input_count // model.graph.period


def create_core_runtime(model: Model, arch: str, netlist: bool = False) -> Runtime:
    """Simulate the portable Verilog or, with `netlist`, the core's iCE40 netlist."""
    family = ICE40 if netlist else PORTABLE
    return create_compiled_core_runtime(compile_model(model, arch, family), netlist)


def create_compiled_core_runtime(compiled: CompiledModel, netlist: bool = False) -> Runtime:
    """Simulate the Verilog or the `netlist` of `compiled`. Weights in SPRAM are preloaded."""
    model, family, core = compiled.model, compiled.family, CompiledCore(compiled)
    if compiled.loads_weights:
        verilog = to_verilog(WeightPreloader(core, compiled.program.weights))
    else:
        verilog = to_verilog(StreamsOnly(core))
    if netlist:
        library = compile_simulator(to_netlist(verilog, family), TOP, GATES)
    else:
        library = compile_simulator(verilog, TOP)
    class_count, layout = len(model.classes), core.o.payload.shape()
    report_flag = 1 << layout["report"].offset if model.automaton else 0

    def run_recording(blocks: Blocks) -> Iterator[Steps]:
        simulation, input_count, total_steps = Simulation(library), 0, 0
        for block in blocks:
            is_audio = isinstance(model.source, FrontEnd)
            simulation.enqueue_inputs(
                block if is_audio else _pack_frames(block, len(core.i.payload.data))
            )
            input_count += len(block)
            step_count = count_steps(model, input_count) - total_steps
            total_steps += step_count
            results = _collect_outputs(simulation, step_count * class_count, report_flag)
            is_report = (results & report_flag) != 0
            step_indices = (~is_report).cumsum()[is_report] // class_count
            values = results[is_report] % (1 << REPORT_BITS)
            reports = tuple(map(Report, step_indices.tolist(), values.tolist(), strict=True))
            results = results[~is_report].reshape(step_count, class_count)
            yield _decode_steps(results, layout)._replace(reports=reports)

    return run_recording


def _pack_frames(frames: NDArray[np.integer], bits: int) -> NDArray[np.int64]:
    payloads = frames.astype(np.int64) % (1 << bits)
    payloads[:, -1] |= 1 << bits
    return payloads


def _collect_outputs(
    simulation: Simulation, margin_count: int, report_flag: int
) -> NDArray[np.int64]:
    """Run until all input is consumed and `margin_count` margins have been output."""
    chunks, remaining, idle_cycles = [np.empty(0, np.int64)], margin_count, 0
    while (pending_count := simulation.count_pending()) or remaining > 0:
        chunks.append(simulation.run_cycles(CYCLES_PER_BATCH, max(remaining, 0)))
        remaining -= int(np.count_nonzero((chunks[-1] & report_flag) == 0))
        has_progress = len(chunks[-1]) or simulation.count_pending() < pending_count
        idle_cycles = 0 if has_progress else idle_cycles + CYCLES_PER_BATCH
        if remaining < 0 or idle_cycles > TIMEOUT_CYCLES:
            raise CheckError(
                f"the simulated core output {margin_count - remaining} margins, "
                f"expected {margin_count}"
            )
    return np.concatenate(chunks)


def _decode_steps(results: NDArray[np.int64], layout: data.StructLayout) -> Steps:
    def extract_field(name: str) -> NDArray[np.int64]:
        return results >> layout[name].offset & (1 << layout[name].width) - 1

    sign = 1 << layout["margin"].width - 1
    margins = (extract_field("margin") ^ sign) - sign
    return Steps(margins, extract_field("winner")[:, -1] - 1, extract_field("fired")[:, -1] == 1)
