"""The processor's optional multiplier, which handles one weight every two cycles."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.processor.instructions import MODE_BITS, WEIGHT_WORD_BITS
from kshw.hdl.primitives.mac16 import multiply_on_ice40
from kshw.spec.family import Family


class WeightMultiplier(wiring.Component):
    """Unpacks weights of `mode + 1` bits from a word stream, and multiplies `value` by each.

    `next` advances by one weight. If that weight needs a new word, `fetch` is high, and `word`
    must change at that clock edge. `value` is sampled in the following cycle, and `product` is
    valid two cycles later. `restart` discards the rest of the word. `word` has 16 bits, `value` is
    signed with `value_bits`, and `product` is signed with `value_bits + 16`.
    """

    def __init__(self, value_bits: int, family: Family) -> None:
        self._family = family
        super().__init__(
            {
                "mode": In(MODE_BITS),
                "word": In(WEIGHT_WORD_BITS),
                "value": In(signed(value_bits)),
                "next": In(1),
                "restart": In(1),
                "fetch": Out(1),
                "product": Out(signed(value_bits + WEIGHT_WORD_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        weight = self._extract_weight(m)
        if self._family.has_mac16:
            m.d.comb += self.product.eq(multiply_on_ice40(m, self.value, weight))
        else:
            m.d.comb += self.product.eq(_infer_multiplier(m, self.value, weight))
        return m

    def _extract_weight(self, m: Module) -> Value:
        """A weight starts just above the previous one's MSB, and may cross a word boundary."""
        msb_index = Signal(range(WEIGHT_WORD_BITS), reset_less=True)
        previous_msb_index = Signal.like(msb_index, reset_less=True)
        previous_word = Signal.like(self.word, reset_less=True)
        next_msb_index = msb_index + self.mode + 1
        m.d.comb += self.fetch.eq(next_msb_index[len(msb_index)])
        m.d.sync += [previous_msb_index.eq(msb_index), previous_word.eq(self.word)]
        with m.If(self.restart):
            m.d.sync += msb_index.eq(-1)
        with m.Elif(self.next):
            m.d.sync += msb_index.eq(next_msb_index)

        bits = Cat(previous_word[1:], self.word) >> previous_msb_index
        sign = self.word.bit_select(msb_index, 1)
        weight = Cat(Mux(self.mode > k, bits[k], sign) for k in range(WEIGHT_WORD_BITS))
        return weight.as_signed()


def _infer_multiplier(m: Module, value: Value, weight: Value) -> Value:
    a, b = (Signal(x.shape(), reset_less=True, name="factor") for x in (value, weight))
    product = Signal((a * b).shape(), reset_less=True)
    m.d.sync += [a.eq(value), b.eq(weight), product.eq(a * b)]
    return product
