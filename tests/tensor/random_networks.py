"""Seeded random int8 layers of every kind, with scales that leave most outputs unsaturated."""

import math

import numpy as np

from kshw import tensor
from kshw.graph.vector import Vector
from kshw.tensor.graph import TensorGraph
from kshw.tensor.quantized import quantize_multiplier
from tests.tensor.random_layers import draw_divisor_of, draw_integer, draw_weights

SOURCE = Vector(6, -128, 127, step=1)


def draw_int8(rng, shape=None):
    return draw_weights(rng, 8, shape)


def draw_clamp(rng):
    return {"low": draw_integer(rng, -128, -60), "high": draw_integer(rng, 60, 127)}


def draw_requantizer(rng, scale, channel_count, rounding=None):
    multiplier, shift = quantize_multiplier(scale * rng.uniform(0.5, 2, channel_count))
    return draw_clamp(rng) | {
        "multiplier": multiplier,
        "shift": shift,
        "output_zero_point": draw_integer(rng, -30, 30),
        "rounding": rounding or str(rng.choice(["single", "double"])),
    }


def draw_geometry(rng, shape, dilations=(1, 1)):
    """Return a kernel size that fits `shape`, strides and padding."""
    size = [
        draw_integer(rng, 1, min(3, (length - 1) // dilation + 1))
        for length, dilation in zip(shape[:2], dilations, strict=True)
    ]
    return size, rng.integers(1, 3, 2), rng.integers(0, np.repeat(size, 2))


def create_conv(rng, name, shape):
    groups, dilations = draw_divisor_of(rng, shape[-1]), rng.integers(1, 3, 2)
    size, strides, padding = draw_geometry(rng, shape, dilations)
    weights = draw_int8(rng, (groups * draw_integer(rng, 1, 2), *size, shape[-1] // groups))
    return tensor.QuantizedConv(
        name,
        weights,
        draw_weights(rng, 13, len(weights)),
        draw_int8(rng),
        strides,
        dilations,
        padding,
        groups,
        **draw_requantizer(rng, 0.004 / math.sqrt(weights[0].size), len(weights)),
    )


def create_dense(rng, name, shape, output_count):
    weights, bias = draw_int8(rng, (output_count, *shape)), draw_weights(rng, 13, output_count)
    requantizer = draw_requantizer(rng, 0.004 / math.sqrt(math.prod(shape)), 1, "single")
    return tensor.QuantizedConv(name, weights, bias, **requantizer)


def create_add(rng, name, shape):
    inputs = [name, f"{name}_other"][: draw_integer(rng, 1, 2)]
    return tensor.QuantizedAdd(
        inputs,
        draw_int8(rng, len(inputs)),
        *quantize_multiplier(rng.uniform(0.1, 0.5, len(inputs))),
        draw_weights(rng, 25, shape[-1]),
        **draw_requantizer(rng, 2**-20, 1),
    )


def create_multiply(rng, name, shape):
    factor = rng.integers(-255, 256, rng.choice([1, shape[-1]]))
    return tensor.QuantizedMultiply(
        name, factor, draw_int8(rng), **draw_requantizer(rng, 0.003, shape[-1])
    )


def create_crop(rng, name, shape):
    start = rng.integers(0, shape)
    stop = rng.integers(start, shape) + 1
    return tensor.Crop(name, start, stop, rng.integers(1, 3, 3))


FACTORIES = {
    "concatenate": lambda rng, name, shape: tensor.Concatenate(
        [name, f"{name}_other"], draw_integer(rng, 0, 2)
    ),
    "crop": create_crop,
    "lookup_table": lambda rng, name, shape: tensor.LookupTable(name, draw_int8(rng, 256)),
    "quantized_add": create_add,
    "quantized_average_pool": lambda rng, name, shape: tensor.QuantizedAveragePool(
        name, *draw_geometry(rng, shape), **draw_clamp(rng)
    ),
    "quantized_conv": create_conv,
    "quantized_max_pool": lambda rng, name, shape: tensor.QuantizedMaxPool(
        name, *draw_geometry(rng, shape), **draw_clamp(rng)
    ),
    "quantized_multiply": create_multiply,
    "reshape": lambda rng, name, shape: tensor.Reshape(name, rng.permutation(shape)),
    "window": lambda rng, name, shape: tensor.Window(
        name, draw_integer(rng, 1, 3), draw_integer(rng, 1, 2), draw_int8(rng)
    ),
}


def create_random_network(kinds, seed):
    """Return a window over `SOURCE`, a reshape, and a chain of layers of these `kinds`."""
    rng = np.random.default_rng(seed)
    height, width = draw_integer(rng, 2, 5), draw_divisor_of(rng, SOURCE.size)
    name = "maps"
    layers = {
        "frames": tensor.Window("s", height, draw_integer(rng, 1, 3), draw_int8(rng)),
        name: tensor.Reshape("frames", (height, width, SOURCE.size // width)),
    }
    for index, kind in enumerate(kinds):
        layer = FACTORIES[kind](rng, name, TensorGraph(SOURCE, layers, {}).shapes[name])
        if len(layer.input_names) > 1:
            layers[f"{name}_other"] = tensor.LookupTable(name, draw_int8(rng, 256))
        name = f"layer{index}"
        layers[name] = layer
    return layers
