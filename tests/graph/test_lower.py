import numpy as np
import pytest

from kshw import algebra as ks
from kshw.algebra.networks import sorting_network
from kshw.errors import InputError
from kshw.golden.evaluator import Evaluator
from kshw.graph.frontend import STEP, FrontEnd
from kshw.graph.lower import lower_expressions
from kshw.graph.max_star import ERROR_BOUND
from kshw.graph.nodes import Graph, Op
from kshw.graph.vector import Vector
from tests.expressions import (
    FRAME_OPERATORS,
    TIME_OPERATORS,
    make_random_expressions,
    make_random_frames,
)

AUDIO = FrontEnd(16_000, 512, 256)
INTEGER_SOURCE = Vector(12, -300, 200, step=1)
EXACT_OPERATORS = (
    "min",
    "max",
    "quantile",
    "difference",
    "dot",
    "select",
    "delay",
    "every",
    "running",
)


def round_constants(expr):
    def rebuild_node(node, args):
        if node.kind.name == "CONSTANT":
            return ks.constant(round(node.param))
        return ks.Expr(node.kind, tuple(args), node.param)

    return ks.analysis.fold_expressions([expr], rebuild_node)[expr]


def measure_errors_in_lsb(expr, source, frames):
    actual = Evaluator(lower_expressions([expr], source)).push(frames)[:, 0]
    exact = ks.evaluate(expr, frames * source.step, before=source.value_range.low * source.step)
    return np.abs(actual - exact / source.step)


@pytest.mark.parametrize("seed", range(150))
def test_non_rounding_operators_match_float_exactly(seed):
    expr = round_constants(make_random_expressions(seed, 12, operators=EXACT_OPERATORS, size=10)[0])
    assert (
        measure_errors_in_lsb(
            expr, INTEGER_SOURCE, make_random_frames(seed, INTEGER_SOURCE, 2500)
        ).max()
        == 0
    )


@pytest.mark.parametrize("count", [2, 3, 7, 32, 33, 100, 256])
@pytest.mark.parametrize("size", [1e-9, 5e-4, 6e-4, 0.003, 0.05, 0.5, 1, 2, 9, 31, 250, 1e9])
def test_mean_error_is_bounded(size, count):
    frames = make_random_frames(count, AUDIO, 200)
    ramps = np.clip(
        np.outer(np.arange(-8, 9) / 2, np.arange(257)) - 100, *AUDIO.value_range
    ).astype(int)
    # One peak over a flat floor is the worst case for the table's rounding.
    peaks = np.linspace(*AUDIO.value_range, 120).astype(int)[:, None].repeat(257, axis=1)
    high_peaks, low_peaks = peaks.copy(), peaks.copy()
    high_peaks[:, 0], low_peaks[:, 0] = AUDIO.value_range.high, AUDIO.value_range.low
    frames = np.concatenate([frames, np.sort(frames), ramps, peaks, high_peaks, low_peaks])
    for alpha in (size, -size):
        assert measure_errors_in_lsb(ks.A(alpha, ks.s[:count]), AUDIO, frames).max() <= ERROR_BOUND


@pytest.mark.parametrize("alpha", [-2, -1, 0, 1, 2, 4])
def test_mean_of_equal_values_is_exact(alpha):
    graph = lower_expressions([ks.A(alpha, ks.s[:count]) for count in range(1, 257)], AUDIO)
    assert np.flatnonzero(Evaluator(graph).push(np.full((1, 257), -77)) != -77).tolist() == []


@pytest.mark.parametrize("divisor", [2, 3, 7, 16, 255])
def test_division_rounds_to_nearest_lsb(divisor):
    frames = np.arange(-300, 201)[:, None].repeat(12, axis=1)
    assert measure_errors_in_lsb(ks.s[0] / divisor, INTEGER_SOURCE, frames).max() <= 0.5


@pytest.mark.parametrize("seed", range(60))
def test_node_ranges_and_initial_values_are_correct(seed):
    source = Vector(12, -11, 6)
    graph = lower_expressions(
        make_random_expressions(seed, 12, operators=FRAME_OPERATORS + TIME_OPERATORS), source
    )
    for index, node in enumerate(graph.nodes):
        evaluator = Evaluator(Graph(source, graph.nodes, (index,)))
        silence = np.full((2 * node.period, 12), source.value_range.low)
        assert (evaluator.push(silence) == node.initial_value).all()
        values = evaluator.push(make_random_frames(seed, source, 50 * node.period))
        assert node.value_range.low <= values.min() <= values.max() <= node.value_range.high


