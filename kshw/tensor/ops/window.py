"""A sliding window over time: the delay line of an int8 network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.tensor.operation import IntArray, Shape, UnaryOperation, check_integer
from kshw.tensor.quantized import INT8, QuantizedOperation, pad_shape


@dataclass(frozen=True, eq=False)
class Window(QuantizedOperation, UnaryOperation):
    """The latest `size` updates, oldest first, joined along the height, every `stride` updates.

    `(channels,)` becomes `(size, 1, channels)`. Updates before the first one hold `initial_value`.
    """

    kind: ClassVar = "window"

    size: int
    stride: int = 1
    initial_value: int = INT8.low

    def __post_init__(self) -> None:
        check_integer(self, "size")
        check_integer(self, "stride")
        check_integer(self, "initial_value", *INT8)

    @property
    def delays(self) -> range:
        return range(self.size)

    @property
    def time_stride(self) -> int:
        return self.stride

    @property
    def fan_in(self) -> int:
        return 1

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        height, width, channel_count = pad_shape(shapes[0])
        return (self.size * height, width, channel_count)

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        block = windows[0]
        return block[:, ::-1].reshape(len(block), *self.infer_shape([block.shape[2:]]))
