"""Template training data: bit-exact features at each step, and each step's codebook."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.data.augment import Augmentation, Augmenter
from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.data.negatives import make_negatives
from kshw.golden.evaluator import Evaluator
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.graph.lower import lower_expressions
from kshw.graph.vector import Source
from kshw.learn.feature_config import find_word_span
from kshw.learn.templates.config import TemplateConfig
from kshw.learn.templates.distortions import Vectors
from kshw.learn.templates.formulas import Definitions
from kshw.model import Argmax, Model

Indices = NDArray[np.intp]

BACKGROUND = -1
MARGIN_STEPS = 8
"""Padding around each clip. It also bounds the state count, since each state takes a step."""
COPIES_PER_EXAMPLE = 4
CLIPS_PER_CLASS = (150, 1000)
"""The minimum and maximum: small classes are oversampled, and large ones subsampled."""
MAX_STEPS_PER_CLASS, MAX_STEPS = 40_000, 440_000
SYNTHETIC_NEGATIVE_FRACTION = 0.2
WEAK_AUGMENTATION = Augmentation(snr_db=(10, 40), noise_probability=0.6, speed=0.06, tilt=0.25)
"""Small codebooks lack the capacity for strong augmentation."""


class Clip(NamedTuple):
    target: int
    frames: NDArray[np.integer]
    positions: NDArray[np.float64]
    """Each step's relative position in the word: in [0, 1) inside it."""


