"""Synthetic and recorded background noise, as float32 with an RMS of 1."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kshw.data.audio import compute_rms
from kshw.data.storage import Recording, iter_blocks

Signal = NDArray[np.float32]

SYNTHETIC_COUNT = 12
SYNTHETIC_LENGTH = 1 << 16
MIN_FREQUENCY_HZ = 50


def normalize_rms(signal: NDArray) -> Signal:
    """Scale to an RMS of 1. An all-zero signal is unchanged."""
    return signal.astype(np.float32) / np.float32(compute_rms(signal) or 1)


def convert_db_to_gain(decibels: float) -> float:
    """Convert decibels to an amplitude ratio."""
    return float(10 ** (decibels / 20))


def slice_looped(signal: Recording, start: int, length: int) -> NDArray:
    """Read `length` samples from index `start`, wrapping around at the end."""
    if start + length <= len(signal):
        return signal[start : start + length]
    start %= len(signal)
    head = signal[start : start + length]
    return np.resize(np.concatenate([head, signal[: min(start, length - len(head))]]), length)


def generate_colored_noise(length: int, rate: int, rng: np.random.Generator) -> Signal:
    """White to brown noise with broad random resonances; periodic if `length` is a power of two."""
    size = 1 << length.bit_length() if length & (length - 1) else length
    octaves = np.log2(np.maximum(np.fft.rfftfreq(size, 1 / rate), MIN_FREQUENCY_HZ))
    knots = np.linspace(octaves[0], octaves[-1], 10)
    gain_db = np.interp(octaves, knots, rng.normal(0, 4, len(knots))) - rng.uniform(0, 6) * octaves
    spectrum = np.fft.rfft(rng.standard_normal(size)) * 10 ** (gain_db / 20)
    return normalize_rms(np.fft.irfft(spectrum, size)[:length])


class NormalizedNoise:
    """A recording scaled to an RMS of 1, read by slice. Its level is measured on first use."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __len__(self) -> int:
        return len(self._recording)

    def read_looped(self, start: int, length: int) -> Signal:
        """`length` samples from `start` on, wrapping around at the end."""
        return slice_looped(self._recording, start, length).astype(np.float32) / self._rms

    @cached_property
    def _rms(self) -> np.float32:
        energy = sum(compute_rms(block) ** 2 * len(block) for block in iter_blocks(self._recording))
        return np.float32(np.sqrt(energy / len(self)) or 1)


class NoiseBank:
    """Precomputed synthetic noise and the `recorded` noise, to sample segments from."""

    def __init__(self, rate: int, recorded: Sequence[Recording], rng: np.random.Generator) -> None:
        self._synthetic = [
            NormalizedNoise(generate_colored_noise(SYNTHETIC_LENGTH, rate, rng))
            for _ in range(SYNTHETIC_COUNT)
        ]
        self._recorded = list(map(NormalizedNoise, recorded))

    def sample_segment(self, length: int, rng: np.random.Generator) -> Signal:
        """A segment, from a recording with probability 0.5 if there are any."""
        sources = self._recorded if self._recorded and rng.random() < 0.5 else self._synthetic
        source = sources[rng.integers(len(sources))]
        return source.read_looped(int(rng.integers(max(len(source) - length, 1))), length)
