from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from amaranth.hdl import Module, ResetInserter, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.network.configuration import NetworkConfig
from kshw.compiler.processor.compiler import compile_program
from kshw.flow.simulation.bench import check_stream
from kshw.flow.simulation.simulator import GATES, RTL, Simulation, compile_simulator
from kshw.flow.tools.synthesis import to_netlist
from kshw.flow.tools.verilog import TOP, to_verilog
from kshw.golden.evaluator import Evaluator
from kshw.hdl.processor.backend import ProcessorBackend
from kshw.spec.family import ICE40, PORTABLE
from tests.hdl.network_models import (
    make_clip_model,
    make_large_model,
    make_streaming_model,
    make_vector_model,
)

pytestmark = pytest.mark.slow

ELEMENT, INSTRUCTION, WEIGHT = range(3)
REQUEST = data.StructLayout({"value": 16, "address": 16, "kind": 2})
MODEL_FACTORIES = [make_streaming_model, make_clip_model, make_vector_model]


class LoadableProcessor(wiring.Component):
    """Takes instructions, weights and frame elements on one stream, so one build runs any model."""

    i: In(stream.Signature(REQUEST))
    o: Out(stream.Signature(signed(16)))

    def __init__(self, backend):
        self._backend = backend
        super().__init__()

    def elaborate(self, platform):
        m, backend, request, loading = Module(), self._backend, self.i.payload, Signal()
        m.submodules.backend = ResetInserter(loading)(backend)
        for kind, port in ((INSTRUCTION, backend.load), (WEIGHT, backend.load_weights)):
            m.d.comb += [
                port.en.eq(self.i.valid & (request.kind == kind)),
                port.addr.eq(request.address),
                port.data.eq(request.value),
            ]
        m.d.comb += [
            loading.eq(self.i.valid & (request.kind != ELEMENT)),
            backend.i.valid.eq(self.i.valid),
            backend.i.payload.data.eq(request.value),
            self.i.ready.eq(backend.i.ready | loading),
            self.o.valid.eq(backend.o.valid & ~loading),
            self.o.payload.eq(backend.o.payload.data),
            backend.o.ready.eq(self.o.ready),
        ]
        return m


@cache
def compile_processor(lanes, family, netlist=False):
    program = compile_program(make_vector_model(np.random.default_rng(1)).graph, lanes)
    sizes = (49_152 if lanes < 4 else 32_768, 32_768) if family.has_spram else (5120, 3072)
    config = replace(
        program.config,
        **dict.fromkeys(("input_bits", "output_bits", "word_bits", "accumulator_bits"), 16),
        network=NetworkConfig(lanes, *sizes),
    )
    verilog = to_verilog(LoadableProcessor(ProcessorBackend(program, family, config)))
    if netlist:
        return compile_simulator(to_netlist(verilog, family), TOP, GATES)
    return compile_simulator(verilog, TOP, RTL)


def make_frames(rng, model, step_count):
    low, high = model.source.value_range
    return rng.integers(low, high + 1, (step_count * model.graph.period, model.source.size))


def load_program(library, program):
    simulation = Simulation(library)
    for kind, words in ((INSTRUCTION, program.words), (WEIGHT, program.weights)):
        simulation.enqueue_inputs(np.array(words) | np.arange(len(words)) << 16 | kind << 32)
    return simulation


def assert_processor_matches_golden_model(library, factory, lanes, seed, step_count):
    rng = np.random.default_rng(seed)
    model = factory(rng)
    frames = make_frames(rng, model, step_count)
    expected = Evaluator(model.graph).push(frames)
    assert len(np.unique(expected)) > step_count
    program = compile_program(model.graph, lanes)
    simulation = load_program(library, program)
    simulation.enqueue_inputs(frames % 2**16)
    outputs = simulation.run_cycles(
        300_000 + 2 * step_count * program.network.cycles, expected.size
    ).astype(np.int16)
    assert outputs.tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("factory", MODEL_FACTORIES)
@pytest.mark.parametrize(("lanes", "family"), [(1, ICE40), (2, PORTABLE)])
def test_random_networks_match_golden_model(factory, lanes, family):
    for seed in range(3):
        library = compile_processor(lanes, family)
        assert_processor_matches_golden_model(library, factory, lanes, 10 * lanes + seed, 12)


def test_all_spram_banks_are_addressed():
    config = compile_program(make_large_model(np.random.default_rng(0)).graph).config
    assert config.network.spram_count == 4
    assert config.activation_bytes > 16_384
    assert_processor_matches_golden_model(compile_processor(1, ICE40), make_large_model, 1, 0, 2)


def test_netlist_with_four_lanes_matches_golden_model():
    library = compile_processor(4, ICE40, netlist=True)
    for factory in MODEL_FACTORIES:
        assert_processor_matches_golden_model(library, factory, 4, 1, 2)


def test_initialized_weights_survive_stalls_and_reset():
    """Four-state simulation also shows that no undefined activation reaches an output."""
    rng = np.random.default_rng(0)
    model = make_streaming_model(rng)
    frames = make_frames(rng, model, 2)
    backend = ProcessorBackend(compile_program(model.graph))
    check_stream(backend, frames, Evaluator(model.graph).push(frames))


def test_frames_are_accepted_during_an_inference_of_the_reported_length():
    rng = np.random.default_rng(0)
    model = make_clip_model(rng)
    program, period = compile_program(model.graph), model.graph.period
    frames = make_frames(rng, model, 2) % 2**16
    simulation = load_program(compile_processor(1, ICE40), program)
    simulation.run_cycles(100_000)
    simulation.enqueue_inputs(frames[: 2 * period - 1])
    assert not len(simulation.run_cycles(program.network.cycles * 9 // 10))
    assert not simulation.count_pending()
    assert len(simulation.run_cycles(program.network.cycles // 10 + period * program.cycles)) == 4
