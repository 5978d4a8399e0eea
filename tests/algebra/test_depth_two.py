from fractions import Fraction

import numpy as np
import pytest

from kshw import algebra as ks
from kshw.algebra.depth_two import depth_two
from kshw.errors import InputError


@pytest.mark.parametrize("count", range(2, 9))
def test_depth_two_selects_each_rank(count):
    frames = np.random.default_rng(count).normal(size=(200, count))
    for rank in range(count):
        form = depth_two(ks.quantile(Fraction(rank, count - 1), ks.s[0:count]))
        assert np.array_equal(ks.evaluate(form, frames), np.sort(frames)[:, rank])
        assert all(leaf in ks.s[0:count] for gate in form.args for leaf in gate.args)


def test_second_largest_matches_paper_example():
    assert depth_two(ks.quantile(0.7, ks.s[0:4])) is ks.parse(
        "min(max(s[0:3]), max(s[0], s[1], s[3]), max(s[0], s[2], s[3]), max(s[1:4]))"
    )


@pytest.mark.parametrize("expr", [ks.median(ks.s[0:40]), ks.mean(ks.s[0:3])])
def test_depth_two_rejects_large_quantiles_and_other_operators(expr):
    with pytest.raises(InputError):
        depth_two(expr)
