"""Elementwise addition."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kshw.algebra.expr import Expr, dot
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import Action, Addresses, LoopEmitter, build_reduction
from kshw.tensor.operation import ExprArray, IntArray, Shape, VariadicOperation


@dataclass(frozen=True, eq=False)
class Add(VariadicOperation):
    """The elementwise sum of `inputs`, which have the same shape and period."""

    kind: ClassVar = "add"

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        if len(set(shapes)) > 1:
            raise InputError(f"inputs must have the same shape, got {list(shapes)!r:.80}")
        return shapes[0]

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return ValueRange(sum(low for low, _ in ranges), sum(high for _, high in ranges))

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return np.concatenate(windows, axis=1).sum(axis=1)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        columns = zip(*(window.ravel() for window in windows), strict=True)
        return (dot([1] * len(windows), column) for column in columns)

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        emitter.emit_loop(build_reduction(Action.ADD, windows, output))
