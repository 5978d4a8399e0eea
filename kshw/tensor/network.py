"""The int8 layers of a model, grouped into one operation for the compiler."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.operation import (
    IntArray,
    Operation,
    Shape,
    UnaryOperation,
    get_common_period,
    prefix_errors,
)
from kshw.tensor.ops.concatenate import Concatenate
from kshw.tensor.ops.formula import Formula
from kshw.tensor.quantized import INT8, QuantizedOperation

MAX_WEIGHTS = 1_000_000
MAX_ELEMENTS = 1_000_000
MAX_OPERANDS = 100_000_000
"""The limits on all int8 layers together. Elements and operands are counted per inference."""


@dataclass(frozen=True, eq=False)
class QuantizedNetwork(UnaryOperation):
    """Maps the tensor `input` to the last of `layers`, which are in dependency order.

    `shapes` and `periods` hold `input` and every layer. Periods count updates of `input`, and the
    network reads every one of them. Before the first inference, its output is -128.
    """

    kind: ClassVar = "quantized_network"
    has_scalar_form: ClassVar = False

    layers: Mapping[str, Operation]
    shapes: Mapping[str, Shape]
    periods: Mapping[str, int]

    @property
    def output(self) -> str:
        return list(self.layers)[-1]

    @property
    def time_stride(self) -> int:
        return self.periods[self.output]

    @property
    def buffered_delays(self) -> range:
        """The processor sends all updates of one inference together."""
        return range(self.time_stride)

    @property
    def weight_count(self) -> int:
        return sum(np.size(getattr(layer, "weights", ())) for layer in self.layers.values())

    @property
    def memory_length(self) -> int:
        lags = {self.input: 0}
        for name, layer in self.layers.items():
            lags[name] = max(
                lags[each] + layer.memory_length * self.periods[each] for each in layer.input_names
            )
        return lags[self.output]

    def check_input_ranges(self, ranges: Sequence[ValueRange]) -> None:
        for layer in self.layers.values():
            layer.check_input_ranges(
                [ranges[0] if name == self.input else INT8 for name in layer.input_names]
            )

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        return self.shapes[self.output]

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return INT8

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        """Return the initial output. `kshw.golden.network` evaluates `layers` on a stream."""
        return np.full((len(windows[0]), *self.shapes[self.output]), INT8.low)


def extract_network(
    operations: Mapping[str, Operation | Formula], shapes: Mapping[str, Shape]
) -> QuantizedNetwork | None:
    """Group the quantised `operations`, and concatenations of them, if there are any."""
    layers: dict[str, Operation] = {}
    for name, operation in operations.items():
        if isinstance(operation, QuantizedOperation) or (
            isinstance(operation, Concatenate) and all(map(layers.__contains__, operation.inputs))
        ):
            layers[name] = operation
    if not layers:
        return None
    read_inside = {each for layer in layers.values() for each in layer.input_names}
    others = [operation for name, operation in operations.items() if name not in layers]
    read_outside = {each for operation in others for each in operation.input_names}
    inputs = sorted(read_inside - layers.keys())
    outputs = [name for name in layers if name in read_outside or name not in read_inside]
    for role, names in (("input", inputs), ("output", outputs)):
        if len(names) > 1:
            raise InputError(f"the int8 layers must have one {role}, got {', '.join(names):.80}")
    periods = {inputs[0]: 1}
    for name, layer in layers.items():
        with prefix_errors(f"layers.{name}"):
            input_periods = [periods[each] for each in layer.input_names]
            periods[name] = get_common_period(input_periods, "the inputs") * layer.time_stride
    network = QuantizedNetwork(inputs[0], layers, {name: shapes[name] for name in periods}, periods)
    _check_limits(network)
    return network


def _check_limits(network: QuantizedNetwork) -> None:
    sizes = {name: math.prod(network.shapes[name]) for name in network.layers}
    operand_count = sum(sizes[name] * layer.fan_in for name, layer in network.layers.items())
    for description, count, limit in (
        ("weights", network.weight_count, MAX_WEIGHTS),
        ("output elements", sum(sizes.values()), MAX_ELEMENTS),
        ("operands", operand_count, MAX_OPERANDS),
    ):
        if count > limit:
            raise InputError(f"the int8 layers have {count} {description}; the limit is {limit}")
