"""Exportable designs: a model's core or pipeline, or a single block."""

import numpy as np
from numpy.typing import NDArray

from kshw.compiler.parallel.circuits import check_parallel_support
from kshw.compiler.resources.frontend import count_fft_cycles, estimate_frontend_resources
from kshw.errors import InputError
from kshw.flow.export import Design, Transfer
from kshw.flow.simulation.payloads import pack_payload
from kshw.flow.simulation.stimuli import (
    generate_modulated_tone,
    generate_stress_frames,
    generate_stress_signals,
)
from kshw.golden.chip import GoldenChip
from kshw.golden.fft import compute_real_fft
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FFT_SIZES, FrontEnd
from kshw.graph.vector import Source
from kshw.hdl.axi.core import EVENT_LAYOUT, STARTUP_CYCLES, AxiCore
from kshw.hdl.axi.serial import AxiSerialSorter
from kshw.hdl.axi.stream import AxiBlock
from kshw.hdl.frontend import Analyser
from kshw.hdl.frontend.fft import Fft
from kshw.hdl.parallel.pipeline import Pipeline
from kshw.hdl.parallel.sorter import Median, SerialSorter, Sorter, make_vector_layout
from kshw.model import Model
from kshw.spec.family import PORTABLE, Family

TESTBENCH_FRAME_COUNT = 6
TESTBENCH_VECTOR_COUNT = 100
TESTBENCH_PACKET_LENGTH = 7
CYCLES_PER_MARGIN = 2


