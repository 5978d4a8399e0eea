"""Multiplication by a constant, and requantisation to int8."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.graph.value_range import ValueRange
from kshw.tensor.arithmetic import infer_sum_range
from kshw.tensor.operation import IntArray, Shape, UnaryOperation, check_array, check_integer
from kshw.tensor.quantized import INT16, RequantizingOperation

FACTOR_RANGE = ValueRange(-255, 255)
"""An int8 constant minus its zero point."""


@dataclass(frozen=True, eq=False)
class QuantizedMultiply(RequantizingOperation, UnaryOperation):
    """Requantises `(input - input_zero_point) * factor`. The input may have 16 bits.

    `factor` holds one value per channel, or one for all. With `[1]`, only the scale changes.
    """

    kind: ClassVar = "quantized_multiply"
    input_limits: ClassVar = INT16

    factor: IntArray
    input_zero_point: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_array(self, "factor", ["channels"], FACTOR_RANGE)
        check_integer(self, "input_zero_point", *INT16)

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        self.check_channel_count(shapes[0][-1], "factor")
        return shapes[0]

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return infer_sum_range(self.factor, -self.input_zero_point * self.factor, ranges[0])

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return self.requantize((windows[0][:, 0] - self.input_zero_point) * self.factor)
