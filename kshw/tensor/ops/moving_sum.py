"""A moving sum over time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.algebra.expr import Expr, dot
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import Action, Addresses, LoopEmitter, build_reduction
from kshw.tensor.operation import ExprArray, IntArray, UnaryOperation, check_integer


@dataclass(frozen=True, eq=False)
class MovingSum(UnaryOperation):
    """The sum of each element over the latest `size` updates."""

    kind: ClassVar = "moving_sum"

    size: int

    def __post_init__(self) -> None:
        check_integer(self, "size")

    @property
    def delays(self) -> range:
        return range(self.size)

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return ValueRange(self.size * ranges[0].low, self.size * ranges[0].high)

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return windows[0].sum(axis=1)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        return (dot([1] * self.size, column) for column in windows[0].reshape(self.size, -1).T)

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        emitter.emit_loop(build_reduction(Action.ADD, windows[0], output))
