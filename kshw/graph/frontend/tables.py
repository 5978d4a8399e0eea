"""The tables of the window and the logarithm, shared by the golden model and the hardware."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from kshw.graph.frontend import STEPS_PER_OCTAVE

SAMPLE_BITS = 16
WINDOW_BITS = 16
MANTISSA_BITS = 5
GAP_STRIDE_BITS = 1

UNITY_LOG2 = SAMPLE_BITS + WINDOW_BITS
"""log2 of the internal value of magnitude 1: 2**15 as a sample, 2**16 from the window, and 2 from
the half LSB that the logarithm appends."""


def make_float_window(size: int, window_size: int | None = None) -> NDArray[np.float64]:
    """The periodic Hann window of `window_size` samples, centred in `size` samples."""
    window_size = window_size or size
    weights = np.sin(np.pi / window_size * np.arange(window_size)) ** 2
    return np.pad(weights, (size - window_size) // 2)


@cache
def make_hann_window(size: int, window_size: int | None = None) -> NDArray[np.int32]:
    """`make_float_window` as unsigned `WINDOW_BITS`-bit fractions.

    Every weight but the first is at least 1, since the hardware's ROM holds each weight minus 1.
    """
    weights = make_float_window(size, window_size) * (2**WINDOW_BITS - 1)
    weights[1:] = np.maximum(weights[1:], 1)
    # The two weights of 0.5 are rounding ties, which must not depend on the sine's last bit.
    return np.rint(weights.round(6)).astype(np.int32)


@cache
def make_mantissa_log_table() -> NDArray[np.int16]:
    """The fractional part of log2 in LSBs, indexed by the mantissa bits after the leading one."""
    midpoints = 1 + (np.arange(2**MANTISSA_BITS) + 0.5) / 2**MANTISSA_BITS
    steps = np.rint(np.log2(midpoints) * STEPS_PER_OCTAVE)
    return np.minimum(steps, STEPS_PER_OCTAVE - 1).astype(np.int16)


@cache
def make_magnitude_correction_table() -> NDArray[np.int16]:
    """log2(magnitude) - log2(larger component) in LSBs, indexed by the components' log difference.

    One entry covers 2**GAP_STRIDE_BITS differences. Beyond the table the correction rounds to 0.
    """
    gaps = (np.arange(4 * STEPS_PER_OCTAVE >> GAP_STRIDE_BITS) + 0.5) * 2**GAP_STRIDE_BITS
    octaves = np.log2(np.hypot(1, 2 ** (-gaps / STEPS_PER_OCTAVE)))
    return np.rint(octaves * STEPS_PER_OCTAVE).astype(np.int16)
