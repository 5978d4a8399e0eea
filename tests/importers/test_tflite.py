from functools import partial

import numpy as np
import pytest

from kshw.errors import InputError
from kshw.importers.lowering import compute_logits
from kshw.importers.quantization import calibrate_network
from kshw.importers.tflite import read_tflite
from tests.importers.tflite_files import TfliteBuilder, compute_reference_logits

OPERATORS = {
    "convolution": TfliteBuilder.add_convolution,
    "depthwise": partial(TfliteBuilder.add_convolution, is_depthwise=True),
    "average_pool": partial(TfliteBuilder.add_pooling, name="AVERAGE_POOL_2D"),
    "max_pool": partial(TfliteBuilder.add_pooling, name="MAX_POOL_2D"),
    "mean": partial(TfliteBuilder.add_reduction, name="MEAN"),
    "reduce_max": partial(TfliteBuilder.add_reduction, name="REDUCE_MAX"),
    "add_constant": partial(TfliteBuilder.add_constant_operand, name="ADD"),
    "multiply": partial(TfliteBuilder.add_constant_operand, name="MUL"),
    "residual": TfliteBuilder.add_residual,
    "slice": TfliteBuilder.add_slice,
    "transpose": TfliteBuilder.add_transposition,
    "pad": lambda builder, x: builder.add_convolution(builder.add_padding(x)),
    "concatenate": lambda builder, x: builder.add_concatenation(
        x, builder.add_unary("RELU", x, builder.get_shape(x)), builder.rng.integers(1, 4)
    ),
    "relu6": lambda builder, x: builder.add_unary("RELU6", x, builder.get_shape(x), gain=0.6),
    "quantize": lambda builder, x: builder.add_unary("QUANTIZE", x, builder.get_shape(x), gain=0.8),
}


def assert_equals_reference(path, feature_count, inference_count=20):
    """Returns the logits."""
    network, rng = read_tflite(path, feature_count), np.random.default_rng(0)
    scale, zero_point = network.input.quantization
    spreads = rng.uniform(5, 80, (inference_count, 1))
    noise = spreads * rng.normal(size=(inference_count, np.prod(network.input.shape)))
    inputs = np.clip(noise + zero_point, -128, 127).astype(int)
    expected = compute_reference_logits(path, inputs)
    np.testing.assert_array_equal(compute_logits(network, scale * (inputs - zero_point)), expected)
    return expected


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_equals_reference_kernel(name, tmp_path):
    for seed in range(6):
        builder = TfliteBuilder([1, 7, 6, 4], seed)
        path = builder.save(tmp_path / "model.tflite", OPERATORS[name](builder, 0))
        assert len(np.unique(assert_equals_reference(path, 4))) > 5


@pytest.mark.parametrize("seed", range(40))
def test_random_network_equals_reference_kernels(seed, tmp_path):
    builder = TfliteBuilder([1, 12, 8, 1], seed)
    data = builder.add_convolution(0)
    for name in builder.rng.choice(list(OPERATORS), 4):
        data = OPERATORS[name](builder, data)
    assert_equals_reference(builder.save(tmp_path / "model.tflite", builder.add_dense(data)), 8)


@pytest.mark.parametrize("seed", range(10))
def test_random_streaming_network_equals_reference_kernels(seed, tmp_path):
    builder, data = TfliteBuilder([1, 1 + seed % 3, 1, 5], seed), 0
    for is_depthwise in (False, True, False):
        length = builder.rng.integers(1, 6)
        data = builder.add_history(data, length)
        data = builder.add_convolution(data, is_depthwise, (length + 1, 1))
    output = builder.add_sigmoid(builder.add_dense(builder.add_history(data, 3)))
    logits = assert_equals_reference(builder.save(tmp_path / "model.tflite", output), 5, 40)
    assert len(np.unique(logits)) > 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "feature_count", "inference_count"),
    [
        ("alexa", 40, 600),
        ("okay_nabu", 40, 600),
        ("vad", 40, 600),
        ("kws_ref_model", 10, 20),
        ("micro_speech_quantized", 40, 40),
        ("str_ww_ref_model", 40, 40),
    ],
)
def test_published_model_equals_reference_kernels(name, feature_count, inference_count, real_data):
    path = real_data / "models" / f"{name}.tflite"
    assert len(np.unique(assert_equals_reference(path, feature_count, inference_count))) > 3


def test_floating_point_network_is_calibrated(tmp_path):
    builder = TfliteBuilder([1, 6])
    builder.graph.tensors.clear()
    weights, bias, inputs = (builder.rng.normal(size=shape) for shape in ((3, 6), 3, (30, 6)))
    *operands, output = (
        builder.add_tensor(shape, data=data, type_name="FLOAT32")
        for shape, data in (([1, 6], None), ([3, 6], weights), ([3], bias), ([1, 3], None))
    )
    builder.add_operator(
        "FULLY_CONNECTED", operands, [output], "FullyConnected", fusedActivationFunction=1
    )
    network = read_tflite(builder.save(tmp_path / "model.tflite", output))
    expected = np.maximum(inputs @ weights.T + bias, 0)
    np.testing.assert_allclose(calibrate_network(network, inputs), expected, atol=1e-5)


def test_unsupported_operator_is_named(tmp_path):
    builder = TfliteBuilder([1, 4])
    path = builder.save(tmp_path / "model.tflite", builder.add_unary("TANH", 0, [1, 4]))
    with pytest.raises(InputError, match="operator 0, TANH, is not supported"):
        read_tflite(path)


def test_sigmoid_inside_the_network_is_refused(tmp_path):
    builder = TfliteBuilder([1, 4])
    path = builder.save(tmp_path / "model.tflite", builder.add_dense(builder.add_sigmoid(0)))
    with pytest.raises(InputError, match="FULLY_CONNECTED: it follows a softmax or sigmoid"):
        read_tflite(path)


def test_variable_with_nonzero_initial_value_is_refused(tmp_path):
    builder = TfliteBuilder([1, 1, 1, 4])
    path = builder.save(tmp_path / "model.tflite", builder.add_history(0, 2, initial_offset=3))
    with pytest.raises(InputError, match="must be initialised to zero"):
        read_tflite(path)
