"""Calibration examples from a dataset, and the loss that quantising causes on them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.examples import REJECT_PREFIX, Example
from kshw.data.readers.entries import normalize_name
from kshw.errors import InputError
from kshw.importers.feature_spec import FeatureSpec, compute_features
from kshw.importers.lowering import compute_logits, get_quantization
from kshw.importers.network import FloatArray, Network

MAX_EXAMPLES = 2000
MAX_VALUES = 1 << 23


class CalibrationData(NamedTuple):
    """`inputs` has the shape (examples, input size)."""

    inputs: FloatArray
    labels: list[str]


class QuantizationReport(NamedTuple):
    """The int8 network against the original, both on the calibration examples.

    The accuracies count the `labelled_count` examples whose labels name an output.
    """

    example_count: int
    agreement: float
    """The fraction of examples with the same predicted class."""
    signal_to_noise_db: float
    """Of the logits."""
    labelled_count: int
    float_accuracy: float
    int8_accuracy: float


def select_calibration_data(
    dataset: Dataset, spec: FeatureSpec | None, input_size: int
) -> CalibrationData:
    """One network input for each of a seeded random subset of the examples."""
    limit = min(MAX_EXAMPLES, MAX_VALUES // input_size)
    indices = np.sort(np.random.default_rng(0).permutation(len(dataset.examples))[:limit])
    examples = [dataset.examples[index] for index in indices]
    if dataset.rate is None:
        inputs = np.concatenate([example.samples for example in examples])
        if inputs.shape[1] != input_size:
            raise InputError(
                f"{dataset.path}: its rows have {inputs.shape[1]} values; "
                f"the network takes {input_size}"
            )
    elif spec is None:
        raise InputError(f"{dataset.path}: it holds audio, so --frontend is required")
    else:
        frame_count = input_size // spec.feature_count
        inputs = np.array([extract_input(example, spec, frame_count) for example in examples])
    return CalibrationData(inputs.astype(float), [example.label for example in examples])


def extract_input(example: Example, spec: FeatureSpec, frame_count: int) -> FloatArray:
    """The flattened features of the middle of `example`, which is padded with silence if short."""
    length = len(spec.compute_window()) + (frame_count - 1) * spec.hop
    start = max(example.sample_count - length, 0) // 2
    samples = example.view[start : min(start + length, example.sample_count)]
    return compute_features(spec, np.pad(samples, (0, length - len(samples)))).ravel()


def measure_loss(
    network: Network, data: CalibrationData, expected: FloatArray, classes: Sequence[str]
) -> QuantizationReport:
    """Compare the quantised `network` with the `expected` logits of its original."""
    scale, zero_point = get_quantization(network.get_source(network.output.logits))
    actual, labels = scale * (compute_logits(network, data.inputs) - zero_point), data.labels
    float_predictions, int8_predictions = _predict_classes(expected), _predict_classes(actual)
    names = [REJECT_PREFIX] * (len(classes) == 1) + list(map(normalize_name, classes))
    predicted_names = np.array(list(map(_merge_negatives, names)))
    targets = np.array([_merge_negatives(label) for label in labels])
    is_labelled = np.isin(targets, predicted_names)
    float_accuracy, int8_accuracy = (
        float((predicted_names[predictions] == targets).sum() / max(is_labelled.sum(), 1))
        for predictions in (float_predictions, int8_predictions)
    )
    signal, noise = (max(np.square(x).sum(), 1e-30) for x in (expected, actual - expected))
    return QuantizationReport(
        len(labels),
        float(np.mean(float_predictions == int8_predictions)),
        10 * math.log10(signal / noise),
        int(is_labelled.sum()),
        float_accuracy,
        int8_accuracy,
    )


def _predict_classes(logits: NDArray[np.floating]) -> NDArray[np.intp]:
    return logits.argmax(axis=1) if logits.shape[1] > 1 else (logits[:, 0] > 0).astype(np.intp)


def _merge_negatives(label: str) -> str:
    return REJECT_PREFIX if label.startswith(REJECT_PREFIX) else label
