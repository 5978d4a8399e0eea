"""The compiler against the instruction-level simulator, on many more graphs than RTL allows."""

import operator
from dataclasses import replace

import numpy as np
import pytest

from kshw import algebra as ks
from kshw.compiler.processor.compiler import compile_program
from kshw.errors import InputError
from kshw.golden.evaluator import Evaluator
from kshw.graph.lower import lower_expressions
from kshw.graph.vector import Vector
from tests.expressions import (
    FRAME_OPERATORS,
    TIME_OPERATORS,
    make_random_expressions,
    make_random_frames,
)
from tests.interpreter import run_program

SOURCE = Vector(16, -11, 6)


def assert_program_matches_graph(exprs):
    graph = lower_expressions(exprs, SOURCE)
    frames = make_random_frames(0, SOURCE, 12 * graph.period)
    program = compile_program(graph)
    actual = list(run_program(program, frames.ravel().tolist()))
    assert actual == Evaluator(graph).push(frames).ravel().tolist()
    return program


def shift_bins(expr, offset):
    def rebuild_node(node, args):
        param = node.param + offset if node.kind.name == "BIN" else node.param
        return ks.Expr(node.kind, tuple(args), param)

    return ks.analysis.fold_expressions([expr], rebuild_node)[expr]


@pytest.mark.parametrize("seed", range(300))
def test_random_expressions(seed):
    assert_program_matches_graph(
        make_random_expressions(seed, 16, operators=FRAME_OPERATORS + TIME_OPERATORS, size=9)
    )


@pytest.mark.parametrize("seed", range(100))
def test_shifted_copies_of_a_formula(seed):
    (expr,) = make_random_expressions(
        seed, 10 - 4 * (seed % 3), operators=FRAME_OPERATORS + TIME_OPERATORS, size=4, count=1
    )
    assert_program_matches_graph(
        [shift_bins(expr, lane * (1 + seed % 3)) - ks.s[15] for lane in range(5)]
    )


def test_program_size_is_independent_of_lane_count():
    def count_words(lane_count):
        windows = [ks.maximum(ks.last(5, ks.maximum(x - ks.s[15], 0))) for x in ks.s[:lane_count]]
        return len(assert_program_matches_graph([ks.mean(windows)]).words)

    assert count_words(8) <= count_words(4) + 2


def apply_stencils(stencils, lane_count):
    """Each stencil is the offsets of the bins that it adds, then of one that it subtracts."""
    return [
        [
            ks.dot([1, 1, -1], [ks.s[lane + offset] for offset in stencil])
            for lane in range(lane_count)
        ]
        for stencil in stencils
    ]


def test_stencils_with_the_same_signs_each_get_a_loop():
    def count_words(lane_count):
        return len(
            assert_program_matches_graph(
                [ks.maximum(row) for row in apply_stencils([(0, 1, 2), (0, 2, 3)], lane_count)]
            ).words
        )

    assert count_words(12) <= count_words(6) + 2


def test_dense_formula_overhead_is_bounded():
    rows = np.random.default_rng(0).integers(-2, 2, (20, 48))
    activations = [ks.maximum((ks.dot(row, ks.last(3, ks.s[:16])) + 1) / 4, 0) for row in rows]
    assert (
        len(assert_program_matches_graph([ks.maximum(activations)]).words)
        <= 20 * (48 * 2 // 16 + 4) + 80
    )


def test_processor_has_only_required_units_and_rejects_other_programs():
    def compile_formula(text):
        return compile_program(lower_expressions([ks.parse(text)], SOURCE))

    plain = compile_formula("max(s[0:4]) - s[9]")
    config = replace(plain.config, output_bits=30, word_bits=30, accumulator_bits=30)
    assert config.check_compatibility(compile_formula("min(s[3:9]) - s[1]")) is None
    assert "division" in config.check_compatibility(compile_formula("mean(s[0:4])"))
    assert "weighted sums" in config.check_compatibility(compile_formula("100 * s[0]"))
    assert "log-sum-exp" in config.check_compatibility(compile_formula("A(2, s[0:4])"))
    assert "select" in config.check_compatibility(compile_formula("select(s[0], s[1], s[2])"))
    assert "state words" in config.check_compatibility(compile_formula("delay(300, s[0])"))
    assert "word bits" in replace(config, word_bits=4).check_compatibility(plain)


def test_weight_above_16_bits_is_rejected():
    with pytest.raises(InputError, match="up to 16 bits"):
        compile_program(lower_expressions([40_000 * ks.s[0]], SOURCE))


def test_program_is_compiled_once_per_graph():
    graphs = [lower_expressions([ks.s[index]], SOURCE) for index in range(10)]
    programs = list(map(compile_program, graphs))
    assert all(map(operator.is_, programs, map(compile_program, graphs), strict=True))
