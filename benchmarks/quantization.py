"""The accuracy that floating-point ONNX networks lose in `kshw import --calibration`.

Each is trained and calibrated on the training split. ONNX Runtime and the golden model of the
imported file then classify the same test features. The row for audio also includes the error of
the integer front end.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
import optax
from numpy.typing import NDArray
from skl2onnx import to_onnx
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.tables import Row, format_counts, print_table
from benchmarks.tasks import TASKS, Split, Task
from kshw.golden.chip import GoldenChip
from kshw.graph.vector import Vector
from kshw.importers.calibration import extract_input
from kshw.importers.frontend_presets import PRESETS
from kshw.importers.pipeline import import_model
from tests.importers.onnx_files import OnnxBuilder, run_onnx, write_table

PRESET, FRAME_COUNT = "mlperf-kws", 49
SPEC = PRESETS[PRESET]
CHANNEL_COUNTS, KERNEL_SIZE, STRIDE = (32, 48, 64), 5, 2
STEP_COUNT, BATCH_SIZE = 1500, 64

type Array = NDArray[Any]


def load_features(task_name: str, split: Split) -> tuple[Array, Array]:
    """The inputs and class indices. Audio becomes MFCCs of shape (coefficients, frames)."""
    dataset = TASKS[task_name].load_split(split, SPEC.sample_rate)
    if dataset.rate is None:
        return dataset.spectra, dataset.targets
    inputs = np.array([extract_input(example, SPEC, FRAME_COUNT) for example in dataset.examples])
    return inputs.reshape(len(inputs), FRAME_COUNT, -1).swapaxes(1, 2), dataset.targets


def train_cnn(inputs: Array, targets: Array, path: Path) -> None:
    """A scaler, three convolutions over time, global average pooling and a dense layer."""
    builder = OnnxBuilder(inputs.shape[1:])
    mean, deviation = (reduce(inputs, axis=(0, 2))[:, None] for reduce in (np.mean, np.std))
    sizes = zip(CHANNEL_COUNTS, (inputs.shape[1], *CHANNEL_COUNTS), strict=False)
    shapes = [(*size, KERNEL_SIZE) for size in sizes], (targets.max() + 1, CHANNEL_COUNTS[-1])
    parameters = [
        (builder.draw_weights(*shape), np.zeros(shape[0])) for shape in (*shapes[0], shapes[1])
    ]
    optimizer = optax.adamw(optax.cosine_decay_schedule(5e-3, STEP_COUNT), weight_decay=0.1)

    def compute_loss(parameters: Any, batch: jax.Array, labels: Array) -> jax.Array:
        for kernel, bias in parameters[:-1]:
            batch = jax.nn.relu(jax.lax.conv(batch, kernel, (STRIDE,), "SAME") + bias[:, None])
        logits = batch.mean(axis=2) @ parameters[-1][0].T + parameters[-1][1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def run_step(parameters: Any, state: Any, batch: Array, labels: Array) -> tuple[Any, Any]:
        gradients = jax.grad(compute_loss)(parameters, batch, labels)
        updates, state = optimizer.update(gradients, state, parameters)
        return optax.apply_updates(parameters, updates), state

    state = optimizer.init(parameters)
    for indices in builder.rng.integers(len(inputs), size=(STEP_COUNT, BATCH_SIZE)):
        batch = np.roll((inputs[indices] - mean) / deviation, builder.rng.integers(-5, 6), axis=2)
        parameters, state = run_step(parameters, state, batch, targets[indices])
    data = builder.add_operator("Div", builder.add_operator("Sub", "x", mean), deviation)
    for operands in parameters[:-1]:
        data = builder.add_operator(
            "Conv", data, *operands, strides=[STRIDE], auto_pad="SAME_UPPER"
        )
        data = builder.add_operator("Relu", data)
    data = builder.add_operator("Flatten", builder.add_operator("GlobalAveragePool", data))
    builder.add_operator(
        "ArgMax", builder.add_operator("Gemm", data, *parameters[-1], transB=1), axis=1
    )
    builder.save(path, output_type=onnx.TensorProto.INT64)


def train_mlp(inputs: Array, targets: Array, path: Path) -> None:
    """A scikit-learn pipeline, exported with skl2onnx's defaults."""
    classifier = MLPClassifier([32], early_stopping=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), classifier).fit(inputs, targets)
    onnx.save(to_onnx(pipeline, inputs[:1].astype(np.float32)), path)


def classify_features(path: Path, table: Path, inputs: Array) -> Array:
    model = import_model(path, calibration=table).model
    assert isinstance(model.source, Vector)
    frames = model.source.quantise(inputs.reshape(len(inputs), -1))
    return GoldenChip(model).push_frames(frames).labels


def classify_audio(path: Path, task: Task) -> Array:
    """With kshw's integer front end, at the inference whose window holds the whole clip."""
    model = import_model(path, frontend=PRESET, calibration=task.get_path("train")).model
    chip, labels = GoldenChip(model), []
    lead_length = -FRAME_COUNT % model.graph.period * SPEC.hop
    for example in task.load_split("test", SPEC.sample_rate).examples:
        chip.reset()
        padding = (lead_length, SPEC.sample_rate - example.sample_count)
        labels.append(chip.push(np.pad(example.samples, padding)).margins[-1].argmax())
    return np.array(labels)


def measure_rows(
    task_name: str, name: str, train: Callable[[Array, Array, Path], None]
) -> Iterator[Row]:
    inputs, targets = load_features(task_name, "train")
    test_inputs, test_targets = load_features(task_name, "test")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "network.onnx")
        train(inputs, targets, path)
        expected = run_onnx(path, test_inputs)[:, 0]
        table = write_table(Path(directory, "train.csv"), inputs.reshape(len(inputs), -1), targets)
        predictions = {"features": classify_features(path, table, test_inputs)}
        if inputs.ndim == 3:
            predictions["audio"] = classify_audio(path, TASKS[task_name])
    for input_name, actual in predictions.items():
        counts = [int(np.sum(labels == test_targets)) for labels in (expected, actual)]
        yield [
            task_name,
            name,
            input_name,
            *(format_counts([count], len(actual)) for count in counts),
            f"{100 * (counts[0] - counts[1]) / len(actual):z.2f}",
            f"{np.mean(actual == expected):.1%}",
        ]


def main() -> None:
    cases = ("commands", "CNN on MFCCs", train_cnn), ("phoneme", "scikit-learn MLP", train_mlp)
    header = ["Task", "Network", "Input", "Floating point", "Int8", "Points lost", "Same class"]
    print_table(header, (row for case in cases for row in measure_rows(*case)))
