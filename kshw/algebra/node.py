"""The hash-consed expression node, which analysis and printing operate on."""

from enum import Enum
from typing import Any, Self
from weakref import WeakValueDictionary


class Kind(Enum):
    """An expression's operator. Each comment describes the node's `param`."""

    BIN = "s"  # bin index
    CONSTANT = "constant"  # value
    MIN = "min"
    MAX = "max"
    MEAN = "A"  # finite alpha
    QUANTILE = "quantile"  # q, as a Fraction
    SUM = "dot"  # one integer weight per argument; a difference is (1, -1)
    DIVIDE = "/"  # integer divisor
    DELAY = "delay"  # step count
    EVERY = "every"  # step count
    SELECT = "select"
    RUNNING_MIN = "running_min"
    RUNNING_MAX = "running_max"

    __hash__ = object.__hash__


class ExprNode:
    """An immutable, interned DAG node. Construct nodes through the subclass `Expr`."""

    __slots__ = ("__weakref__", "args", "kind", "param")
    kind: Kind
    args: tuple[Self, ...]
    param: Any

    def __new__(cls, kind: Kind, args: tuple[Self, ...] = (), param: Any = None) -> Self:
        key = (kind, args, param)
        expr = _interned.get(key)
        if expr is None:
            expr = _interned[key] = super().__new__(cls)
            for name, value in zip(("kind", "args", "param"), key, strict=True):
                object.__setattr__(expr, name, value)
        return expr

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("expressions are immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind, self.args, self.param)


_interned: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
