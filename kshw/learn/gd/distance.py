"""Geometric distance between spectra, or between two-dimensional patterns.

This reconstructs the method of Jinnai et al., whose equations were not available. The difference of
two patterns is added to a Gaussian of width `sigma`. The distance is the norm, over all centre
positions, of the resulting change in the Gaussian's kurtosis or skewness.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import correlate

from kshw.errors import InputError

Pattern = NDArray[np.float64]

SQUARED_RADIUS = {1: 3 + 6**0.5, 2: 4 + 8**0.5}
"""By dimension count, the squared radius in sigmas of the filter's outermost zero crossing."""


def geometric_distance(
    standard: ArrayLike,
    pattern: ArrayLike,
    sigma: float,
    moment: Literal["kurtosis", "skewness"] = "kurtosis",
) -> float:
    """The exact form, for non-negative power patterns. Each is first normalized to sum to 1."""
    s, x = _validate_patterns(standard, pattern)
    if min(s.min(), x.min()) < 0 or not (s.any() and x.any()):
        raise InputError("the exact geometric distance requires non-negative, nonzero patterns")
    if moment not in ("kurtosis", "skewness"):
        raise InputError(f"moment must be kurtosis or skewness, got {moment!r}")
    difference = x / x.sum() - s / s.sum()
    positive_moment, negative_moment = (
        _compute_moment(np.maximum(sign * difference, 0), sigma, moment) for sign in (1, -1)
    )
    return float(np.linalg.norm(positive_moment - negative_moment))


def filtered_angle(standard: ArrayLike, pattern: ArrayLike, sigma: float) -> float:
    """The filter form: the angle between the filtered patterns, in degrees.

    The taps do not sum to zero, so subtract the mean of a log spectrum first.
    """
    return angle(
        *(filter_pattern(values, sigma) for values in _validate_patterns(standard, pattern))
    )


def angle(standard: ArrayLike, pattern: ArrayLike) -> float:
    """The angle between two patterns in degrees: the cosine similarity baseline."""
    s, x = (values.ravel() for values in _validate_patterns(standard, pattern))
    cosine = s @ x / (np.linalg.norm(s) * np.linalg.norm(x) or 1)
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def filter_pattern(pattern: Pattern, sigma: float) -> Pattern:
    """Correlate `pattern` with the derivative of the kurtosis, which is a fixed FIR filter."""
    offsets, support = _make_window(pattern.ndim, sigma)
    q = (offsets**2).sum(axis=0)
    taps = q**2 - 6 * q + 3 if pattern.ndim == 1 else q**2 - 8 * q + 8
    return correlate(pattern, taps * support, mode="constant")


def make_filter_matrix(shape: tuple[int, ...], sigma: float) -> Pattern:
    """The matrix that removes each spectrum's mean from a flattened pattern, then filters it."""
    impulses = np.eye(math.prod(shape)).reshape(-1, *shape)
    impulses -= impulses.mean(axis=-1, keepdims=True)
    return np.array([filter_pattern(impulse, sigma).ravel() for impulse in impulses]).T


def _validate_patterns(standard: ArrayLike, pattern: ArrayLike) -> tuple[Pattern, Pattern]:
    s, x = np.asarray(standard, np.float64), np.asarray(pattern, np.float64)
    if s.shape != x.shape or s.ndim not in SQUARED_RADIUS or not np.isfinite([s, x]).all():
        raise InputError(
            f"expected two finite 1-D or 2-D patterns of equal shape, got {s.shape} and {x.shape}"
        )
    return s, x


def _make_window(dimensions: int, sigma: float) -> tuple[Pattern, NDArray[np.bool_]]:
    """Each axis's offsets from the centre in sigmas, and the mask of the Gaussian's support."""
    radius = sigma * SQUARED_RADIUS[dimensions] ** 0.5
    if not 1 <= radius <= 1000:
        raise InputError(f"sigma must be in [0.5, 350] bins, got {sigma}")
    offsets = (np.indices((2 * int(radius) + 1,) * dimensions) - int(radius)) / sigma
    return offsets, (offsets**2).sum(axis=0) <= SQUARED_RADIUS[dimensions]


def _compute_moment(added: Pattern, sigma: float, moment: str) -> Pattern:
    """The standardized moment of the Gaussian plus `added`, at each centre position."""
    offsets, support = _make_window(added.ndim, sigma)
    q = (offsets**2).sum(axis=0)
    gaussian = np.exp(-q / 2) * support
    gaussian /= gaussian.sum()

    def sum_weighted(weights: Pattern) -> Pattern:
        return (weights * gaussian).sum() + correlate(added, weights * support, mode="constant")

    mass, second_moment = sum_weighted(np.ones_like(q)), sum_weighted(q)
    if moment == "kurtosis":
        return mass * sum_weighted(q**2) / second_moment**2
    return np.array(
        [mass**0.5 * sum_weighted(axis_offsets**3) / second_moment**1.5 for axis_offsets in offsets]
    )