@dataclass(frozen=True)
class StepTable:
    """Features (steps, dimensions), each with index `state * classes + target` or BACKGROUND."""

    features: Vectors
    codebook_indices: Indices
    targets: Indices
    """Each clip's class, or BACKGROUND."""
    boundaries: Indices
    """Each clip's first step, followed by the total step count."""

    def select_features(self, codebook_index: int) -> Vectors:
        return self.features[self.codebook_indices == codebook_index]

    def iter_batches(self, clips: Indices, batch_steps: int) -> Iterator[StepTable]:
        """Yield `clips` in order, in batches of about `batch_steps` steps."""
        clip_count = -(-batch_steps * len(self.targets) // len(self.features))
        return (
            self._select_clips(clips[start : start + clip_count])
            for start in range(0, len(clips), clip_count)
        )

    def _select_clips(self, clips: Indices) -> StepTable:
        lengths = np.diff(self.boundaries)[clips]
        boundaries = np.cumsum([0, *lengths])
        rows = np.arange(boundaries[-1]) + np.repeat(
            self.boundaries[clips] - boundaries[:-1], lengths
        )
        return StepTable(
            self.features[rows], self.codebook_indices[rows], self.targets[clips], boundaries
        )


def get_targets(dataset: Dataset) -> Indices:
    """Each example's class index, or BACKGROUND for a negative."""
    return np.where(dataset.targets < len(dataset.classes), dataset.targets, BACKGROUND)


def make_clips(dataset: Dataset, config: TemplateConfig, rng: np.random.Generator) -> list[Clip]:
    """Clean and augmented copies of the examples, and negatives: about MAX_STEPS steps at most."""
    source, period, has_words = config.source, config.period, config.has_words
    if not isinstance(source, FrontEnd):
        rows = zip(get_targets(dataset), source.quantise(dataset.spectra), strict=True)
        return [Clip(target, row[None], np.zeros(1)) for target, row in rows]
    augmenter = Augmenter(
        source.sample_rate, WEAK_AUGMENTATION, dataset.noises, int(rng.integers(1 << 32))
    )
    synthetic_count = np.clip(
        SYNTHETIC_NEGATIVE_FRACTION * len(dataset.examples), *np.divide(CLIPS_PER_CLASS, 2)
    )
    negatives = make_negatives(dataset, int(synthetic_count), rng)
    groups = {
        target: [example for example in dataset.examples if example.label == name]
        for target, name in enumerate(dataset.classes)
    }
    # At frame level, reversed or spliced audio is indistinguishable from its original.
    excluded_labels = () if has_words else ("_reversed", "_spliced")
    groups[BACKGROUND] = [example for example in negatives if example.label not in excluded_labels]
    groups[BACKGROUND] += [example for example in dataset.examples if example.is_negative]
    clips, margin = [], MARGIN_STEPS * period * source.hop + source.fft_size - source.hop
    # At inference, a word's first states can match the preceding silence, so training includes it.
    leading_silence = np.full(
        (has_words * config.state_count * period, source.size), source.value_range.low, np.int16
    )
    max_steps = min(MAX_STEPS_PER_CLASS, MAX_STEPS / len(groups))
    for target, examples in groups.items():
        step_count = 0
        for copy, span in _iter_augmented_copies(examples, augmenter, margin, rng):
            frames = np.concatenate(
                [leading_silence, spectrogram(source, copy.recording[:])], dtype=np.int16
            )
            last_frames = period * np.arange(1, len(frames) // period + 1) - 1
            centre_frames = last_frames - len(leading_silence) - (period - 1) / 2
            centres = centre_frames * source.hop + source.fft_size / 2
            start, end = span if has_words else (0, 1)
            relative_centres = (centres - copy.start) / max(copy.sample_count, 1)
            clips.append(Clip(target, frames, (relative_centres - start) / (end - start)))
            step_count += len(last_frames)
            if step_count > max_steps:
                break
    return clips


def _iter_augmented_copies(
    examples: list[Example], augmenter: Augmenter, margin: int, rng: np.random.Generator
) -> Iterator[tuple[Example, NDArray[np.float64]]]:
    """Yield copies and their relative word spans. Each example's first copy is unaugmented."""
    count = int(np.clip(COPIES_PER_EXAMPLE * len(examples), *CLIPS_PER_CLASS))
    for copy_index, index in enumerate(np.resize(rng.permutation(len(examples)).repeat(2), count)):
        example = examples[index]
        is_clean = copy_index % 2 == 0 and copy_index < 2 * len(examples)
        copy = (
            example.extract_clip(0, margin)
            if is_clean
            else augmenter(example, rng, margin // 2, margin)
        )
        yield copy, np.array(find_word_span(example, augmenter.rate)) / max(example.sample_count, 1)


def compute_frames(source: Source, samples: NDArray) -> NDArray[np.integer]:
    return (
        spectrogram(source, samples) if isinstance(source, FrontEnd) else source.quantise(samples)
    )


def make_clip_evaluator(
    source: Source, define: Definitions, formulas: Sequence[str]
) -> Callable[[NDArray[np.integer]], NDArray[np.integer]]:
    """A function from a clip's frames to values in LSB (steps, formulas), starting from reset."""
    scope = Model(source, Argmax({"none": "0"}), define).scope
    evaluator = Evaluator(lower_expressions([scope.parse(formula) for formula in formulas], source))

    def evaluate_clip(frames: NDArray[np.integer]) -> NDArray[np.integer]:
        evaluator.reset()
        return evaluator.push(frames)

    return evaluate_clip


def evaluate_formulas(
    source: Source,
    define: Definitions,
    formulas: Sequence[str],
    clips: Iterable[NDArray[np.integer]],
) -> Vectors:
    """The formulas' values in LSB over all clips, of shape (steps, formulas)."""
    values = map(make_clip_evaluator(source, define, formulas), clips)
    return np.concatenate([np.empty((0, len(formulas))), *values], dtype=np.float64)


def segment_uniformly(
    features: Vectors, clips: Sequence[Clip], class_count: int, state_count: int
) -> StepTable:
    """The initial alignment: each state of a word gets an equal fraction of its steps."""
    lengths = [len(clip.positions) for clip in clips]
    targets = np.array([clip.target for clip in clips])
    positions = np.concatenate([clip.positions for clip in clips])
    step_targets = targets.repeat(lengths)
    is_in_word = (positions >= 0) & (positions < 1) & (step_targets != BACKGROUND)
    codebook_indices = np.where(
        is_in_word, np.floor(positions * state_count) * class_count + step_targets, BACKGROUND
    )
    return StepTable(features, codebook_indices.astype(np.intp), targets, np.cumsum([0, *lengths]))
