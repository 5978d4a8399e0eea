"""Base-2 logarithm of a word, pipelined or bit-serial."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.frontend import STEPS_PER_OCTAVE
from kshw.graph.frontend.fft import WORD_BITS
from kshw.graph.frontend.tables import MANTISSA_BITS, make_mantissa_log_table
from kshw.hdl.counters import increment_count


class Logarithm(wiring.Component):
    """log2 |2 v + 1| of each word v, with 5 fraction bits. `inverted` is its complement on `done`.

    |2 v + 1| needs no negation and is never zero. It is normalised, and the bits after its leading
    one index a table. The complemented result can be subtracted with an adder.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(signed(WORD_BITS))),
                "inverted": Out(range(WORD_BITS * STEPS_PER_OCTAVE)),
                "done": Out(1),
            }
        )

    def _compute_magnitude(self) -> Value:
        return Cat(1, (self.i.payload ^ -self.i.payload[-1])[:-1])

    def _compute_inverted_log(self, normalised: Value, shift_count: Value) -> Value:
        mantissa = normalised[-1 - MANTISSA_BITS : -1]
        return Cat(~read_lut_rom(make_mantissa_log_table().tolist(), mantissa), shift_count)


class PipelinedLogarithm(Logarithm):
    """Normalises by binary search. Throughput: one word per cycle. Latency: 4 cycles."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word, shift_count, valid = self._compute_magnitude(), Cat(), self.i.valid
        for distance in (8, 4, 2, 1):
            needs_shift = word[-distance:] == 0
            word, shift_count = (
                Mux(needs_shift, word << distance, word)[:WORD_BITS],
                Cat(needs_shift, shift_count),
            )
            if distance > 1:
                word, shift_count = add_register(m, word), add_register(m, shift_count)
                valid = add_register(m, valid, reset_less=False)
        m.d.sync += [
            self.inverted.eq(self._compute_inverted_log(word, shift_count)),
            self.done.eq(valid),
        ]
        m.d.comb += self.i.ready.eq(1)
        return m


class SerialLogarithm(Logarithm):
    """Shifts one bit per cycle: at most 17 cycles per word, in less than half the cells."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = Signal(WORD_BITS, reset_less=True)
        shift_count = Signal(range(WORD_BITS), reset_less=True)
        searching = Signal()
        m.d.comb += [
            self.i.ready.eq(~searching),
            self.inverted.eq(self._compute_inverted_log(word, shift_count)),
            self.done.eq(searching & word[-1]),
        ]
        with m.If(searching):
            m.d.sync += [
                word.eq(word << 1),
                shift_count.eq(increment_count(shift_count)),
                searching.eq(~word[-1]),
            ]
        with m.Else():
            m.d.sync += [
                word.eq(self._compute_magnitude()),
                shift_count.eq(0),
                searching.eq(self.i.valid),
            ]
        return m


def read_lut_rom(table: Sequence[int], index: Value) -> Value:
    """A combinational ROM in LUTs. An index beyond `table` gives zero."""
    bit_indices = range(max(table).bit_length())
    columns = (
        sum((entry >> bit_index & 1) << i for i, entry in enumerate(table))
        for bit_index in bit_indices
    )
    return Cat(Const(column, len(table)).bit_select(index, 1) for column in columns)


def add_register(m: Module, value: Value, reset_less: bool = True) -> Signal:
    register = Signal(value.shape(), reset_less=reset_less)
    m.d.sync += register.eq(value)
    return register
