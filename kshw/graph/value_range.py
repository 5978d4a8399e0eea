"""Integer value ranges, from which all hardware bit widths are derived."""

from collections.abc import Iterable
from typing import NamedTuple


class ValueRange(NamedTuple):
    """The closed integer interval [low, high]."""

    low: int
    high: int

    @property
    def bits(self) -> int:
        """The minimum two's complement width that represents every value in the range."""
        return max(max(bound, ~bound).bit_length() for bound in self) + 1

    @staticmethod
    def from_ranges(ranges: Iterable[ValueRange]) -> ValueRange:
        """The smallest range that contains all of `ranges`."""
        lows, highs = zip(*ranges, strict=True)
        return ValueRange(min(lows), max(highs))
