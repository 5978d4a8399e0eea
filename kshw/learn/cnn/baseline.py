"""The spectrogram CNN of "Yes/No Hebrew CNN Classification", as a baseline for the host.

It classifies segmented words in floating point, and is far too large for an FPGA. The source
gives the training recipe in its text and the layers in its figure.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import jax
import numpy as np
import optax
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.examples import Example, slice_padded
from kshw.errors import InputError
from kshw.golden.frontend import float_spectrogram
from kshw.graph.frontend import FrontEnd

FRONTEND = FrontEnd(sample_rate=8000, fft_size=256, hop=128)
FRAME_COUNT = 63
CHANNEL_COUNTS = (1, 32, 64, 128)
BATCH_SIZE, EPOCH_COUNT = 32, 20
OPTIMIZER = optax.rmsprop(1e-3, decay=0.9, eps=1e-7, eps_in_sqrt=False)
"""The source names RMSprop but none of its settings. These are the defaults of Keras."""

Parameters = list[tuple[jax.Array, jax.Array]]
"""Each layer's weights and bias."""


@dataclass(frozen=True)
class Baseline:
    classes: tuple[str, ...]
    parameters: Parameters

    @property
    def parameter_count(self) -> int:
        return sum(array.size for array in jax.tree.leaves(self.parameters))

    def score(self, dataset: Dataset) -> tuple[int, int]:
        """The number of correctly classified examples of `classes`, and their total."""
        examples = _select_examples(dataset, self.classes)
        correct_count = 0
        for images, targets in _iter_batches(examples, self.classes):
            logits = np.asarray(_compute_logits(self.parameters, images))
            correct_count += int((logits.argmax(axis=1) == targets).sum())
        return correct_count, len(examples)


def train_baseline(dataset: Dataset, seed: int = 0, epochs: int = EPOCH_COUNT) -> Baseline:
    """Trains on the data set's classes. Negatives are not used: the network has no reject class."""
    examples, rng = _select_examples(dataset, dataset.classes), np.random.default_rng(seed)
    parameters = _initialize_parameters(len(dataset.classes), rng)
    state = OPTIMIZER.init(parameters)
    for _ in range(epochs):
        rng.shuffle(examples)
        for images, targets in _iter_batches(examples, dataset.classes):
            parameters, state = _update_parameters(parameters, state, images, targets)
    return Baseline(dataset.classes, parameters)


def _initialize_parameters(class_count: int, rng: np.random.Generator) -> Parameters:
    """Uniform within 1 / sqrt(fan-in)."""

    def initialize_layer(*shape: int) -> tuple[jax.Array, jax.Array]:
        bound = np.prod(shape[:-1]) ** -0.5
        weights, bias = (rng.uniform(-bound, bound, size) for size in (shape, shape[-1]))
        return jax.numpy.asarray(weights), jax.numpy.asarray(bias)

    convolutions = [initialize_layer(3, 3, *counts) for counts in pairwise(CHANNEL_COUNTS)]
    image = np.zeros((1, FRONTEND.size, FRAME_COUNT, 1), np.float32)
    feature_count = jax.eval_shape(_compute_features, convolutions, image).size
    return [*convolutions, initialize_layer(feature_count, class_count)]


def _compute_features(convolutions: Parameters, images: jax.Array) -> jax.Array:
    """3 by 3 convolutions with ReLU, and 2 by 2 max pooling after all but the last."""
    for index, (weights, bias) in enumerate(convolutions, 1):
        images = bias + jax.lax.conv_general_dilated(
            images, weights, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        if index < len(convolutions):
            count, height, width, _ = images.shape
            even = images[:, : height - height % 2, : width - width % 2]
            images = even.reshape(count, height // 2, 2, width // 2, 2, -1).max(axis=(2, 4))
        images = jax.nn.relu(images)
    return images.reshape(len(images), -1)


@jax.jit
def _compute_logits(parameters: Parameters, images: jax.Array) -> jax.Array:
    *convolutions, (weights, bias) = parameters
    return _compute_features(convolutions, images) @ weights + bias


@jax.jit
def _update_parameters(
    parameters: Parameters, state: optax.OptState, images: jax.Array, targets: jax.Array
) -> tuple[Parameters, optax.OptState]:
    def compute_loss(parameters: Parameters) -> jax.Array:
        logits = _compute_logits(parameters, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()

    updates, state = OPTIMIZER.update(jax.grad(compute_loss)(parameters), state)
    return optax.apply_updates(parameters, updates), state


def _select_examples(dataset: Dataset, classes: Sequence[str]) -> list[Example]:
    examples = dataset.resample_audio(FRONTEND.sample_rate).examples
    if not (selected := [example for example in examples if example.label in classes]):
        raise InputError(f"{dataset.path}: it has no examples of the classes {list(classes)}")
    return selected


def _iter_batches(
    examples: Sequence[Example], classes: Sequence[str]
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.intp]]]:
    """Log spectrograms of shape (examples, bins, frames, 1), zero-padded, and their targets."""
    max_sample_count = FRONTEND.fft_size + (FRAME_COUNT - 1) * FRONTEND.hop
    for start in range(0, len(examples), BATCH_SIZE):
        batch = examples[start : start + BATCH_SIZE]
        images = np.zeros((len(batch), FRONTEND.size, FRAME_COUNT, 1), np.float32)
        for image, example in zip(images, batch, strict=True):
            sample_count = np.clip(example.sample_count, FRONTEND.fft_size, max_sample_count)
            spectra = float_spectrogram(FRONTEND, slice_padded(example.view, 0, sample_count))
            image[:, : len(spectra), 0] = spectra.T
        yield images, np.array([classes.index(example.label) for example in batch])
