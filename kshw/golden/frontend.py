"""The integer front end (samples to log magnitudes) and its floating-point reference."""

from functools import cache

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kshw.golden.fft import Int16Array, compute_real_fft
from kshw.graph.frontend import FLOOR_LOG2, STEPS_PER_OCTAVE, FrontEnd
from kshw.graph.frontend.fft import WORD_BITS
from kshw.graph.frontend.tables import (
    GAP_STRIDE_BITS,
    MANTISSA_BITS,
    SAMPLE_BITS,
    UNITY_LOG2,
    make_float_window,
    make_hann_window,
    make_magnitude_correction_table,
    make_mantissa_log_table,
)

FRAMES_PER_BATCH = 64
"""Large enough for SIMD, and small enough for the CPU cache."""


class StreamingSpectrogram:
    """The streaming front end. The output does not depend on the block sizes."""

    def __init__(self, frontend: FrontEnd) -> None:
        self.frontend = frontend
        self._pending = np.empty(0, np.int16)

    def push(self, samples: Int16Array) -> Int16Array:
        """The frames that these samples complete, as int16[frames, size]."""
        pending = np.concatenate([self._pending, samples], dtype=np.int16, casting="safe")
        frames = spectrogram(self.frontend, pending)
        self._pending = pending[len(frames) * self.frontend.hop :].copy()
        return frames


def spectrogram(frontend: FrontEnd, samples: Int16Array) -> Int16Array:
    """The log magnitudes of int16 samples in units of `frontend.step`, as int16[frames, size]."""
    frames = _slice_frames(frontend, samples.astype(np.int16, casting="safe", copy=False))
    logs = np.empty((len(frames), frontend.size), np.int16)
    window = make_hann_window(frontend.fft_size, frontend.window_size)
    for start in range(0, len(frames), FRAMES_PER_BATCH):
        batch = slice(start, start + FRAMES_PER_BATCH)
        windowed, widths = apply_window(frames[batch].T.copy(), window)
        mantissas, exponents = compute_real_fft(windowed)
        _compute_log_magnitudes(
            mantissas,
            widths + exponents,
            _make_component_log_table(),
            make_magnitude_correction_table(),
            logs[batch],
        )
    return logs


def float_spectrogram(frontend: FrontEnd, samples: Int16Array) -> NDArray[np.float64]:
    """`s` in nats, as float[frames, size], which `spectrogram` approximates."""
    frames = _slice_frames(frontend, samples) / 2 ** (SAMPLE_BITS - 1)
    window = make_float_window(frontend.fft_size, frontend.window_size)
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * window)
    return np.log(np.maximum(np.abs(spectra), 2.0**FLOOR_LOG2))


def _slice_frames(frontend: FrontEnd, samples: Int16Array) -> Int16Array:
    """A view of the complete frames, [frames, fft_size]."""
    if len(samples) < frontend.fft_size:
        return np.empty((0, frontend.fft_size), samples.dtype)
    return sliding_window_view(samples, frontend.fft_size)[:: frontend.hop]


@njit(cache=True, nogil=True)
def apply_window(frames: Int16Array, window: NDArray[np.int32]) -> tuple[Int16Array, Int16Array]:
    """Remove the mean of each column of int16[size, n], window it and normalise it.

    Also returns int16[n], the bit width of each column after mean removal.
    """
    size, frame_count = len(frames), np.uint64(frames.shape[1])
    totals = np.full(frame_count, size // 2, np.int32)
    for row in frames:
        for frame in range(frame_count):
            totals[frame] += row[frame]
    means = (totals // size).astype(np.int32)

    magnitude_bits = np.zeros(frame_count, np.int32)
    for row in frames:
        for frame in range(frame_count):
            centred = np.int32(row[frame] - means[frame])
            magnitude_bits[frame] |= np.maximum(centred, ~centred)
    widths = np.ones(frame_count, np.int16)
    for bit in range(SAMPLE_BITS):
        widths += magnitude_bits >> bit != 0

    windowed = np.empty_like(frames)
    for n in range(size):
        for frame in range(frame_count):
            product = (frames[n, frame] - means[frame]) * window[n]
            windowed[n, frame] = product >> widths[frame]
    return windowed, widths


@cache
def _make_component_log_table() -> Int16Array:
    """log2 |2 v + 1| in LSBs, indexed by the word v as unsigned."""
    words = np.arange(2**WORD_BITS).astype(np.int16)
    fractions, octaves = np.frexp(np.abs(2.0 * words + 1))
    mantissas = ((2 * fractions - 1) * 2**MANTISSA_BITS).astype(int)
    return ((octaves - 1) * STEPS_PER_OCTAVE + make_mantissa_log_table()[mantissas]).astype(
        np.int16
    )


@njit(cache=True, nogil=True)
def _compute_log_magnitudes(
    mantissas: Int16Array,
    exponents: Int16Array,
    component_logs: Int16Array,
    corrections: Int16Array,
    logs: Int16Array,
) -> None:
    """Write the log magnitudes to `logs`, int16[frames, bins]."""
    for k in range(len(mantissas)):
        for frame in range(np.uint64(len(exponents))):
            real = component_logs[np.uint16(mantissas[k, 0, frame])]
            imaginary = component_logs[np.uint16(mantissas[k, 1, frame])]
            difference = max(imaginary - real, ~(imaginary - real)) >> GAP_STRIDE_BITS
            log_magnitude = (
                max(real, imaginary) + corrections[np.uint16(min(difference, len(corrections) - 1))]
            )
            scale = (exponents[frame] - UNITY_LOG2) * STEPS_PER_OCTAVE
            logs[frame, k] = max(log_magnitude + scale, FLOOR_LOG2 * STEPS_PER_OCTAVE)
