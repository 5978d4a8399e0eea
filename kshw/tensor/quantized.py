"""The base classes of the int8 operations, and the requantisation that they share.

These operations have no scalar form. They read a tensor as `(height, width, channels)`, with
missing leading axes of length 1, and follow the arithmetic of LiteRT's reference kernels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.operation import (
    IntArray,
    Operation,
    Shape,
    check_array,
    check_integer,
)

INT8 = ValueRange(-(2**7), 2**7 - 1)
INT16 = ValueRange(-(2**15), 2**15 - 1)
INT32 = ValueRange(-(2**31), 2**31 - 1)
MULTIPLIER_BITS = 31
MULTIPLIER_RANGE = ValueRange(0, INT32.high)
SHIFT_RANGE = ValueRange(1, 62)
ROUNDING_MODES = ("double", "single")
MAX_AXIS_LENGTH = 65_536


@dataclass(frozen=True, eq=False)
class QuantizedOperation(Operation):
    """The golden model evaluates it in blocks, and the compiler lowers it by its type."""

    has_scalar_form: ClassVar = False
    input_limits: ClassVar[ValueRange] = INT8

    def check_input_ranges(self, ranges: Sequence[ValueRange]) -> None:
        for name, value_range in zip(self.input_names, ranges, strict=True):
            if ValueRange.from_ranges([value_range, self.input_limits]) != self.input_limits:
                raise InputError(
                    f"the input {name!r} must be in {list(self.input_limits)} LSB, "
                    f"but its range is {list(value_range)}"
                )


@dataclass(frozen=True, eq=False, kw_only=True)
class ClampedOperation(QuantizedOperation):
    """The output saturates at `low` and `high`, which express a fused activation function."""

    low: int = INT8.low
    high: int = INT8.high

    def __post_init__(self) -> None:
        check_integer(self, "low", *INT8)
        check_integer(self, "high", self.low, INT8.high)

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return ValueRange(self.low, self.high)


@dataclass(frozen=True, eq=False, kw_only=True)
class RequantizingOperation(ClampedOperation):
    """Outputs `clip(rescale(accumulator, multiplier, shift) + output_zero_point, low, high)`.

    `multiplier` and `shift` hold one value per output channel, or one value for all channels.
    """

    multiplier: IntArray
    shift: IntArray
    output_zero_point: int = 0
    rounding: str = "double"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_array(self, "multiplier", ["channels"], MULTIPLIER_RANGE)
        check_array(self, "shift", ["channels"], SHIFT_RANGE)
        check_integer(self, "output_zero_point", *INT8)
        if self.rounding not in ROUNDING_MODES:
            modes = " or ".join(ROUNDING_MODES)
            raise InputError(f"rounding must be {modes}, got {self.rounding!r:.30}")

    def check_channel_count(self, channel_count: int, *names: str) -> None:
        """Check the lengths of `multiplier`, `shift` and the per-channel attributes `names`."""
        for name in ("multiplier", "shift", *names):
            if (length := len(getattr(self, name))) not in (1, channel_count):
                raise InputError(
                    f"{name} has {length} values, but the output has {channel_count} channels"
                )

    def requantize(self, sums: NDArray[Any], bias: IntArray | int = 0) -> IntArray:
        """Requantise the accumulators `sums + bias`. `sums` may hold whole numbers as floats."""
        from kshw.tensor.requantizer import requantize_rows

        offsets = self._rounding_offsets
        columns = (bias, self.multiplier, *offsets, self.shift, self.output_zero_point)
        parameters = np.empty((len(columns), sums.shape[-1]), np.int64)
        for index, values in enumerate(columns):
            parameters[index] = values
        rows = np.ascontiguousarray(sums).reshape(-1, sums.shape[-1])
        return requantize_rows(rows, parameters, self.low, self.high).reshape(sums.shape)

    @cached_property
    def _rounding_offsets(self) -> tuple[IntArray, IntArray]:
        return get_rounding_offsets(self.shift, self.rounding)


def quantize_multiplier(scales: ArrayLike) -> tuple[IntArray, IntArray]:
    """Return 1-D arrays `multiplier` and `shift`, with `multiplier / 2**shift` nearest `scales`.

    `shift` is 31 minus TFLite's exponent. A scale below `2**-32` becomes 0.
    """
    fraction, exponent = np.frexp(np.atleast_1d(np.asarray(scales, np.float64)))
    multiplier = np.floor(np.ldexp(fraction, MULTIPLIER_BITS) + 0.5).astype(np.int64)
    carry = multiplier >> MULTIPLIER_BITS
    shift = MULTIPLIER_BITS - exponent - carry
    underflows = shift > SHIFT_RANGE.high
    multiplier = np.where(underflows, 0, multiplier >> carry)
    return multiplier, np.where(underflows, MULTIPLIER_BITS, shift)


def get_rounding_offsets(shift: IntArray, rounding: str) -> tuple[IntArray, IntArray]:
    """Return what `rescale` adds before it shifts: for values >= 0, and for values < 0.

    "single" rounds once, with halves away from zero. "double" first rounds off up to 31 bits with
    halves up, then any remaining bits with halves away from zero.
    """
    half = 1 << shift - 1
    if rounding == "single":
        return half, half - 1
    first_half = np.where(shift > MULTIPLIER_BITS, 1 << MULTIPLIER_BITS - 1, 0)
    return half + first_half, half - first_half


def rescale(values: IntArray, multiplier: IntArray, shift: IntArray, rounding: str) -> IntArray:
    """Round `values * multiplier / 2**shift` to integers. `values` are within int32."""
    positive_offset, negative_offset = get_rounding_offsets(shift, rounding)
    products = values * multiplier
    products += np.where(values < 0, negative_offset, positive_offset)
    products >>= shift
    return products


def pad_shape(shape: Shape) -> tuple[int, int, int]:
    """Return `shape` as `(height, width, channels)`."""
    height, width, channel_count = (1, 1, *shape)[-3:]
    return height, width, channel_count


def get_feature_maps(windows: IntArray) -> IntArray:
    """Return the newest tensor of each window, in the shape `(steps, height, width, channels)`."""
    return windows[:, 0].reshape(len(windows), *pad_shape(windows.shape[2:]))


def check_tuple(operation: Operation, name: str, length: int, low: int = 1) -> None:
    """Check that the attribute `name` holds `length` integers, and store it as a tuple."""
    check_array(operation, name, [str(length)], ValueRange(low, MAX_AXIS_LENGTH))
    values = tuple(getattr(operation, name).tolist())
    if len(values) != length:
        raise InputError(f"{name} must have {length} values, got {len(values)}")
    object.__setattr__(operation, name, values)


def check_accumulator_range(value_range: ValueRange) -> None:
    if value_range.bits > INT32.bits:
        raise InputError(f"the accumulator range {list(value_range)} exceeds {INT32.bits} bits")
