"""Type inference, and the graph that the processor compiles: scalar formulas, whole layers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kshw.algebra.expr import Expr
from kshw.graph.builder import Builder, check_bit_width
from kshw.graph.lower import Lowering, build_graph
from kshw.graph.nodes import Graph, Node, NodeOperand, Op
from kshw.graph.value_range import ValueRange
from kshw.tensor.graph import BINS, TensorGraph, TensorType, get_elements
from kshw.tensor.operation import IntArray, Operation, get_common_period, prefix_errors


class Tensor(NamedTuple):
    """A buffer in the processor. With no `operation`, it gathers the operands of its node."""

    name: str
    type: TensorType
    operation: Operation | None


@dataclass(frozen=True, eq=False)
class Partition:
    """In `graph`, a TENSOR node stands for `tensors[node.constant]`.

    A layer's node has one operand per input, each a TENSOR node. If `s` is read without delays,
    its node only marks the bins to keep, and the layer reads the frame buffer.
    """

    graph: Graph
    tensors: tuple[Tensor, ...] = ()
    types: dict[str, TensorType] = field(default_factory=dict)
    mean_ranges: dict[Expr, ValueRange] = field(default_factory=dict)
    """See `Lowering`."""
    initial_values: dict[str, IntArray] = field(default_factory=dict)
    """The steady state of each tensor for silence."""


def partition_graph(graph: TensorGraph, outputs: Sequence[Expr]) -> Partition:
    """`outputs` are expressions in `graph.scope`."""
    return _Partitioner(graph, outputs).build_partition()


def collect_formulas(graph: TensorGraph, outputs: Sequence[Expr]) -> list[Expr]:
    """Return `outputs` and the elements of every `[define]` entry that a layer reads."""
    names = dict.fromkeys(name for layer in graph.layers.values() for name in layer.input_names)
    formula_names = [name for name in names if name not in graph.layers and name != BINS]
    return [*outputs, *(expr for name in formula_names for expr in get_elements(graph.scope, name))]


class _Partitioner:
    def __init__(self, graph: TensorGraph, outputs: Sequence[Expr]) -> None:
        self.graph = graph
        self.outputs = outputs
        self.builder = Builder(graph.source)
        self.lowering = Lowering(self.builder, collect_formulas(graph, outputs))
        self.tensors: list[Tensor] = []
        self.types: dict[str, TensorType] = {}
        self.operands: dict[str, NodeOperand] = {}
        self.initial_values: dict[str, IntArray] = {}

    def build_partition(self) -> Partition:
        for name in self.graph.operations:
            if name in self.graph.layers:
                with prefix_errors(f"layers.{name}"):
                    self._add_layer(name, self.graph.layers[name])
        scalar_graph = build_graph(self.builder, self.lowering.lower_all(self.outputs))
        return Partition(
            scalar_graph,
            tuple(self.tensors),
            self.types,
            self.lowering.mean_ranges,
            self.initial_values,
        )

    def _add_layer(self, name: str, layer: Operation) -> None:
        for input_name in layer.input_names:
            if input_name not in self.operands:
                self._gather_input(input_name)
        types = [self.types[input_name] for input_name in layer.input_names]
        period = get_common_period([input_type.period for input_type in types], "the inputs")
        ranges = [input_type.value_range for input_type in types]
        layer.check_input_ranges(ranges)
        check_bit_width(layer.infer_accumulator_range(ranges))
        value_range = layer.infer_range(ranges)
        # The builder would fold a constant layer away, and so change the program size.
        value_range = ValueRange(value_range.low, max(value_range.high, value_range.low + 1))
        history = layer.buffered_delays[-1]
        operands = [
            NodeOperand(self.operands[input_name].node, history) for input_name in layer.input_names
        ]
        self._add_tensor(name, layer, operands, period * layer.time_stride, value_range)
        windows = [
            np.broadcast_to(self.initial_values[input_name], (len(layer.delays), *input_type.shape))
            for input_name, input_type in zip(layer.input_names, types, strict=True)
        ]
        self.initial_values[name] = layer.evaluate(windows)
        self._bind_elements(name)

    def _bind_elements(self, name: str) -> None:
        """Create an ELEMENT node for each element of the layer that a formula reads."""
        _, period, value_range, _ = self.types[name]
        for index, placeholder in enumerate(get_elements(self.graph.scope, name)):
            if placeholder in self.lowering.use_counts:
                initial_value = int(self.initial_values[name].flat[index])
                operands = (self.operands[name],)
                node = Node(Op.ELEMENT, operands, value_range, initial_value, period, index)
                self.lowering.bind(placeholder, self.builder.add_node(node))

    def _gather_input(self, name: str) -> None:
        source = self.graph.source
        if name == BINS:
            readers = [layer for layer in self.graph.layers.values() if BINS in layer.input_names]
            selections = [layer.select_bins(source.size) for layer in readers]
            bins = range(min(s.start for s in selections), max(s.stop for s in selections))
            operands = [self.builder.add_input(index) for index in bins]
            self.initial_values[name] = np.full(source.size, source.value_range.low)
        else:
            operands = self.lowering.lower_all(get_elements(self.graph.scope, name))
            self.initial_values[name] = np.array(
                [self.builder[operand].initial_value for operand in operands]
            )
        periods = [self.builder[operand].period for operand in operands]
        period = get_common_period(periods, f"the elements of {name}")
        low, high = self.builder.get_covering_range(operands)
        self._add_tensor(name, None, operands, period, ValueRange(low, max(high, low + 1)))

    def _add_tensor(
        self,
        name: str,
        layer: Operation | None,
        operands: list[NodeOperand],
        period: int,
        value_range: ValueRange,
    ) -> None:
        node = Node(Op.TENSOR, tuple(operands), value_range, 0, period, len(self.tensors))
        self.operands[name] = self.builder.add_node(node)
        shape, scale = self.graph.shapes[name], self.graph.source.step
        self.types[name] = TensorType(shape, period, value_range, scale)
        self.tensors.append(Tensor(name, self.types[name], layer))
