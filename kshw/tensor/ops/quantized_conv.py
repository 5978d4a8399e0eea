"""Int8 convolution: 1-D and 2-D, grouped, depthwise and dense."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from kshw.graph.value_range import ValueRange
from kshw.tensor.arithmetic import check_bias, check_groups, infer_sum_range
from kshw.tensor.operation import IntArray, Shape, UnaryOperation, check_array, check_integer
from kshw.tensor.patches import PatchGeometry
from kshw.tensor.quantized import (
    INT8,
    INT32,
    MAX_AXIS_LENGTH,
    RequantizingOperation,
    check_accumulator_range,
    check_tuple,
    get_feature_maps,
    pad_shape,
)

FLOAT32_INTEGER_BITS = 24


@dataclass(frozen=True, eq=False)
class QuantizedConv(RequantizingOperation, UnaryOperation):
    """Requantises `weights . (patch - input_zero_point) + bias`, to `(rows, columns, outputs)`.

    `weights` has shape `(outputs, height, width, channels / groups)`, and output `o` reads group
    `o // (outputs / groups)`. A depthwise layer has one group per channel, and a dense layer has a
    kernel as large as its input. `padding` is `(top, bottom, left, right)`, and holds
    `input_zero_point`.
    """

    kind: ClassVar = "quantized_conv"

    weights: IntArray
    bias: IntArray
    input_zero_point: int = 0
    strides: Shape = (1, 1)
    dilations: Shape = (1, 1)
    padding: Shape = (0, 0, 0, 0)
    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_array(self, "weights", ["outputs", "height", "width", "channels"], INT8)
        check_bias(self, self.bias, self.weights, INT32)
        check_integer(self, "input_zero_point", *INT8)
        check_tuple(self, "strides", 2)
        check_tuple(self, "dilations", 2)
        check_tuple(self, "padding", 4, low=0)
        check_integer(self, "groups", high=MAX_AXIS_LENGTH)
        self.check_channel_count(len(self.weights))
        check_accumulator_range(self.infer_accumulator_range([INT8]))

    @property
    def geometry(self) -> PatchGeometry:
        return PatchGeometry(self.weights.shape[1:3], self.strides, self.padding, self.dilations)

    @property
    def fan_in(self) -> int:
        return self.weights[0].size

    @cached_property
    def folded_bias(self) -> IntArray:
        """The bias that includes `input_zero_point`: the accumulator is `weights . patch` + it."""
        weight_sums: IntArray = self.weights.sum(axis=(1, 2, 3))
        return self.bias - self.input_zero_point * weight_sums

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        height, width, channel_count = pad_shape(shapes[0])
        check_groups(self.groups, self.weights.shape[-1], channel_count, len(self.weights))
        return (*self.geometry.infer_output_size(height, width), len(self.weights))

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return infer_sum_range(self.weights, self.folded_bias, INT8)

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        kernels = self._float_kernels
        maps = get_feature_maps(windows[0]).astype(kernels.dtype)
        patches = self.geometry.extract_patches(maps, self.input_zero_point)
        positions = patches.shape[:3]
        if self.groups == len(self.weights) == maps.shape[-1] > 1:
            sums = np.einsum("nrwcij,ijc->nrwc", patches, kernels[:, :, 0])
        else:
            grouped = patches.reshape(*positions, self.groups, -1, *patches.shape[-2:])
            rows = grouped.transpose(3, 0, 1, 2, 5, 6, 4).reshape(self.groups, -1, self.fan_in)
            columns = kernels.reshape(self.fan_in, self.groups, -1).swapaxes(0, 1)
            sums = (rows @ columns).swapaxes(0, 1).reshape(*positions, -1)
        return self.requantize(sums, self.folded_bias)

    @cached_property
    def _float_kernels(self) -> NDArray[np.floating]:
        """The weights, outputs last, in a type for BLAS in which every partial sum is exact."""
        largest_sum = np.abs(self.weights).sum(axis=(1, 2, 3)).max() * -INT8.low
        dtype = np.float32 if largest_sum <= 2**FLOAT32_INTEGER_BITS else np.float64
        return np.ascontiguousarray(np.moveaxis(self.weights, 0, -1), dtype)
