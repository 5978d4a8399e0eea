"""Running-peak normalisation of log magnitudes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kshw.algebra.expr import Expr, last, maximum, minimum
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import IMMEDIATE_RANGE, Action, Addresses, LoopEmitter
from kshw.tensor.operation import (
    ExprArray,
    IntArray,
    UnaryOperation,
    check_integer,
    get_comparison_range,
)


@dataclass(frozen=True, eq=False)
class PeakNormalize(UnaryOperation):
    """`max(input - peak + dynamic_range, low)`, which does not depend on the input's level.

    `peak` is the maximum of all elements over the latest `window` updates.
    """

    kind: ClassVar = "peak_normalize"

    window: int
    dynamic_range: int
    low: int = 0

    def __post_init__(self) -> None:
        check_integer(self, "window")
        check_integer(self, "dynamic_range", 1, IMMEDIATE_RANGE.high)
        check_integer(self, "low", IMMEDIATE_RANGE.low, self.dynamic_range - 1)

    @property
    def delays(self) -> range:
        return range(self.window)

    @property
    def buffered_delays(self) -> range:
        return range(1)

    @property
    def fan_in(self) -> int:
        return 4

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return ValueRange(self.low, self.dynamic_range)

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        low, high = ranges[0]
        unclipped = ValueRange(min(low - high + self.dynamic_range, self.low), self.dynamic_range)
        return ValueRange.from_ranges(map(get_comparison_range, [ranges[0], unclipped]))

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        peaks = windows[0].max(axis=tuple(range(1, windows[0].ndim)), keepdims=True)
        return np.maximum(windows[0][:, 0] - peaks[:, 0] + self.dynamic_range, self.low)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        elements = windows[0].ravel()
        floor = maximum(last(self.window, maximum(elements))) - self.dynamic_range * scale
        # The upper bound never clips. It gives the scalar graph the range of `infer_range`.
        return (
            minimum(maximum(element - floor, self.low * scale), self.dynamic_range * scale)
            for element in elements
        )

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        emitter.emit_reduction(Action.MAX, windows[0])
        emitter.emit_reduction(Action.MAX, emitter.emit_delay_line(self.window, ranges[0]))
        # Every address in a loop advances, so the peak is first broadcast to the output.
        emitter.emit_loop([(Action.STORE, output)])
        emitter.emit_loop(
            [
                (Action.LOAD, windows[0]),
                (Action.SUBTRACT, output),
                (Action.ADD, self.dynamic_range),
                (Action.MAX, self.low),
                (Action.STORE, output),
            ]
        )
