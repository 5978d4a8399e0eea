"""The error of the fixed-point front end against floating point, by FFT size and signal level."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.tables import Row, print_table
from benchmarks.tasks import TASKS
from kshw.data.audio import Samples, read_audio
from kshw.data.noise import convert_db_to_gain
from kshw.golden.fft import compute_real_fft
from kshw.golden.frontend import float_spectrogram, spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.report.inspection import DECIBELS_PER_NAT


class Level(NamedTuple):
    peak_dbfs: int
    dc_offset: int = 0
    """In LSB."""


SAMPLE_RATE = 16_000
MAX_SAMPLE = np.iinfo(np.int16).max
FFT_SIZES = (64, 256, 512, 1024)
LEVELS = (Level(0), Level(-20), Level(-50), Level(-50, 1000))
CLIP_STRIDE = 15
FIRST_BIN, DYNAMIC_RANGE_DB, TOLERANCE_DB = 2, 40, 0.5


def generate_uniform_noise(*shape: int) -> Samples:
    """Seeded noise with a peak of 0.9 of full scale."""
    uniform = np.random.default_rng(1).uniform(-0.9, 0.9, shape)
    return np.rint(uniform * MAX_SAMPLE).astype(np.int16)


def measure_fft_sqnr(fft_size: int) -> float:
    """The signal-to-quantization-noise ratio in dB, on 256 frames of uniform noise."""
    frames = generate_uniform_noise(fft_size, 256)
    mantissas, exponents = compute_real_fft(frames)
    expected = np.fft.rfft(frames, axis=0)
    error = (mantissas[:, 0] + 1j * mantissas[:, 1]) * 2.0**exponents - expected
    return float(20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(error)))


def compute_errors_db(frontend: FrontEnd, clip: Samples, level: Level) -> NDArray[np.float64]:
    """The error of each bin from `FIRST_BIN` up, within `DYNAMIC_RANGE_DB` of its frame's peak."""
    gain = MAX_SAMPLE * convert_db_to_gain(level.peak_dbfs) / np.abs(clip.astype(float)).max()
    samples = np.rint(clip * gain + level.dc_offset).astype(np.int16)
    expected = float_spectrogram(frontend, samples)[:, FIRST_BIN:] * DECIBELS_PER_NAT
    actual = spectrogram(frontend, samples)[:, FIRST_BIN:] * frontend.step * DECIBELS_PER_NAT
    return (actual - expected)[expected > expected.max(axis=1, keepdims=True) - DYNAMIC_RANGE_DB]


def iter_rows() -> Iterator[Row]:
    paths = sorted(TASKS["commands"].get_path("train").glob("*/*"))[::CLIP_STRIDE]
    clips = [read_audio(path, SAMPLE_RATE) for path in paths]
    for size in FFT_SIZES:
        frontend = FrontEnd(SAMPLE_RATE, size, size // 2)
        errors_by_level = [
            np.concatenate([compute_errors_db(frontend, clip, level) for clip in clips])
            for level in LEVELS
        ]
        fractions = (f"{np.mean(np.abs(each) <= TOLERANCE_DB):.2%}" for each in errors_by_level)
        max_rms = max(np.sqrt(np.mean(errors**2)) for errors in errors_by_level)
        yield [size, *fractions, f"{max_rms:.2f}", f"{measure_fft_sqnr(size):.1f}"]


def main() -> None:
    print(f"The fraction of bins within {TOLERANCE_DB} dB, by the clip's peak level:")
    titles = (
        f"{peak} dBFS" + (f", DC offset {offset}" if offset else "") for peak, offset in LEVELS
    )
    print_table(["Points", *titles, "Worst RMS error, dB", "FFT SQNR, dB"], iter_rows())
