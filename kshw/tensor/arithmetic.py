"""Weighted sums and rounded division, which several operations share."""

from functools import cache

import numpy as np

from kshw.algebra.expr import Expr, Kind, constant
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import IMMEDIATE_RANGE, Table
from kshw.tensor.operation import ExprArray, IntArray, Operation, check_array, check_integer


def get_signed_range(bit_width: int) -> ValueRange:
    return ValueRange(-(1 << bit_width - 1), (1 << bit_width - 1) - 1)


def check_divisor(operation: Operation, divisor: int) -> None:
    check_integer(operation, "divisor", high=IMMEDIATE_RANGE.high + 1)
    if divisor & divisor - 1:
        raise InputError(f"divisor must be a power of two, got {divisor}")


def check_bias(operation: Operation, bias: IntArray, weights: IntArray, limits: ValueRange) -> None:
    check_array(operation, "bias", ["outputs"], limits)
    if len(bias) != len(weights):
        raise InputError(f"bias has {len(bias)} values, but weights has {len(weights)} outputs")


def check_groups(groups: int, weights_per_group: int, channel_count: int, outputs: int) -> None:
    if outputs % groups:
        raise InputError(f"groups ({groups}) must divide the number of outputs ({outputs})")
    if weights_per_group * groups != channel_count:
        raise InputError(
            f"weights and groups expect {weights_per_group * groups} input channels, "
            f"but the input has {channel_count}"
        )


def divide_rounded[T: (int, IntArray)](value: T, divisor: int) -> T:
    """Divide to the nearest integer, with halves rounded up."""
    return (value + divisor // 2) // divisor


def infer_sum_range(weights: IntArray, bias: IntArray, input_range: ValueRange) -> ValueRange:
    """Return the range of `weights[i] . x + bias[i]` over all outputs `i`."""
    rows = weights.reshape(len(weights), -1)
    positive, negative = rows.clip(0, None).sum(axis=1), rows.clip(None, 0).sum(axis=1)
    low, high = input_range
    return ValueRange.from_ranges(
        ValueRange(plus * low + minus * high + offset, plus * high + minus * low + offset)
        for plus, minus, offset in np.column_stack([positive, negative, bias]).tolist()
    )


def expand_sum(weights: IntArray, operands: ExprArray, bias: int, scale: float) -> Expr:
    """Return `weights . operands + bias`. One operand always remains, to keep the period."""
    weights, operands = weights.ravel(), operands.ravel()
    indices = np.flatnonzero(weights) if weights.any() else np.arange(1)
    factors, terms = weights[indices].tolist(), operands[indices].tolist()
    if bias:
        factors, terms = [*factors, 1], [*terms, constant(bias * scale)]
    return Expr(Kind.SUM, tuple(terms), tuple(factors))


@cache
def make_log_sum_table(steps_per_octave: int, index_shift: int = 0) -> Table:
    """`log2(1 + 2**gap)` in LSB, indexed by `gap >> index_shift`, from its last zero to gap 0."""
    gaps = np.arange(IMMEDIATE_RANGE.low, 1) * 2**index_shift + (2**index_shift - 1) / 2
    octaves = np.logaddexp2(0, gaps.clip(None, 0) / steps_per_octave)
    values = (0, *np.trim_zeros(np.rint(octaves * steps_per_octave).astype(int)).tolist())
    return Table(values, start=1 - len(values))
