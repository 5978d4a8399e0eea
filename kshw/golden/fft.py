"""The integer real FFT with block floating point. kshw.graph.frontend.fft explains the method.

Arrays hold one frame per column, so that every inner loop runs over frames and vectorises.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.graph.frontend.fft import (
    GUARD_BITS,
    ROUNDING_OFFSET,
    TWIDDLE_FRACTION_BITS,
    UNSCALED_BITS,
    WORD_BITS,
    compute_block_bins,
    count_butterfly_passes,
    make_twiddle_table,
)

Int16Array = NDArray[np.int16]


def compute_real_fft(frames: Int16Array) -> tuple[Int16Array, Int16Array]:
    """Transform each column of int16[size, n].

    Returns mantissas int16[size / 2 + 1, 2, n], the real part before the imaginary one, and
    exponents int16[n]. A mantissa times 2**exponent approximates `numpy.fft.rfft`.
    """
    size = len(frames)
    return _transform_frames(
        frames, count_butterfly_passes(size), make_twiddle_table(size), compute_block_bins(size)
    )


@njit(cache=True, nogil=True)
def _transform_frames(
    frames: Int16Array, pass_count: int, twiddles: Int16Array, bins: NDArray[np.int64]
) -> tuple[Int16Array, Int16Array]:
    # Unsigned indices need no negative-index check, which would prevent vectorisation.
    size, frame_count = len(frames), np.uint64(frames.shape[1])
    half = size // 2
    # Rows 2e and 2e + 1 are the two parts of entry e. Butterfly j reads entry j of each half.
    source, target = np.empty_like(frames), np.empty_like(frames)
    for n in range(size):
        row = n // half * half + 2 * n % half + 2 * n // half % 2
        for frame in range(frame_count):
            source[row, frame] = _scale_word(frames[n, frame], 1)

    exponents = np.ones(frame_count, np.int16)
    rotated = np.empty(frame_count, np.int16)
    for pass_index in range(pass_count):
        halve = _detect_large_words(source)
        exponents += halve
        for j in range(size // 4):
            block = j % (1 << pass_index)
            cosine, sine = twiddles[block, 0], twiddles[block, 1]
            for part in range(2):
                a, b, other_b = 2 * j + part, half + 2 * j + part, half + 2 * j + 1 - part
                sum_row, difference_row = 4 * j + part, 4 * j + 2 + part
                if block == 0 and pass_index < pass_count - 1:
                    # The real block's sums are real too. They are packed as the input is.
                    sum_row = part * half + 4 * j % half + 4 * j // half
                sign = np.int16(1 - 2 * part)
                signed_sine = np.int16(sign * sine)
                # One loop would have too many arrays for LLVM to rule out aliasing and vectorise.
                for frame in range(frame_count):
                    rotated[frame] = _multiply_accumulate(
                        source[b, frame], cosine, source[other_b, frame], signed_sine
                    )
                for frame in range(frame_count):
                    target[sum_row, frame] = _scale_word(
                        source[a, frame] + rotated[frame], halve[frame]
                    )
                for frame in range(frame_count):
                    target[difference_row, frame] = _scale_word(
                        sign * (source[a, frame] - rotated[frame]), halve[frame]
                    )
        source, target = target, source

    mantissas = np.zeros((half + 1, 2, frame_count), np.int16)
    for row in range(2, size):
        for frame in range(frame_count):
            mantissas[bins[row // 2], row % 2, frame] = source[row, frame]
    mantissas[0, 0] = source[0] + source[1]
    mantissas[half, 0] = source[0] - source[1]
    return mantissas, exponents


# Numba widens all arithmetic to 64 bits. The casts restore the narrow vector lanes.


@njit(inline="always")
def _multiply_accumulate(
    b: np.int16, cosine: np.int16, other_b: np.int16, sine: np.int16
) -> np.signedinteger:
    """One component of a complex product, rounded to an integer."""
    dropped_bits = TWIDDLE_FRACTION_BITS - GUARD_BITS
    total = (np.int32(b * cosine) >> dropped_bits) + (np.int32(other_b * sine) >> dropped_bits)
    return np.int32(total + ROUNDING_OFFSET) >> GUARD_BITS


@njit(inline="always")
def _scale_word(value: np.signedinteger, halve: int) -> np.int16:
    """Halving rounds to odd, which has no bias and needs no adder."""
    return np.int16((np.int32(value) >> 1) | (value & 1)) if halve else np.int16(value)


@njit(inline="always")
def _detect_large_words(words: Int16Array) -> Int16Array:
    """1 for each column in which a word needs more than `UNSCALED_BITS`, else 0."""
    magnitude_bits = np.zeros(words.shape[1], np.int16)
    for row in range(len(words)):
        for frame in range(np.uint64(len(magnitude_bits))):
            magnitude_bits[frame] |= words[row, frame] ^ words[row, frame] >> (WORD_BITS - 1)
    return (magnitude_bits >> (UNSCALED_BITS - 1) != 0).astype(np.int16)
