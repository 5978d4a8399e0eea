"""95% confidence intervals that allow for correlation within clusters, such as speakers."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, stdtrit

Z_95 = 1.959964
TAIL_PROBABILITY = 0.025

Interval = tuple[float, float]


def compute_wilson_interval(successes: float, trials: float) -> Interval:
    """Wilson's score interval for a proportion of independent trials."""
    if not trials:
        return 0.0, 1.0
    center = successes + Z_95**2 / 2
    radius = Z_95 * math.sqrt(successes * (trials - successes) / trials + Z_95**2 / 4)
    scale = trials + Z_95**2
    return max((center - radius) / scale, 0.0), min((center + radius) / scale, 1.0)


def compute_proportion_interval(
    successes: NDArray[np.bool_], clusters: NDArray[np.intp]
) -> Interval:
    """Wilson's interval at the effective sample size. Both arrays have one entry per trial.

    The sample size is divided by the design effect, and reduced for the degrees of freedom of its
    estimate. With one cluster, or one trial per cluster, this is the plain Wilson interval.
    """
    hits, trials = _sum_by_cluster(successes, np.ones(len(successes)), clusters)
    if not 1 < len(trials) < len(successes):
        return compute_wilson_interval(int(successes.sum()), len(successes))
    proportion = float(successes.mean())
    design_effect = _estimate_design_effect(hits, trials, hits.sum() * (1 - proportion))
    t_quantile = float(stdtrit(len(trials) - 1, 1 - TAIL_PROBABILITY))
    effective_size = len(successes) / design_effect * (Z_95 / t_quantile) ** 2
    return compute_wilson_interval(proportion * effective_size, effective_size)


def compute_rate_interval(
    counts: NDArray[np.integer], exposures: NDArray[np.float64], clusters: NDArray[np.intp]
) -> Interval:
    """The exact Poisson interval of events per unit of exposure, widened for overdispersion."""
    count, exposure = int(counts.sum()), float(exposures.sum())
    dispersion = _estimate_design_effect(*_sum_by_cluster(counts, exposures, clusters), count)
    low = gammaincinv(count / dispersion, TAIL_PROBABILITY) if count else 0.0
    high = gammaincinv(count / dispersion + 1, 1 - TAIL_PROBABILITY)
    return float(low * dispersion / exposure), float(high * dispersion / exposure)


def _sum_by_cluster(
    counts: NDArray, sizes: NDArray, clusters: NDArray[np.intp]
) -> tuple[NDArray, NDArray]:
    count_sums, size_sums = np.bincount(clusters, counts), np.bincount(clusters, sizes)
    return count_sums[size_sums > 0], size_sums[size_sums > 0]


def _estimate_design_effect(counts: NDArray, sizes: NDArray, independent_variance: float) -> float:
    """The cluster-robust variance of the total count over `independent_variance`; at least 1."""
    if len(sizes) < 2 or not independent_variance:
        return 1.0
    residuals = counts - sizes * counts.sum() / sizes.sum()
    variance = residuals @ residuals * len(sizes) / (len(sizes) - 1)
    return max(float(variance / independent_variance), 1.0)
