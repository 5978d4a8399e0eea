"""Max pooling over bands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kshw.algebra.expr import Expr, maximum
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import MAX_LOOP_STRIDE, Action, Addresses, LoopEmitter, build_reduction
from kshw.tensor.operation import (
    ExprArray,
    IntArray,
    MaxPoolOperation,
    Shape,
)


@dataclass(frozen=True, eq=False)
class BandMaxPool(MaxPoolOperation):
    """The maximum of `size` adjacent bands (the last axis) at every `stride`-th band, unpadded."""

    kind: ClassVar = "band_max_pool"

    @property
    def fan_in(self) -> int:
        return self.size

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        *channels, band_count = shapes[0]
        if self.size > band_count:
            raise InputError(f"size must be at most the {band_count} input bands, got {self.size}")
        return (*channels, (band_count - self.size) // self.stride + 1)

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return _unfold_bands(windows[0][:, 0], self.size, self.stride).max(axis=-1)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        pools = _unfold_bands(windows[0][0], self.size, self.stride)
        return map(maximum, pools.reshape(-1, self.size))

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        """A stride above MAX_LOOP_STRIDE is split into successive pools with smaller strides."""
        bands, size, stride = windows[0][0], self.size, self.stride
        for factor in range(MAX_LOOP_STRIDE, 1, -1):
            while stride > MAX_LOOP_STRIDE and not (stride % factor or size % factor):
                pools = _unfold_bands(bands, factor, factor)
                bands = emitter.allocate_buffer(pools.shape[:-1], ranges[0])
                emitter.emit_loop(build_reduction(Action.MAX, np.moveaxis(pools, -1, 0), bands))
                size, stride = size // factor, stride // factor
        pools = _unfold_bands(bands, size, stride)
        emitter.emit_loop(build_reduction(Action.MAX, np.moveaxis(pools, -1, 0), output))


def _unfold_bands[T: np.generic](bands: NDArray[T], size: int, stride: int) -> NDArray[T]:
    """Return a view of shape `(..., output_bands, size)`."""
    return sliding_window_view(bands, size, axis=-1)[..., ::stride, :]
