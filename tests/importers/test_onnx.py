import warnings

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from kshw.errors import InputError
from kshw.golden.chip import GoldenChip
from kshw.importers.lowering import compute_logits
from kshw.importers.onnx import read_onnx
from kshw.importers.pipeline import import_model
from kshw.importers.quantization import calibrate_network
from tests.importers.onnx_files import OnnxBuilder, run_onnx, write_table

pytestmark = pytest.mark.slow

FRAMES, FEATURES = 13, 10


def build_image_network(seed, shape=(1, FRAMES, FEATURES)):
    builder = OnnxBuilder(shape, seed)
    x = builder.add_operator("Relu", builder.add_convolution("x", 4, 1, 3, 3, pads=[1, 1, 1, 1]))
    x = builder.add_operator("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = builder.add_convolution(x, 8, 1, 3, 2, group=4, auto_pad="SAME_LOWER")
    x = builder.add_operator("Add", x, builder.add_convolution(x, 8, 8, 1, 1))
    x = builder.add_operator(
        "AveragePool", builder.add_operator("Relu", x), kernel_shape=[2, 2], strides=[2, 2]
    )
    builder.add_dense(x, 8 * 3 * 2)
    return builder


def build_transposed_image_network(seed):
    return build_image_network(seed, (1, FEATURES, FRAMES))


def build_sequence_network(seed):
    builder = OnnxBuilder((FEATURES, FRAMES), seed)
    x = builder.add_convolution("x", 6, FEATURES, 3, dilations=[2], pads=[4, 0])
    y = builder.add_operator("Relu", builder.add_convolution(x, 3, 6, 1))
    x = builder.add_convolution(
        builder.add_operator("Concat", x, y, axis=1), 9, 1, 3, group=9, strides=[2]
    )
    builder.add_dense(builder.add_operator("GlobalAveragePool", builder.add_operator("Relu", x)), 9)
    return builder


def build_elementwise_network(seed):
    builder = OnnxBuilder((FRAMES, FEATURES), seed)
    x = builder.add_operator(
        "Transpose",
        builder.add_operator("Div", builder.add_operator("Sub", "x", 0.3), 2.0),
        perm=[0, 2, 1],
    )
    x = builder.add_convolution(builder.add_operator("Pad", x, [0, 0, 2, 0, 0, 0]), 6, FEATURES, 3)
    x = builder.add_operator("Clip", builder.add_batch_normalization(x, 6), 0.0, 6.0)
    x = builder.add_operator(
        "Mul", builder.add_batch_normalization(x, 6), builder.draw_weights(6, 1)
    )
    x = builder.add_operator("MaxPool", x, kernel_shape=[2], strides=[2], ceil_mode=1)
    x = builder.add_operator(
        "AveragePool", x, kernel_shape=[3], pads=[1, 1], count_include_pad=seed % 2
    )
    x = builder.add_operator(
        "ReduceMean", builder.add_operator("Slice", x, [1, 2], [5, 99], [1, 2]), [-1]
    )
    batch_size = builder.add_operator("Gather", builder.add_operator("Shape", x), [0])
    x = builder.add_operator("Reshape", x, builder.add_operator("Concat", batch_size, [-1], axis=0))
    builder.add_operator(
        "Add",
        builder.add_operator("MatMul", x, builder.draw_weights(4, 4)),
        builder.draw_weights(4),
    )
    return builder


NETWORKS = [build_image_network, build_transposed_image_network, build_sequence_network]


def convert_to_frames(inputs):
    """Flatten each input as consecutive frames."""
    return np.moveaxis(inputs, inputs.shape.index(FEATURES), -1).reshape(len(inputs), -1)


def compute_real_logits(network, frames):
    scale, zero_point = network.get_quantization(network.output.logits)
    return scale * (compute_logits(network, frames) - zero_point), scale


def classify_vectors(model, vectors):
    steps = GoldenChip(model).push_frames(model.source.quantise(vectors))
    return np.array([*model.classes, "undecided"])[steps.labels]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("build_network", [*NETWORKS, build_elementwise_network])
def test_floating_point_network_matches_onnx_runtime(build_network, seed, tmp_path):
    builder = build_network(seed)
    path = builder.save(tmp_path / "model.onnx")
    inputs = builder.rng.normal(size=(40, *builder.input_shape))
    expected, network = run_onnx(path, inputs), read_onnx(path, FEATURES)
    float_logits = calibrate_network(network, convert_to_frames(inputs))
    np.testing.assert_allclose(float_logits, expected, atol=1e-4)
    actual, _ = compute_real_logits(network, convert_to_frames(inputs))
    assert abs(actual - expected).max() < 0.03 * np.ptp(expected)


class CalibrationReader:
    def __init__(self, inputs):
        self.feeds = ({"x": each[None].astype(np.float32)} for each in inputs)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("build_network", NETWORKS)
@pytest.mark.parametrize(
    ("form", "activation_type", "is_per_channel"),
    [("QDQ", "QInt8", True), ("QDQ", "QUInt8", False), ("QOperator", "QUInt8", True)],
)
def test_quantized_network_matches_onnx_runtime(
    build_network, form, activation_type, is_per_channel, tmp_path
):
    builder, path = build_network(0), tmp_path / "int8.onnx"
    inputs = builder.rng.normal(size=(40, *builder.input_shape))
    quantization.quantize_static(
        builder.save(tmp_path / "model.onnx"),
        path,
        CalibrationReader(inputs),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activation_type],
        per_channel=is_per_channel,
        # Kernels for x86 without VNNI saturate with 8-bit weights.
        reduce_range=True,
    )
    actual, scale = compute_real_logits(read_onnx(path, FEATURES), convert_to_frames(inputs))
    # ONNX rounds halves to even, which an average of four values often produces.
    errors = np.rint(abs(actual - run_onnx(path, inputs)) / scale)
    assert errors.max() <= 2
    assert errors.mean() < 0.5


