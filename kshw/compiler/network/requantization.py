"""Conversion of a layer's requantisation to the parameters of the hardware requantiser."""

from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kshw.compiler.network.instructions import (
    ACCUMULATOR_LIMIT,
    ACCUMULATOR_OFFSET,
    CONSTANT_FACTOR_BITS,
    FRACTION_BITS,
    WORD_BITS,
)
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.operation import IntArray
from kshw.tensor.quantized import INT8, MULTIPLIER_BITS, rescale

MAX_MULTIPLIER = (2**15 - 1) << 2 * WORD_BITS
TIE_UNIT_BITS = WORD_BITS + CONSTANT_FACTOR_BITS
MULTIPLIER_ADJUSTMENTS = (0, 1, -1, 2, -2)
MAX_TIE_OFFSET = 1 << 13
TIE_CANDIDATE_COUNT = 8


class Scaling(NamedTuple):
    """Maps an accumulator `u` to an int8, with saturation.

    With `v = u * gain + bias`, the result is `zero_point` plus
    `(v * multiplier + 2**45 + sign(v) * tie_offset * 2**29) >> 46`, where the sign of 0 is 1. The
    assembler folds `gain` and `bias` into the layer's own weights and bias. `tie_offset` reproduces
    the first of TFLite's two roundings.
    """

    multiplier: int = 1 << FRACTION_BITS
    tie_offset: int = 0
    zero_point: int = 0
    gain: int = 1
    bias: int = 0

    def evaluate(self, accumulators: ArrayLike) -> IntArray:
        values = np.asarray(accumulators).astype(object) * self.gain + self.bias
        offsets = np.where(values < 0, -1, 1).astype(object) * (self.tie_offset << TIE_UNIT_BITS)
        products = values * self.multiplier + offsets + (1 << FRACTION_BITS - 1)
        results: IntArray = np.clip((products >> FRACTION_BITS) + self.zero_point, *INT8)
        return results.astype(np.int64)


def encode_record(scaling: Scaling, write_offset: int, has_next: bool, next_bias: int) -> list[int]:
    """Return a record's eight words. `next_bias` is for the same lane's next sum."""
    digits, remainder = [], scaling.multiplier
    for _ in range(3):
        remainder, digit = divmod(remainder + (1 << WORD_BITS - 1), 1 << WORD_BITS)
        digits.append(digit - (1 << WORD_BITS - 1))
    bias = next_bias + ACCUMULATOR_OFFSET
    words = [
        *(
            digits[0],
            has_next << WORD_BITS - 1 | write_offset % (1 << WORD_BITS - 1),
            -scaling.tie_offset,
        ),
        *(digits[1], -2 * (scaling.zero_point - INT8.low) - 1),
        *(digits[2], bias, bias >> WORD_BITS),
    ]
    return [word % (1 << WORD_BITS) for word in words]


def create_mean_scaling(count: int) -> Scaling:
    """Divide by `count`. The multiplier is slightly too large, to round halves away from zero."""
    return Scaling((1 << FRACTION_BITS) // count + 1)


def convert_scaling(
    multiplier: int, shift: int, rounding: str, zero_point: int, accumulator_range: ValueRange
) -> Scaling:
    """Return a Scaling that equals the saturated `rescale` on all of `accumulator_range`."""

    def compute_reference(accumulators: IntArray) -> IntArray:
        values = rescale(accumulators, np.array(multiplier), np.array(shift), rounding)
        return (values + zero_point).clip(*INT8)

    lowest, highest = compute_reference(np.array(accumulator_range)).tolist()
    if lowest == highest:
        return Scaling(0, zero_point=lowest, gain=0)
    rounds_twice = rounding == "double" and shift > MULTIPLIER_BITS
    tie_offset = (1 << FRACTION_BITS + MULTIPLIER_BITS - 1 - TIE_UNIT_BITS) * rounds_twice >> shift
    scaling = create_scaling(Fraction(multiplier, 1 << shift), zero_point, tie_offset)
    if max(-accumulator_range.low, accumulator_range.high) * scaling.gain >= ACCUMULATOR_LIMIT:
        raise InputError(
            f"the accumulator range {list(accumulator_range)} exceeds the hardware's 30 bits"
        )
    if rounding == "double" and shift <= FRACTION_BITS and scaling.gain == 1:
        return scaling

    # Both functions are monotonic, so they are equal if they agree on either side of each step.
    levels = np.arange(lowest + 1, highest + 1)
    below, above = (np.full(len(levels), bound) for bound in accumulator_range)
    while (above - below > 1).any():
        middle = below + above >> 1
        is_above = compute_reference(middle) >= levels
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
    points = np.concatenate([below, above, accumulator_range])
    bases = [scaling, *(_emulate_tie_offset(scaling, shift) if rounds_twice else ())]
    for base, adjustment in product(bases, MULTIPLIER_ADJUSTMENTS):
        candidate = base._replace(multiplier=base.multiplier + adjustment)
        if np.array_equal(candidate.evaluate(points), compute_reference(points)):
            return candidate
    raise InputError(
        f"the scale {multiplier / 2**shift:.3g} is too small for the hardware's exact "
        f"requantiser, which supports 2**-{WORD_BITS} and above"
    )


def _emulate_tie_offset(scaling: Scaling, shift: int) -> list[Scaling]:
    """Express a tie offset below one unit as a larger one, less a bias of nearly the same effect.

    That holds only for positive accumulators, which suffices for a layer with a fused ReLU.
    """
    tie_offsets = np.arange(1, MAX_TIE_OFFSET)
    required = 2.0 ** (FRACTION_BITS + MULTIPLIER_BITS - 1 - shift)
    biases = (required - (tie_offsets << TIE_UNIT_BITS)) / max(scaling.multiplier, 1)
    best = np.argsort(np.abs(biases - np.rint(biases)))[:TIE_CANDIDATE_COUNT]
    return [scaling._replace(tie_offset=int(tie_offsets[i]), bias=round(biases[i])) for i in best]


def create_scaling(scale: Fraction, zero_point: int, tie_offset: int) -> Scaling:
    """Return the Scaling nearest `scale`."""
    gain = 1
    while scale * (1 << FRACTION_BITS) >= MAX_MULTIPLIER * gain:
        gain *= 2
    return Scaling(round(scale * (1 << FRACTION_BITS) / gain), tie_offset, zero_point, gain)
