"""Conversion of fuzzy-logic formulas to KS expressions.

The algebra has no constant 1, so negation is pushed down to precomputed input complements: with `n`
variables, `s[i]` is variable i and `s[n + i]` is its complement.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kshw.algebra.expr import ZERO, Expr, maximum, mean, minimum, s
from kshw.algebra.syntax import MAX_NESTING, NESTING_LIMIT_MESSAGE, Formula, FormulaError


class _DualRailValue(NamedTuple):
    value: Expr
    complement: Expr


def from_fuzzy(text: str, variables: Sequence[str]) -> Expr:
    """Convert a formula of `and`, `or`, `not`, `implies(a, b)` and `average(a, ...)`.

    Implication is Łukasiewicz's, `min(1, 1 - a + b)`.
    """
    formula = Formula(text)
    inputs = {name: _DualRailValue(s[i], s[len(variables) + i]) for i, name in enumerate(variables)}

    def convert_node(node: ast.expr, nesting: int) -> _DualRailValue:
        if nesting > MAX_NESTING:
            raise FormulaError(NESTING_LIMIT_MESSAGE)

        def convert_operands(nodes: list[ast.expr]) -> Iterator[tuple[Expr, ...]]:
            return zip(*[convert_node(child, nesting + 1) for child in nodes], strict=True)

        match node:
            case ast.Name(name) if name in inputs:
                return inputs[name]
            case ast.UnaryOp(ast.Not(), operand):
                return _DualRailValue(*reversed(convert_node(operand, nesting + 1)))
            case ast.BoolOp(ast.And(), operands):
                values, complements = convert_operands(operands)
                return _DualRailValue(minimum(values), maximum(complements))
            case ast.BoolOp(ast.Or(), operands):
                values, complements = convert_operands(operands)
                return _DualRailValue(maximum(values), minimum(complements))
            case ast.Call(ast.Name("average"), [_, *_] as operands, []):
                return _DualRailValue(*map(mean, convert_operands(operands)))
            case ast.Call(ast.Name("implies"), [_, _] as operands, []):
                (a, b), (not_a, _) = convert_operands(operands)
                return _DualRailValue(not_a - (ZERO - minimum(a, b)), a - minimum(a, b))
        raise formula.make_error(
            f"expected a fuzzy operator or one of {', '.join(variables)}", node
        )

    return convert_node(formula.tree, 0).value


def with_complements(truths: ArrayLike) -> NDArray[np.float64]:
    """Append the complements to `truths`: shape (..., variables) to (..., 2 * variables)."""
    values = np.asarray(truths, dtype=float)
    return np.concatenate([values, 1 - values], axis=-1)
