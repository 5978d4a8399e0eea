"""Class-balanced sampling of augmented batches."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.graph.frontend import FrontEnd
from kshw.learn.neural import interference
from kshw.learn.neural.augmentation import place_clips, render_clips
from kshw.learn.neural.clips import Clip, Levels, compute_clip_bank, compute_noise_levels
from kshw.learn.neural.interference import CLIP_START, GAP_END, WORD_END, WORD_START

SYNTHETIC_FRACTION = 0.1
REPEAT_PROBABILITY = 0.1
"""The probability that a clip directly follows itself."""
MUTE_PROBABILITY = 0.08
"""With interference, the probability that an acoustic environment holds no word."""
FRAME_MULTIPLE = 4
"""A batch's frame count is a multiple of this, and so of every network's output period."""
CAPACITY_FACTOR = 2
"""A batch holds at most this many times the requested clip count."""
TRIAL_FRAME_COUNT = 1 << 15


class AugmentationConfig(NamedTuple):
    strength: float = 1.0
    """In [0, 1]."""
    has_interference: bool = False
    """Adds transients, interfering speech and segments with background only."""
    max_gap_frames: int = 24


class Batch(NamedTuple):
    """Clips concatenated in time. Time is circular: the last frame precedes the first."""

    levels: Levels
    """Shape (frames, bands)."""
    source_frames: NDArray[np.int64]
    """Shape (frames,): each frame's index in the clip bank, or -1 in a gap."""
    starts: NDArray[np.int64]
    """Shape (clips,): the frame at which each word starts."""
    ends: NDArray[np.int64]
    targets: NDArray[np.int32]
    """Shape (clips,): indices into the data set's classes, its reject classes and, last of all,
    the synthetic negatives."""


class BatchSampler:
    """Samples `clips`. One whose `example_index` is past `dataset.examples` is synthetic.

    A class's probability is proportional to the square root of its clip count.
    """

    def __init__(
        self, dataset: Dataset, clips: Sequence[Clip], frontend: FrontEnd, rng: np.random.Generator
    ) -> None:
        self.bank = compute_clip_bank(clips, frontend)
        self._noise_levels = compute_noise_levels(dataset.noises, frontend, rng)
        self._examples, self._rng = dataset.examples, rng
        self._class_count = len(dataset.classes)
        self._synthetic_target = len(dataset.classes + dataset.reject_classes)
        targets = np.append(dataset.targets, self._synthetic_target).astype(np.int32)
        self._targets = targets.take(self.bank.example_indices, mode="clip")
        self.select_examples(dataset.examples)
        self.frames_per_clip = self._estimate_frames_per_clip()

    def select_examples(self, examples: Collection[Example], add_synthetic: bool = True) -> None:
        """Restricts later batches to these examples."""
        selected = set(examples)
        is_selected = np.array([*(each in selected for each in self._examples), add_synthetic])
        is_selected = is_selected.take(self.bank.example_indices, mode="clip")
        counts = np.bincount(self._targets[is_selected], minlength=self._synthetic_target + 1)
        weights = np.sqrt(counts)
        weights[-1] = SYNTHETIC_FRACTION * weights[:-1].sum()
        self._cumulative = ((weights / np.maximum(counts, 1))[self._targets] * is_selected).cumsum()
        self._negatives = np.flatnonzero(is_selected & (self._targets >= self._class_count))

    def sample_batch(self, clip_count: int, config: AugmentationConfig) -> Batch:
        """About `clip_count` clips, in exactly `clip_count * frames_per_clip` frames."""
        bank, rng, strength = self.bank, self._rng, float(config.strength)
        clips = self._sample_clips(CAPACITY_FACTOR * clip_count)
        frame_count = clip_count * self.frames_per_clip
        positions, source_frames = place_clips(
            bank.boundaries[clips], frame_count, config.max_gap_frames, strength, rng
        )
        clips = clips[: len(positions)]
        targets = self._targets[clips]
        levels = render_clips(
            bank.levels, bank.peaks[clips], positions, source_frames, strength, rng
        )
        if config.has_interference:
            environments = np.arange(len(clips)) // interference.CLIPS_PER_ENVIRONMENT
            is_muted = (rng.random(len(clips)) < MUTE_PROBABILITY)[environments]
            targets[is_muted] = self._synthetic_target
            for position in positions[is_muted]:
                levels[position[CLIP_START] : position[GAP_END]] = interference.SILENCE_LEVEL
        interference.add_reverb_and_noise(levels, positions, self._noise_levels, strength, rng)
        if config.has_interference:
            interference.add_transients(levels, positions, is_muted, strength, rng)
            interferers = rng.choice(self._negatives, len(clips))
            speech = bank.levels, bank.boundaries[interferers], bank.peaks[interferers]
            interference.add_interfering_speech(levels, positions, *speech, strength, rng)
        starts, ends = positions[:, WORD_START], positions[:, WORD_END]
        return Batch(levels, source_frames, starts, ends, targets)

    def _sample_clips(self, count: int) -> NDArray[np.intp]:
        draws = self._rng.uniform(0, self._cumulative[-1], count)
        clips = self._cumulative.searchsorted(draws, side="right")
        repeats = np.flatnonzero(self._rng.random(count - 1) < REPEAT_PROBABILITY)
        clips[repeats + 1] = clips[repeats]
        return clips

    def _estimate_frames_per_clip(self) -> int:
        boundaries = self.bank.boundaries[self._sample_clips(TRIAL_FRAME_COUNT // FRAME_MULTIPLE)]
        gap_frames = AugmentationConfig().max_gap_frames
        positions, _ = place_clips(boundaries, TRIAL_FRAME_COUNT, gap_frames, 1.0, self._rng)
        return FRAME_MULTIPLE * round(TRIAL_FRAME_COUNT / len(positions) / FRAME_MULTIPLE)
