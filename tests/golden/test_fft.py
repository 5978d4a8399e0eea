import numpy as np
import pytest

from kshw.golden.fft import compute_real_fft
from kshw.graph.frontend import FFT_SIZES
from tests.signals import (
    MAX_SAMPLE,
    generate_noise,
    generate_square_wave,
    generate_worst_case_frames,
)


def compute_bin_errors(frames):
    """The error of each bin, NumPy's bins, and the value of each frame's LSB."""
    mantissas, exponents = compute_real_fft(frames.T.copy())
    reference, lsb = np.fft.rfft(frames.T, axis=0), 2.0**exponents
    return (
        np.abs((mantissas[:, 0] + 1j * mantissas[:, 1]) * lsb - reference),
        np.abs(reference),
        lsb,
    )


@pytest.mark.parametrize(("size", "min_snr_db"), [(64, 72), (256, 69), (1024, 66)])
def test_snr_on_near_full_scale_noise(size, min_snr_db):
    error, reference, _ = compute_bin_errors(
        generate_noise(32 * size, int(0.9 * MAX_SAMPLE)).reshape(-1, size)
    )
    assert 10 * np.log10((reference**2).sum() / (error**2).sum()) > min_snr_db


@pytest.mark.parametrize("size", FFT_SIZES)
def test_full_scale_input_does_not_overflow(size):
    waves = [
        generate_square_wave(size, size / k, phase)
        for k in range(1, size // 2)
        for phase in (0.01, 0.8)
    ]
    # Divided by 2, they are just below the level at which a pass halves its results.
    full_scale = np.vstack([waves, generate_worst_case_frames(size)])
    error, _, lsb = compute_bin_errors(np.vstack([full_scale, full_scale // 2, full_scale // 8]))
    assert (error / lsb).max() < size


def test_low_level_frame_keeps_minimum_exponent():
    _, _, lsb = compute_bin_errors(
        np.array([generate_noise(256, 100), generate_square_wave(256, 8, 0.3)])
    )
    assert lsb.tolist() == [2, 256]
