"""Slicing of an int8 feature map along every axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.errors import InputError
from kshw.tensor.operation import IntArray, Shape, UnaryOperation
from kshw.tensor.quantized import QuantizedOperation, check_tuple, get_feature_maps, pad_shape


@dataclass(frozen=True, eq=False)
class Crop(QuantizedOperation, UnaryOperation):
    """`input[start:stop:strides]`. Each attribute is `(height, width, channels)`."""

    kind: ClassVar = "crop"

    start: Shape
    stop: Shape
    strides: Shape = (1, 1, 1)

    def __post_init__(self) -> None:
        check_tuple(self, "start", 3, low=0)
        check_tuple(self, "stop", 3)
        check_tuple(self, "strides", 3)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop, self.strides, strict=True))

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        shape = pad_shape(shapes[0])
        bounds = zip(self.start, self.stop, shape, strict=True)
        if not all(start < stop <= length for start, stop, length in bounds):
            raise InputError(
                f"start {list(self.start)} and stop {list(self.stop)} must select a non-empty "
                f"part of the input's shape {list(shape)}"
            )
        return tuple(map(len, map(range, self.start, self.stop, self.strides, strict=True)))

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return get_feature_maps(windows[0])[:, *self.slices]
