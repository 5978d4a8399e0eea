"""Testbench stimuli: corner cases, random signals that exercise a whole model, and files."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.flow.run import read_input
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Source
from kshw.model import Model

SAMPLE_MIN, SAMPLE_MAX = -32768, 32767
MAX_INPUT_LENGTH = 1_000_000
"""In samples or vector elements. Icarus takes about half an hour for this many."""


def read_stimulus_file(model: Model, path: Path) -> NDArray[np.integer]:
    """Return a file's samples or frames, plus the trailing silence that flushes its events."""
    blocks, length = [], 0
    for block in read_input(model, path, flush=True):
        blocks.append(block)
        length += block.size
        if length > MAX_INPUT_LENGTH:
            raise InputError(
                f"{path}: too long for a testbench, at more than {MAX_INPUT_LENGTH:,} values; "
                "shorten it, or use `kshw run --on rtl`"
            )
    return np.concatenate(blocks) if blocks else np.zeros(0, np.int16)


def generate_stress_signals(length: int, rng: np.random.Generator) -> dict[str, NDArray[np.int16]]:
    """Return corner-case signals of `length` samples, by description."""
    time = np.arange(length)
    signals = {
        "full-scale noise": rng.integers(SAMPLE_MIN, SAMPLE_MAX + 1, length),
        "silence": np.zeros(length),
        "a full-scale square wave": np.where(time // 13 % 2, SAMPLE_MAX, SAMPLE_MIN),
        "a square wave at the Nyquist frequency": np.where(time % 2, SAMPLE_MAX, SAMPLE_MIN),
        "constant -32768": np.full(length, SAMPLE_MIN),
        "an impulse on -32768": np.where(time == length // 2, SAMPLE_MAX, SAMPLE_MIN),
        "low-level noise with a DC offset": 1000 + rng.integers(-3, 4, length),
    }
    return {name: signal.astype(np.int16) for name, signal in signals.items()}


def generate_modulated_tone(
    source: FrontEnd, frame_count: int, rng: np.random.Generator
) -> NDArray[np.int16]:
    """Return a tone with random frequency and amplitude over noise, so all frames differ."""
    length = source.fft_size + (frame_count - 1) * source.hop
    knots = np.arange(0, length + 200, 200)

    def create_envelope(low: float, high: float) -> NDArray[np.float64]:
        return np.exp(np.interp(np.arange(length), knots, rng.uniform(low, high, len(knots))))

    tone = np.sin(np.cumsum(create_envelope(-2.5, 1))) + 0.02 * rng.standard_normal(length)
    return np.clip(tone * create_envelope(5, 11), SAMPLE_MIN, SAMPLE_MAX).astype(np.int16)


def generate_stress_frames(
    source: Source, frame_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return random-walk spectra of shape (frame_count, size). Every fifth one is full scale."""
    low, high = source.value_range
    walk = rng.standard_normal((frame_count, source.size)).cumsum(axis=1) / np.sqrt(source.size)
    spectra = walk + 0.3 * rng.standard_normal(walk.shape)
    frames = np.rint((low + high) / 2 + spectra * (high - low) / 8).clip(low, high).astype(np.int64)
    for index, frame in enumerate(frames[1::5]):
        extremes = (rng.choice([low, high], source.size), low, high)
        frame[:] = extremes[index % len(extremes)]
    return frames
