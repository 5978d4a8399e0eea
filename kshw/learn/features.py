"""Common features as formulas of the model language, for any trainer or hand-written model."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd

MIN_FREQUENCY_HZ = 80
MAX_DCT_WEIGHT = 7
"""The largest magnitude of a quantised DCT weight, before liftering."""


def mel_ranges(frontend: FrontEnd, count: int) -> list[tuple[int, int]]:
    """`count` contiguous half-open bin ranges of equal width on the mel scale.

    A band that would be narrower than one bin gets one bin, and the remaining bands are respaced.
    """
    edges = [max(1, round(MIN_FREQUENCY_HZ / frontend.bin_hz))]
    end = frontend.size - 1
    if not 1 <= count <= end - edges[0]:
        raise InputError(f"band count must be in [1, {end - edges[0]}], got {count}")
    # The mel scale is proportional to log(700 Hz + frequency).
    break_bin = 700 / frontend.bin_hz
    for remaining_bands in range(count, 0, -1):
        ratio = ((break_bin + end) / (break_bin + edges[-1])) ** (1 / remaining_bands)
        edges.append(max(edges[-1] + 1, round((break_bin + edges[-1]) * ratio - break_bin)))
    return list(pairwise(edges))


def mel_bands(frontend: FrontEnd, count: int) -> list[str]:
    """A formula for the log RMS of each of `mel_ranges`."""
    return [
        f"A(2, s[{low}:{high}])" if high - low > 1 else f"s[{low}]"
        for low, high in mel_ranges(frontend, count)
    ]


def mfccs(bands: str, size: int, count: int, lifter: float = 0) -> list[str]:
    """Formulas for cepstral coefficients 1 to `count` of the `size`-element list named `bands`.

    They approximate the orthonormal DCT-II, with coefficient k scaled by `k ** lifter`, and are
    exactly volume-invariant.
    """
    if not 1 <= count < size:
        raise InputError(f"count must be in [1, {size - 1}] for {size} bands, got {count}")
    orders = np.arange(1, count + 1)[:, None]
    cosines = np.cos(np.pi / size * orders * (np.arange(size) + 0.5)) * orders**lifter
    # A power-of-two divisor is a shift in hardware; the weights absorb the remaining scale.
    divisor = 1 << int(np.log2((MAX_DCT_WEIGHT + 0.5) * np.sqrt(size / 2)))
    weights = round_preserving_sums(cosines * np.sqrt(2 / size) * divisor)
    return [f"{format_dot(row, f'{bands}[0:{size}]')} / {divisor}" for row in weights]


def median_filter(formula: str, steps: int) -> str:
    """The median of the last `steps` values. It removes impulses shorter than `steps / 2`."""
    return f"median(last({steps}, {formula}))"


def noise_gate(formula: str, level: str, threshold: float | str, closed: float | str = 0) -> str:
    """`formula` while `level` is above `threshold`, and otherwise `closed`."""
    return f"select({level} - ({threshold}), {formula}, {closed})"


def format_dot(weights: Iterable[int], *arguments: str) -> str:
    """The text of a dot product of integer `weights` with `arguments`."""
    return f"dot({[int(weight) for weight in weights]}, {', '.join(arguments)})"


def round_preserving_sums(rows: NDArray[np.floating]) -> NDArray[np.int64]:
    """Round each row to integers by error diffusion, which preserves its sum.

    A zero-sum row therefore stays volume-invariant, and rounding errors cancel on a smooth
    spectrum.
    """
    return np.diff(np.rint(rows.cumsum(axis=1)), axis=1, prepend=0).astype(np.int64)
