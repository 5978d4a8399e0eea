from dataclasses import replace

import numpy as np
import pytest

from kshw import algebra as ks
from kshw.compiler.processor.compiler import compile_program
from kshw.flow.simulation.bench import check_stream, open_bench
from kshw.golden.evaluator import Evaluator
from kshw.graph.frontend import FrontEnd
from kshw.graph.lower import lower_expressions
from kshw.graph.vector import Vector
from kshw.hdl.processor.backend import ProcessorBackend
from kshw.spec.family import ICE40, PORTABLE
from tests.expressions import (
    FRAME_OPERATORS,
    TIME_OPERATORS,
    make_random_expressions,
    make_random_frames,
)

pytestmark = pytest.mark.slow

SOURCE = Vector(12, -11, 6)


def assert_rtl_matches_graph(
    exprs, source=SOURCE, *, step_count=6, family=PORTABLE, spare_capacity=False, netlist=False
):
    graph = lower_expressions(exprs, source)
    program = compile_program(graph)
    frames = make_random_frames(1, source, step_count * graph.period)
    backend = ProcessorBackend(
        program, family, program.config.with_spare_capacity() if spare_capacity else None
    )
    check_stream(backend, frames, Evaluator(graph).push(frames), netlist=netlist, family=family)
    return program


def build_network_formulas(lane_count=8):
    """Formulas shaped like a trained model: bands, normalisation, two layers and pooling."""
    rng = np.random.default_rng(0)

    def build_layer(inputs):
        sums = [ks.dot(rng.integers(-4, 4, len(inputs)), inputs) for _ in range(lane_count)]
        return [ks.minimum(ks.maximum((x + rng.normal()) / 8, 0), 5) for x in sums]

    bands = [ks.A(2, ks.s[k : k + 2 + k // 3]) for k in range(lane_count)]
    level = ks.maximum(ks.last(4, ks.maximum(bands))) - 3
    normalized = [ks.maximum(band - level, 0) for band in bands]
    smooth = [ks.mean(normalized[k : k + 3]) for k in range(lane_count - 2)]
    smooth += [ks.maximum(normalized[k : k + 2]) for k in range(0, lane_count, 2)]
    smooth += [ks.minimum(normalized[k : k + 2]) for k in range(0, lane_count, 3)]
    features = [ks.every(2, ks.maximum(ks.last(2, x - ks.delay(2, x)))) for x in smooth]
    peaks = [
        ks.maximum(ks.last(4, x))
        for x in build_layer(ks.last(3, build_layer(ks.last(2, features))))
    ]
    return [ks.dot(rng.integers(-100, 100, lane_count), peaks) for _ in range(3)]


@pytest.mark.parametrize("seed", range(6))
def test_random_expressions(seed):
    operators = FRAME_OPERATORS + TIME_OPERATORS * (seed > 1)
    exprs = [
        expr
        for part in range(4)
        for expr in make_random_expressions(4 * seed + part, 12, operators=operators, size=7)
    ]
    assert_rtl_matches_graph(exprs, spare_capacity=seed % 2)


def test_network_of_formulas():
    program = assert_rtl_matches_graph(build_network_formulas(), step_count=4)
    assert program.config.has_stride


def test_netlist_with_its_state_in_spram():
    formulas = ["A(2, s[0:5]) - delay(2, s[7])", "dot([5, -7, 0, 3], s[2:6]) / 4"]
    assert_rtl_matches_graph(
        [*map(ks.parse, formulas)], step_count=3, family=ICE40, spare_capacity=True, netlist=True
    )


@pytest.mark.parametrize(
    "formulas",
    [
        ["0"],
        ["s[3]", "delay(2, s[11])"],
        ["every(3, s[0])", "1.5"],
        ["s[0] - 700", "min(40 * s[1], -300)", "max(40 * s[1] + s[2], 100)", "-32768 * s[4]"],
        ["A(0.02, s[0:12])", "A(-0.1, s[5], s[2], s[2], 0)", "A(30, s[0:4])"],
        ["(900 * s[0] + 5000) / 7", "(9000 * s[1]) / 131072", "(s[2] - 30) / 1000"],
    ],
)
def test_edge_cases(formulas):
    assert_rtl_matches_graph([ks.parse(text) for text in formulas])


@pytest.mark.parametrize(("family", "scale"), [(PORTABLE, 1), (ICE40, 1), (ICE40, 9000)])
def test_multiplier_handles_every_weight_width(family, scale):
    rng = np.random.default_rng(0)
    values = [ks.maximum(scale * x, ks.s[11]) for x in ks.s[:11]]
    rows = [rng.integers(-(1 << bits), 1 << bits, 11) for bits in range(16)]
    graph = lower_expressions([ks.dot(row, values) for row in rows], SOURCE)
    program = compile_program(graph)
    backend = ProcessorBackend(program, family, replace(program.config, has_multiplier=True))
    frames = make_random_frames(1, SOURCE, 3)
    check_stream(backend, frames, Evaluator(graph).push(frames), netlist=scale > 1, family=family)


def test_slow_model_gets_a_multiplier():
    rows = np.random.default_rng(0).integers(-99, 99, (12, 33))
    exprs = [ks.dot(row, ks.s[:33]) for row in rows]
    assert not compile_program(
        lower_expressions(exprs, FrontEnd(16_000, 64, 64))
    ).config.has_multiplier
    graph = lower_expressions(exprs, FrontEnd(16_000, 64, 8))
    program, frames = compile_program(graph), make_random_frames(0, graph.source, 3)
    with open_bench(ProcessorBackend(program)) as bench:
        trace = bench.run(frames, 3 * len(rows), stall=0)
    assert np.diff(trace.sent_at[::33])[0] == program.cycles < 3 * rows.size + 200


def test_inputs_wider_than_an_instruction():
    assert_rtl_matches_graph(
        [ks.parse("max(s[0:3]) - s[3] - 7")], Vector(4, -300_000, 200_000, step=1)
    )


def test_instructions_widened_for_a_large_state():
    graph = lower_expressions(
        [ks.parse("max(s[1] - 9, -3) - delay(2100, s[0]) - delay(2100, s[2])")], SOURCE
    )
    program, frames = compile_program(graph), make_random_frames(1, SOURCE, 2)
    assert program.config.operand_bits == 13
    with open_bench(ProcessorBackend(program)) as bench:
        bench.check(frames, Evaluator(graph).push(frames), stall=0)


def test_runs_longer_than_one_loop():
    source = Vector(600, -11, 6)
    weights = np.random.default_rng(0).integers(-2, 2, 300)
    wide = [ks.mean(ks.s[290:600]), ks.A(2, ks.s[290:590]), ks.dot(weights, ks.s[290:590])]
    assert_rtl_matches_graph([*wide, ks.delay(300, ks.s[300]) - ks.s[301]], source, step_count=2)


def test_estimated_cycles_match_rtl():
    graph = lower_expressions(build_network_formulas(), SOURCE)
    program = compile_program(graph)
    with open_bench(ProcessorBackend(program)) as bench:
        trace = bench.run(make_random_frames(0, SOURCE, 6), 9, stall=0)
    frames = np.diff(trace.sent_at[:: SOURCE.size])[1:]
    assert frames.max() == program.cycles
    assert frames.mean() == pytest.approx(program.mean_cycles, abs=3)
