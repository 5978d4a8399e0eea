"""The FFT's multiply-adder, for each FPGA family."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.frontend.fft import GUARD_BITS, TWIDDLE_BITS, TWIDDLE_FRACTION_BITS, WORD_BITS
from kshw.hdl.counters import increment_count
from kshw.hdl.primitives.mac16 import create_multiply_add_dsp
from kshw.spec.family import Family

SUM_BITS = WORD_BITS + 1 + GUARD_BITS
TRUNCATED_BITS = TWIDDLE_FRACTION_BITS - GUARD_BITS


class MultiplyAdder(wiring.Component):
    """On each step, `total` becomes `addend + word * twiddle`, or `addend - word * twiddle`.

    A step is a cycle with `en` high, which requires `ready`. `word` (signed 16-bit) and `twiddle`
    (unsigned Q1.14) are applied `operand_lead_steps` steps before the other inputs. `addend` and
    `total` have `GUARD_BITS` fraction bits, and the signed product is floored to that precision.
    With `bypass`, the product is omitted and `ready` is not required.
    Latency from `addend`: 1 step.
    """

    operand_lead_steps = 2

    def __init__(self) -> None:
        super().__init__(
            {
                "word": In(signed(WORD_BITS)),
                "twiddle": In(TWIDDLE_BITS),
                "addend": In(signed(SUM_BITS)),
                "subtract": In(1),
                "bypass": In(1),
                "en": In(1),
                "ready": Out(1),
                "total": Out(signed(SUM_BITS)),
            }
        )


class InferredMultiplyAdder(MultiplyAdder):
    """The portable implementation, with registers that synthesis can pack into any DSP."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = Signal.like(self.word, reset_less=True)
        twiddle = Signal.like(self.twiddle, reset_less=True)
        product = Signal(signed(SUM_BITS + TRUNCATED_BITS), reset_less=True)
        term = Signal.like(self.total)
        # Negation inverts and adds 1. That carry propagates only if all truncated bits are zero.
        carry = self.subtract & ~self.bypass & (product[:TRUNCATED_BITS] == 0)
        m.d.comb += [
            term.eq(Mux(self.bypass, 0, (product >> TRUNCATED_BITS) ^ -self.subtract)),
            self.ready.eq(1),
        ]
        with m.If(self.en):
            m.d.sync += [
                word.eq(self.word),
                twiddle.eq(self.twiddle),
                product.eq(word * twiddle),
                self.total.eq(self.addend + term + carry),
            ]
        return m


class Ice40MultiplyAdder(MultiplyAdder):
    """Uses one SB_MAC16 and no logic cells. Instantiated, since Yosys does not infer its adder."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        addend, total = Signal(32), Signal(32)
        m.d.comb += [
            addend.eq(self.addend << TRUNCATED_BITS),
            self.total.eq(total >> TRUNCATED_BITS),
            self.ready.eq(1),
        ]
        twiddle = Cat(self.twiddle, Const(0))
        m.submodules.dsp = create_multiply_add_dsp(
            self.word, twiddle, addend, total, self.en, self.subtract, self.bypass
        )
        return m


class SerialMultiplyAdder(MultiplyAdder):
    """Shift-and-add, without a DSP: 16 cycles per step, during which inputs must be stable."""

    operand_lead_steps = 0

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The twiddle's integer bit is also followed by a shift. An extra fraction bit compensates.
        product = Signal(signed(SUM_BITS))
        fraction, integer = product[:-WORD_BITS], product[-WORD_BITS:].as_signed()
        bit_index = Signal(range(TWIDDLE_BITS + 1))
        bit = self.twiddle.bit_select(bit_index, 1)
        term = Signal.like(self.word)
        m.d.comb += [
            self.ready.eq(bit_index == TWIDDLE_BITS),
            term.eq(Mux(bit, self.word ^ -self.subtract, 0)),
        ]
        with m.If(self.en | self.bypass):
            m.d.sync += product.eq(0)
        with m.Elif(~self.ready):
            m.d.sync += product.eq(Cat(fraction, integer + term + (bit & self.subtract))[1:])
        with m.If(self.en):
            m.d.sync += [bit_index.eq(0), self.total.eq(self.addend + product)]
        with m.Elif(~self.ready):
            m.d.sync += bit_index.eq(increment_count(bit_index))
        return m


def create_multiply_adder(family: Family) -> MultiplyAdder:
    if family.has_mac16:
        return Ice40MultiplyAdder()
    return InferredMultiplyAdder() if family.has_dsp else SerialMultiplyAdder()
