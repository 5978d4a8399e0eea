"""Additive noise for measuring accuracy at a fixed SNR."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kshw.data.audio import FULL_SCALE, compute_rms, to_samples
from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.data.noise import NoiseBank, convert_db_to_gain, normalize_rms, slice_looped
from kshw.data.storage import Recording
from kshw.errors import InputError

DEFAULT_SNR_DB = 10.0


class NoiseConfig(NamedTuple):
    """Additive noise for the test examples. Without recordings it is synthetic, white to brown."""

    snr_db: float = DEFAULT_SNR_DB
    recordings: Sequence[Recording] = ()


def add_test_noise(dataset: Dataset, noise: NoiseConfig, rng: np.random.Generator) -> Dataset:
    """The positive examples, each mixed with noise at `noise.snr_db` below its own RMS."""
    assert dataset.rate
    if not -30 <= noise.snr_db <= 90:
        raise InputError(f"--snr must be from -30 to 90 dB, got {noise.snr_db}")
    noise_bank, margin = NoiseBank(dataset.rate, (), rng), dataset.rate // 4

    def sample_noise(length: int) -> np.ndarray:
        if not noise.recordings:
            return noise_bank.sample_segment(length, rng)
        recording = noise.recordings[int(rng.integers(len(noise.recordings)))]
        return slice_looped(recording, int(rng.integers(max(len(recording) - length, 1))), length)

    def mix_example(example: Example) -> Example:
        clean = example.samples
        mixture = clean + normalize_rms(sample_noise(len(clean))) * compute_rms(
            clean
        ) / convert_db_to_gain(noise.snr_db)
        mixture *= FULL_SCALE / np.abs(mixture).max(initial=FULL_SCALE)
        # The margin is not scored. It lets an interval shorter than one frame pass validation.
        return Example.from_recording(
            example.label, to_samples(mixture), example.origin
        ).extract_clip(after=margin)

    examples = tuple(
        mix_example(example) for example in dataset.examples if not example.is_negative
    )
    return replace(dataset, examples=examples, transcripts=())
