"""An elementwise function from a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import IMMEDIATE_RANGE, Action, Addresses, LoopEmitter, Table
from kshw.tensor.operation import IntArray, Shape, UnaryOperation, check_array, check_integer

MAX_SHIFT = 15


@dataclass(frozen=True, eq=False)
class PiecewiseConstant(UnaryOperation):
    """`addend + values[(input - subtrahend - start) >> shift]`, with a saturating index.

    `subtrahend` and `addend` name optional further inputs.
    """

    kind: ClassVar = "piecewise_constant"
    has_scalar_form: ClassVar = False

    values: IntArray
    start: int
    shift: int = 0
    subtrahend: str | None = None
    addend: str | None = None

    def __post_init__(self) -> None:
        check_array(self, "values", ["entries"], IMMEDIATE_RANGE)
        check_integer(self, "start", -IMMEDIATE_RANGE.high, IMMEDIATE_RANGE.high)
        check_integer(self, "shift", 0, MAX_SHIFT)
        if len(self.values) > (limit := IMMEDIATE_RANGE.high + 1):
            raise InputError(f"values has at most {limit} entries, got {len(self.values)}")

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(
            name for name in (self.input, self.subtrahend, self.addend) if name is not None
        )

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        if len(set(shapes)) > 1:
            raise InputError(f"the inputs must have the same shape, got {list(shapes)!r:.80}")
        return shapes[0]

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        low, high = ranges[-1] if self.addend else (0, 0)
        return ValueRange(low + int(self.values.min()), high + int(self.values.max()))

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        low, high = ranges[1] if self.subtrahend else (0, 0)
        bound = max(abs(ranges[0].low - high - self.start), abs(ranges[0].high - low - self.start))
        return ValueRange(-max(bound, len(self.values)), max(bound, len(self.values)))

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        arguments = windows[0] - windows[1] if self.subtrahend else windows[0]
        outputs = self.values.take(arguments - self.start >> self.shift, mode="clip")
        return (outputs + windows[-1] if self.addend else outputs)[:, 0]

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        emitter.reserve_range(self.infer_accumulator_range(ranges))
        emitter.emit_loop(
            [
                (Action.LOAD, windows[0]),
                *([(Action.SUBTRACT, windows[1])] if self.subtrahend else []),
                (Action.ADD, -self.start),
                (Action.SHIFT_RIGHT, self.shift),
                (Action.MAX, 0),
                (Action.STORE, output),
                # MIN has no immediate form, so the index is reversed and MAX clamps it again.
                (Action.LOAD, len(self.values) - 1),
                (Action.SUBTRACT, output),
                (Action.MAX, 0),
                (Action.LOOKUP, Table(tuple(self.values[::-1].tolist()))),
                *([(Action.ADD, windows[-1])] if self.addend else []),
                (Action.STORE, output),
            ]
        )
