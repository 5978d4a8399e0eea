"""Expansion of layers into KS expressions, for analysis and for the scalar graph."""

import numpy as np

from kshw.algebra.expr import Expr, delay, every
from kshw.algebra.parser import Scope
from kshw.tensor.graph import TensorGraph, get_elements
from kshw.tensor.operation import prefix_errors


def expand_graph(graph: TensorGraph) -> Scope:
    """Return a scope in which every layer is a list of expressions over the bins."""
    return graph.build_scope(lambda name, scope: expand_layer(graph, name, scope))


def expand_layer(graph: TensorGraph, name: str, scope: Scope) -> tuple[Expr, ...]:
    """Return the elements of the layer `name`, over its inputs' expressions in `scope`."""
    layer = graph.layers[name]
    with prefix_errors(f"layers.{name}"):
        windows = [
            np.array(
                [delay(lag, get_elements(scope, input_name)) for lag in layer.buffered_delays],
                object,
            ).reshape(-1, *graph.shapes[input_name])
            for input_name in layer.input_names
        ]
        elements = layer.build_expressions(windows, graph.source.step)
        stride = layer.time_stride
        return tuple(every(stride, element) if stride > 1 else element for element in elements)
