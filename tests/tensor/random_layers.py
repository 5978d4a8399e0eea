"""Seeded random layers of every kind, and a stream-level harness for their integer reference."""

import numpy as np

from kshw import tensor
from kshw.graph.vector import Vector
from kshw.tensor.graph import TensorGraph, get_elements
from kshw.tensor.passes.scalarize import LayeredGraph


def draw_integer(rng, low, high):
    return int(rng.integers(low, high + 1))


def draw_weights(rng, bit_width, shape):
    return rng.integers(-(1 << bit_width - 1), 1 << bit_width - 1, shape)


def draw_divisor_of(rng, number):
    return int(rng.choice([k for k in range(1, number + 1) if number % k == 0]))


def create_conv1d(rng, name, shape):
    size = int(np.prod(shape))
    bit_width = draw_integer(rng, 2, 8)
    bias_bits = int(rng.choice([12, 20]))
    groups = draw_divisor_of(rng, size) if size < 13 and rng.random() < 0.5 else 1
    outputs = groups * draw_integer(rng, 1, 6 if groups == 1 else 2)
    return tensor.Conv1d(
        name,
        draw_weights(rng, bit_width, (outputs, draw_integer(rng, 1, 4), size // groups)),
        draw_weights(rng, bias_bits - 1, outputs),
        bit_width,
        stride=draw_integer(rng, 1, 3),
        dilation=draw_integer(rng, 1, 3),
        groups=groups,
        divisor=1 << draw_integer(rng, 0, 4),
        bias_bits=bias_bits,
    )


def create_conv2d(rng, name, shape):
    channel_count, band_count = (1, *shape)[-2:]
    groups, magnitude = draw_divisor_of(rng, channel_count), int(rng.choice([1, 3, 4, 5, 41, 128]))
    kernel_bands = draw_integer(rng, 1, min(3, band_count))
    outputs = groups * draw_integer(rng, 1, 2)
    weight_shape = (outputs, channel_count // groups, draw_integer(rng, 1, 3), kernel_bands)
    weights = rng.integers(-magnitude, magnitude + 1, weight_shape)
    weights *= rng.random(weight_shape) < 0.7
    return tensor.Conv2d(
        name,
        weights,
        draw_weights(rng, 12, outputs),
        magnitude,
        max_nonzero=max(np.count_nonzero(weights), 1) if rng.random() < 0.5 else None,
        stride=draw_integer(rng, 1, 2),
        dilation=draw_integer(rng, 1, 2),
        band_stride=draw_integer(rng, 1, 3),
        band_dilation=draw_integer(rng, 1, 2 if band_count >= 2 * kernel_bands else 1),
        groups=groups,
    )


def create_dense(rng, name, shape):
    outputs, bit_width = draw_integer(rng, 1, 5), draw_integer(rng, 2, 10)
    weights = draw_weights(rng, bit_width, (outputs, np.prod(shape)))
    bias = draw_weights(rng, 11, outputs)
    return tensor.Dense(name, weights, bias, bit_width, divisor=1 << draw_integer(rng, 0, 3))


def create_filter_bank(rng, name, shape):
    size = int(np.prod(shape))
    width = draw_integer(rng, 1, min(3, size))
    regular = [(start, start + width) for start in range(0, size - width + 1, width)][:5]
    irregular = [
        (start, draw_integer(rng, start + 1, size)) for start in rng.integers(size, size=3)
    ]
    return tensor.FilterBank(name, regular + irregular)


def create_band_max_pool(rng, name, shape):
    size = draw_integer(rng, 1, min(6, shape[-1]))
    return tensor.BandMaxPool(name, size, size if rng.random() < 0.5 else draw_integer(rng, 1, 5))


def create_requantize(rng, name, shape):
    low, high = sorted(draw_weights(rng, draw_integer(rng, 4, 12), 2))
    bounds = [None if rng.random() < 0.25 else bound for bound in (low, high)]
    return tensor.Requantize(name, 1 << draw_integer(rng, 0, 5), *bounds)


def create_slice(rng, name, shape):
    start = draw_integer(rng, 0, shape[0] - 1)
    return tensor.Slice(name, start, draw_integer(rng, start + 1, shape[0]))


FACTORIES = {
    "add": lambda rng, name, shape: tensor.Add(
        [name, *[f"{name}_other"] * draw_integer(rng, 1, 2)]
    ),
    "band_max_pool": create_band_max_pool,
    "concatenate": lambda rng, name, shape: tensor.Concatenate([name, f"{name}_other", name]),
    "conv1d": create_conv1d,
    "conv2d": create_conv2d,
    "dense": create_dense,
    "filter_bank": create_filter_bank,
    "moving_sum": lambda rng, name, shape: tensor.MovingSum(name, draw_integer(rng, 1, 5)),
    "peak_normalize": lambda rng, name, shape: tensor.PeakNormalize(
        name, draw_integer(rng, 1, 6), draw_integer(rng, 50, 400), draw_integer(rng, -40, 40)
    ),
    "requantize": create_requantize,
    "slice": create_slice,
    "time_max_pool": lambda rng, name, shape: tensor.TimeMaxPool(
        name, draw_integer(rng, 1, 4), draw_integer(rng, 1, 3)
    ),
}
SOURCE = Vector(12, -300, 200, step=1)


def create_random_layers(kinds, seed):
    """Return a chain of layers of these `kinds`. It reads the bins or a convolution of them."""
    rng = np.random.default_rng(seed)
    layers, name = {}, "s"
    if seed % 3:
        weights = rng.integers(-1, 2, (2 * draw_integer(rng, 1, 2), 1, 2, 2))
        name = "stem"
        layers[name] = tensor.Conv2d("s", weights, np.arange(len(weights)), 1, stride=seed % 3)
    for index, kind in enumerate(kinds):
        layer = FACTORIES[kind](rng, name, TensorGraph(SOURCE, layers, {}).shapes[name])
        if len(layer.input_names) > 1:
            layers[f"{name}_other"] = tensor.TimeMaxPool(name, 2)
        name = f"layer{index}"
        layers[name] = layer
    return layers


def lower_last_layer(layers, define=None):
    """Return the scalar graph whose outputs are the elements of the last layer."""
    graph = TensorGraph(SOURCE, layers, define or {})
    return LayeredGraph(graph, get_elements(graph.scope, list(layers)[-1]))


def evaluate_layers(layers, frames):
    """Return each layer's output stream, of shape (updates, *shape), by `Operation.evaluate`."""
    streams = {"s": frames}
    initial_values = {"s": np.full(SOURCE.size, SOURCE.value_range.low)}

    def evaluate_at(layer, time):
        times = time - np.array(layer.delays)
        return layer.evaluate(
            [
                np.array([streams[name][t] if t >= 0 else initial_values[name] for t in times])
                for name in layer.input_names
            ]
        )

    for name, layer in layers.items():
        times = range(layer.time_stride - 1, len(streams[layer.input_names[0]]), layer.time_stride)
        streams[name] = np.array([evaluate_at(layer, time) for time in times])
        initial_values[name] = evaluate_at(layer, -1)
    return streams
