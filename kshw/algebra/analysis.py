"""Traversal and static analysis of expressions."""

from collections import Counter
from collections.abc import Callable, Iterable
from fractions import Fraction
from math import lcm

from kshw.algebra.node import ExprNode, Kind


def list_subexpressions[N: ExprNode](
    *roots: N, stop: Callable[[N], bool] = lambda expr: False
) -> list[N]:
    """The distinct subexpressions in post-order. Nodes that satisfy `stop` are not expanded."""
    visited: dict[N, None] = {}
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        expr, expanded = stack.pop()
        if expr in visited:
            continue
        if expanded or not expr.args or stop(expr):
            visited[expr] = None
        else:
            stack.append((expr, True))
            stack.extend((arg, False) for arg in reversed(expr.args) if arg not in visited)
    return list(visited)


def fold_expressions[N: ExprNode, T](
    roots: Iterable[N], combine: Callable[[N, list[T]], T]
) -> dict[N, T]:
    """Compute a value for each subexpression from the values of its arguments."""
    values: dict[N, T] = {}
    for expr in list_subexpressions(*roots):
        values[expr] = combine(expr, [values[arg] for arg in expr.args])
    return values


def count_uses[N: ExprNode](*roots: N) -> Counter[N]:
    """Each subexpression's use count, as an argument or as a root."""
    return Counter([*roots, *(arg for expr in list_subexpressions(*roots) for arg in expr.args)])


def support(*roots: ExprNode) -> list[int]:
    """The bins that the expressions read, in ascending order."""
    return sorted(expr.param for expr in list_subexpressions(*roots) if expr.kind is Kind.BIN)


def gate_count(*roots: ExprNode) -> int:
    """The number of distinct n-ary operators. `delay` and `every` are not counted."""
    return sum(map(_is_gate, list_subexpressions(*roots)))


def depth(*roots: ExprNode) -> int:
    """The maximum number of gates on a path from a bin to a root."""

    def compute_depth(expr: ExprNode, argument_depths: list[int]) -> int:
        return max(argument_depths, default=0) + _is_gate(expr)

    return max(fold_expressions(roots, compute_depth).values())


def compute_period(expr: ExprNode, argument_periods: Iterable[int]) -> int:
    """The update period of `expr` in frames. It updates when all of its arguments do."""
    return lcm(*argument_periods) * (expr.param if expr.kind is Kind.EVERY else 1)


Degree = int | Fraction | None


def degree(expr: ExprNode) -> Degree:
    """The `d` for which adding `c` to every bin adds `d * c` to `expr`; None if not proven."""
    return fold_expressions([expr], _infer_degree)[expr]


def is_volume_invariant(*roots: ExprNode) -> bool:
    """Whether every expression has degree 0, and so is provably independent of the input gain."""
    degrees = fold_expressions(roots, _infer_degree)
    return all(degrees[root] == 0 for root in roots)


def _infer_degree(expr: ExprNode, argument_degrees: list[Degree]) -> Degree:
    known = [value for value in argument_degrees if value is not None]
    if len(known) < len(argument_degrees):
        return None
    match expr.kind:
        case Kind.BIN:
            return 1
        case Kind.CONSTANT:
            return 0
        case Kind.SUM:
            return sum(weight * value for weight, value in zip(expr.param, known, strict=True))
        case Kind.DIVIDE:
            return _divide_exactly(known[0], expr.param)
        case Kind.MEAN if expr.param == 0:
            return _divide_exactly(sum(known), len(known))
        case Kind.SELECT | Kind.RUNNING_MIN | Kind.RUNNING_MAX:
            if known.pop(0) != 0:
                return None
    return known[0] if len(set(known)) == 1 else None


def _divide_exactly(dividend: int | Fraction, divisor: int) -> int | Fraction:
    """The exact quotient, as an int where possible, since Fraction arithmetic is slow."""
    quotient, remainder = divmod(dividend, divisor)
    return Fraction(dividend, divisor) if remainder else quotient


def _is_gate(expr: ExprNode) -> bool:
    return expr.kind not in (Kind.BIN, Kind.CONSTANT, Kind.DELAY, Kind.EVERY)
