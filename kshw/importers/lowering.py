"""Lowers a quantised `Network` to int8 layers of the tensor IR. Variables become windows."""

import math
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from kshw import tensor
from kshw.errors import InputError
from kshw.golden.network import NetworkEvaluator
from kshw.graph.vector import Vector
from kshw.importers.network import (
    Convolution,
    Dense,
    FloatArray,
    Input,
    Network,
    Node,
    Pooling,
    Quantization,
    References,
    Variable,
    Window,
    list_sources,
)
from kshw.importers.views import LayerList
from kshw.tensor.graph import BINS, TensorGraph
from kshw.tensor.operation import IntArray, prefix_errors
from kshw.tensor.ops.quantized_add import GUARD_BITS
from kshw.tensor.quantized import INT8, INT32, quantize_multiplier

MAX_HISTORY = 1024
"""The limit on the age of a variable's contents, in inferences."""


class Lowering:
    """The layers read one window of `frame_count` input frames, (frames, 1, features).

    A streaming network, which has variables, must run once every `input.shape[0]` frames.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        live = {index: network.nodes[index] for index in network.list_live_nodes()}
        self.input_index = network.find_input()
        self.input = network.nodes[self.input_index]
        # An element of the previous inference has its index lowered by the size of its node.
        self._operands = {
            index: [self._resolve_variables(references) for references in node.inputs]
            for index, node in live.items()
            if not isinstance(node, Variable | Input)
        }
        self._logits = self._resolve_variables(network.output.logits.reshape(1, 1, -1))
        self._first_indices = dict.fromkeys(live, 0)
        for references in (self._logits, *(r for each in self._operands.values() for r in each)):
            for source in list_sources(references):
                first = references["index"][references["node"] == source].min()
                self._first_indices[source] = min(self._first_indices[source], int(first))
        length, _, feature_count = self.input.shape
        self.frame_count = length - self._first_indices[self.input_index] // feature_count

    def build_layers(self, window_name: str) -> tuple[dict[str, tensor.Operation], str]:
        """Return the layers that follow the input window, and the name of the logits."""
        layers = LayerList(window_name, (self.frame_count, *self.input.shape[1:]))
        layer_indices = {self.input_index: 0}

        def add_view(references: References) -> str:
            result = references.copy()
            for source in list_sources(references):
                is_selected, index = references["node"] == source, layer_indices[source]
                node = self.network.nodes[source]
                size = math.prod(node.shape)
                if index and references["index"][is_selected].min() < 0:
                    length = 1 - self._first_indices[source] // size
                    zero_point = get_quantization(node).zero_point
                    index = layers.add_layer(
                        tensor.Window(layers.names[index], length, initial_value=zero_point)
                    )
                result["node"][is_selected] = index
                result["index"][is_selected] += math.prod(layers.shapes[index]) - size
            return layers.add_view(result)

        for index in self._sort_nodes():
            node = self.network.nodes[index]
            with prefix_errors(node.name):
                names = list(map(add_view, self._operands[index]))
                layer_indices[index] = layers.add_layer(self._create_layer(node, names))
        return layers.layers, add_view(self._logits)

    def _sort_nodes(self) -> list[int]:
        dependencies = {index: list_sources(*each) for index, each in self._operands.items()}
        try:
            order = list(TopologicalSorter(dependencies).static_order())
        except CycleError:
            raise InputError("recurrent networks are not supported") from None
        return [index for index in order if index in dependencies]

    def _resolve_variables(self, references: References) -> References:
        """Replace references to variables by references to earlier values of their sources."""
        if (references["node"] < 0).any():
            raise InputError("padding is supported only before a convolution or average pooling")
        nodes, result = self.network.nodes, references.copy()
        ages = np.zeros(result.shape, int)
        while variables := [
            (index, node)
            for index in list_sources(result)
            if isinstance(node := nodes[index], Variable)
        ]:
            index, variable = variables[0]
            if variable.update is None or ages.max() > MAX_HISTORY:
                raise InputError(f"a variable must be a delay of at most {MAX_HISTORY} inferences")
            if self.network.get_quantization(variable.update) != variable.quantization:
                raise InputError("a variable must have the quantization of its assigned value")
            is_selected = result["node"] == index
            result[is_selected] = variable.update.ravel()[result["index"][is_selected]]
            ages += is_selected
        for index in list_sources(result):
            result["index"] -= (result["node"] == index) * ages * math.prod(nodes[index].shape)
        return result

    def _create_layer(self, node: Node, names: list[str]) -> tensor.Operation:
        output = get_quantization(node)
        inputs = [get_quantization(self.network.get_source(each)) for each in node.inputs]
        fields: dict[str, Any] = dict(zip(("low", "high"), _quantize_bounds(node), strict=True))
        if isinstance(node, Pooling):
            is_max = node.function == "max"
            pool_type = tensor.QuantizedMaxPool if is_max else tensor.QuantizedAveragePool
            window = node.window
            return pool_type(
                names[0], window.size, window.strides, _flatten_padding(window), **fields
            )
        fields["output_zero_point"] = output.zero_point
        fields["rounding"] = "single" if isinstance(node, Dense) else self.network.rounding
        if isinstance(node, Convolution):
            return _create_convolution(node, names[0], inputs[0], fields)
        scales = np.array([each.scale for each in inputs])
        common_scale = 2 * scales.max()
        multiplier, shift = quantize_multiplier(common_scale / (2**GUARD_BITS * output.scale))
        return tensor.QuantizedAdd(
            names,
            np.array([each.zero_point for each in inputs]),
            *quantize_multiplier(scales / common_scale),
            np.zeros(1, int),
            multiplier=multiplier,
            shift=shift,
            **fields,
        )


def compute_logits(network: Network, inputs: FloatArray) -> IntArray:
    """The int8 logits for consecutive real `inputs`, of shape (inferences, input size)."""
    lowering = Lowering(network)
    length, _, feature_count = network.input.shape
    scale, zero_point = get_quantization(network.input)
    layers = {"input": tensor.Window(BINS, lowering.frame_count, length, zero_point)}
    source = Vector(feature_count, *INT8, step=1)
    graph = TensorGraph(source, layers | lowering.build_layers("input")[0], {})
    assert graph.network
    frames = source.quantise(np.rint(inputs / scale) + zero_point).reshape(-1, feature_count)
    return NetworkEvaluator(graph.network).push(frames).reshape(len(inputs), -1)


def get_quantization(node: Node) -> Quantization:
    if node.quantization is None:
        raise InputError("it is in floating point; quantise it with --calibration DATA")
    return node.quantization


def _create_convolution(
    node: Convolution, name: str, quantization: Quantization, fields: dict[str, Any]
) -> tensor.Operation:
    scales = node.weight_scales
    if scales is None:
        # The second term keeps the bias of a channel with negligible weights within 24 bits.
        scales = np.maximum(
            abs(node.weights).max(axis=(1, 2, 3)) / INT8.high,
            abs(node.bias) / quantization.scale / 2**23,
        )
        scales[scales == 0] = 1e-9
    if not (scales > 0).all():
        raise InputError("its weight scales must be positive")
    weights = _round_to_int32(node.weights / scales[:, None, None, None])
    bias = _round_to_int32(node.bias / (quantization.scale * scales))
    ratios = quantization.scale * scales / get_quantization(node).scale
    fixed_point = node.fixed_point or quantize_multiplier(ratios if np.ptp(ratios) else ratios[0])
    fields = fields | dict(zip(("multiplier", "shift"), fixed_point, strict=True))
    fields["input_zero_point"] = quantization.zero_point
    window, group_count = node.window, node.inputs[0].shape[2] // weights.shape[3]
    if window == Window() and weights.size == group_count and not bias.any():
        return tensor.QuantizedMultiply(name, weights.ravel(), **fields)
    return tensor.QuantizedConv(
        name,
        weights,
        bias,
        strides=window.strides,
        dilations=window.dilations,
        padding=_flatten_padding(window),
        groups=group_count,
        **fields,
    )


def _round_to_int32(values: Any) -> IntArray:
    if not abs(values).max() <= INT32.high:
        raise InputError(f"a quantised parameter exceeds 32 bits: {abs(values).max():g}")
    return np.rint(values).astype(np.int64)


def _flatten_padding(window: Window) -> tuple[int, ...]:
    return (*window.padding[0], *window.padding[1])


def _quantize_bounds(node: Node) -> list[int]:
    """As LiteRT does it: a float32 division, and halves rounded away from zero."""
    scale, zero_point = get_quantization(node)
    steps = np.clip(node.bounds, -512 * scale, 512 * scale).astype(np.float32) / np.float32(scale)
    return (
        np.clip(np.trunc(steps + np.copysign(0.5, steps)) + zero_point, *INT8).astype(int).tolist()
    )