def make_core_design(
    model: Model,
    arch: str = "auto",
    family: Family = PORTABLE,
    control: bool = False,
    like: Model | None = None,
    inputs: NDArray[np.integer] | None = None,
) -> Design:
    """The complete classifier, as `AxiCore`.

    `inputs` is the testbench stimulus: samples, or [frame, element] for a model of vectors.
    """
    top = AxiCore(model, arch, family, control, like)
    source, period = model.source, model.graph.period
    cycles = top.compiled.resources.cycles + CYCLES_PER_MARGIN * len(model.classes) + 1
    if network := top.compiled.network:
        cycles += -(-network.cycles // network.period)
    frame_count = max(TESTBENCH_FRAME_COUNT // period, 2) * period
    if isinstance(source, FrontEnd):
        inputs = _make_test_audio(source, frame_count) if inputs is None else inputs
        steps = GoldenChip(model).push(inputs)
    else:
        inputs = _make_test_vectors(model, 4 * frame_count) if inputs is None else inputs
        steps = GoldenChip(model).push_frames(inputs)
    if not len(steps.margins):
        raise InputError("--bench-input is too short for the model to produce an output")
    events = [
        Transfer(
            [pack_payload(EVENT_LAYOUT, {"step": step, "label": steps.labels[step]})], last=True
        )
        for step in np.flatnonzero(steps.fired)
    ]
    template_context = _describe_source(source) | {
        "classes": model.classes,
        "period": period,
        "hold_steps": model.hold_steps,
        "sensitivity_step": model.events.sensitivity_step,
        "inference_cycles": network.cycles if network else 0,
        "has_array": bool(model.array),
        "arch": top.compiled.arch,
        "control": top.control,
        "startup_cycles": STARTUP_CYCLES,
        "is_loadable": bool(top.processor_config),
    }
    if top.processor_config:
        template_context |= {"machine_id": top.machine_id, "abort_margin": top.abort_margin}
        template_context |= {
            "has_weights": bool(top.processor_config.weight_words),
            "loads_weights": top.processor_config.loads_weights(family),
        }
    vectors_by_port = [
        _to_element_transfers(np.atleast_2d(inputs)),
        _to_element_transfers(steps.margins),
        events,
    ]
    return Design(
        top,
        family,
        "classifier",
        "core",
        cycles,
        vectors_by_port,
        template_context,
        top.program_image,
    )


def make_pipeline_design(model: Model, family: Family = PORTABLE) -> Design:
    """A fully pipelined vector model: one input vector and its margins per cycle."""
    if isinstance(model.source, FrontEnd):
        raise InputError("a pipeline takes vectors: the model needs [input], not [frontend]")
    if model.array:
        raise InputError("--pipeline does not support an array, which takes many cycles per step")
    if reason := check_parallel_support(model.graph):
        raise InputError(reason)
    pipeline = Pipeline(model.graph, family)
    inputs = _make_test_vectors(model, TESTBENCH_VECTOR_COUNT)
    vectors = [
        _to_vector_transfers(inputs),
        _to_vector_transfers(GoldenChip(model).push_frames(inputs).margins),
    ]
    top = AxiBlock(pipeline, model.source.value_range)
    context = _describe_source(model.source) | {"classes": model.classes}
    return Design(top, family, "pipeline", "pipeline", pipeline.latency, vectors, context)


def make_fft_design(size: int, family: Family = PORTABLE) -> Design:
    if size not in FFT_SIZES:
        raise InputError(f"fft_size must be one of {FFT_SIZES}, got {size}")
    frames = np.stack(list(generate_stress_signals(size, np.random.default_rng(0)).values())[:3])
    mantissas, exponents = compute_real_fft(np.ascontiguousarray(frames.T))
    outputs = [
        transfer._replace(user=exponent)
        for parts, exponent in zip(mantissas.reshape(-1, len(frames)).T, exponents, strict=True)
        for transfer in _to_element_transfers(parts[None])
    ]
    cycles = count_fft_cycles(size, family)
    top, title = AxiBlock(Fft(size, family)), f"{size}-point real FFT"
    return Design(
        top, family, title, "fft", cycles, [_to_element_transfers(frames), outputs], {"size": size}
    )


def make_frontend_design(source: FrontEnd, family: Family = PORTABLE) -> Design:
    samples = _make_test_audio(source, frame_count=3)
    vectors = [
        _to_element_transfers(samples[None]),
        _to_element_transfers(spectrogram(source, samples)),
    ]
    cycles = estimate_frontend_resources(source, family).cycles
    title = f"{source.fft_size}-point log spectrum"
    top = AxiBlock(Analyser(source, family))
    return Design(top, family, title, "frontend", cycles, vectors, _describe_source(source))


def make_sorting_network_design(
    inputs: int, bits: int, median: bool, family: Family = PORTABLE
) -> Design:
    """A sorter of `inputs` unsigned numbers or, with `median`, their median alone."""
    network = (Median if median else Sorter)(inputs, bits, family)
    values = _make_random_integers(inputs, bits)
    results = np.sort(values)
    title, result = f"sorter of {inputs} numbers", "The output is sorted in ascending order."
    if median:
        results = results[:, [(inputs - 1) // 2]]
        title = f"median of {inputs} numbers"
        result = "The output is the median; for an even count, the lower median."
    top, vectors = AxiBlock(network), [_to_vector_transfers(values), _to_vector_transfers(results)]
    return Design(top, family, title, "pipeline", network.latency, vectors, {"result": result})


def make_serial_sorter_design(inputs: int, bits: int) -> Design:
    """A bit-serial sorter, identical for all families. `bits` only affects the testbench."""
    values, sorter = _make_random_integers(inputs, bits), SerialSorter(inputs)
    vectors = [_to_bit_serial_transfers(rows, bits) for rows in (values, np.sort(values))]
    top, title = AxiSerialSorter(sorter), f"bit-serial sorter of {inputs} numbers"
    return Design(top, PORTABLE, title, "serial", sorter.latency, vectors, {"has_no_tready": True})


def _describe_source(source: Source) -> dict[str, object]:
    """Template values for the frames that a front end produces, or a vector model consumes."""
    context: dict[str, object] = {
        "is_audio": isinstance(source, FrontEnd),
        "frame_size": source.size,
        "scale": source.step,
        "min_value": source.value_range.low,
        "max_value": source.value_range.high,
    }
    if isinstance(source, FrontEnd):
        context |= {
            "sample_rate": source.sample_rate,
            "fft_size": source.fft_size,
            "hop": source.hop,
            "hop_seconds": source.hop_seconds,
        }
    return context


def _make_random_integers(inputs: int, bits: int) -> NDArray[np.uint64]:
    shape = TESTBENCH_VECTOR_COUNT, make_vector_layout(inputs, bits).length
    return np.random.default_rng(0).integers(0, 1 << bits, shape, np.uint64)


def _to_bit_serial_transfers(vectors: NDArray[np.uint64], bits: int) -> list[Transfer]:
    """One bit of every value per transfer, MSB first."""
    return [
        Transfer([sum((x >> bit & 1) << lane for lane, x in enumerate(row))], last=bit == 0)
        for row in vectors.tolist()
        for bit in reversed(range(bits))
    ]


def _make_test_audio(source: FrontEnd, frame_count: int) -> NDArray[np.int16]:
    return generate_modulated_tone(source, frame_count, np.random.default_rng(0))


def _make_test_vectors(model: Model, count: int) -> NDArray[np.int64]:
    return generate_stress_frames(model.source, count, np.random.default_rng(0))


def _to_element_transfers(frames: NDArray[np.integer]) -> list[Transfer]:
    """One element per transfer, with `last` at the end of each frame."""
    return [
        Transfer([value], last=index == len(frame) - 1)
        for frame in frames.tolist()
        for index, value in enumerate(frame)
    ]


def _to_vector_transfers(vectors: NDArray[np.integer]) -> list[Transfer]:
    """One vector per transfer."""
    return [
        Transfer(row, last=(index + 1) % TESTBENCH_PACKET_LENGTH == 0)
        for index, row in enumerate(vectors.tolist())
    ]
