"""The datapath of one adaptive array cell."""

from amaranth.hdl import Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from kshw.spec import adaptive_array as spec
from kshw.spec.adaptive_array import AUXILIARY_BITS, STATE_BITS, TARGET_BITS

STATE = data.StructLayout({"auxiliary": signed(AUXILIARY_BITS), "target": signed(TARGET_BITS)})
COLUMN = data.StructLayout(
    {"level": signed(TARGET_BITS), "offset_update": signed(spec.OFFSET_UPDATE_BITS)}
)
"""Per-column state: the input after offset subtraction, and the pending offset update."""


class Cell(wiring.Component):
    """Combinational distance and update rule of one cell, or of an offset cell.

    `state` has 12 bits (`STATE`), `column` 15 (`COLUMN`), and `input` is signed with `input_bits`.
    `distance` is the absolute error, clipped to `MAX_CELL_DISTANCE`.
    """

    def __init__(self, input_bits: int) -> None:
        super().__init__(
            {
                "state": In(STATE),
                "column": In(COLUMN),
                "input": In(signed(input_bits)),
                "is_offset_cell": In(1),
                "is_winner": In(1),
                "distance": Out(range(spec.MAX_CELL_DISTANCE + 1)),
                "new_state": Out(STATE),
                "new_column": Out(COLUMN),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, state, column = Module(), self.state, self.column
        error = Mux(self.is_offset_cell, self.input, column.level) - state.target
        is_negative = error[-1]
        magnitude = Signal(TARGET_BITS)
        m.d.comb += [
            magnitude.eq(abs(error[: TARGET_BITS + 1].as_signed())),
            self.distance.eq(
                Mux(magnitude >= spec.MAX_CELL_DISTANCE, spec.MAX_CELL_DISTANCE, magnitude)
            ),
            self.new_state.eq(state),
        ]
        with m.If(self.is_offset_cell):
            updated_offset = state.as_value().as_signed() + column.offset_update
            m.d.comb += [
                self.new_state.eq(_saturate_signed(updated_offset, STATE_BITS)),
                self.new_column.level.eq(_saturate_signed(error, TARGET_BITS)),
            ]
        with m.Else():
            m.d.comb += [
                self.new_column.level.eq(column.level),
                self.new_column.offset_update.eq(error >> spec.LEARNING_RATE_SHIFT | 1),
            ]
            at_min_count = state.auxiliary <= -spec.MAX_ERROR_COUNT
            at_max_count = state.auxiliary >= spec.MAX_ERROR_COUNT
            is_strict = self.is_winner | at_min_count | at_max_count
            exceeds_tolerance = Mux(
                is_strict, magnitude > spec.TOLERANCE, magnitude > spec.NEIGHBOUR_TOLERANCE
            )
            with m.If(exceeds_tolerance & Mux(is_negative, at_min_count, at_max_count)):
                m.d.comb += self.new_state.target.eq(
                    state.target + (error >> spec.LEARNING_RATE_SHIFT)
                )
            with m.Elif(exceeds_tolerance | (is_strict & state.auxiliary.any())):
                decrement = Mux(exceeds_tolerance, is_negative, ~state.auxiliary[-1])
                m.d.comb += self.new_state.auxiliary.eq(state.auxiliary + Mux(decrement, -1, 1))
        return m


def _saturate_signed(value: Value, bits: int) -> Value:
    sign_bits, limit = value[bits - 1 :], 1 << bits - 1
    return Mux(sign_bits.all() | ~sign_bits.any(), value, Mux(value[-1], -limit, limit - 1))
