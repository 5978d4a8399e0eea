"""The size of a layered model before it has weights, without its scalar graph."""

from collections.abc import Mapping, Sequence

from kshw.compiler.processor.compiler import compile_partition
from kshw.compiler.processor.program import Program
from kshw.graph.vector import Source
from kshw.tensor.graph import TensorGraph, TensorType, get_elements
from kshw.tensor.operation import Operation
from kshw.tensor.passes.partition import Partition, partition_graph


def estimate_program(
    source: Source,
    layers: Mapping[str, Operation],
    define: Mapping[str, str | Sequence[str]] = {},
) -> Program:
    """Return the program of an argmax model whose scores are the elements of the last layer.

    Its `model_bytes` and `state_words` hold for any weights and biases within the layers' declared
    widths, and any threshold below 2048 LSB in magnitude. So does `cycles`, for the same
    `config.has_multiplier`. Only the word and accumulator widths depend on the values.
    """
    return compile_partition(_partition_layers(source, layers, define))


def infer_types(
    source: Source,
    layers: Mapping[str, Operation],
    define: Mapping[str, str | Sequence[str]] = {},
) -> dict[str, TensorType]:
    """Return the shape, period, range and scale of each layer and of each layer's inputs."""
    return _partition_layers(source, layers, define).types


def _partition_layers(
    source: Source, layers: Mapping[str, Operation], define: Mapping[str, str | Sequence[str]]
) -> Partition:
    graph = TensorGraph(source, layers, define)
    scores = get_elements(graph.scope, next(reversed(list(layers))))
    return partition_graph(graph, [score - source.step for score in scores])
