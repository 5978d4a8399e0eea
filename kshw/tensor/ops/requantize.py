"""Requantisation: rounded division, then saturation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kshw.algebra.expr import Expr, maximum, minimum
from kshw.graph.value_range import ValueRange
from kshw.tensor.arithmetic import check_divisor, divide_rounded
from kshw.tensor.loops import IMMEDIATE_RANGE, Action, Addresses, LoopEmitter, Statement
from kshw.tensor.operation import (
    ExprArray,
    IntArray,
    UnaryOperation,
    check_integer,
    get_comparison_range,
)


@dataclass(frozen=True, eq=False)
class Requantize(UnaryOperation):
    """`clip(round(input / divisor), low, high)`, with halves rounded up.

    `divisor` is a power of two. A bound of None does not clip; `low=0` is a ReLU.
    """

    kind: ClassVar = "requantize"

    divisor: int = 1
    low: int | None = None
    high: int | None = None

    def __post_init__(self) -> None:
        check_divisor(self, self.divisor)
        if self.low is not None:
            check_integer(self, "low", *IMMEDIATE_RANGE)
        if self.high is not None:
            min_high = IMMEDIATE_RANGE.low if self.low is None else self.low
            check_integer(self, "high", min_high, IMMEDIATE_RANGE.high)

    @property
    def fan_in(self) -> int:
        return 3

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return ValueRange(*self.evaluate([np.array([ranges[0]])]).tolist())

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        low, high = (value + self.divisor // 2 for value in ranges[0])
        bounds = [bound for bound in (self.low, self.high) if bound is not None]
        compared = [low // self.divisor, high // self.divisor, *bounds]
        comparison_range = get_comparison_range(ValueRange(min(compared), max(compared)))
        working_ranges = [ValueRange(low, high), *([comparison_range] if bounds else [])]
        if (input_bound := self._input_bound) is not None:
            working_ranges.append(ValueRange(input_bound, input_bound + self.divisor // 2))
            working_ranges.append(
                ValueRange(input_bound - ranges[0].high, input_bound - ranges[0].low)
            )
        return ValueRange.from_ranges(working_ranges)

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        quotients: IntArray = divide_rounded(windows[0][:, 0], self.divisor)
        return np.clip(quotients, self.low, self.high)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        for element in windows[0].flat:
            value = element / self.divisor if self.divisor > 1 else element
            value = value if self.low is None else maximum(value, self.low * scale)
            yield value if self.high is None else minimum(value, self.high * scale)

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        body: list[Statement] = [(Action.LOAD, windows[0])]
        if self.divisor > 1:
            shift = self.divisor.bit_length() - 1
            body += [(Action.ADD, self.divisor // 2), (Action.SHIFT_RIGHT, shift)]
        if self.low is not None:
            body.append((Action.MAX, self.low))
        if self.high is not None:
            # MIN takes no immediate, so the bound has to be in the accumulator.
            if (input_bound := self._input_bound) is not None:
                body[:1] = [(Action.LOAD, input_bound), (Action.MIN, windows[0])]
            else:
                body += [(Action.STORE, output), (Action.LOAD, self.high), (Action.MIN, output)]
        emitter.emit_loop([*body, (Action.STORE, output)])

    @property
    def _input_bound(self) -> int | None:
        """`high` in the input's LSB, if that fits an immediate. Clipping first saves two words."""
        if self.high is None:
            return None
        bound = self.high * self.divisor
        return bound if IMMEDIATE_RANGE.low <= bound <= IMMEDIATE_RANGE.high else None
