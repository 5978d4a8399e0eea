# amaranth: UnusedElaboratable=no
import numpy as np
import pytest

from kshw.algebra.parser import parse
from kshw.compiler.parallel.schedule import compile_schedule
from kshw.compiler.resources.parallel import estimate_parallel_resources
from kshw.errors import InputError
from kshw.flow.simulation.bench import check_stream
from kshw.flow.tools.sizing import measure_size
from kshw.golden.evaluator import Evaluator
from kshw.graph.frontend import FrontEnd
from kshw.graph.lower import lower_expressions
from kshw.graph.vector import Vector
from kshw.hdl.parallel.backend import ParallelBackend
from kshw.hdl.parallel.pipeline import Pipeline
from kshw.spec.family import ICE40, PORTABLE
from tests.expressions import DELAYS, FRAME_OPERATORS, make_random_expressions, make_random_frames


def make_parallel_backend(graph, family=PORTABLE):
    return ParallelBackend(compile_schedule(graph), family)


AUDIO = FrontEnd(8000, 64, 32)
SOURCES = (Vector(12, -11.0, 5.0), Vector(9, 0, 255, step=1), Vector(16, -3.0, -1.0, step=0.01))
parametrize_backends = pytest.mark.parametrize("make_component", [Pipeline, make_parallel_backend])

RANGE_FORMULAS = (
    "A(2, s[0:5]) - A(2, s[5:9]) + A(2, s[30:33])",
    "A(2, s[3:8]) - A(-1, s[2:20:3]) - 0.5",
    "A(0.05, s[10:16]) - A(1, s[4], s[3], s[3])",
    "max(s[0:33]) - min(s[1:32], s[7] - s[8])",
    "mean(s[2:9]) - median(s[20:25])",
    "dot([3, 3, -1, -1, -1, 7], s[27:33])",
)
TRIVIAL_FORMULAS = (
    "s[3]",
    "0",
    "-s[0]",
    "4 * s[1]",
    "max(2 * s[1], 4 * s[2], 1)",
    "delay(2, s[1] + 1)",
)


def lower_formulas(formulas, source=AUDIO):
    return lower_expressions([parse(formula, source.size) for formula in formulas], source)


def check_against_golden(make_component, graph, family=PORTABLE, count=24, **options):
    frames = make_random_frames(0, graph.source, count)
    expected = Evaluator(graph).push(frames)
    return check_stream(make_component(graph, family), frames, expected, family=family, **options)


@parametrize_backends
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_random_expressions_match_golden_model(make_component, seed):
    source = SOURCES[seed % 3]
    exprs = make_random_expressions(seed, source.size, operators=FRAME_OPERATORS + DELAYS, count=3)
    check_against_golden(
        make_component, lower_expressions(exprs, source), family=(PORTABLE, ICE40)[seed % 2]
    )


@parametrize_backends
@pytest.mark.slow
def test_trivial_outputs_match_golden_model(make_component):
    check_against_golden(make_component, lower_formulas(TRIVIAL_FORMULAS, SOURCES[0]), ICE40)
    check_against_golden(make_component, lower_formulas(TRIVIAL_FORMULAS[:1], SOURCES[0]))


@pytest.mark.slow
def test_cycles_per_frame_match_estimate():
    graph = lower_formulas(RANGE_FORMULAS)
    trace = check_against_golden(make_parallel_backend, graph)
    assert set(np.diff(trace.received_at[:: len(RANGE_FORMULAS)])) == {
        estimate_parallel_resources(compile_schedule(graph), PORTABLE).cycles
    }


@pytest.mark.slow
def test_netlist_matches_golden_model():
    graph = lower_formulas(
        ["A(2, s[0:3]) - max(s[2:6])", "median(2 * s[1], 4 * s[2], s[7])"], SOURCES[0]
    )
    check_against_golden(make_parallel_backend, graph, ICE40, count=6, netlist=True)


@pytest.mark.slow
def test_cell_count_matches_estimate_and_baseline():
    graph = lower_formulas(RANGE_FORMULAS[1:5:3])
    estimate = estimate_parallel_resources(compile_schedule(graph), ICE40)
    actual = measure_size(make_parallel_backend(graph, ICE40), ICE40)
    assert (estimate.dsp, estimate.block_ram) == (actual.dsp, actual.block_ram)
    assert estimate.cells == pytest.approx(actual.cells, rel=0.15)
    assert actual.cells <= 1.05 * 476


@pytest.mark.slow
def test_pipeline_accepts_one_frame_per_cycle():
    graph = lower_formulas(["A(2, s[0:3]) - median(s[3:8])", "mean(s[0:7])"], SOURCES[0])
    trace = check_against_golden(Pipeline, graph)
    assert set(np.diff(trace.sent_at)) == {1}
    assert set(np.subtract(trace.received_at, trace.sent_at)) == {Pipeline(graph).latency}


@parametrize_backends
@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("every(2, s[0])", "every"),
        ("running_max(s[0], s[1])", "running_max"),
        ("delay(65, s[0])", "at most 64 frames"),
    ],
)
def test_unsupported_graphs_are_rejected(make_component, formula, cause):
    with pytest.raises(InputError, match=cause):
        make_component(lower_formulas([formula]))
