"""The max* (Jacobian logarithm) correction term, which turns a maximum into a log-sum-exp.

With `a = |alpha|` per LSB, `ln(exp(a p) + exp(a q)) / a = max(p, q) + T(|p - q|)`, where
`T(d) = ln(1 + exp(-a d)) / a`. A `MaxStarCurve` holds T. The total has `guard_bits` fraction bits:

    total = x[0] << guard_bits
    for each further x:
        diff = (total >> guard_bits) - x
        total = (max if is_max else min)(total, x << guard_bits)  # diff == 0 counts as total > x
        total += (+1 if is_max else -1) * curve(diff if diff >= 0 else ~diff)
    result = (total >> guard_bits) + offset

The error, in LSB, for any number of arguments up to the curve's capacity:

- 0.5 from integer indexing. Each step is exact for an x perturbed by at most 0.5, and a mean is
  1-Lipschitz in its arguments, so this error does not accumulate.
- 0.5 from truncating the guard_bits bits.
- 1 from the table and the offset together. Accumulated table rounding and linear interpolation use
  at most half of that. The remainder lets the offset deviate from `-ln(n) / alpha` towards the
  value that makes the mean idempotent: A(x, ..., x) = x.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from kshw.errors import InputError

ERROR_BOUND = 2
"""Maximum absolute error of A_alpha against floating point, in LSB."""

INTERPOLATION_ERROR = 0.25
MIN_CAPACITY = 32
MAX_DIRECT_TABLE_LENGTH = 512
MAX_TABLE_LENGTH = 1 << 16


@dataclass(frozen=True)
class MaxStarCurve:
    """T in units of `2**-guard_bits` LSB, interpolated between knots `2**stride_bits` apart."""

    is_max: bool
    guard_bits: int
    stride_bits: int
    knots: tuple[int, ...] = field(repr=False)

    def __call__(self, index: int) -> int:
        """The correction for a difference in [index, index + 1); 0 from the last knot on."""
        segment, fraction = divmod(index, 1 << self.stride_bits)
        if segment >= len(self.knots) - 1:
            return 0
        decrement = self.knots[segment] - self.knots[segment + 1]
        return self.knots[segment] - (
            (decrement * fraction + (1 << self.stride_bits >> 1)) >> self.stride_bits
        )

    def compute_log_sum(self, values: Sequence[int]) -> int:
        """The log-sum-exp of `values` in LSB, without the offset."""
        total = values[0] << self.guard_bits
        for x in values[1:]:
            difference = (total >> self.guard_bits) - x
            correction = self(max(difference, ~difference))
            if self.is_max:
                total = max(total, x << self.guard_bits) + correction
            else:
                total = min(total, x << self.guard_bits) - correction
        return total >> self.guard_bits

    def compute_offset(self, alpha: float, count: int) -> int:
        """The offset from the log-sum-exp of `count` values to A_alpha; `alpha` is per LSB."""
        ideal_offset = 0.5 - math.log(count) / alpha
        rounding_error = (count - 1) / 2**self.guard_bits
        slack = 1 - (
            rounding_error + INTERPOLATION_ERROR if self.stride_bits else rounding_error / 2
        )
        idempotent_offset = -self.compute_log_sum([0] * count)
        return min(
            max(idempotent_offset, math.ceil(ideal_offset - slack)),
            math.floor(ideal_offset + slack),
        )

    @property
    def table_bits(self) -> int:
        return len(self.knots) * self.knots[0].bit_length()


def fit_max_star_curve(alpha: float, count: int, spread: int) -> MaxStarCurve:
    """The curve for `count` arguments at most `spread` apart, with `alpha` per LSB.

    Sizes are rounded up, so that the operators of a model share one table.
    """
    capacity = max(MIN_CAPACITY, 1 << (count - 1).bit_length())
    return _build_curve(alpha, capacity, 1 << spread.bit_length())


@cache
def _build_curve(alpha: float, capacity: int, spread: int) -> MaxStarCurve:
    rate = abs(alpha)
    max_difference = spread + math.log(capacity) / rate + 2 * ERROR_BOUND

    def get_table_length(guard_bits: int) -> float:
        zero_threshold = -math.log(math.expm1(rate / 2 ** (guard_bits + 1))) / rate
        return min(zero_threshold, max_difference)

    guard_bits, stride_bits = capacity.bit_length() - 1, 0
    if get_table_length(guard_bits) > MAX_DIRECT_TABLE_LENGTH:
        # Interpolation rounds twice, and its approximation error takes a quarter of an LSB.
        guard_bits += 2
        while (
            rate * (2 << stride_bits) ** 2 / 8 * math.exp(rate * (2 << stride_bits))
            <= INTERPOLATION_ERROR
        ):
            stride_bits += 1
    segment_count = math.ceil(get_table_length(guard_bits) / 2**stride_bits)
    if segment_count > MAX_TABLE_LENGTH:
        raise InputError(
            f"A with alpha {alpha:g} per LSB over a range of {spread} LSB requires a table of "
            f"{segment_count} entries (the limit is {MAX_TABLE_LENGTH}); use mean"
        )
    differences = (np.arange(segment_count + 1) << stride_bits) + 0.5
    knots = np.rint(np.logaddexp(0, -rate * differences) / rate * 2**guard_bits).astype(int)
    return MaxStarCurve(alpha > 0, guard_bits, stride_bits, tuple(knots.tolist()))
