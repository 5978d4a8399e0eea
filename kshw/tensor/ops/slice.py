"""Slicing along the first axis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.algebra.expr import MAX_BINS, Expr
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import Action, Addresses, LoopEmitter
from kshw.tensor.operation import ExprArray, IntArray, Shape, UnaryOperation, check_integer


@dataclass(frozen=True, eq=False)
class Slice(UnaryOperation):
    """`input[start:stop]` along the first axis."""

    kind: ClassVar = "slice"

    start: int
    stop: int

    def __post_init__(self) -> None:
        check_integer(self, "start", 0, MAX_BINS - 1)
        check_integer(self, "stop", self.start + 1, MAX_BINS)

    def select_bins(self, bin_count: int) -> range:
        return range(self.start, self.stop)

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        length, *other_axes = shapes[0]
        if self.stop > length:
            raise InputError(f"stop must be at most the input's length ({length}), got {self.stop}")
        return (self.stop - self.start, *other_axes)

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return windows[0][:, 0, self.start : self.stop]

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        return windows[0][0, self.start : self.stop].flat

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        selected = windows[0][0, self.start : self.stop]
        emitter.emit_loop([(Action.LOAD, selected), (Action.STORE, output)])
