"""Exact division by a constant, as a multiplication and a shift."""

from itertools import count
from typing import NamedTuple

from kshw.graph.value_range import ValueRange


class Reciprocal(NamedTuple):
    """Represents `(x * multiplier + addend) >> shift`."""

    multiplier: int
    addend: int
    shift: int


def compute_reciprocal(divisor: int, value_range: ValueRange) -> Reciprocal:
    """The smallest-shift reciprocal that equals `x // divisor` for every x in `value_range`.

    `divisor` must be positive. The addend is 0 if possible.
    """
    # The error is linear within a run of equal quotients, and from one run to the next, so it is
    # greatest at the ends of the first two runs and of the last two.
    first = value_range.low - value_range.low % divisor
    last = value_range.high - value_range.high % divisor
    boundaries = (
        *value_range,
        first + divisor - 1,
        first + divisor,
        last - 1,
        last,
        first,
        last + divisor - 1,
    )
    critical_points = [x for x in boundaries if value_range.low <= x <= value_range.high]

    def find_exact_addend(shift: int, multiplier: int) -> Reciprocal | None:
        errors = [(x // divisor << shift) - x * multiplier for x in critical_points]
        addends = range(max(errors), min(errors) + (1 << shift))
        return Reciprocal(multiplier, 0 if 0 in addends else addends[0], shift) if addends else None

    candidates = (
        find_exact_addend(shift, (1 << shift) // divisor + round_up)
        for shift in count()
        for round_up in (0, 1)
    )
    return next(filter(None, candidates))
