import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshw.errors import InputError
from kshw.learn.gd.distance import (
    filter_pattern,
    filtered_angle,
    geometric_distance,
    make_filter_matrix,
)

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "geometric_distance.py"))
FORMS = ["geometric distance", "filtered angle"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("figure", ["make_shifted_peak", "make_shifted_bar"])
def test_distance_increases_with_shift_at_constant_cosine(figure, form):
    distances = EXAMPLE[figure]().compute_distances()
    assert np.ptp(distances["cosine angle"]) < 1e-9
    near, middle, far = distances[form]
    assert 0 < 1.2 * near < middle < far / 1.2


@pytest.mark.parametrize("form", FORMS)
def test_ripple_distance_is_below_peak_distance(form):
    distances = EXAMPLE["make_ripple"]().compute_distances()
    assert np.ptp(distances["cosine angle"]) < 1e-9
    *ripples, peak = distances[form]
    assert max(ripples) < peak / 3


@pytest.mark.parametrize("form", FORMS)
def test_deformed_e_is_nearest_to_reference(form):
    distances = EXAMPLE["make_deformed_letter"]().compute_distances()
    e, f, g = distances["cosine angle"]
    assert e > f > g
    assert np.argmin(distances[form]) == 0


@pytest.mark.slow
def test_example_writes_figure(tmp_path):
    EXAMPLE["plot_cases"](str(tmp_path / "figures.svg"))
    assert "<svg" in (tmp_path / "figures.svg").read_text("utf-8")


@pytest.mark.parametrize("moment", ["kurtosis", "skewness"])
def test_exact_form_matches_definition(moment):
    s, x = np.random.default_rng(0).dirichlet(np.ones(20), 2)
    offsets = np.arange(-4, 5)
    gaussian = np.exp(-(offsets**2) / 8)

    def compute_moment(added, centre):
        r = gaussian / gaussian.sum() + np.pad(np.maximum(added, 0), 4)[centre : centre + 9]
        if moment == "kurtosis":
            return r.sum() * (r @ offsets**4) / (r @ offsets**2) ** 2
        return r.sum() ** 0.5 * (r @ offsets**3) / (r @ offsets**2) ** 1.5

    expected = np.linalg.norm(
        [compute_moment(x - s, j) - compute_moment(s - x, j) for j in range(20)]
    )
    assert geometric_distance(s, x, 2, moment) == pytest.approx(expected)


@given(st.integers(0, 99), st.sampled_from([(30,), (7, 9)]), st.floats(0.7, 4))
def test_distances_are_symmetric_and_scale_invariant(seed, shape, sigma):
    s, x = np.random.default_rng(seed).uniform(0.1, 1, (2, *shape))
    for distance in (geometric_distance, filtered_angle):
        assert distance(s, 3 * s, sigma) == pytest.approx(0, abs=1e-4)
        assert distance(s, x, sigma) == pytest.approx(distance(5 * x, s, sigma))


def test_filter_matrix_removes_mean_of_each_spectrum():
    pattern = np.random.default_rng(0).normal(5, 1, (3, 8))
    expected = filter_pattern(pattern - pattern.mean(axis=1, keepdims=True), 1.5)
    np.testing.assert_allclose(make_filter_matrix((3, 8), 1.5) @ pattern.ravel(), expected.ravel())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 2, 3], 1), "equal shape"),
        (([1, np.nan], [1, 2], 1), "finite"),
        (([1, -2], [1, 2], 1), "non-negative"),
        (([1, 2], [2, 1], 0), "sigma"),
        (([1, 2], [2, 1], 1, "variance"), "kurtosis or skewness"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        geometric_distance(*arguments)
