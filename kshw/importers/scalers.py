"""Moves a network's leading scaler before the rounding to int8.

Features with different ranges would lose precision if they shared one scale before being scaled.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from kshw.importers.network import (
    UNBOUNDED,
    Convolution,
    FloatArray,
    Input,
    Network,
    References,
    Window,
    list_sources,
)
from kshw.tensor import QuantizedConv
from kshw.tensor.operation import IntArray
from kshw.tensor.quantized import quantize_multiplier


@dataclass(frozen=True, eq=False)
class InputMap:
    """Element k of the network's input is `vector[order[k]] * gains[k] + offsets[k]`."""

    order: IntArray
    gains: FloatArray
    offsets: FloatArray

    def map_vectors(self, vectors: FloatArray) -> FloatArray:
        return vectors[:, self.order] * self.gains + self.offsets


def extract_input_map(network: Network) -> InputMap:
    """Remove any leading transposition and scaler from a `network` that takes vectors."""
    size = math.prod(network.input.shape)
    identity = InputMap(np.arange(size), np.ones(size), np.zeros(size))
    if scaler := _find_scaler(network):
        outer = _remove_scaler(network, scaler)
        inner = extract_input_map(network)
        return InputMap(
            outer.order[inner.order],
            outer.gains[inner.order] * inner.gains,
            outer.offsets[inner.order] * inner.gains + inner.offsets,
        )
    for _, references in _list_input_readers(network):
        if _covers_input(network, references):
            order = references["index"].flatten().astype(np.int64)
            network.permute_node(network.find_input(), order)
            return replace(identity, order=order)
    return identity


def extract_feature_scaler(network: Network) -> InputMap | None:
    """Remove a leading scaler that has one positive gain per feature, the same in every frame."""
    scaler, frames = _find_scaler(network), network.get_references(network.find_input())
    if scaler and np.array_equal(scaler.inputs[0], frames) and scaler.weights.min() > 0:
        return _remove_scaler(network, scaler)
    return None


def fold_feature_scaler(layer: QuantizedConv, scaler: InputMap, scale: float) -> QuantizedConv:
    """Apply `scaler` in `layer`, which computes features whose int8 step is `scale`."""
    count = len(layer.weights)
    ratios = np.ldexp(layer.multiplier.astype(float), -layer.shift) * scaler.gains[:count]
    multiplier, shift = quantize_multiplier(ratios)
    bias = layer.bias + np.rint(scaler.offsets[:count] / (scale * ratios)).astype(np.int64)
    return replace(layer, bias=bias, multiplier=multiplier, shift=shift)


def _list_input_readers(network: Network) -> list[tuple[int, References]]:
    """Each node that reads the input, by index, with that operand."""
    input_index = network.find_input()
    return [
        (index, references)
        for index in network.list_live_nodes()
        for references in network.nodes[index].inputs
        if input_index in list_sources(references)
    ]


def _covers_input(network: Network, references: References) -> bool:
    elements = network.get_references(network.find_input())
    return np.array_equal(np.sort(references, axis=None), elements.ravel())


def _find_scaler(network: Network) -> Convolution | None:
    """The only reader of a floating-point input, if it is an element-wise affine function."""
    readers = _list_input_readers(network)
    if len(readers) != 1 or network.input.quantization:
        return None
    node, references = network.nodes[readers[0][0]], readers[0][1]
    if (
        isinstance(node, Convolution)
        and (node.window, node.bounds) == (Window(), UNBOUNDED)
        and node.weights.size == references.shape[2] == node.shape[2]
        and _covers_input(network, references)
    ):
        return node
    return None


def _remove_scaler(network: Network, scaler: Convolution) -> InputMap:
    """The result of `scaler` becomes the input."""
    order = scaler.inputs[0]["index"].flatten().astype(np.int64)
    node = Input(shape=network.input.shape, quantization=scaler.quantization)
    network.nodes[network.nodes.index(scaler)] = node
    gains, offsets = (np.resize(values, len(order)) for values in (scaler.weights, scaler.bias))
    return InputMap(order, gains, offsets)
