"""Small synthetic datasets."""

from pathlib import Path

import numpy as np
import soundfile

from kshw.data.dataset import Dataset
from kshw.data.examples import Example

RATE = 8000


def generate_tone(hz, seconds=0.2, level=8000):
    return np.rint(level * np.sin(2 * np.pi * hz / RATE * np.arange(round(seconds * RATE)))).astype(
        np.int16
    )


def generate_silence(seconds):
    return np.zeros(round(seconds * RATE), np.int16)


def write_audio(path, samples=None, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, generate_tone(500, 1) if samples is None else samples, rate)
    return path


def create_dataset(examples, transcripts=()):
    classes = tuple(sorted({example.label for example in examples if not example.is_negative}))
    return Dataset(Path("synthetic"), tuple(examples), classes, RATE, tuple(transcripts))


def generate_chirp_dataset(count, seed=0):
    """Chirps that differ in direction (up, down) or pitch (flat), with weak white noise."""
    rng = np.random.default_rng(seed)
    examples = []
    for _ in range(count):
        for label, pitch_range in {
            "up": (500, 2000),
            "down": (2000, 500),
            "flat": (2900, 3000),
        }.items():
            pitch = np.geomspace(*pitch_range, rng.integers(2400, 3200)) * rng.uniform(0.95, 1.05)
            signal = np.sin(2 * np.pi / RATE * pitch.cumsum()) * np.hanning(len(pitch)) ** 0.3
            signal = rng.uniform(2000, 9000) * (signal + rng.normal(0, 0.01, len(signal)))
            examples.append(Example.from_recording(label, signal.astype(np.int16)))
    return create_dataset(examples)


def find_peak_hz(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)
