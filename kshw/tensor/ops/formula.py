"""KS formulas as an operation of the tensor graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from kshw.algebra.parser import Scope, Value
from kshw.algebra.syntax import Formula as FormulaSyntax
from kshw.errors import InputError
from kshw.tensor.operation import (
    prefix_errors,
)


@dataclass(frozen=True, eq=False)
class Formula:
    """The `[define]` entry `name`: one formula, or a list of them.

    Formulas read layers as flat lists. Range inference, the integer reference and the lowering
    are those of the scalar graph.
    """

    name: str
    texts: str | Sequence[str]

    @property
    def texts_by_key(self) -> dict[str, str]:
        """The formulas, by the key paths that error messages name."""
        if isinstance(self.texts, str):
            return {f"define.{self.name}": self.texts}
        return {f"define.{self.name}[{index}]": text for index, text in enumerate(self.texts)}

    @property
    def input_names(self) -> tuple[str, ...]:
        names: list[str] = []
        for key, text in self.texts_by_key.items():
            with prefix_errors(key):
                names += FormulaSyntax(text).iter_variable_names()
        return tuple(names)

    def parse(self, scope: Scope) -> Value:
        exprs = tuple(scope.parse(text, key) for key, text in self.texts_by_key.items())
        if not exprs:
            raise InputError(f"define.{self.name} is an empty list")
        return exprs[0] if isinstance(self.texts, str) else exprs
