"""Seeded random models with int8 layers, which together cover every lowering."""

from dataclasses import replace

import numpy as np

from kshw import tensor
from kshw.graph.vector import Vector
from kshw.model import Model
from kshw.model.classifiers import Argmax
from kshw.tensor.quantized import quantize_multiplier


def make_requantization(rng, scales, **overrides):
    multiplier, shift = quantize_multiplier(scales)
    zero_point = int(rng.integers(-40, 40))
    return {"multiplier": multiplier, "shift": shift, "output_zero_point": zero_point} | overrides


def make_conv(rng, input_name, shape, **options):
    """`shape` is that of the weights. The scales keep most outputs away from saturation."""
    weights = rng.integers(-128, 128, shape)
    scales = rng.uniform(0.3, 1.5, len(weights)) / (74 * np.sqrt(weights[0].size))
    bias, zero_point = rng.integers(-3000, 3000, len(weights)), int(rng.integers(-30, 30))
    return tensor.QuantizedConv(
        input_name, weights, bias, zero_point, **make_requantization(rng, scales, **options)
    )


def make_add(rng, input_names, bias):
    scales = np.append(0.5, rng.uniform(0.1, 0.5, len(input_names) - 1))
    zero_points = rng.integers(-30, 30, len(input_names))
    requantization = make_requantization(rng, rng.uniform(1, 2) / 2**20)
    return tensor.QuantizedAdd(
        input_names, zero_points, *quantize_multiplier(scales), bias, **requantization
    )


def make_model(source, layers, output_count):
    output = list(layers)[-1]
    scores = {f"class{index}": f"{output}[{index}]" for index in range(output_count)}
    return Model(source, Argmax(scores), layers=layers)


def make_streaming_model(rng):
    """Delay lines, a split and concatenation, a lookup table and a moving sum."""
    sigmoid = np.rint(255 / (1 + np.exp(-np.arange(-128, 128) / 20))).astype(int) - 128
    layers = {
        "frames": tensor.Window("s", 5, 3, -7),
        "first": make_conv(rng, "frames", (7, 5, 1, 6)),
        "history": tensor.Window("first", 9, 1, 11),
        "left": tensor.Crop("history", (4, 0, 0), (9, 1, 3)),
        "right": tensor.Crop("history", (0, 0, 3), (9, 1, 7)),
        "short": make_conv(rng, "left", (3, 5, 1, 1), groups=3),
        "long": make_conv(rng, "right", (8, 5, 1, 1), groups=4, dilations=(2, 1)),
        "joined": tensor.Concatenate(["short", "long"], 2),
        "logits": make_conv(rng, "joined", (3, 1, 1, 11), rounding="single"),
        "probabilities": tensor.LookupTable("logits", sigmoid),
        "totals": tensor.MovingSum("probabilities", 3),
    }
    return make_model(Vector(6, -128, 127, 1), layers, 3)


def make_clip_model(rng):
    """A layer at the frame rate, padding, strides, shared buffers, clamping and both poolings."""
    same = {"padding": (1, 1, 1, 1), "groups": 5, "input_zero_point": 9}
    depthwise = [make_conv(rng, name, (5, 3, 3, 1)) for name in ("first", "pointwise")]
    layers = {
        "features": make_conv(rng, "s", (6, 1, 1, 4)),
        "frames": tensor.Window("features", 11, 4),
        "image": tensor.Reshape("frames", (11, 6, 1)),
        "first": make_conv(rng, "image", (5, 4, 3, 1), strides=(2, 1), padding=(1, 2, 1, 1)),
        "depthwise": replace(depthwise[0], **same),
        "pointwise": make_conv(rng, "depthwise", (5, 1, 1, 5), low=-60, high=90),
        "depthwise2": replace(depthwise[1], **same),
        "maxima": tensor.QuantizedMaxPool("depthwise2", (3, 2), (1, 2), (1, 1, 0, 1)),
        "means": tensor.QuantizedAveragePool("maxima", (2, 2), (1, 1), (0, 1, 1, 0)),
        "logits": make_conv(rng, "means", (4, 6, 3, 5), rounding="single"),
    }
    return make_model(Vector(4, -128, 127, 1), layers, 4)


def make_vector_model(rng):
    """A 16-bit input, scales above 1, exact ties, and both kinds of addition."""
    layers = {
        "scaled": tensor.QuantizedMultiply(
            "s", rng.integers(-3, 4, 5), 100, **make_requantization(rng, 1 / 64, rounding="single")
        ),
        "hidden": make_conv(rng, "scaled", (5, 1, 1, 5)),
        "flat": tensor.Reshape("scaled", (1, 1, 5)),
        "residual": make_add(rng, ["hidden", "flat"], [0]),
        "offset": make_add(rng, ["residual"], rng.integers(-(2**23), 2**23, 5)),
        "output": tensor.QuantizedMultiply(
            "offset", [1], 3, **make_requantization(rng, [0.25, 0.5, 1, 2.5, 1e-9])
        ),
    }
    return make_model(Vector(5, -3000, 3000, 1), layers, 5)


def make_large_model(rng):
    """More than 64 KB of weights, and more than 16 KB of activations."""
    layers = {
        "frames": tensor.Window("s", 300, 2),
        "wide": make_conv(rng, "frames", (60, 1, 1, 4)),
        "logits": make_conv(rng, "wide", (4, 300, 1, 60)),
    }
    return make_model(Vector(4, -128, 127, 1), layers, 4)
