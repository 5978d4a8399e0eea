import numpy as np
import pytest
from scipy import stats

from kshw import algebra as ks
from kshw.algebra import parse, s
from tests.expressions import FRAME_OPERATORS, TIME_OPERATORS, make_random_expressions

SPECTRA = np.random.default_rng(0).normal(0, 3, (50, 12))
ALPHAS = [-np.inf, -1e300, -40, -1, -1e-9, 0, 1e-9, 0.5, 2, 40, 1e300, np.inf]


@pytest.mark.parametrize("alpha", [-3, -1, 0, 0.5, 1, 2])
def test_means_match_scipy(alpha):
    expected = stats.pmean(np.exp(SPECTRA), alpha, axis=1)
    assert ks.power_mean(alpha, np.exp(SPECTRA)) == pytest.approx(expected)
    assert ks.evaluate(ks.A(alpha, s[:12]), SPECTRA) == pytest.approx(np.log(expected))


def test_means_increase_with_alpha_from_min_to_max():
    means = np.array([ks.additive_mean(alpha, SPECTRA) for alpha in ALPHAS])
    assert (np.diff(means, axis=0) >= 0).all()
    assert means[1] == pytest.approx(SPECTRA.min(axis=1))
    assert means[6] == pytest.approx(SPECTRA.mean(axis=1), abs=1e-7)
    assert means[-2] == pytest.approx(SPECTRA.max(axis=1))


def test_power_mean_handles_zeros():
    assert [ks.power_mean(alpha, [0, 4]) for alpha in (-1, 0, 1)] == pytest.approx([0, 0, 2])
    assert ks.power_mean(2, [0, 0]) == 0


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("median(s[0:4])", 1),
        ("quantile(0.29, s[0:101])", 29),  # in floats, 0.29 * 100 is just below 29
        ("quantile(1/3, s[0:4])", 1),
        ("quantile(1, s[3], s[9], s[5])", 9),
    ],
)
def test_quantile_selects_exact_rank(text, value):
    assert ks.evaluate(parse(text), np.arange(101)) == value


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("delay(2, s[0])", [-9, -9, 3, 1, 4, 1]),
        ("every(2, max(last(2, s[0])))", [3, 4, 2]),
        ("delay(1, every(3, s[0])) - s[0]", [-13, 2]),
        ("running_max(s[1], s[0])", [3, 3, 4, 1, 0, 2]),
        ("select(s[1], s[0], 0)", [3, 1, 4, 0, 0, 2]),
    ],
)
def test_temporal_operators(text, values):
    frames = np.transpose([[3, 1, 4, 1, 0, 2], [1, 1, 1, 0, -1, 1]])
    assert ks.evaluate(parse(text), frames, before=-9).tolist() == values


@pytest.mark.parametrize(
    ("text", "degree"),
    [
        ("0", 0),
        ("A(2, s[0:3]) - median(s[4:9])", 0),
        ("s[0] - (0 - s[1])", 2),
        ("max(s[1], 0)", None),
        ("max(s[1] - s[2], 0)", 0),
        ("s[0] - 2 * mean(s[1], 0)", 0),
        ("select(s[0], 1, 0)", None),
    ],
)
def test_degree(text, degree):
    assert ks.degree(parse(text)) == degree
    assert ks.is_volume_invariant(parse(text)) == (degree == 0)


def test_inferred_degree_matches_evaluation():
    operators = FRAME_OPERATORS + TIME_OPERATORS
    exprs = [
        make_random_expressions(seed, 12, operators=operators, size=5)[0] for seed in range(200)
    ]
    proven = [expr for expr in exprs if ks.degree(expr) is not None]
    assert len(proven) > 50
    for expr in proven:
        change = ks.evaluate(expr, SPECTRA + 2, before=2) - ks.evaluate(expr, SPECTRA)
        assert change == pytest.approx(2 * float(ks.degree(expr)), abs=1e-6)


def test_analysis_counts_shared_subexpressions_once():
    expr = ks.maximum(s[2:5]) - s[9]
    for _ in range(3000):
        expr = ks.minimum(expr, expr, 0)
    assert (ks.support(expr), ks.gate_count(expr), ks.depth(expr)) == ([2, 3, 4, 9], 3002, 3002)
