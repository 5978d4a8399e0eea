"""Conversion of an int8 addition to one weighted sum with the same result for all inputs.

TFLite rescales each operand separately, which the hardware cannot do. A sum with integer weights in
nearly the same ratio differs only for inputs within its error of a rounding boundary.
"""

from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

from kshw.compiler.network.requantization import Scaling, create_scaling
from kshw.errors import InputError
from kshw.tensor.operation import IntArray
from kshw.tensor.ops.quantized_add import GUARD_BITS, QuantizedAdd
from kshw.tensor.quantized import INT8

MAX_OPERANDS = 2
MAX_WEIGHT = 1 << 15
"""A weight above int8 takes one multiplication per 127."""
CRITICAL_POINT_COUNT = 64
MAX_CANDIDATES = 50
SCALE_ADJUSTMENTS = (0, *(sign * 2.0**exponent for exponent in range(-28, -22) for sign in (1, -1)))
"""Relative changes of the scale, which can reproduce TFLite's own rounding errors."""


class WeightedSum(NamedTuple):
    weights: IntArray
    bias: int
    scaling: Scaling


def convert_addition(layer: QuantizedAdd) -> WeightedSum:
    """Return an exactly equivalent sum with small weights. `layer` has no per-channel values."""
    operand_count = len(layer.inputs)
    if operand_count > MAX_OPERANDS:
        raise InputError(f"the hardware adds at most {MAX_OPERANDS} inputs, got {operand_count}")
    inputs = np.indices([1 << INT8.bits] * operand_count).reshape(operand_count, -1) + INT8.low
    expected = layer.evaluate_block([row[:, None, None] for row in inputs]).ravel()
    operands = inputs.T - layer.input_zero_points
    output_scale = int(layer.multiplier[0]) / 2 ** int(layer.shift[0])
    slopes = np.ldexp(layer.input_multipliers * output_scale, GUARD_BITS - layer.input_shifts)
    intercept = int(layer.bias[0]) * output_scale
    boundary_distances = np.abs((operands @ slopes + intercept) % 1 - 0.5)
    critical = np.argsort(boundary_distances)[:CRITICAL_POINT_COUNT]

    # Row k expresses the slopes and the intercept in units of 1 / (k + 1) of the steepest slope.
    units = (slopes.max() or 1.0) / np.arange(1, MAX_WEIGHT + 1)
    ideal = np.append(slopes, intercept) / units[:, None]
    rounded = np.rint(ideal).astype(np.int64)
    errors = np.abs(ideal - rounded) @ [*[INT8.high] * operand_count, 1] * units
    record_rows = np.flatnonzero(errors == np.minimum.accumulate(errors))[:MAX_CANDIDATES]
    for row in (*record_rows, *np.argsort(errors)[:MAX_CANDIDATES]):
        weights, bias = rounded[row, :-1], int(rounded[row, -1])
        for tie_offset, adjustment in product((0, 1), SCALE_ADJUSTMENTS):
            scale = Fraction(units[row] * (1 + adjustment))
            scaling = create_scaling(scale, layer.output_zero_point, tie_offset)
            if all(
                np.array_equal(
                    scaling.evaluate(operands[points] @ weights + bias).clip(layer.low, layer.high),
                    expected[points],
                )
                for points in (critical, slice(None))
            ):
                return WeightedSum(weights, bias - int(weights @ layer.input_zero_points), scaling)
    raise InputError("the hardware cannot reproduce this addition's rounding exactly")