@pytest.mark.parametrize("seed", range(20))
def test_output_is_independent_of_chunk_boundaries(seed):
    exprs = make_random_expressions(seed, 12, operators=("A", "difference", *TIME_OPERATORS))
    graph = lower_expressions(exprs, INTEGER_SOURCE)
    frames = make_random_frames(seed, INTEGER_SOURCE, 300)
    chunks = np.split(frames, np.sort(np.random.default_rng(seed).integers(300, size=60)))
    evaluator = Evaluator(graph)
    assert (np.concatenate([*map(evaluator.push, chunks)]) == Evaluator(graph).push(frames)).all()


def test_outputs_of_different_rates_are_sampled_together():
    graph = lower_expressions([ks.s[0], ks.every(3, ks.delay(1, ks.s[1]))], INTEGER_SOURCE)
    frames = np.arange(7)[:, None].repeat(12, axis=1)
    assert Evaluator(graph).push(frames).tolist() == [[2, 1], [5, 4]]


def test_common_subexpressions_and_dead_comparators_are_eliminated():
    graph = lower_expressions(
        [ks.parse("max(s[0], s[1]) - max(s[1], s[0], s[1]) + median(s[2:5])")], INTEGER_SOURCE
    )
    assert [node.constant for node in graph.nodes if node.op is Op.INPUT] == [2, 3, 4]
    assert sum(node.op in (Op.MIN, Op.MAX) for node in graph.nodes) == 4


@pytest.mark.parametrize(
    ("text", "simplified"),
    [
        ("max(s[0], min(s[0], s[1]))", "s[0]"),
        ("min(s[2], min(s[1], s[2] - s[3], s[2]))", "min(s[1], s[2] - s[3], s[2])"),
        ("max(max(s[0:3]), s[9], max(s[2:6]))", "max(s[0:6], s[9])"),
        ("min(s[0], 200) - (s[1] - s[2]) + s[1]", "s[0] + s[2]"),
        ("select(max(s[0], 1), s[1], s[2]) + mean(3, 5)", "s[1] + 4"),
    ],
)
def test_algebraic_simplification(text, simplified):
    def list_operations(formula):
        nodes = lower_expressions([ks.parse(formula)], INTEGER_SOURCE).nodes
        return sorted((node.op, node.constant, len(node.operands)) for node in nodes)

    assert list_operations(text) == list_operations(simplified)
    assert (
        measure_errors_in_lsb(
            ks.parse(text), INTEGER_SOURCE, make_random_frames(0, INTEGER_SOURCE, 200)
        ).max()
        == 0
    )


@pytest.mark.parametrize("count", [5, 9, 12])
def test_quantiles_of_the_same_values_share_one_network(count):
    exprs = [ks.quantile(q, ks.s[:count]) for q in (0.25, 0.5, 0.75)]
    graph = lower_expressions(exprs, INTEGER_SOURCE)
    frames = make_random_frames(0, INTEGER_SOURCE, 200)
    assert len(graph.nodes) - count < 2 * sorting_network(count).size
    assert ([ks.evaluate(e, frames) for e in exprs] == Evaluator(graph).push(frames).T).all()


def test_strided_maximum_runs_at_the_output_rate():
    graph = lower_expressions(
        [ks.parse("max(last(3, every(4, max(last(4, s[0])))))")], INTEGER_SOURCE
    )
    assert [node.period for node in graph.nodes] == [1, 4, 4]
    assert graph.memory_frames == 11


def test_constants_are_in_the_units_of_the_input():
    graph = lower_expressions([ks.s[0] + 10 * STEP], AUDIO)
    assert Evaluator(graph).push(np.full((1, 257), 5)).tolist() == [[15]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1000000 * (1000000 * (1000000 * s[0]))", "48 bits"),
        ("s[0] - 1e200", "48 bits"),
        ("every(4096, every(2, s[0]))", "frames a step"),
        ("median(last(2000, s[0]))", "at most 1024"),
        ("s[12]", "out of range"),
    ],
)
def test_exceeded_limit_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        lower_expressions([ks.parse(text)], INTEGER_SOURCE)
