import numpy as np
import pytest
from scipy.stats import binomtest, chi2

from kshw.evaluation.intervals import (
    compute_proportion_interval,
    compute_rate_interval,
    compute_wilson_interval,
)


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (300, 300), (1204, 1325)])
def test_independent_trials_give_scipy_wilson_interval(successes, trials):
    expected = pytest.approx(tuple(binomtest(successes, trials).proportion_ci(method="wilson")))
    assert compute_wilson_interval(successes, trials) == expected
    assert compute_proportion_interval(np.arange(trials) < successes, np.arange(trials)) == expected


def test_clustered_interval_covers_where_wilson_does_not():
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(10), 30)
    coverage = np.zeros(2)
    for _ in range(400):
        outcomes = rng.random(300) < rng.beta(4, 1, 10)[clusters]
        clustered = compute_proportion_interval(outcomes, clusters)
        naive = compute_wilson_interval(outcomes.sum(), 300)
        coverage += [(low <= 0.8 <= high) / 400 for low, high in (clustered, naive)]
    assert coverage[0] > 0.92
    assert coverage[1] < 0.7


def test_rate_interval_is_exact_poisson_and_widens_for_bursts():
    hours, clusters = np.full(10, 0.2), np.arange(10)
    even = compute_rate_interval(np.full(10, 2), hours, clusters)
    assert even == pytest.approx((chi2.ppf(0.025, 40) / 4, chi2.ppf(0.975, 42) / 4))
    bursty = compute_rate_interval(20 * (clusters == 0), hours, clusters)
    assert bursty[0] < even[0] < even[1] < bursty[1]
    assert compute_rate_interval(0 * clusters, hours, clusters) == pytest.approx((0, 1.844), 1e-3)
