"""Log magnitude of a complex number, with no multiplier and no RAM."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.frontend import STEPS_PER_OCTAVE
from kshw.graph.frontend.fft import WORD_BITS
from kshw.graph.frontend.tables import GAP_STRIDE_BITS, make_magnitude_correction_table
from kshw.graph.value_range import ValueRange
from kshw.hdl.frontend.logarithm import Logarithm, read_lut_rom
from kshw.hdl.streams import make_framed_signature


class LogMagnitude(wiring.Component):
    """Takes a real, then an imaginary part; outputs log2 of the magnitude, with 5 fraction bits.

    The result is the larger component's log plus a correction indexed by the logs' difference,
    accurate to 0.4 dB. `o` is `value_range.low` + max(result + `exponent`, 0), with `exponent` in
    octaves. `exponent` and `last` are sampled with the imaginary part.

    The latency is 3 cycles after that part's logarithm, and `i` stalls until `o` has transferred.
    """

    def __init__(self, value_range: ValueRange, logarithm: Logarithm) -> None:
        self._value_range, self._logarithm = value_range, logarithm
        super().__init__(
            {
                "i": In(make_framed_signature(signed(WORD_BITS))),
                "exponent": In(signed(6)),
                "o": Out(make_framed_signature(signed(value_range.bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.logarithm = log = self._logarithm
        imaginary_is_next, busy = Signal(), Signal()
        exponent = Signal.like(self.exponent, reset_less=True)
        m.d.comb += [
            log.i.payload.eq(self.i.payload.data),
            log.i.valid.eq(self.i.valid & ~busy),
            self.i.ready.eq(log.i.ready & ~busy),
        ]
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [
                imaginary_is_next.eq(~imaginary_is_next),
                busy.eq(imaginary_is_next),
                exponent.eq(self.exponent),
                self.o.payload.last.eq(self.i.payload.last),
            ]

        max_log, correction, is_combined = self._combine_components(m, log)
        # The correction is less than an octave, so one adder adds both it and the exponent.
        total = max_log + Cat(correction, exponent).as_signed()
        above_floor = Signal(self._value_range.bits, reset_less=True)
        m.d.sync += above_floor.eq(Mux(total < 0, 0, total))
        m.d.comb += self.o.payload.data.eq(above_floor + self._value_range.low)
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [self.o.valid.eq(0), busy.eq(0)]
        with m.Elif(is_combined):
            m.d.sync += self.o.valid.eq(1)
        return m

    def _combine_components(self, m: Module, log: Logarithm) -> tuple[Value, Value, Value]:
        """The larger of two logs, the correction, and a strobe for when both are updated."""
        has_real, has_gap, has_correction = Signal(), Signal(), Signal()
        m.d.sync += [
            has_real.eq(has_real ^ log.done),
            has_gap.eq(has_real & log.done),
            has_correction.eq(has_gap),
        ]
        max_log = Signal.like(log.inverted, reset_less=True)
        difference = (max_log + Cat(log.inverted, 1))[: len(max_log) + 1].as_signed()
        with m.If(log.done & (~has_real | (difference < 0))):
            m.d.sync += max_log.eq(~log.inverted)

        gap = Signal(difference.shape(), reset_less=True)
        correction = Signal(range(STEPS_PER_OCTAVE), reset_less=True)
        m.d.sync += gap.eq(difference)
        with m.If(has_gap):
            table_index = (gap ^ -gap[-1])[GAP_STRIDE_BITS:-1]
            m.d.sync += correction.eq(
                read_lut_rom(make_magnitude_correction_table().tolist(), table_index)
            )
        return max_log, correction, has_correction
