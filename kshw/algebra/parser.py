"""The formula parser: text to expressions."""

import ast
import keyword
import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from typing import Any

from kshw.algebra import expr as ks
from kshw.algebra.expr import MAX_ARGUMENTS, Bins, Expr
from kshw.algebra.syntax import MAX_CHAIN, MAX_NESTING, NESTING_LIMIT_MESSAGE, Formula, FormulaError
from kshw.errors import InputError

Value = Expr | tuple[Expr, ...]

# Each function's signature: "x" is one expression, "xs" may be a slice, "..." is variadic "xs".
_FUNCTIONS: dict[str, tuple[Callable[..., Value], tuple[str, ...]]] = {
    "min": (ks.minimum, ("...",)),
    "max": (ks.maximum, ("...",)),
    "mean": (ks.mean, ("...",)),
    "median": (ks.median, ("...",)),
    "A": (ks.A, ("alpha", "...")),
    "quantile": (ks.quantile, ("q", "...")),
    "dot": (ks.dot, ("[weights]", "...")),
    "delay": (ks.delay, ("steps", "xs")),
    "last": (ks.last, ("steps", "xs")),
    "every": (ks.every, ("steps", "x")),
    "select": (ks.select, ("x", "x", "x")),
    "running_min": (ks.running_min, ("x", "x")),
    "running_max": (ks.running_max, ("x", "x")),
}


def parse(text: str, bins: int = ks.MAX_BINS, bin_hz: float | None = None) -> Expr:
    """Parse one formula over `bins` bins with a spacing of `bin_hz`."""
    return Scope(Bins(bins, bin_hz)).parse(text)


class Scope:
    """The symbol table of a model: its bins and its named formulas or lists of formulas."""

    def __init__(self, bins: Bins, definitions: Mapping[str, str | Sequence[str]] = {}) -> None:
        self.bins = bins
        self.values: dict[str, Value] = {"s": bins[:]}
        self.argument_count = 0
        formulas = {name: _parse_definition(name, texts) for name, texts in definitions.items()}
        for name in _sort_definitions(formulas):
            exprs = tuple(self._build_expression(*item) for item in formulas[name].items())
            self.values[name] = exprs[0] if isinstance(definitions[name], str) else exprs

    def parse(self, text: str, key_path: str = "") -> Expr:
        """Parse `text` in this scope. Error messages are prefixed with `key_path`."""
        return self._build_expression(key_path, _parse_syntax(key_path, text))

    def _build_expression(self, key_path: str, formula: Formula) -> Expr:
        try:
            return _ExpressionBuilder(self, formula).build_scalar(formula.tree, 0)
        except InputError as error:
            raise _make_located_error(key_path, error) from None


def _make_located_error(key_path: str, error: InputError) -> InputError:
    return InputError(f"{key_path}: {error}") if key_path else error


def _parse_syntax(key_path: str, text: str) -> Formula:
    try:
        return Formula(text)
    except InputError as error:
        raise _make_located_error(key_path, error) from None


def check_name(name: str, table: str = "define") -> None:
    """Raise InputError unless formulas can refer to `name`, a key of `table` in the model file."""
    if not name.isidentifier() or unicodedata.normalize("NFKC", name) != name:
        raise InputError(f"{table}: {name!r} is not a valid identifier; use letters, digits and _")
    if name in ("s", "inf") or keyword.iskeyword(name):
        raise InputError(f"{table}: the name {name!r} is reserved")


def _parse_definition(name: str, texts: str | Sequence[str]) -> dict[str, Formula]:
    """A definition's syntax trees, keyed by their key paths in the model file."""
    check_name(name)
    if isinstance(texts, str):
        texts_by_key = {f"define.{name}": texts}
    else:
        texts_by_key = {f"define.{name}[{index}]": text for index, text in enumerate(texts)}
    if not texts_by_key:
        raise InputError(f"define.{name} is an empty list")
    return {key_path: _parse_syntax(key_path, text) for key_path, text in texts_by_key.items()}


def _sort_definitions(formulas: Mapping[str, Mapping[str, Formula]]) -> list[str]:
    dependencies = {
        name: [
            dependency
            for item in items.values()
            for dependency in item.iter_variable_names()
            if dependency in formulas
        ]
        for name, items in formulas.items()
    }
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = " uses ".join(reversed(error.args[1]))
        raise InputError(f"define: circular dependency: {cycle}") from None


