"""Lowering of a tensor graph to the scalar graph."""

from collections.abc import Sequence
from functools import cached_property

from kshw.algebra.expr import Expr
from kshw.graph.builder import Builder
from kshw.graph.lower import Lowering, build_graph
from kshw.graph.nodes import Graph, Node, Op
from kshw.graph.value_range import ValueRange
from kshw.tensor.graph import BINS, TensorGraph, get_elements
from kshw.tensor.passes.expand import expand_layer
from kshw.tensor.passes.partition import Partition, collect_formulas, partition_graph


class LayeredGraph(Graph):
    """The scalar graph of `outputs`, which are expressions in `tensor_graph.scope`.

    The processor is compiled from the equivalent `partition`, which also determines the period and
    the output range. The layers are expanded only when `nodes` or `outputs` is first read,
    which raises InputError unless `has_scalar_form`.
    """

    def __init__(self, tensor_graph: TensorGraph, outputs: Sequence[Expr]) -> None:
        object.__setattr__(self, "source", tensor_graph.source)
        self._tensor_graph = tensor_graph
        self._output_exprs = outputs
        self.partition = partition_graph(tensor_graph, outputs)
        self.has_scalar_form = all(layer.has_scalar_form for layer in tensor_graph.layers.values())

    @cached_property
    def _scalar_graph(self) -> Graph:
        return _scalarize_graph(self._tensor_graph, self._output_exprs, self.partition)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return self._scalar_graph.nodes

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        return self._scalar_graph.outputs

    @property
    def output_count(self) -> int:
        return len(self._output_exprs)

    @cached_property
    def period(self) -> int:
        return self.partition.graph.period

    @cached_property
    def output_range(self) -> ValueRange:
        return self.partition.graph.output_range

    @cached_property
    def memory_frames(self) -> int:
        if self.has_scalar_form:
            return self._scalar_graph.memory_frames
        graph, tensors = self.partition.graph, self.partition.tensors
        lags: list[int] = []
        for node in graph.nodes:
            layer = tensors[node.constant].operation if node.op is Op.TENSOR else None
            operand_lags = (
                lags[index] + (layer.memory_length if layer else delay) * graph.nodes[index].period
                for index, delay in node.operands
            )
            lags.append(max(operand_lags, default=0))
        return max(lags[output] for output in graph.outputs)


def _scalarize_graph(graph: TensorGraph, outputs: Sequence[Expr], partition: Partition) -> Graph:
    builder = Builder(graph.source)
    formulas = Lowering(builder, collect_formulas(graph, outputs), partition.mean_ranges)
    for name in filter(graph.layers.__contains__, graph.operations):
        elements = expand_layer(graph, name, graph.scope)
        inputs = {
            expr: operand
            for input_name in graph.layers[name].input_names
            if input_name != BINS
            for exprs in [get_elements(graph.scope, input_name)]
            for expr, operand in zip(exprs, formulas.lower_all(exprs), strict=True)
        }
        operands = Lowering(builder, elements, bindings=inputs).lower_all(elements)
        for placeholder, operand in zip(get_elements(graph.scope, name), operands, strict=True):
            formulas.bind(placeholder, operand)
    return build_graph(builder, formulas.lower_all(outputs))
