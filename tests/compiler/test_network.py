from dataclasses import replace

import numpy as np
import pytest

from kshw import tensor
from kshw.compiler.driver import compile_chip, compile_model
from kshw.compiler.network.addition import convert_addition
from kshw.compiler.network.requantization import convert_scaling
from kshw.compiler.processor.compiler import compile_program
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.value_range import ValueRange
from kshw.graph.vector import Vector
from kshw.model.classifiers import Argmax
from kshw.spec.chip import ChipSpec
from kshw.spec.family import ICE40
from kshw.spec.resources import ResourceEstimate
from kshw.tensor.quantized import quantize_multiplier, rescale
from tests.hdl.network_models import (
    make_add,
    make_conv,
    make_model,
    make_requantization,
    make_streaming_model,
)

SPEC = ChipSpec(clock_hz=12_000_000)


def make_audio_model(window_size):
    """A model whose cycles per frame are proportional to `window_size`."""
    rng, source = np.random.default_rng(0), FrontEnd(sample_rate=16_000, fft_size=256, hop=160)
    layers = {
        "bins": tensor.Slice("s", 1, 65),
        "features": tensor.QuantizedMultiply("bins", [1], **make_requantization(rng, 1 / 8)),
        "frames": tensor.Window("features", window_size),
        "hidden": make_conv(rng, "frames", (64, 1, 1, 64)),
        "logits": make_conv(rng, "hidden", (2, 1, 1, 64), strides=(window_size, 1)),
    }
    return make_model(source, layers, 2)


@pytest.mark.parametrize("rounding", ["double", "single"])
@pytest.mark.parametrize("scale", [1e-9, 2**-16 * 1.3, 3e-4, 2**-7, 0.0123, 0.3, 0.5, 1, 1.7, 37.1])
def test_scaling_equals_rescale(scale, rounding):
    multiplier, shift = quantize_multiplier(scale)
    limit = min(int(200 / scale), 1 << 24)
    values = np.unique(np.linspace(-limit, limit, 4001).astype(np.int64))
    scaling = convert_scaling(
        int(multiplier[0]), int(shift[0]), rounding, -9, ValueRange(-limit, limit)
    )
    expected = (rescale(values, multiplier, shift, rounding) - 9).clip(-128, 127)
    assert np.array_equal(scaling.evaluate(values), expected)


@pytest.mark.parametrize("scale", [5.1e-6, 1.234e-6, 2.9e-7])
def test_tiny_scale_is_exact_with_a_fused_relu(scale):
    multiplier, shift = quantize_multiplier(scale)
    limit = 1 << 22
    scaling = convert_scaling(
        int(multiplier[0]), int(shift[0]), "double", -128, ValueRange(-limit, limit)
    )
    boundaries = (np.arange(limit * scale - 0.5) + 0.5) / scale
    values = (boundaries.astype(np.int64)[:, None] + np.arange(-3, 4)).ravel()
    expected = rescale(values, multiplier, shift, "double") - 128
    assert np.array_equal(scaling.evaluate(values), expected)


def test_inexact_scale_is_rejected():
    multiplier, shift = quantize_multiplier(1.234e-6)
    with pytest.raises(InputError, match=r"scale 1\.23e-06 is too small"):
        convert_scaling(int(multiplier[0]), int(shift[0]), "double", 0, ValueRange(-(2**27), 2**27))


def test_addition_of_three_inputs_is_rejected():
    with pytest.raises(InputError, match="at most 2 inputs, got 3"):
        convert_addition(make_add(np.random.default_rng(0), ["a", "b", "c"], [0]))


@pytest.mark.parametrize(
    ("window_size", "lanes", "meets_real_time"),
    [(8, 1, True), (16, 2, True), (22, 4, True), (100, 4, False)],
)
def test_default_lanes_are_the_fewest_that_meet_real_time(window_size, lanes, meets_real_time):
    chip = compile_chip(make_audio_model(window_size), SPEC, family=ICE40)
    assert (chip.core.program.config.lanes, chip.meets_real_time) == (lanes, meets_real_time)


def test_pooling_and_residual_addition_stay_in_loops():
    rng = np.random.default_rng(0)
    layers = {
        "image": tensor.Reshape("s", (16, 16, 1)),
        "first": make_conv(rng, "image", (8, 1, 1, 1)),
        "second": make_conv(rng, "first", (8, 3, 3, 1), groups=8, padding=(1, 1, 1, 1)),
        "residual": make_add(rng, ["first", "second"], [0]),
        "maxima": tensor.QuantizedMaxPool("residual", (2, 2), (2, 2)),
        "means": tensor.QuantizedAveragePool("maxima", (8, 8)),
    }
    model = make_model(Vector(256, -128, 127, 1), layers, 8)
    assert compile_program(model.graph).weight_bytes < 8192


def test_invalid_lanes_and_arch_are_rejected():
    model = make_streaming_model(np.random.default_rng(0))
    with pytest.raises(InputError, match="lanes must be one of 1, 2, 4, got 3"):
        compile_model(model, lanes=3)
    with pytest.raises(InputError, match="arch must be auto or folded"):
        compile_model(model, "parallel")


def test_weights_above_the_spram_capacity_are_rejected():
    layers = {"logits": make_conv(np.random.default_rng(0), "s", (100, 1, 1, 1000))}
    with pytest.raises(InputError, match=r"bytes of weight memory, but the SPRAM holds 98304"):
        compile_model(make_model(Vector(1000, -128, 127, 1), layers, 2), family=ICE40)


def test_weights_above_the_block_ram_capacity_are_rejected():
    with pytest.raises(InputError, match=r"block RAMs and 3 DSPs, but the FPGA has 16 and 8"):
        compile_chip(make_audio_model(8), SPEC, capacity=ResourceEstimate(5000, 8, 16))


def test_activations_above_the_limit_are_rejected():
    with pytest.raises(InputError, match=r"bytes of activations; the limit is 32768"):
        compile_model(make_audio_model(300))


def test_scores_that_bypass_the_network_are_rejected():
    model = make_streaming_model(np.random.default_rng(0))
    model = replace(model, classifier=Argmax({"word": "totals[0] + every(3, s[0])"}))
    with pytest.raises(InputError, match="only through the int8 layers"):
        compile_model(model)


def test_compatibility_covers_lanes_and_memories():
    small, large = (make_audio_model(size).graph for size in (2, 40))
    config = compile_program(small).config
    assert "2 int8 lanes" in config.check_compatibility(compile_program(small, 2))
    assert "activation bytes" in config.check_compatibility(compile_program(large))
    assert config.with_spare_capacity(ICE40).check_compatibility(compile_program(large)) is None
