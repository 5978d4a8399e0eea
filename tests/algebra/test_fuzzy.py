import numpy as np
import pytest

from kshw import algebra as ks
from kshw.errors import InputError

TRUTH_VALUES = np.random.default_rng(0).random((40, 3))


def make_random_formula(rng, depth):
    """A formula's text and its reference value under the fuzzy-logic definitions."""
    if depth == 0:
        variable = rng.integers(3)
        return "abc"[variable], TRUTH_VALUES[:, variable]
    (p, x), (q, y) = (
        make_random_formula(rng, depth - 1),
        make_random_formula(rng, rng.integers(depth)),
    )
    return [
        (f"(not {p})", 1 - x),
        (f"({p} and {q})", np.minimum(x, y)),
        (f"({p} or {q})", np.maximum(x, y)),
        (f"implies({p}, {q})", np.minimum(1, 1 - x + y)),
        (f"average({p}, {q})", (x + y) / 2),
    ][rng.integers(5)]


@pytest.mark.parametrize("seed", range(40))
def test_conversion_preserves_value_without_nonzero_constants(seed):
    text, expected = make_random_formula(np.random.default_rng(seed), 5)
    expr = ks.from_fuzzy(text, "abc")
    assert ks.evaluate(expr, ks.with_complements(TRUTH_VALUES)) == pytest.approx(expected)
    assert {
        node.param for node in ks.analysis.list_subexpressions(expr) if node.kind.name == "CONSTANT"
    } <= {0}


def test_negation_is_pushed_to_inputs():
    assert str(ks.from_fuzzy("not (tall and not warm)", ["tall", "warm"])) == "max(s[2], s[1])"


def test_unknown_variable_error_reports_column():
    with pytest.raises(InputError, match="column 7"):
        ks.from_fuzzy("a and d", "abc")
