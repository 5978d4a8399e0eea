"""The suite that every int8 operation passes: a scalar definition == blocks == the model file."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from kshw import tensor
from kshw.errors import InputError
from kshw.golden.evaluator import Evaluator
from kshw.graph.vector import Vector
from kshw.model import Argmax, Model, format_model, parse_model
from kshw.tensor.graph import TensorGraph, get_elements
from kshw.tensor.passes.scalarize import LayeredGraph
from kshw.tensor.quantized import QuantizedOperation, quantize_multiplier, rescale
from tests.tensor.random_networks import (
    FACTORIES,
    SOURCE,
    create_dense,
    create_random_network,
    draw_int8,
)


def round_half_away(value):
    return int(math.copysign(math.floor(abs(value) + Fraction(1, 2)), value))


def rescale_scalar(value, multiplier, shift, rounding):
    product, shift = int(value) * int(multiplier), int(shift)
    if rounding == "single":
        return round_half_away(Fraction(product, 2**shift))
    first_shift = min(shift, 31)
    high_word = math.floor(Fraction(product, 2**first_shift) + Fraction(1, 2))
    return round_half_away(Fraction(high_word, 2 ** (shift - first_shift)))


def get_channel_value(values, channel):
    return values[channel % len(values)]


def list_taps(layer, maps, row, column):
    """Return the kernel index and the channel vector of each tap that is not padding."""
    size, strides, (top, _, left, _), dilations = layer.geometry
    return [
        ((i, j), maps[y, x])
        for i, j in np.ndindex(*size)
        if 0 <= (y := row * strides[0] - top + i * dilations[0]) < maps.shape[0]
        and 0 <= (x := column * strides[1] - left + j * dilations[1]) < maps.shape[1]
    ]


def compute_element(layer, inputs, index):
    """One output element, by the definition in the operation's docstring."""
    maps, (row, column, channel) = inputs[0], index
    match layer:
        case tensor.Reshape():
            return maps.flat[np.ravel_multi_index(index, layer.shape)]
        case tensor.Crop():
            return maps[*(np.multiply(index, layer.strides) + layer.start)]
        case tensor.Concatenate():
            return np.concatenate(inputs, layer.axis)[index]
        case tensor.LookupTable():
            return layer.table[maps[index] + 128]
        case tensor.QuantizedMaxPool() | tensor.QuantizedAveragePool():
            values = [int(vector[channel]) for _, vector in list_taps(layer, maps, row, column)]
            mean = round_half_away(Fraction(sum(values), len(values)))
            value = max(values) if isinstance(layer, tensor.QuantizedMaxPool) else mean
            return np.clip(value, layer.low, layer.high)
        case tensor.QuantizedMultiply():
            factor = get_channel_value(layer.factor, channel)
            total = (maps[index] - layer.input_zero_point) * factor
        case tensor.QuantizedAdd():
            parameters = layer.input_zero_points, layer.input_multipliers, layer.input_shifts
            total = get_channel_value(layer.bias, channel) + sum(
                rescale_scalar((each[index] - zero) * 2**20, multiplier, shift, layer.rounding)
                for each, zero, multiplier, shift in zip(inputs, *parameters, strict=True)
            )
        case tensor.QuantizedConv():
            group = channel // (len(layer.weights) // layer.groups)
            total = layer.bias[channel] + sum(
                layer.weights[channel][tap]
                @ (np.split(vector, layer.groups)[group] - layer.input_zero_point)
                for tap, vector in list_taps(layer, maps, row, column)
            )
    multiplier, shift = (get_channel_value(x, channel) for x in (layer.multiplier, layer.shift))
    value = rescale_scalar(total, multiplier, shift, layer.rounding) + layer.output_zero_point
    return np.clip(value, layer.low, layer.high)


def compute_stream(layers, frames):
    shapes = TensorGraph(SOURCE, layers, {}).shapes
    streams = {"s": list(frames[:, None, None])}
    for name, layer in layers.items():
        inputs = [streams[each] for each in layer.input_names]
        if isinstance(layer, tensor.Window):
            padded = [np.full_like(inputs[0][0], layer.initial_value)] * layer.size + inputs[0]
            stops = range(layer.size + layer.stride, len(padded) + 1, layer.stride)
            streams[name] = [np.concatenate(padded[stop - layer.size : stop]) for stop in stops]
            continue
        streams[name] = [
            np.reshape(
                [compute_element(layer, step, index) for index in np.ndindex(shapes[name])],
                shapes[name],
            )
            for step in zip(*inputs, strict=True)
        ]
    return np.reshape(streams[name], (len(streams[name]), -1))


def create_model(layers, source=SOURCE, define=None, score=None):
    scores = {"any": score or f"{list(layers)[-1]}[0]"}
    return Model(source, Argmax(scores), define or {}, layers=layers)


def assert_golden_model_matches_definition(layers, seed):
    model = create_model(layers)
    loaded = parse_model(format_model(model))
    assert loaded == model
    graph = loaded.tensor_graph
    evaluator = Evaluator(LayeredGraph(graph, get_elements(graph.scope, list(layers)[-1])))
    frames = draw_int8(np.random.default_rng(seed), (3 * model.graph.period + 1, SOURCE.size))
    expected = compute_stream(layers, frames)
    np.testing.assert_array_equal(evaluator.push(frames), expected)
    evaluator.reset()
    blocks = [evaluator.push(block) for block in np.split(frames, [1, 1, 2, 6])]
    np.testing.assert_array_equal(np.concatenate(blocks), expected)


