"""Synthetic continuous streams with labelled words, for evaluating always-on models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kshw.data.audio import FULL_SCALE, Samples, to_samples
from kshw.data.augment import change_speed
from kshw.data.examples import Example
from kshw.data.noise import NormalizedNoise, Signal, convert_db_to_gain, normalize_rms
from kshw.data.segmentation import find_active_span
from kshw.data.storage import Recording

CLIP_RMS = FULL_SCALE * convert_db_to_gain(-30)
"""The RMS of each clip over background noise. It leaves headroom for the peaks of speech."""

SEGMENT_SECONDS = (5, 30)
SEGMENT_SPEEDS = (0.7, 1.4)
SEGMENT_LEVELS_DB = (-60, -20)
SILENCE_PROBABILITY = WHITE_NOISE_PROBABILITY = 0.1


class Annotation(NamedTuple):
    """A labelled interval, in seconds."""

    start: float
    end: float
    label: str


@dataclass(frozen=True, eq=False)
class Stream:
    samples: Samples
    rate: int
    annotations: tuple[Annotation, ...] = ()

    @property
    def hours(self) -> float:
        return len(self.samples) / self.rate / 3600


def join_clips(
    examples: Sequence[Example],
    rate: int,
    rng: np.random.Generator,
    gaps: tuple[float, float] = (0.3, 0.8),
    noise: Recording | None = None,
    snr_db: float = 20,
    trim: bool = False,
) -> Stream:
    """Concatenate the examples in random order, between gaps with a duration in `gaps` seconds.

    `noise` is looped throughout, and each clip is scaled to an RMS `snr_db` above it. With `trim`,
    clips are trimmed to their active segment, so that only the gaps separate the words.
    """
    background = None if noise is None else NormalizedNoise(noise)
    noise_level = CLIP_RMS / convert_db_to_gain(snr_db)
    segments: list[Samples] = []
    annotations, position = [], 0

    def append_signal(signal: Signal) -> None:
        nonlocal position
        if background is not None:
            signal = signal + noise_level * background.read_looped(position, len(signal))
        segments.append(to_samples(signal))
        position += len(signal)

    def append_gap() -> None:
        append_signal(np.zeros(round(rng.uniform(*gaps) * rate), np.float32))

    append_gap()
    for index in rng.permutation(len(examples)):
        clip = examples[index].samples
        start, end = find_active_span(clip, rate)
        signal = clip.astype(np.float32) if noise is None else normalize_rms(clip) * CLIP_RMS
        if trim:
            signal, start, end = signal[start:end], 0, end - start
        annotations.append(
            Annotation((position + start) / rate, (position + end) / rate, examples[index].label)
        )
        append_signal(signal)
        append_gap()
    return Stream(np.concatenate(segments), rate, tuple(annotations))


def generate_noise_stream(
    noises: Sequence[Recording], rate: int, seconds: float, rng: np.random.Generator
) -> Stream:
    """Segments of the recorded `noises`, white noise or silence, at random speeds and levels."""
    sources = list(map(NormalizedNoise, noises))
    samples = np.zeros(round(seconds * rate), np.int16)
    position = 0
    while position < len(samples):
        length = min(round(rng.uniform(*SEGMENT_SECONDS) * rate), len(samples) - position)
        kind = rng.random()
        if kind >= SILENCE_PROBABILITY:
            if kind < SILENCE_PROBABILITY + WHITE_NOISE_PROBABILITY or not sources:
                signal = rng.standard_normal(length, np.float32)
            else:
                source, speed = sources[rng.integers(len(sources))], rng.uniform(*SEGMENT_SPEEDS)
                segment = source.read_looped(int(rng.integers(len(source))), round(length * speed))
                signal = change_speed(segment, speed)[:length]
            level = FULL_SCALE * convert_db_to_gain(rng.uniform(*SEGMENT_LEVELS_DB))
            samples[position:][: len(signal)] = to_samples(signal * level)
        position += length
    return Stream(samples, rate)
