"""A bank of rectangular max filters."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from kshw.algebra.expr import MAX_BINS, Expr, maximum
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import (
    MAX_LOOP_STRIDE,
    Action,
    Addresses,
    LoopEmitter,
    build_reduction,
)
from kshw.tensor.operation import (
    ExprArray,
    IntArray,
    Shape,
    UnaryOperation,
    check_array,
    get_comparison_range,
)


@dataclass(frozen=True, eq=False)
class BandOperation(UnaryOperation):
    """Band `i` is a function of `input[start:stop]`, where `start, stop = ranges[i]`."""

    ranges: IntArray | Sequence[tuple[int, int]]

    def __post_init__(self) -> None:
        check_array(self, "ranges", ["bands", "2"], ValueRange(0, MAX_BINS))
        for index, bounds in enumerate(np.asarray(self.ranges).tolist()):
            if len(bounds) != 2 or bounds[0] >= bounds[1]:
                raise InputError(
                    f"ranges[{index}] must be [start, stop] with start < stop, got {bounds!r:.40}"
                )

    @property
    def fan_in(self) -> int:
        return int(np.diff(self.ranges).max())

    def select_bins(self, bin_count: int) -> range:
        return range(np.min(self.ranges), np.max(self.ranges))

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        if (stop := np.max(self.ranges)) > (size := math.prod(shapes[0])):
            raise InputError(f"ranges end at {stop}, but the input has {size} elements")
        return (len(self.ranges),)


@dataclass(frozen=True, eq=False)
class FilterBank(BandOperation):
    """Band `i` is the maximum of `input[start:stop]`, where `start, stop = ranges[i]`."""

    kind: ClassVar = "filter_bank"

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return get_comparison_range(ranges[0])

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        steps = windows[0].reshape(len(windows[0]), -1)
        return np.stack([steps[:, start:stop].max(axis=1) for start, stop in self.ranges], axis=1)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        return map(maximum, self._split_bands(windows[0]))

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        bands = zip(self._split_bands(windows[0]), output, strict=True)
        for width, group in groupby(bands, key=lambda band: len(band[0])):
            bins, targets = map(np.array, zip(*group, strict=True))
            if width <= MAX_LOOP_STRIDE:
                emitter.emit_loop(build_reduction(Action.MAX, bins.T, targets))
                continue
            for addresses, target in zip(bins, targets[:, None], strict=True):
                emitter.emit_reduction(Action.MAX, addresses)
                emitter.emit_loop([(Action.STORE, target)])

    def _split_bands[T: np.generic](self, window: NDArray[T]) -> list[NDArray[T]]:
        return [window.ravel()[start:stop] for start, stop in self.ranges]
