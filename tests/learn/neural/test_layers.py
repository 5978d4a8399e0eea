"""Each differentiable layer against its operation's integer reference."""

import jax
import numpy as np
import pytest

from kshw.learn.neural.layers import apply_layer
from tests.expressions import make_random_frames
from tests.tensor.random_layers import FACTORIES, SOURCE, create_random_layers, evaluate_layers

FIXED_KINDS = {"filter_bank", "peak_normalize"}
WARMUP_STEPS = 12
"""Longer than any layer's window, so that circular time makes no difference."""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", sorted(set(FACTORIES) - FIXED_KINDS))
def test_quantised_layer_equals_the_integer_reference(kind, seed):
    layers = create_random_layers([kind], seed)
    streams, layer = (
        evaluate_layers(layers, make_random_frames(seed, SOURCE, 144)),
        layers["layer0"],
    )
    inputs = [np.moveaxis(streams[name], 0, -1).astype(np.float32) for name in layer.input_names]
    parameters = []
    if hasattr(layer, "weights"):
        parameters = [layer.weights.reshape(len(layer.bias), -1), layer.bias]
    actual = jax.jit(lambda inputs: apply_layer(layer, inputs, parameters, quantize=True))(inputs)
    expected = streams["layer0"]
    np.testing.assert_array_equal(
        np.moveaxis(actual, -1, 0)[WARMUP_STEPS:], expected[WARMUP_STEPS:]
    )
