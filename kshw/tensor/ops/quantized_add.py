"""Elementwise addition of int8 tensors with different scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.operation import IntArray, Shape, VariadicOperation, check_array
from kshw.tensor.quantized import (
    INT8,
    INT32,
    MULTIPLIER_BITS,
    MULTIPLIER_RANGE,
    SHIFT_RANGE,
    RequantizingOperation,
    check_accumulator_range,
    rescale,
)

GUARD_BITS = 20


@dataclass(frozen=True, eq=False)
class QuantizedAdd(RequantizingOperation, VariadicOperation):
    """Requantises `bias` plus one term per input. The inputs have the same shape and period.

    The term of an input is `(input - zero_point) << 20`, rescaled by its multiplier and shift.
    `bias` holds one value per channel, or one for all: the term of a constant operand.
    """

    kind: ClassVar = "quantized_add"

    input_zero_points: IntArray
    input_multipliers: IntArray
    input_shifts: IntArray
    bias: IntArray

    def __post_init__(self) -> None:
        RequantizingOperation.__post_init__(self)
        VariadicOperation.__post_init__(self)
        for name, limits in (
            ("input_zero_points", INT8),
            ("input_multipliers", MULTIPLIER_RANGE),
            ("input_shifts", ValueRange(MULTIPLIER_BITS, SHIFT_RANGE.high)),
        ):
            check_array(self, name, ["inputs"], limits)
            if (length := len(getattr(self, name))) != len(self.inputs):
                raise InputError(f"{name} has {length} values, but inputs has {len(self.inputs)}")
        check_array(self, "bias", ["channels"], INT32)
        check_accumulator_range(self.infer_accumulator_range([INT8] * len(self.inputs)))

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        if len(set(shapes)) > 1:
            raise InputError(f"inputs must have the same shape, got {list(shapes)!r:.80}")
        self.check_channel_count(shapes[0][-1], "bias")
        return shapes[0]

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        bounds = self._accumulate([np.array(value_range)[:, None] for value_range in ranges])
        return ValueRange(int(bounds.min()), int(bounds.max()))

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return self.requantize(self._accumulate([window[:, 0] for window in windows]))

    def _accumulate(self, operands: Sequence[IntArray]) -> IntArray:
        total = self.bias
        for operand, zero_point, multiplier, shift in zip(
            operands, self.input_zero_points, self.input_multipliers, self.input_shifts, strict=True
        ):
            widened = operand - zero_point << GUARD_BITS
            total = total + rescale(widened, multiplier, shift, self.rounding)
        return total
