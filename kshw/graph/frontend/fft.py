"""The real FFT's number formats and tables, shared by the golden model and the hardware.

The transform factors z**N - 1 over the reals, as in Bernstein's real FFT, so real input needs no
post-processing pass. Block 0 is a real polynomial modulo z**L - 1. Every other block is a complex
one modulo z**L - exp(-i angle), and its complex conjugate is never stored. A pass of butterflies
splits block p into blocks 2p and 2p + 1:

    sum = a + w * b        difference = conj(a - w * b)        w = exp(-i angle / 2)

After the last pass each block is one bin. Block 0 holds the sums of the even and the odd samples.

Words have 16 bits and share one exponent. The input is halved, and so are the results of a pass
that reads a word of more than `UNSCALED_BITS`. No magnitude then exceeds 2**14.5, apart from
rounding, so nothing can overflow.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

WORD_BITS = 16
TWIDDLE_FRACTION_BITS = 14
TWIDDLE_BITS = TWIDDLE_FRACTION_BITS + 1

GUARD_BITS = 3
"""Each product is rounded down to this many fraction bits before it is added."""

ROUNDING_OFFSET = (1 << GUARD_BITS - 1) + 1
"""Half an LSB plus the mean truncation error of two products, in units of the last guard bit."""

UNSCALED_BITS = WORD_BITS - 2


def count_butterfly_passes(size: int) -> int:
    return size.bit_length() - 2


@cache
def compute_block_bins(size: int) -> NDArray[np.int64]:
    """The angle of each block in units of 2 pi / size, which is the bin of a final block."""
    bins = [0, size // 4]
    for parent in range(1, size // 4):
        bins += [bins[parent] // 2, size // 2 - bins[parent] // 2]
    return np.array(bins)


@cache
def make_twiddle_table(size: int) -> NDArray[np.int16]:
    """(cosine, sine) for each block that is split, int16[size / 4, 2]. All are non-negative."""
    angles = np.pi / size * compute_block_bins(size)[: size // 4]
    factors = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.rint(factors * 2**TWIDDLE_FRACTION_BITS).astype(np.int16)
