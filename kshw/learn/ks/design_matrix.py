"""The frames and targets on which band-difference features are evaluated."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kshw.data.augment import Augmentation, Augmenter
from kshw.data.dataset import Dataset
from kshw.data.examples import Example, group_by_recording, select_evenly, slice_padded
from kshw.data.long_examples import SEGMENT_SECONDS, split_example
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Source, Vector
from kshw.learn.calibration import generate_synthetic_negatives
from kshw.learn.feature_config import FeatureConfig, find_word_span
from kshw.learn.ks.band_differences import Spectra

MAX_FRAMES = 20_000
MIN_WORDS, MAX_WORDS = 400, 1200
MAX_DELAY = 12
MAX_PARTIAL_WORD_FRACTION = 0.7
STATIONARY_NEGATIVES = ("_noise", "_tone", "_click")
WEAK_AUGMENTATION = Augmentation(
    snr_db=(15, 45), noise_probability=0.5, speed=0.04, tilt=0.2, gain_db=(-6, 3)
)


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """One row per training sample. The target of a negative is the number of classes."""

    spectra: Spectra
    targets: NDArray[np.intp]
    is_validation: NDArray[np.bool_]


def make_vector_matrix(dataset: Dataset, validation: Dataset, source: Vector) -> DesignMatrix:
    frames = source.quantise(dataset.spectra)
    return _build_matrix(dataset, validation, dataset.examples, frames, source)


def make_frame_matrix(
    dataset: Dataset,
    validation: Dataset,
    feature_config: FeatureConfig,
    has_negatives: bool,
    rng: np.random.Generator,
) -> DesignMatrix:
    """Frames from the active part of each example, half of them from an augmented copy."""
    frontend = feature_config.frontend
    augmenter = _make_augmenter(dataset, frontend.sample_rate, rng)
    examples = list(dataset.examples)
    if has_negatives:
        synthetic = generate_synthetic_negatives(dataset, rng)
        examples += [example for example in synthetic if example.label in STATIONARY_NEGATIVES]
        examples += _find_unlabelled_gaps(dataset.examples, frontend)
        examples += [_make_silence(frontend.fft_size + feature_config.word_frames * frontend.hop)]
    examples = _select_examples(examples, MAX_FRAMES)
    frames_per_copy = -(-MAX_FRAMES // (2 * len(examples)))
    row_examples, blocks = [], []
    for example in examples:
        start, end = find_word_span(example, frontend.sample_rate)
        start, end = (start, end) if feature_config.has_words else (0, example.sample_count)
        segment = Example.from_recording(example.label, example.samples[start:end])
        for samples in (segment.samples, augmenter(segment, rng).samples):
            frames = spectrogram(
                frontend, slice_padded(samples, 0, max(len(samples), frontend.fft_size))
            )
            blocks.append(frames[rng.permutation(len(frames))[:frames_per_copy]])
            row_examples += [example] * len(blocks[-1])
    return _build_matrix(dataset, validation, row_examples, np.concatenate(blocks), frontend)


def make_word_matrix(
    dataset: Dataset,
    validation: Dataset,
    feature_config: FeatureConfig,
    has_negatives: bool,
    rng: np.random.Generator,
) -> DesignMatrix:
    """For augmented copies of the examples, the window of frames that ends just after the word."""
    frontend = feature_config.frontend
    augmenter = _make_augmenter(dataset, frontend.sample_rate, rng)
    frame_count = MAX_DELAY + count_window_frames(feature_config)
    sample_count = frontend.fft_size + (frame_count - 1) * frontend.hop
    examples = list(dataset.examples)
    if has_negatives:
        synthetic = generate_synthetic_negatives(dataset, rng)
        examples += synthetic + [_make_silence(sample_count)] * (len(synthetic) // 5)
    count = np.clip(len(examples), MIN_WORDS, MAX_WORDS)
    window_samples = count_window_frames(feature_config) * frontend.hop
    row_examples, is_complete, blocks = [], [], []
    for index in np.resize(rng.permutation(len(examples)), count):
        example = examples[index]
        augmented = augmenter(example, rng, before=sample_count, after=sample_count)
        start, end = np.add(find_word_span(example, frontend.sample_rate), augmented.start)
        ends = [end + frontend.fft_size]
        if has_negatives and not example.is_negative:
            # A word that is only partly inside the window is a negative.
            partial_length = rng.uniform(0, MAX_PARTIAL_WORD_FRACTION) * (end - start)
            ends.append(rng.choice([start + partial_length, end + window_samples - partial_length]))
        for window_end in map(round, ends):
            samples = slice_padded(augmented.recording, window_end - sample_count, window_end)
            blocks.append(spectrogram(frontend, samples))
        row_examples += [example] * len(ends)
        is_complete += [True, False][: len(ends)]
    matrix = _build_matrix(dataset, validation, row_examples, np.concatenate(blocks), frontend)
    return replace(matrix, targets=np.where(is_complete, matrix.targets, len(dataset.classes)))


def count_window_frames(feature_config: FeatureConfig) -> int:
    """1.5 times the word duration, rounded up to a multiple of four frames."""
    return 4 * -(-3 * feature_config.word_frames // 8)


def _find_unlabelled_gaps(examples: Sequence[Example], frontend: FrontEnd) -> list[Example]:
    """The gaps between labelled intervals, as negatives of bounded length."""
    pairs = (pair for group in group_by_recording(examples) for pair in pairwise(group))
    gaps = (replace(a, label="_between", start=a.end, end=b.start) for a, b in pairs)
    return [
        segment
        for gap in gaps
        if gap.sample_count > frontend.fft_size
        for segment in split_example(gap, SEGMENT_SECONDS * frontend.sample_rate)
    ]


def _make_augmenter(dataset: Dataset, sample_rate: int, rng: np.random.Generator) -> Augmenter:
    return Augmenter(sample_rate, WEAK_AUGMENTATION, dataset.noises, int(rng.integers(2**31)))


def _select_examples(examples: list[Example], max_count: int) -> list[Example]:
    """Above `max_count` examples, subsample each label to at most an equal part of that count."""
    if len(examples) <= max_count:
        return examples
    by_label = defaultdict(list)
    for example in examples:
        by_label[example.label].append(example)
    quota = max(max_count // len(by_label), 1)
    return [example for group in by_label.values() for example in select_evenly(group, quota)]


def _make_silence(length: int) -> Example:
    return Example.from_recording("_silence", np.zeros(length, np.int16))


def _build_matrix(
    dataset: Dataset,
    validation: Dataset,
    row_examples: Sequence[Example],
    frames: NDArray[np.integer],
    source: Source,
) -> DesignMatrix:
    targets = {name: index for index, name in enumerate(dataset.classes)}
    validation_examples = set(validation.examples)
    return DesignMatrix(
        Spectra(frames, source.step, len(frames) // len(row_examples)),
        np.array([targets.get(example.label, len(targets)) for example in row_examples]),
        np.array([example in validation_examples for example in row_examples]),
    )
