"""Vector input: precomputed features that bypass the audio front end."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kshw.errors import InputError
from kshw.graph.frontend import STEP, FrontEnd
from kshw.graph.value_range import ValueRange

MAX_SIZE = 4096
MAX_BITS = 24


@dataclass(frozen=True)
class Vector:
    """Frames of `size` values in [low, high], quantised to multiples of `step`."""

    size: int
    low: float
    high: float
    step: float = STEP

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_SIZE:
            raise InputError(f"size must be in [1, {MAX_SIZE}], got {self.size}")
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(
                f"low ({self.low}) must be less than high ({self.high}), and both finite"
            )
        if not 0 < self.step < math.inf:
            raise InputError(f"step must be positive, got {self.step}")
        if max(-self.low, self.high) / self.step >= 2 ** (MAX_BITS - 1):
            raise InputError(
                f"low={self.low}, high={self.high} and step={self.step} require inputs of "
                f"more than {MAX_BITS} bits"
            )

    @property
    def value_range(self) -> ValueRange:
        return ValueRange(round(self.low / self.step), round(self.high / self.step))

    def quantise(self, values: ArrayLike) -> NDArray[np.int32]:
        """Round to the nearest step, and saturate at `low` and `high`."""
        return np.clip(np.rint(np.divide(values, self.step)), *self.value_range).astype(np.int32)


Source = FrontEnd | Vector