def test_every_quantized_operation_has_a_test_factory():
    exported = [getattr(tensor, name) for name in tensor.__all__]
    kinds = {each.kind for each in exported if issubclass(each, QuantizedOperation)}
    assert kinds | {"concatenate"} == set(FACTORIES)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", FACTORIES)
def test_operation_matches_definition(kind, seed):
    assert_golden_model_matches_definition(create_random_network([kind], seed), seed)


@pytest.mark.parametrize("seed", range(20))
def test_layer_chain_matches_definition(seed):
    kinds = ["quantized_conv", *np.random.default_rng(seed).choice(list(FACTORIES), 2)]
    assert_golden_model_matches_definition(create_random_network(kinds, seed), seed)


@pytest.mark.parametrize("rounding", ["single", "double"])
@pytest.mark.parametrize("scale", [2**-32, 0.0123, 0.125, 0.25, 0.5, 0.75, 1 - 2**-40, 1.5, 300])
def test_rescale_rounds_ties_and_extremes(scale, rounding):
    multiplier, shift = quantize_multiplier(scale)
    assert multiplier[0] / 2 ** int(shift[0]) == pytest.approx(scale, rel=2**-31)
    values = np.array([*range(-40, 41), -(2**31), 2**31 - 1])
    expected = [rescale_scalar(value, multiplier[0], shift[0], rounding) for value in values]
    assert rescale(values, multiplier, shift, rounding).tolist() == expected


def test_convolution_is_exact_beyond_float32_precision():
    weights = np.full((1, 1, 1, 4001), 127)
    bias = [-127 * 127 * 4001]
    layer = tensor.QuantizedConv("s", weights, bias, multiplier=[2**30], shift=[30])
    assert layer.evaluate([np.full((1, 4001), 127)]).item() == 0


def test_formulas_and_layers_surround_a_network():
    layers = {
        "delayed": tensor.Window("clipped", 3, 2, initial_value=5),
        "oldest": tensor.Crop("delayed", (0, 0, 0), (1, 1, 2)),
        "total": tensor.MovingSum("oldest", 2),
    }
    define = {"clipped": ["max(s[0], 0)", "delay(1, s[1])"]}
    model = create_model(layers, define=define, score="total[1] - delay(1, total[0])")
    assert (model.graph.period, model.graph.memory_frames) == (2, 7)
    frames = draw_int8(np.random.default_rng(0), (3000, SOURCE.size))
    first = np.r_[-128, -128, -128, 5, frames[1:-2:2, 0].clip(0)]
    second = np.r_[-128, 5, frames[:-3:2, 1]]
    expected = second[1:] + second[:-1] - first[2:-1] - first[1:-2]
    np.testing.assert_array_equal(Evaluator(model.graph).push(frames)[:, 0], expected)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"x": tensor.Reshape("s", (1, 1, 5))}, "layers.x: shape .* 6 elements"),
        ({"x": tensor.Crop("s", (0, 0, 3), (1, 1, 7))}, "non-empty part"),
        ({"x": tensor.QuantizedMaxPool("s", (2, 1))}, "kernel spans 2 x 1"),
        ({"x": tensor.Window("s", 2), "y": tensor.Conv2d("x", [[[[1]]]], [0], 1)}, "1 or 2 axes"),
        ({"x": tensor.Window("s", 2), "y": tensor.Window("s", 3)}, "one output, got x, y"),
        ({"x": tensor.MovingSum("s", 2), "y": tensor.Window("x", 3)}, r"'x' must be in \[-128"),
        (
            {
                "x": tensor.Window("s", 1, 2),
                "y": tensor.Window("s", 1),
                "z": tensor.Concatenate(["x", "y"]),
            },
            "same period",
        ),
        (
            {"x": tensor.Window("s", 1000), "y": tensor.Window("x", 1000)},
            "output elements; the limit is",
        ),
    ],
)
def test_invalid_network_is_rejected(layers, message):
    with pytest.raises(InputError, match=message):
        create_model(layers)


def test_accumulator_overflow_is_rejected():
    layer = create_dense(np.random.default_rng(0), "s", (1, 1, 6), 1)
    with pytest.raises(InputError, match="exceeds 32 bits"):
        replace(layer, bias=[2**31 - 1])


def test_weights_take_under_one_and_a_half_bytes_each():
    layers = {"x": create_dense(np.random.default_rng(0), "s", (1, 1, 2000), 100)}
    model = create_model(layers, Vector(2000, -128, 127, 1))
    text = format_model(model)
    assert len(text) < 1.5 * 200_000
    assert parse_model(text.replace("\n", "\r\n")) == model


@pytest.mark.parametrize(
    ("original", "damaged", "message"),
    [
        ("AQID", "AQIE", "layers.x: weights: base64 has the CRC-32 .* damaged"),
        ("AQID", "", "holds 3 bytes, but shape .* requires 6"),
        ("AQID", "AQ?D", "not valid Base64"),
        ("AQID", "AQ\u00e9D", "not valid Base64"),
        ("shape = [1, 1, 1, 6]", "shape = [-1, 1, 1, -6]", "4 positive integers"),
        ("crc32", "checksum", "unknown key"),
        ("shift = [", "shift = [31, ", "shift has 2 values"),
        ('"single"', '"up"', "rounding must be double or single"),
    ],
)
def test_damaged_file_is_rejected(original, damaged, message):
    layer = create_dense(np.random.default_rng(0), "s", (1, 1, 6), 1)
    layer = replace(layer, weights=np.arange(1, 7).reshape(1, 1, 1, 6))
    text = format_model(create_model({"x": layer}))
    with pytest.raises(InputError, match=message):
        parse_model(text.replace(original, damaged))
