"""Formula syntax trees, built by Python's parser and never executed."""

import ast
import warnings
from collections.abc import Iterator

from kshw.errors import InputError

MAX_NESTING = 100
MAX_CHAIN = 1000
NESTING_LIMIT_MESSAGE = (
    f"the formula exceeds the limit of {MAX_NESTING} levels of nesting "
    f"or {MAX_CHAIN} terms in one sum; move subexpressions to [define]"
)

_CHARACTER_NORMALIZATION = str.maketrans("\t\r\n\u00a0\u2212\u2013", "    --")


class FormulaError(InputError):
    """An error whose message needs no further source position."""


class Formula:
    """A formula's normalized `text` and its syntax `tree`."""

    def __init__(self, text: str) -> None:
        self.text = text.translate(_CHARACTER_NORMALIZATION).strip()
        if not self.text:
            raise FormulaError("the formula is empty")
        # Python's parser would silently discard everything after a "#".
        if "#" in self.text:
            raise self._make_error_at_column(
                "a formula cannot contain a comment", self.text.index("#")
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(self.text, mode="eval").body
        except RecursionError, MemoryError:
            raise FormulaError(NESTING_LIMIT_MESSAGE) from None
        except SyntaxError as error:
            if "too many nested" in error.msg:
                raise FormulaError(NESTING_LIMIT_MESSAGE) from None
            column = error.offset - 1 if error.offset else len(self.text)
            raise self._make_error_at_column(f"syntax error ({error.msg})", column) from None
        except ValueError as error:
            raise FormulaError(f"syntax error ({error})") from None

    def make_error(self, message: str, node: ast.expr) -> FormulaError:
        return self._make_error_at_column(
            message, len(self.text.encode()[: node.col_offset].decode())
        )

    def iter_variable_names(self) -> Iterator[str]:
        """Yield the variable names in the formula, excluding function names."""
        pending = [self.tree]
        while pending:
            match pending.pop():
                case ast.Name(name):
                    yield name
                case ast.BinOp(left, _, right):
                    pending += left, right
                case ast.Call(_, args):
                    pending += args
                case ast.Subscript(operand) | ast.UnaryOp(_, operand):
                    pending.append(operand)

    def _make_error_at_column(self, message: str, column: int) -> FormulaError:
        before, after = self.text[max(column - 20, 0) : column], self.text[column : column + 20]
        return FormulaError(f"{message}, at column {column + 1}: {before}>>>{after}")
