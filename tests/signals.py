"""Worst-case int16 test signals for the front end."""

import numpy as np

MIN_SAMPLE, MAX_SAMPLE = -32768, 32767


def generate_noise(count, peak, seed=0):
    return np.random.default_rng(seed).integers(-peak, peak, count).astype(np.int16)


def generate_square_wave(count, period, phase=0.0):
    """Full scale. Its fundamental is the largest that a bin can be."""
    wave = np.cos(2 * np.pi * np.arange(count) / period + phase)
    return np.where(wave > 0, MAX_SAMPLE, MIN_SAMPLE).astype(np.int16)


def generate_impulse(count):
    """An impulse from minimum to maximum, which needs 17 bits after mean removal."""
    return np.where(np.arange(count) == count // 2, MAX_SAMPLE, MIN_SAMPLE).astype(np.int16)


def generate_worst_case_frames(size):
    """One frame of each kind, as rows."""
    return np.array(
        [
            generate_noise(size, MAX_SAMPLE),
            np.zeros(size, np.int16),
            generate_square_wave(size, 8, 0.3),
            generate_noise(size, 2) + 1000,
            generate_impulse(size),
            generate_square_wave(size, 2),
            np.full(size, MIN_SAMPLE, np.int16),
            generate_noise(size, 700),
        ]
    )
