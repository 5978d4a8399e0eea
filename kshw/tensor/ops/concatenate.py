"""Concatenation along one axis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from kshw.algebra.expr import Expr
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import Action, Addresses, LoopEmitter
from kshw.tensor.operation import ExprArray, IntArray, Shape, VariadicOperation, check_integer


@dataclass(frozen=True, eq=False)
class Concatenate(VariadicOperation):
    """`inputs` joined along `axis`. They agree in their period and in every other axis."""

    kind: ClassVar = "concatenate"

    axis: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer(self, "axis", 0, 2)

    @property
    def fan_in(self) -> int:
        return 1

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        axis = self.axis
        if axis >= (rank := min(map(len, shapes))):
            raise InputError(f"axis must be less than the inputs' rank ({rank}), got {axis}")
        if len({(shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
            raise InputError(f"inputs may differ only in axis {axis}, got {list(shapes)!r:.80}")
        return (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return np.concatenate([window[:, 0] for window in windows], self.axis + 1)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        return self._join_windows(windows).flat

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        emitter.emit_loop([(Action.LOAD, self._join_windows(windows)), (Action.STORE, output)])

    def _join_windows[T: np.generic](self, windows: Sequence[NDArray[T]]) -> NDArray[T]:
        return np.concatenate([window[0] for window in windows], self.axis)
