"""Threshold calibration of a word model on streams of validation examples."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from kshw.data.audio import FULL_SCALE, to_samples
from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.data.negatives import make_negatives
from kshw.data.noise import NoiseBank
from kshw.data.streams import Stream, join_clips
from kshw.evaluation.spotting import compute_stream_margins, score_stream
from kshw.learn.settings import Settings
from kshw.model import Model

MAX_WORD_COUNT = 800
SYNTHETIC_FRACTION = 0.25
GAP_RANGE = (0.6, 1.6)
"""The range of the gaps between words, in word durations."""
NOISE_SECONDS = 5
MAX_NEGATIVE_RATIO = 4
"""The total weight of out-of-vocabulary words is capped at this multiple of the keywords'."""
CANDIDATE_COUNT = 61
SMOOTHING_SIGMA = 3
"""The Gaussian sigma, in candidate thresholds, with which the error counts are smoothed."""
STEPS_PER_SPREAD = 4
"""The number of sensitivity steps in the spread of the keywords' peak scores."""


def generate_synthetic_negatives(
    dataset: Dataset, rng: np.random.Generator, min_count: int = 40
) -> list[Example]:
    """Synthetic negatives in proportion to the size of `dataset`, and at least `min_count`."""
    count = int(SYNTHETIC_FRACTION * min(len(dataset.examples), MAX_WORD_COUNT))
    return make_negatives(dataset, max(count, min_count), rng)


def has_negative_examples(dataset: Dataset) -> bool:
    """Whether there are negatives other than background noise."""
    return any(
        example.is_negative and not dataset.is_noise(example) for example in dataset.examples
    )


def report_missing_negatives(dataset: Dataset, settings: Settings) -> None:
    if not has_negative_examples(dataset):
        settings.progress.note(
            "The data has no negative examples, so synthetic ones are used. Real ones would do "
            "better: add other words and room noise as a class whose name starts with _."
        )


def calibrate_threshold(
    model: Model, validation: Dataset, seed: int = 0, shrinkage: float = 1
) -> Model:
    """Set the threshold that minimizes errors, and the sensitivity step.

    Errors are misses and false accepts, as `score_stream` counts them, in a clean and a noisy
    stream. `validation` is at the model's rate. The change of threshold is multiplied by the
    shrinkage factor `shrinkage`.
    """
    streams = _build_streams(validation, model.events.span, np.random.default_rng(seed))
    scored_streams = [(stream, compute_stream_margins(model, stream.samples)) for stream in streams]
    peaks = np.concatenate(
        [_compute_keyword_peaks(model, stream, margins) for stream, margins in scored_streams]
    )
    step_maxima = np.concatenate([margins.max(axis=1) for _, margins in scored_streams])
    low, high = np.median(step_maxima), np.quantile(peaks, 0.9)
    shifts = np.linspace(low, high, CANDIDATE_COUNT).round().astype(int)

    errors = np.zeros(CANDIDATE_COUNT)
    for stream, margins in scored_streams:
        for index, shift in enumerate(shifts):
            score = score_stream(model, stream, margins, shift)
            keyword_count = sum(score.keyword_counts.values())
            misses = keyword_count - sum(score.hit_counts.values())
            weight = min(1, MAX_NEGATIVE_RATIO * keyword_count / max(score.oov_word_count, 1))
            errors[index] += misses + weight * score.oov_trigger_count + score.false_events
    errors = gaussian_filter1d(errors, SMOOTHING_SIGMA, mode="nearest")
    # Take the median of the thresholds within half a standard error of the minimum.
    near_optimal = shifts[errors <= errors.min() + np.sqrt(errors.min() + 1) / 2]
    step = model.source.step
    threshold = model.classifier.threshold + shrinkage * np.median(near_optimal) * step
    spread = max(np.ptp(shifts) / 4, np.ptp(np.quantile(peaks, [0.1, 0.9]))) * step
    return replace(
        model,
        classifier=replace(model.classifier, threshold=round(float(threshold), 2)),
        events=replace(model.events, sensitivity_step=round(float(spread) / STEPS_PER_SPREAD, 2)),
    )


def _build_streams(dataset: Dataset, word_seconds: float, rng: np.random.Generator) -> list[Stream]:
    assert dataset.rate
    rate, gaps = dataset.rate, (GAP_RANGE[0] * word_seconds, GAP_RANGE[1] * word_seconds)
    indices = rng.permutation(len(dataset.examples))[:MAX_WORD_COUNT]
    examples = [dataset.examples[index] for index in indices]
    # Some synthetic negatives resemble a class, so they must not outnumber the words.
    examples += generate_synthetic_negatives(dataset, rng, min_count=1)
    bank = NoiseBank(rate, dataset.noises, rng)
    noise = np.concatenate([bank.sample_segment(NOISE_SECONDS * rate, rng) for _ in range(8)])
    background = to_samples(noise * (FULL_SCALE / 10))
    return [
        join_clips(examples, rate, rng, gaps),
        join_clips(examples, rate, rng, gaps, background),
    ]


def _compute_keyword_peaks(
    model: Model, stream: Stream, margins: NDArray[np.int64]
) -> NDArray[np.int64]:
    """For each keyword, the peak margin from its start to the start of the next word."""
    starts = [int(word.start / model.step_seconds) for word in stream.annotations]
    is_keyword = [word.label in model.classes for word in stream.annotations]
    return np.maximum.reduceat(margins.max(axis=1), starts)[is_keyword]
