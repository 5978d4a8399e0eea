"""A change of shape that keeps the row-major order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.errors import InputError
from kshw.tensor.operation import IntArray, Shape, UnaryOperation
from kshw.tensor.quantized import QuantizedOperation, check_tuple


@dataclass(frozen=True, eq=False)
class Reshape(QuantizedOperation, UnaryOperation):
    """The elements of an int8 input, in the `shape` `(height, width, channels)`."""

    kind: ClassVar = "reshape"

    shape: Shape

    def __post_init__(self) -> None:
        check_tuple(self, "shape", 3)

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        if math.prod(self.shape) != math.prod(shapes[0]):
            raise InputError(
                f"shape {list(self.shape)} must have the input's {math.prod(shapes[0])} elements"
            )
        return self.shape

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return windows[0].reshape(-1, *self.shape)
