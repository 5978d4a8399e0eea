import pickle
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshw import algebra as ks
from kshw.algebra import Bins, parse, s, to_text
from kshw.algebra.parser import Scope
from kshw.errors import InputError
from tests.expressions import FRAME_OPERATORS, TIME_OPERATORS, make_random_expressions


@pytest.mark.parametrize(
    ("text", "expr"),
    [
        ("0", ks.ZERO),
        ("s[1] - s[2] - s[3]", (s[1] - s[2]) - s[3]),
        ("s[1] - (0 - s[2])", s[1] - (0 - s[2])),
        ("min(s[0:3], s[7], 0)", ks.minimum(s[0], s[1], s[2], s[7], 0)),
        ("A(-0.5, s[4:14])", ks.A(-0.5, s[4:14])),
        ("A(1e-07, s[2], s[1])", ks.A(1e-7, s[2], s[1])),
        ("mean(s[0:2])", ks.A(0, s[0:2])),
        ("max(s[0:2])", ks.A(float("inf"), s[0:2])),
        ("median(s[0:4])", ks.quantile(0.5, s[0:4])),
        ("quantile(1/3, s[0:4])", ks.quantile(Fraction(1, 3), s[0:4])),
        ("quantile(0.7, s[0:4])", ks.quantile(0.7, s[0:4])),
        ("-(s[0] + 1.5) / 4", -(s[0] + 1.5) / 4),
        ("-3 * (2 * s[0]) - -1", -3 * (s[0] * 2) - -1),
        ("dot([2, 0, -1], s[3:6])", ks.dot([2, 0, -1], s[3:6])),
        ("every(4, max(last(4, s[1])))", ks.every(4, ks.maximum(ks.last(4, s[1])))),
        ("select(s[0], s[1], s[2])", ks.select(s[0], s[1], s[2])),
    ],
)
def test_parser_and_printer_match_python_constructors(text, expr):
    assert parse(text) is expr
    assert to_text(expr) == text


@pytest.mark.parametrize("seed", range(100))
def test_text_and_pickle_round_trip(seed):
    for expr in make_random_expressions(seed, 20, operators=FRAME_OPERATORS + TIME_OPERATORS):
        assert parse(to_text(expr)) is expr
        assert pickle.loads(pickle.dumps(expr)) is expr


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("  max( s[ 1 : 3 ],\r\n\t s[5], )\n - s[0] ", "max(s[1:3], s[5]) - s[0]"),
        ("s[1]\u00a0\u2212 s[2] \u2013 1", "s[1] - s[2] - 1"),
        ("A(-inf, s[:2], s[7:], s[2:7:2])", "min(s[0:2], s[7:9], s[2], s[4], s[6])"),
        ("A(+2.0, s)", "A(2, s[0:9])"),
        ("max(hz(250, 750))", "max(s[1:3])"),
        ("max(hz(250.1, 1e6))", "max(s[2:9])"),
        ("max(last(2, s[0:2]))", "max(s[0:2], delay(1, s[0]), delay(1, s[1]))"),
    ],
)
def test_equivalent_syntax_prints_canonically(text, canonical):
    assert to_text(parse(text, bins=9, bin_hz=250)) == canonical


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max(s[1],, s[2])", r"syntax error .* column 10: max\(s\[1\],>>>,"),
        ("max(s[1]", "never closed.*column 4"),
        ("s[1] -", "syntax error.*column 7"),
        ("", "empty"),
        ("s[0] - s[9]", r"s\[9\] is out of range.*column 8"),
        ("max(s[4:10])", "out of range"),
        ("s[-1]", "out of range"),
        ("max(s[4:4])", "empty"),
        ("max(hz(10, 20))", "empty"),
        ("s[1.5]", "integer"),
        ("s[0:2] - s[3]", "requires a reduction"),
        ("max()", "expected max"),
        ("A(s[0], s[1])", "expected a number"),
        ("quantile(1.5, s[0:2])", r"in \[0, 1\], got 1.5"),
        ("quantile(1/0, s[0:2])", "division by zero"),
        ("dot([1], s[0:2])", "1 weights for 2"),
        ("s[0] * s[1]", "integer"),
        ("s[0] / 0", "at least 1"),
        ("1e999", "finite"),
        ("low - s[0]", "'low' is not defined"),
        ("s[0] # - s[1]", "comment"),
        ("__import__('os')", "unknown function"),
        ("s[0].real", "not supported"),
        ("max(" * 101 + "0" + ")" * 101, "limit of 100"),
        ("(" * 5000 + "0" + ")" * 5000, "limit of 100"),
        ("-" * 50_000 + "0", "limit of 100"),
        ("0" + " - s[0]" * 1000, "1000 terms"),
        ("0" + " - s[0]" * 20_000, "1000 terms"),
        ("max(last(4096, last(4096, s[0])))", "500000 arguments"),
    ],
    ids=lambda value: value[:24],
)
def test_parse_errors_report_cause_and_column(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, bins=9, bin_hz=250)


def test_formulas_at_size_limits_parse():
    assert ks.depth(parse("max(" * 100 + "0" + ")" * 100)) == 100
    chain = parse("0" + " - s[0]" * 999)
    assert parse(to_text(chain)) is chain


def test_definitions_resolve_in_any_order_and_reject_cycles():
    scope = Scope(Bins(4), {"max": "max(pair)", "pair": ["s[0]", "other"], "other": "s[3]"})
    assert scope.parse("max - pair[1]") is ks.maximum(s[0], s[3]) - s[3]
    with pytest.raises(InputError, match="a uses b uses a"):
        Scope(Bins(4), {"a": "b", "b": "a - 0"})


TOKENS = [*"s[]():,-+*/.01 é'", "max", "A", "hz", "dot", "last", "quantile", "inf", "1e400", "s[1]"]


@given(st.text() | st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_arbitrary_text_round_trips_or_raises_one_line_error(text):
    try:
        expr = parse(text, bins=9, bin_hz=250)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert parse(to_text(expr)) is expr
