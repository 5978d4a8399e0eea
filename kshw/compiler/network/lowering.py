"""Lowering of int8 layers to kernels: weighted sums, requantised with saturation.

The hardware has no other arithmetic. Saturation at -128 is a rectifier, from which max pooling,
clamping and lookup tables are built.

A tensor has the shape `(updates, height, width, channels)`, with all updates of one inference.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from kshw.compiler.network.addition import convert_addition
from kshw.compiler.network.allocation import Allocator
from kshw.compiler.network.assembler import Kernel
from kshw.compiler.network.requantization import Scaling, convert_scaling, create_mean_scaling
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.network import QuantizedNetwork
from kshw.tensor.operation import IntArray, Operation, prefix_errors
from kshw.tensor.ops.concatenate import Concatenate
from kshw.tensor.ops.crop import Crop
from kshw.tensor.ops.lookup_table import LookupTable
from kshw.tensor.ops.quantized_add import QuantizedAdd
from kshw.tensor.ops.quantized_conv import QuantizedConv
from kshw.tensor.ops.quantized_multiply import QuantizedMultiply
from kshw.tensor.ops.quantized_pool import QuantizedAveragePool, QuantizedMaxPool
from kshw.tensor.ops.reshape import Reshape
from kshw.tensor.ops.window import Window
from kshw.tensor.patches import PatchGeometry
from kshw.tensor.quantized import INT8, ClampedOperation, RequantizingOperation, pad_shape

UPDATES, HEIGHT, WIDTH, CHANNELS = range(4)
IDENTITY = Scaling()


class NetworkLowering:
    """An inference receives `features`, runs `kernels`, sends `results`, and runs `shifts`.

    `features` has a last axis of one byte or, with `has_wide_input`, of two: `x + 128` modulo 256,
    and `x >> 8`.
    """

    def __init__(self, network: QuantizedNetwork, has_wide_input: bool, lanes: int) -> None:
        self.allocator = Allocator()
        self.kernels: list[Kernel] = []
        self.shifts: list[Kernel] = []
        self._lanes = lanes
        shape = (network.time_stride, *pad_shape(network.shapes[network.input]))
        self.features = self.allocator.create_tensor((*shape, 1 + has_wide_input))
        tensors = {network.input: self.features if has_wide_input else self.features[..., 0]}
        for name, layer in network.layers.items():
            with prefix_errors(f"layers.{name}"):
                rank = len(network.shapes[name])
                tensor = self._lower_layer(layer, [tensors[n] for n in layer.input_names], rank)
            tensor = tensor.reshape(-1, *pad_shape(network.shapes[name]))
            if isinstance(layer, ClampedOperation):
                tensor = self._clamp(tensor, layer.low, layer.high)
            tensors[name] = tensor
        self.results = tensors[network.output]

    def create_fill(self, elements: IntArray, value: int) -> Kernel:
        return self._create_uniform_kernel(elements[:, None][:, :0], elements, [], value)

    def _lower_layer(self, layer: Operation, inputs: Sequence[IntArray], rank: int) -> IntArray:
        match layer:
            case Reshape():
                return inputs[0]
            case Crop():
                return inputs[0][:, *layer.slices]
            case Concatenate():
                return self._remove_repeats(np.concatenate(inputs, layer.axis - rank))
            case Window():
                return self._lower_window(layer, inputs[0])
            case QuantizedConv():
                return self._lower_conv(layer, inputs[0])
            case QuantizedMultiply():
                return self._lower_multiply(layer, inputs[0])
            case QuantizedAdd():
                operands = [self._copy(each) for each in inputs] if len(inputs) > 1 else inputs
                return self._lower_add(layer, np.stack(operands, -1))
            case QuantizedAveragePool():
                return self._lower_average_pool(layer.geometry, inputs[0])
            case QuantizedMaxPool():
                return self._lower_max_pool(layer.geometry, inputs[0])
            case LookupTable():
                return self._lower_lookup(layer.table, inputs[0])
        raise InputError(f"the hardware does not support the operation {layer.kind!r}")

    def _remove_repeats(self, tensor: IntArray) -> IntArray:
        """Copy a tensor with repeated elements, which would keep its readers out of loops."""
        has_repeats = len(np.unique(tensor[0])) < tensor[0].size
        return self._copy(tensor) if has_repeats else tensor

    def _lower_window(self, layer: Window, tensor: IntArray) -> IntArray:
        """Time is the innermost axis of a delay line, so one flat copy shifts every channel."""
        history = layer.size - layer.stride
        if history > 0:
            shape, axes = (
                (history + len(tensor), *tensor.shape[1:]),
                (WIDTH, CHANNELS, UPDATES, HEIGHT),
            )
            line = self.allocator.create_buffer(shape, axes, layer.initial_value)
            elements, distance = self.allocator.buffers[-1].elements, math.prod(tensor.shape[:2])
            count = line.size - distance + -(line.size - distance) % self._lanes
            sources = elements[distance : distance + count, None]
            self.shifts.append(self._create_uniform_kernel(sources, elements[:count], [1]))
            self._store(tensor, line[history:])
            tensor = line
        windows = sliding_window_view(tensor[max(-history, 0) :], layer.size, UPDATES)
        return np.moveaxis(windows[:: layer.stride], -1, HEIGHT)

    def _lower_conv(self, layer: QuantizedConv, tensor: IntArray) -> IntArray:
        patches = self._extract_patches(
            tensor, layer.geometry, layer.input_zero_point, layer.groups
        )
        weights = np.moveaxis(layer.weights, -1, 1).reshape(len(layer.weights), -1)
        terms = patches.reshape(-1, layer.groups, layer.fan_in)
        return self._add_requantized_sums(layer, terms, weights, layer.folded_bias)

    def _lower_multiply(self, layer: QuantizedMultiply, tensor: IntArray) -> IntArray:
        channel_count, is_wide = tensor.shape[CHANNELS], tensor.ndim > 4
        byte_weights = [1, 1 << 8][: 1 + is_wide]
        factors = np.broadcast_to(layer.factor, channel_count)
        bias = factors * (-INT8.low * is_wide - layer.input_zero_point)
        terms = tensor.reshape(-1, channel_count, len(byte_weights))
        return self._add_requantized_sums(layer, terms, np.outer(factors, byte_weights), bias)

    def _lower_add(self, layer: QuantizedAdd, terms: IntArray) -> IntArray:
        per_channel = np.stack(np.broadcast_arrays(layer.bias, layer.multiplier, layer.shift), 1)
        sums = [
            convert_addition(replace(layer, bias=bias, multiplier=multiplier, shift=shift))
            for bias, multiplier, shift in per_channel[:, :, None]
        ]
        weights, bias, scalings = zip(*sums, strict=True)
        if len(sums) == 1:
            outputs = self.allocator.create_tensor(terms.shape[:-1])
            self.kernels.append(self._create_uniform_kernel(terms, outputs, *sums[0]))
            return outputs
        terms = terms.reshape(-1, *terms.shape[-2:])
        outputs = self.allocator.create_tensor(terms.shape[:-1])
        self.kernels.append(Kernel(terms, outputs, np.array(weights), np.array(bias), scalings))
        return outputs

    def _lower_average_pool(self, geometry: PatchGeometry, tensor: IntArray) -> IntArray:
        patches = self._extract_patches(tensor, geometry, 0, tensor.shape[CHANNELS])
        counts = geometry.extract_patches(np.ones_like(tensor[..., :1]), 0).sum(axis=(3, 4, 5))
        outputs = self.allocator.create_tensor(patches.shape[:4])
        weights = [1] * math.prod(geometry.size)
        for count in np.unique(counts).tolist():
            terms, targets = patches[counts == count], outputs[counts == count]
            scaling = create_mean_scaling(count)
            self.kernels.append(self._create_uniform_kernel(terms, targets, weights, 0, scaling))
        return outputs

    def _lower_max_pool(self, geometry: PatchGeometry, tensor: IntArray) -> IntArray:
        """`max(a, b) = a + max(b - a, 0)`, on two halves of each patch, which may overlap."""
        patches = self._extract_patches(tensor, geometry, INT8.low, tensor.shape[CHANNELS])
        values = self._copy(np.moveaxis(patches, (-2, -1), (0, 1))).reshape(-1, *patches.shape[:4])
        while (count := len(values)) > 1:
            first, second = values[: (count + 1) // 2], values[count // 2 :]
            excess = self._add_elementwise([second, first], [1, -1], INT8.low)
            values = self._add_elementwise([first, excess], [1, 1], -INT8.low)
        return values

    def _lower_lookup(self, table: IntArray, tensor: IntArray) -> IntArray:
        """A table is the sum of one ramp per nonzero second difference."""
        slope_changes = np.diff(table, n=2, prepend=table[0])
        knots = np.union1d(np.flatnonzero(slope_changes), [0])
        weights = slope_changes[knots]
        ramps = self.allocator.create_tensor((tensor.size, len(knots)))
        outputs = self.allocator.create_tensor((tensor.size, 1))
        ones, bias = np.ones((len(knots), 1), np.int64), table[:1] - INT8.low * weights.sum()
        self.kernels += [
            Kernel(tensor.reshape(-1, 1, 1), ramps, ones, -knots, [IDENTITY] * len(knots)),
            Kernel(ramps[:, None], outputs, weights[None], bias, [IDENTITY]),
        ]
        return outputs

    def _clamp(self, tensor: IntArray, low: int, high: int) -> IntArray:
        """Offset each bound to an int8 limit, where the requantiser saturates, and back."""
        offset = 0
        for bound_offset in filter(None, (INT8.low - low, INT8.high - high)):
            tensor = self._add_elementwise([tensor], [1], bound_offset - offset)
            offset = bound_offset
        return self._add_elementwise([tensor], [1], -offset) if offset else tensor

    def _extract_patches(
        self, tensor: IntArray, geometry: PatchGeometry, fill_value: int, groups: int
    ) -> IntArray:
        """Return `(updates, rows, columns, channels, *size)`, in a layout with long runs."""
        kernel_height, kernel_width = geometry.size
        is_planar = groups == tensor.shape[CHANNELS]
        plane = (WIDTH, HEIGHT) if kernel_height > kernel_width else (HEIGHT, WIDTH)
        axes = (UPDATES, CHANNELS, *plane) if is_planar else (UPDATES, *plane, CHANNELS)
        if any(geometry.padding):
            top, bottom, left, right = geometry.padding
            update_count, height, width, channel_count = tensor.shape
            shape = (update_count, top + height + bottom, left + width + right, channel_count)
            key = (shape, axes, geometry.padding, fill_value)
            padded = self.allocator.create_buffer(shape, axes, fill_value, key)
            self._store(tensor, padded[:, top : top + height, left : left + width])
            tensor = padded
        elif self.allocator.can_place(tensor):
            self._store(tensor, self.allocator.create_buffer(tensor.shape, axes))
        return geometry._replace(padding=(0, 0, 0, 0)).extract_patches(tensor, fill_value)

    def _copy(self, tensor: IntArray) -> IntArray:
        """Return a contiguous copy. One loop can read several tensors only in the same layout."""
        return self._add_elementwise([tensor], [1], 0)

    def _store(self, tensor: IntArray, target: IntArray) -> None:
        """Have the writer of `tensor` write to `target` if possible, and otherwise copy it."""
        if self.allocator.can_place(tensor):
            self.allocator.place_tensor(tensor, target)
        else:
            self.kernels.append(self._create_uniform_kernel(tensor[..., None], target, [1]))

    def _add_requantized_sums(
        self, layer: RequantizingOperation, terms: IntArray, weights: IntArray, bias: IntArray
    ) -> IntArray:
        products = np.stack([weights * INT8.low, weights * INT8.high])
        lows, highs = (
            bias + products.min(axis=0).sum(axis=1),
            bias + products.max(axis=0).sum(axis=1),
        )
        parameters = np.stack(np.broadcast_arrays(layer.multiplier, layer.shift, lows, highs), 1)
        scalings = [
            convert_scaling(
                multiplier, shift, layer.rounding, layer.output_zero_point, ValueRange(low, high)
            )
            for multiplier, shift, low, high in parameters.tolist()
        ]
        outputs = self.allocator.create_tensor((len(terms), len(weights)))
        self.kernels.append(Kernel(terms, outputs, weights, bias, scalings))
        return outputs

    def _add_elementwise(
        self, tensors: Sequence[IntArray], weights: Sequence[int], bias: int
    ) -> IntArray:
        outputs = self.allocator.create_tensor(tensors[0].shape)
        terms = np.stack(tensors, -1)
        self.kernels.append(self._create_uniform_kernel(terms, outputs, weights, bias))
        return outputs

    def _create_uniform_kernel(
        self,
        terms: IntArray,
        outputs: IntArray,
        weights: ArrayLike,
        bias: int = 0,
        scaling: Scaling = IDENTITY,
    ) -> Kernel:
        """Apply the same `weights` to the trailing `terms` of every element of `outputs`."""
        width = math.gcd(np.squeeze(outputs).shape[-1] if outputs.size > 1 else 1, self._lanes)
        return Kernel(
            terms.reshape(outputs.size // width, width, np.size(weights)),
            outputs.reshape(-1, width),
            np.tile(np.array(weights, np.int64), (width, 1)),
            np.full(width, bias),
            [scaling] * width,
        )
