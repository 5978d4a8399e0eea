"""TFLite Micro's noise reduction, gain control (PCAN) and logarithm, in floating point."""

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]

SIGNAL_SCALE = 2**15 / 8
"""Converts the band magnitudes of samples in [-1, 1) to the integer `signal`."""
MIN_SIGNAL_FRACTION = 0.05


def get_smoothing_factors(band_count: int) -> FloatArray:
    """The weight of the latest frame in the noise estimate, for even and odd bands in turn."""
    return np.resize([0.025, 0.06], band_count)


def compute_gain(noise: FloatArray) -> FloatArray:
    """The factor from the noise-reduced signal to the signal-to-noise ratio."""
    return 8 * (8 * noise + 80) ** -0.95


def compress_snr(snr: FloatArray) -> FloatArray:
    shrunk = 8 * np.floor(64 * np.where(snr < 2, snr**2 / 4, snr - 1))
    features: FloatArray = 2.5 * np.log(np.maximum(shrunk, 1))
    return features


def compress_bands(magnitudes: FloatArray) -> FloatArray:
    """Map band magnitudes, float[frames, bands], to features from 0 to about 26."""
    signal = np.floor(magnitudes * SIGNAL_SCALE)
    smoothing = get_smoothing_factors(signal.shape[1])
    noise = np.zeros((len(signal) + 1, signal.shape[1]))
    for index, frame in enumerate(signal):
        noise[index + 1] = noise[index] + smoothing * (frame - noise[index])
    clean = np.floor(np.maximum(signal - noise[1:], MIN_SIGNAL_FRACTION * signal))
    return compress_snr(clean * compute_gain(noise[1:]))
