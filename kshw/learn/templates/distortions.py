"""Distortion measures for vector quantisation, each with its optimal centroid.

Squared Euclidean and city-block distortion are also supported in hardware.
"""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from kshw.errors import InputError

Vectors = NDArray[np.float64]

BISECTION_STEPS = 30


class Distortion(NamedTuple):
    pairwise: Callable[[Vectors, Vectors], Vectors]
    """Distortions of shape (vectors, codewords)."""
    centroid: Callable[[Vectors], Vectors] = methodcaller("mean", axis=0)
    """The codeword that minimizes the total distortion of the given vectors."""

    def average(self, vectors: Vectors, codebook: Vectors) -> float:
        """The mean distortion of the vectors, each against its nearest codeword."""
        return float(self.pairwise(vectors, codebook).min(axis=1).mean())


SQUARED_EUCLIDEAN = Distortion(partial(cdist, metric="sqeuclidean"))
CITY_BLOCK = Distortion(partial(cdist, metric="cityblock"), partial(np.median, axis=0))


def minkowski(order: float) -> Distortion:
    """The sum of `|x - c| ** order`: the Minkowski distance, before its root is taken."""
    if not 1 <= order < np.inf:
        raise InputError(f"order must be finite and at least 1, got {order}")

    def find_centroid(vectors: Vectors) -> Vectors:
        low, high = vectors.min(axis=0), vectors.max(axis=0)
        for _ in range(BISECTION_STEPS):
            middle = (low + high) / 2
            differences = vectors - middle
            is_below_optimum = (np.sign(differences) * np.abs(differences) ** (order - 1)).sum(
                axis=0
            ) > 0
            low, high = (
                np.where(is_below_optimum, middle, low),
                np.where(is_below_optimum, high, middle),
            )
        return (low + high) / 2

    return Distortion(lambda x, c: cdist(x, c, "minkowski", p=order) ** order, find_centroid)


def weighted_cepstral(training: Vectors) -> Distortion:
    """Squared differences, each divided by its coefficient's variance in `training`."""
    variances = training.var(axis=0)
    weights = np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)
    return Distortion(partial(cdist, metric="sqeuclidean", w=weights))


def mahalanobis(training: Vectors) -> Distortion:
    """The squared Mahalanobis distance, under the covariance of `training`."""
    _, singular_values, axes = np.linalg.svd(training - training.mean(axis=0), full_matrices=False)
    is_nonzero = singular_values > 1e-9 * singular_values[0]
    whitening = axes[is_nonzero].T / singular_values[is_nonzero] * np.sqrt(len(training))
    return Distortion(lambda x, c: cdist(x @ whitening, c @ whitening, "sqeuclidean"))


def _compute_itakura_saito(powers: Vectors, codebook: Vectors) -> Vectors:
    if powers.min() <= 0 or codebook.min() <= 0:
        raise InputError("Itakura-Saito distortion requires strictly positive power spectra")
    log_ratios = np.log(powers).sum(axis=1)[:, None] - np.log(codebook).sum(axis=1)
    return powers @ (1 / codebook).T - log_ratios - powers.shape[1]


ITAKURA_SAITO = Distortion(_compute_itakura_saito)
"""The sum of `x / c - ln(x / c) - 1` over the bins of power spectra."""