@pytest.mark.parametrize("build_network", [*NETWORKS, build_elementwise_network])
def test_model_without_frontend_takes_the_flattened_input(build_network, tmp_path):
    builder = build_network(2)
    path = builder.save(tmp_path / "model.onnx", save_as_external_data=True, size_threshold=100)
    inputs = builder.rng.normal(size=(60, *builder.input_shape))
    vectors, labels = inputs.reshape(60, -1), run_onnx(path, inputs).argmax(axis=1).astype(str)
    model, report = import_model(
        path, calibration=write_table(tmp_path / "data.csv", vectors, labels)
    )
    accuracy = np.mean(classify_vectors(model, vectors) == labels)
    assert report.float_accuracy == 1
    assert min(accuracy, report.int8_accuracy) > 0.9


@pytest.mark.parametrize("labels", [[3, 7], ["sing", "bark", "hum"]])
@pytest.mark.parametrize(
    ("steps", "dtype"),
    [
        ([StandardScaler(), MLPClassifier([12], max_iter=100, learning_rate_init=0.02)], "f4"),
        ([MinMaxScaler(), MLPClassifier([12], max_iter=100, learning_rate_init=0.02)], "f4"),
        ([StandardScaler(), PCA(4), LogisticRegression()], "f4"),
        ([StandardScaler(), LogisticRegression()], "f8"),
    ],
)
def test_scikit_learn_pipeline_keeps_its_predictions(steps, dtype, labels, tmp_path):
    rng = np.random.default_rng(0)
    targets = rng.integers(len(labels), size=200)
    standardized = rng.normal(size=(len(labels), 6))[targets] + rng.normal(size=(200, 6))
    vectors = (standardized + rng.normal(0, 5, 6)) * np.logspace(-1.5, 2, 6)
    pipeline = make_pipeline(*steps)
    pipeline.set_params(**{key: 0 for key in pipeline.get_params() if "random_state" in key})
    with warnings.catch_warnings(action="ignore"):
        pipeline.fit(vectors, np.array(labels)[targets])
    onnx.save(to_onnx(pipeline, vectors[:1].astype(dtype)), path := tmp_path / "model.onnx")
    expected = pipeline.predict(vectors).astype(str)
    model, report = import_model(
        path, calibration=write_table(tmp_path / "data.csv", vectors, expected)
    )
    assert model.classes == tuple(map(str, sorted(labels)))
    assert report.float_accuracy == 1
    assert np.mean(classify_vectors(model, vectors) == expected) >= 0.98


@pytest.mark.parametrize(
    ("operators", "message"),
    [
        ([("Tanh",)], "operator 0, Tanh, is not supported"),
        ([("Mul", "x")], "operator 0, Mul: one of its inputs must be a constant"),
        ([("Sigmoid",), ("Mul", 2.0)], "operator 1, Mul: it follows a softmax or sigmoid"),
        ([("Softmax",), ("Slice", [0], [2], [1])], "operator 1, Slice: it follows a softmax"),
        ([("Pad", [0, 0, 0, 10**12])], "Pad: a tensor must have 1 to 1048576 elements"),
    ],
)
def test_unsupported_operator_is_named(operators, message, tmp_path):
    builder, data = OnnxBuilder([4]), "x"
    for name, *operands in operators:
        data = builder.add_operator(name, data, *operands)
    with pytest.raises(InputError, match=message):
        read_onnx(builder.save(tmp_path / "model.onnx"))


def test_missing_external_data_is_named(tmp_path):
    options = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    path = build_image_network(0).save(tmp_path / "model.onnx", **options)
    (tmp_path / "weights.data").unlink()
    with pytest.raises(InputError, match=r"cannot read its external data: .*weights\.data"):
        read_onnx(path)