class _ExpressionBuilder:
    """Converts one formula's syntax tree to an expression."""

    def __init__(self, scope: Scope, formula: Formula) -> None:
        self.scope = scope
        self.formula = formula

    def build_scalar(self, node: ast.expr, nesting: int) -> Expr:
        value = self.build_value(node, nesting)
        if not isinstance(value, Expr):
            raise self.formula.make_error("a slice requires a reduction, such as max()", node)
        return value

    def build_value(self, node: ast.expr, nesting: int) -> Value:
        if nesting > MAX_NESTING:
            raise FormulaError(NESTING_LIMIT_MESSAGE)
        try:
            value = self._build_node(node, nesting + 1)
        except FormulaError:
            raise
        except (InputError, OverflowError) as error:
            raise self.formula.make_error(str(error), node) from None
        self.scope.argument_count += 1 if isinstance(value, Expr) else len(value)
        if self.scope.argument_count > MAX_ARGUMENTS:
            raise FormulaError(f"the model exceeds the limit of {MAX_ARGUMENTS} arguments")
        return value

    def _build_node(self, node: ast.expr, nesting: int) -> Value:
        match node:
            case ast.Constant():
                return ks.constant(float(self.parse_number(node)))
            case ast.Name(name) if name in self.scope.values:
                return self.scope.values[name]
            case ast.Name(name) | ast.Subscript(ast.Name(name)) if name not in self.scope.values:
                raise InputError(f"{name!r} is not defined")
            case ast.Subscript(ast.Name(name), index):
                return self._build_subscript(name, index)
            case ast.Call(ast.Name(name), args, []):
                return self._build_call(name, args, nesting)
            case ast.UnaryOp(ast.USub(), operand):
                return -self.build_scalar(operand, nesting)
            case ast.BinOp(_, ast.Add() | ast.Sub()):
                return self._build_sum(node, nesting)
            case ast.BinOp(left, ast.Mult(), right):
                factor, x = (left, right) if _is_number(left) else (right, left)
                if not _is_number(factor):
                    raise InputError("one operand of * must be an integer literal")
                return self.build_scalar(x, nesting) * self.parse_integer(factor)
            case ast.BinOp(left, ast.Div(), right):
                return self.build_scalar(left, nesting) / self.parse_integer(right)
        raise InputError("syntax error (construct not supported by the model language)")

    def _build_sum(self, node: ast.expr, nesting: int) -> Expr:
        """Build left-associative `a - b + c ...` iteratively, so its length is not nesting."""
        operations = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            operations.append(node)
            node = node.left
        if len(operations) >= MAX_CHAIN:
            raise FormulaError(NESTING_LIMIT_MESSAGE)
        total = self.build_scalar(node, nesting)
        for operation in reversed(operations):
            term = self.build_scalar(operation.right, nesting)
            total = total + term if isinstance(operation.op, ast.Add) else total - term
        return total

    def _build_subscript(self, name: str, index: ast.expr) -> Value:
        items = self.scope.values[name]
        if isinstance(items, Expr):
            raise InputError(f"{name!r} is a single formula, not a list")
        if not isinstance(index, ast.Slice):
            return items[ks.resolve_indices(name, len(items), self.parse_integer(index))[0]]
        bounds = (
            bound and self.parse_integer(bound) for bound in (index.lower, index.upper, index.step)
        )
        selected = ks.resolve_indices(name, len(items), slice(*bounds))
        return items[selected.start : selected.stop : selected.step]

    def _build_call(self, name: str, args: list[ast.expr], nesting: int) -> Value:
        functions = {**_FUNCTIONS, "hz": (self.scope.bins.hz, ("low", "high"))}
        if name not in functions:
            raise InputError(f"unknown function {name!r}; expected one of {', '.join(functions)}")
        function, parameters = functions[name]
        extra_count = len(args) - len(parameters)
        if extra_count < 0 or (extra_count and parameters[-1] != "..."):
            raise InputError(f"expected {name}({', '.join(parameters)}), got {len(args)} arguments")
        parameter_kinds = parameters + parameters[-1:] * extra_count
        return function(
            *(
                self._build_argument(*item, nesting)
                for item in zip(parameter_kinds, args, strict=True)
            )
        )

    def _build_argument(self, parameter_kind: str, node: ast.expr, nesting: int) -> Any:
        match parameter_kind:
            case "xs" | "...":
                return self.build_value(node, nesting)
            case "x":
                return self.build_scalar(node, nesting)
            case "steps":
                return self.parse_integer(node)
            case "[weights]" if isinstance(node, ast.List):
                return [self.parse_integer(weight) for weight in node.elts]
            case "[weights]":
                raise self.formula.make_error("expected a list of weights, such as [1, -2]", node)
        return self.parse_number(node)

    def parse_integer(self, node: ast.expr) -> int:
        if type(node) is ast.Constant and type(node.value) is int:
            return node.value
        value = self.parse_number(node)
        if abs(value) == math.inf or value != int(value):
            raise self.formula.make_error("expected an integer", node)
        return int(value)

    def parse_number(self, node: ast.expr) -> Fraction | float:
        """The exact value of a literal such as 2, -0.7, 1/3 or inf."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            numerator, denominator = (
                self._parse_signed_literal(node.left),
                self._parse_signed_literal(node.right),
            )
            if denominator == 0:
                raise self.formula.make_error("division by zero", node)
            return (Fraction(numerator) if isinstance(numerator, int) else numerator) / denominator
        return self._parse_signed_literal(node)

    def _parse_signed_literal(self, node: ast.expr) -> Fraction | float:
        sign = 1
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            sign, node = -1 if isinstance(node.op, ast.USub) else 1, node.operand
        match node:
            case ast.Name("inf") | ast.Constant(math.inf):
                return sign * math.inf
            case ast.Constant(int() as value) if not isinstance(value, bool):
                return sign * value
            case ast.Constant(float() as value):
                return sign * Fraction(repr(value))
        raise self.formula.make_error("expected a number", node)


def _is_number(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)
