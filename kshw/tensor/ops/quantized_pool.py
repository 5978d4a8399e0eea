"""Average and max pooling of int8 feature maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kshw.errors import InputError
from kshw.tensor.operation import IntArray, Shape, UnaryOperation
from kshw.tensor.patches import PatchGeometry
from kshw.tensor.quantized import (
    INT8,
    ClampedOperation,
    check_tuple,
    get_feature_maps,
    pad_shape,
)


@dataclass(frozen=True, eq=False)
class QuantizedPool(ClampedOperation, UnaryOperation):
    """Reduces patches of `size` = `(height, width)`, per channel, without their padded elements.

    `padding` is `(top, bottom, left, right)`. The output has the input's scale and zero point.
    """

    size: Shape
    strides: Shape = (1, 1)
    padding: Shape = (0, 0, 0, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tuple(self, "size", 2)
        check_tuple(self, "strides", 2)
        check_tuple(self, "padding", 4, low=0)
        if max(self.padding[:2]) >= self.size[0] or max(self.padding[2:]) >= self.size[1]:
            raise InputError(
                f"padding {list(self.padding)} must be less than size {list(self.size)}"
            )

    @property
    def geometry(self) -> PatchGeometry:
        return PatchGeometry(self.size, self.strides, self.padding)

    @property
    def fan_in(self) -> int:
        return math.prod(self.size)

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        height, width, channel_count = pad_shape(shapes[0])
        return (*self.geometry.infer_output_size(height, width), channel_count)


@dataclass(frozen=True, eq=False)
class QuantizedAveragePool(QuantizedPool):
    """The mean of each patch, with halves rounded away from zero."""

    kind: ClassVar = "quantized_average_pool"

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        maps = get_feature_maps(windows[0])
        sums, counts = (
            self.geometry.extract_patches(values, 0).sum(axis=(-2, -1))
            for values in (maps, np.ones_like(maps[:1, :, :, :1]))
        )
        means: IntArray = np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
        return means.clip(self.low, self.high)


@dataclass(frozen=True, eq=False)
class QuantizedMaxPool(QuantizedPool):
    """The maximum of each patch."""

    kind: ClassVar = "quantized_max_pool"

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        patches = self.geometry.extract_patches(get_feature_maps(windows[0]), INT8.low)
        maxima: IntArray = patches.max(axis=(-2, -1))
        return maxima.clip(self.low, self.high)
