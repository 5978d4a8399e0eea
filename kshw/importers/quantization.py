"""Post-training quantisation: int8 ranges from the floating-point activations on examples."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.cluster.hierarchy import DisjointSet

from kshw.errors import InputError
from kshw.importers.network import (
    Convolution,
    FloatArray,
    Network,
    Node,
    Pooling,
    Quantization,
    References,
    Sum,
    Window,
    list_sources,
)
from kshw.tensor.quantized import INT8

BATCH_VALUES = 1 << 21
"""About how many activations one batch of examples produces."""


def calibrate_network(network: Network, inputs: FloatArray) -> FloatArray:
    """Set the quantization of each floating-point node to cover its values for `inputs`.

    `inputs` has the shape (examples, input size). Returns the logits before quantisation.
    """
    nodes = {index: network.nodes[index] for index in network.list_live_nodes()}
    if network.has_variables:
        raise InputError("a floating-point network with variables is not supported")
    input_index = network.find_input()
    batch_size = max(BATCH_VALUES // sum(int(np.prod(n.shape)) for n in nodes.values()), 1)
    extremes, logits = {index: [0.0] for index in nodes}, []
    for start in range(0, len(inputs), batch_size):
        values = {input_index: inputs[start : start + batch_size]}
        for index, node in nodes.items():
            if index != input_index:
                operands = [_gather_values(values, each) for each in node.inputs]
                result = _evaluate_node(node, operands).clip(*node.bounds)
                values[index] = result.reshape(len(result), -1)
            extremes[index] += [values[index].min(), values[index].max()]
        logits.append(_gather_values(values, network.output.logits.ravel()))
    for group in _group_nodes(network, nodes):
        fixed = [nodes[index].quantization for index in group if nodes[index].quantization]
        group_extremes = np.concatenate([extremes[index] for index in group])
        quantization = fixed[0] if fixed else _choose_quantization(group_extremes)
        for index in group:
            nodes[index].quantization = nodes[index].quantization or quantization
    return np.concatenate(logits)


def _choose_quantization(values: FloatArray) -> Quantization:
    """`values` include 0, which is represented exactly."""
    if not np.isfinite(values).all():
        raise InputError("its activations on the calibration data are not finite")
    scale = float(np.ptp(values)) / (INT8.high - INT8.low) or 1.0
    return Quantization(scale, INT8.low - round(values.min() / scale))


def _group_nodes(network: Network, nodes: dict[int, Node]) -> list[set[int]]:
    """Nodes that are concatenated share a quantization, and so do a pooling and its input."""
    groups = DisjointSet(nodes)
    members = [list_sources(network.output.logits)]
    for index, node in nodes.items():
        members += [
            list_sources(each) + [index] * isinstance(node, Pooling) for each in node.inputs
        ]
    for first, *others in members:
        for other in others:
            groups.merge(first, other)
    return groups.subsets()


def _gather_values(values: dict[int, FloatArray], references: References) -> FloatArray:
    result = np.zeros((len(next(iter(values.values()))), *references.shape))
    for source in list_sources(references):
        is_selected = references["node"] == source
        result[:, is_selected] = values[source][:, references["index"][is_selected]]
    return result


def _evaluate_node(node: Node, operands: list[FloatArray]) -> FloatArray:
    match node:
        case Sum():
            return operands[0] + operands[1]
        case Pooling():
            patches, axes = _extract_patches(operands[0], node.window, np.nan), (-2, -1)
            return np.nanmax(patches, axes) if node.function == "max" else np.nanmean(patches, axes)
        case Convolution():
            patches = _extract_patches(operands[0], node.window, 0.0)
            grouped = patches.reshape(
                *patches.shape[:3], -1, node.weights.shape[3], *node.window.size
            )
            kernels = node.weights.reshape(grouped.shape[3], -1, *node.weights.shape[1:])
            sums = np.einsum("ntbgcij,goijc->ntbgo", grouped, kernels, optimize=True)
            return sums.reshape(-1, *node.shape) + node.bias
    raise TypeError(node)


def _extract_patches(maps: FloatArray, window: Window, fill: float) -> FloatArray:
    """Return the shape (examples, time, band, channel, *window.size)."""
    padded = np.pad(maps, ((0, 0), *window.padding, (0, 0)), constant_values=fill)
    steps = (1, *window.strides, 1, *window.dilations)
    patches = sliding_window_view(padded, tuple(window.spans), (1, 2))
    return patches[tuple(slice(None, None, step) for step in steps)]
