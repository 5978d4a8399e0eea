"""The formula printer. Its output round-trips through `kshw.algebra.parser.parse`."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from kshw.algebra.analysis import count_uses, list_subexpressions
from kshw.algebra.node import ExprNode, Kind
from kshw.errors import InputError

MAX_TEXT_LENGTH = 4_000_000
MAX_INLINE_DEPTH = 50

_SUM, _PRODUCT, _UNARY, _ATOM = range(4)


class _Fragment(NamedTuple):
    text: str
    precedence: int

    def format_operand(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


class Notation[N: ExprNode]:
    """Formats bins, constants and step counts. Subclasses may add units, for display only."""

    def format_bins(self, start: int, stop: int) -> str:
        return f"s[{start}]" if stop == start + 1 else f"s[{start}:{stop}]"

    def format_constant(self, value: float) -> str:
        return format_number(value)

    def format_steps(self, count: int, of: N) -> str:
        return str(count)


def format_number(value: float | Fraction) -> str:
    """The shortest text that parses to exactly `value`."""
    text = repr(float(value)).removesuffix(".0")
    return str(value) if isinstance(value, Fraction) and Fraction(text) != value else text


def to_text[N: ExprNode](
    expr: N,
    names: Mapping[N, str] = {},
    notation: Notation | None = None,
) -> str:
    """Format `expr`, printing the subexpressions in `names` by name."""
    notation = notation or Notation()

    def is_named(node: N) -> bool:
        return node is not expr and node in names

    fragments: dict[N, _Fragment] = {}
    for node in list_subexpressions(expr, stop=is_named):
        has_name = is_named(node)
        fragments[node] = (
            _Fragment(names[node], _ATOM) if has_name else _format_node(node, fragments, notation)
        )
        if len(fragments[node].text) > MAX_TEXT_LENGTH:
            raise InputError(
                f"the formula is longer than the limit of {MAX_TEXT_LENGTH} characters"
            )
    return fragments[expr].text


def name_subexpressions[N: ExprNode](roots: Sequence[N], prefix: str) -> dict[N, str]:
    """Assign names to shared or deeply nested subexpressions, to bound each formula's length."""
    use_counts = count_uses(*roots)
    names: dict[N, str] = {}
    nesting: dict[N, int] = {}
    for node in list_subexpressions(*roots):
        nesting[node] = 1 + max((nesting[arg] for arg in node.args), default=0)
        if (node.args and use_counts[node] > 1) or nesting[node] > MAX_INLINE_DEPTH:
            names[node], nesting[node] = f"{prefix}{len(names)}", 0
    return names


def _format_node[N: ExprNode](
    expr: N, fragments: Mapping[N, _Fragment], notation: Notation
) -> _Fragment:
    args = [fragments[arg] for arg in expr.args]

    def format_call(name: str, *leading: str) -> _Fragment:
        return _Fragment(
            f"{name}({', '.join([*leading, *_format_arguments(expr.args, fragments, notation)])})",
            _ATOM,
        )

    match expr.kind, expr.param:
        case Kind.BIN, index:
            return _Fragment(notation.format_bins(index, index + 1), _ATOM)
        case Kind.CONSTANT, value:
            return _Fragment(notation.format_constant(value), _UNARY if value < 0 else _ATOM)
        case Kind.SUM, (1, (1 | -1) as sign):
            symbol = "+" if sign > 0 else "-"
            return _Fragment(f"{args[0].text} {symbol} {args[1].format_operand(_PRODUCT)}", _SUM)
        case Kind.SUM, (-1,):
            return _Fragment(f"-{args[0].format_operand(_ATOM)}", _UNARY)
        case Kind.SUM, (factor,):
            return _Fragment(f"{factor} * {args[0].format_operand(_UNARY)}", _PRODUCT)
        case Kind.SUM, weights:
            return format_call("dot", str(list(weights)))
        case Kind.DIVIDE, divisor:
            return _Fragment(f"{args[0].format_operand(_PRODUCT)} / {divisor}", _PRODUCT)
        case Kind.MEAN, 0:
            return format_call("mean")
        case Kind.QUANTILE, 0.5:
            return format_call("median")
        case ((Kind.SELECT | Kind.RUNNING_MIN | Kind.RUNNING_MAX), _):
            return _Fragment(f"{expr.kind.value}({', '.join(arg.text for arg in args)})", _ATOM)
        case ((Kind.DELAY | Kind.EVERY), count):
            return format_call(expr.kind.value, notation.format_steps(count, expr.args[0]))
        case _, None:
            return format_call(expr.kind.value)
    return format_call(expr.kind.value, format_number(expr.param))


def _format_arguments[N: ExprNode](
    args: Sequence[N], fragments: Mapping[N, _Fragment], notation: Notation
) -> Iterator[str]:
    """Format `args`, collapsing consecutive bins to slices and consecutive delays to `last`."""
    start = 0
    while start < len(args):
        first, remaining = args[start], range(start + 1, len(args))
        bin_run_end = next(
            (i for i in remaining if not _is_offset_bin(args[i], first, i - start)), len(args)
        )
        delay_run_end = next(
            (i for i in remaining if not _is_delayed(args[i], first, i - start)), len(args)
        )
        if bin_run_end > start + 1:
            yield notation.format_bins(first.param, first.param + bin_run_end - start)
        elif delay_run_end > start + 1:
            steps = notation.format_steps(delay_run_end - start, first)
            yield f"last({steps}, {fragments[first].text})"
        else:
            yield fragments[first].text
        start = max(bin_run_end, delay_run_end)


def _is_offset_bin(expr: ExprNode, first: ExprNode, offset: int) -> bool:
    return first.kind is expr.kind is Kind.BIN and expr.param == first.param + offset


def _is_delayed(expr: ExprNode, first: ExprNode, steps: int) -> bool:
    return expr.kind is Kind.DELAY and expr.args[0] is first and expr.param == steps
