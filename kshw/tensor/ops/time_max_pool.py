"""Max pooling over time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.algebra.expr import Expr, maximum
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import Action, Addresses, LoopEmitter, build_reduction
from kshw.tensor.operation import (
    ExprArray,
    IntArray,
    MaxPoolOperation,
)


@dataclass(frozen=True, eq=False)
class TimeMaxPool(MaxPoolOperation):
    """The maximum of each element over the latest `size` updates, once every `stride` updates."""

    kind: ClassVar = "time_max_pool"

    @property
    def delays(self) -> range:
        return range(self.size)

    @property
    def time_stride(self) -> int:
        return self.stride

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return windows[0].max(axis=1)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        return map(maximum, windows[0].reshape(self.size, -1).T)

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        emitter.emit_loop(build_reduction(Action.MAX, windows[0], output))
