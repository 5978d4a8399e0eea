"""ROM layout of the max* correction table."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

from kshw.graph.max_star import MaxStarCurve

BLOCK_RAM_BITS = 4096
MIN_BLOCK_RAM_DEPTH = 256


@dataclass(frozen=True)
class MaxStarTable:
    """A ROM that holds `curve` for indices below `2**index_bits`.

    Each word has a knot in its low bits and, if the curve interpolates, the difference to the next
    knot above them. The depth is a power of two. Out-of-range indices read the last word, which is
    then zero.
    """

    curve: MaxStarCurve
    index_bits: int

    @property
    def address_bits(self) -> int:
        full_table_bits = (len(self.curve.knots) - 1).bit_length()
        return max(1, min(full_table_bits, self.index_bits - self.curve.stride_bits))

    @property
    def knot_bits(self) -> int:
        return max(1, self.curve.knots[0].bit_length())

    @cached_property
    def words(self) -> tuple[int, ...]:
        words = [
            knot | (knot - next_knot) << self.knot_bits if self.curve.stride_bits else knot
            for knot, next_knot in pairwise(self.curve.knots)
        ]
        depth = 1 << self.address_bits
        return (*words, *[0] * depth)[:depth]

    @cached_property
    def decrement_bits(self) -> int:
        return (max(self.words) >> self.knot_bits).bit_length()

    @property
    def latency(self) -> int:
        """Cycles from index to value: one for the read, and one more for interpolation."""
        return 2 if self.curve.stride_bits else 1

    @cached_property
    def block_ram(self) -> int:
        # Yosys removes constant bit columns and packs the remaining ones without padding.
        varying_bits = reduce(operator.or_, self.words) ^ reduce(operator.and_, self.words)
        bits = max(len(self.words), MIN_BLOCK_RAM_DEPTH) * varying_bits.bit_count()
        return -(-bits // BLOCK_RAM_BITS)
