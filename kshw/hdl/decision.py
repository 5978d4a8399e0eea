"""The event detector, bit-exact with `kshw.golden.decision`."""

from amaranth.hdl import Cat, Module, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.comparator import Selection, compare_and_select
from kshw.hdl.counters import increment_modulo
from kshw.hdl.streams import make_framed_signature
from kshw.spec.detector import OFFSET_BITS
from kshw.spec.family import PORTABLE, Family


def make_result_layout(margin_bits: int, max_classes: int) -> data.StructLayout:
    """One class's margin. `winner` and `fired` are valid only where `last` is set.

    `winner` is the class index plus 1, or 0 if undecided.
    """
    winner = range(max_classes + 1)
    return data.StructLayout(
        {"margin": signed(margin_bits), "last": 1, "winner": winner, "fired": 1}
    )


class EventDetector(wiring.Component):
    """Forwards each step's margins, unbuffered, and adds the decision to the last of them.

    `reported` is the class of the current event: it is constant for the refractory period of `hold`
    steps, and then follows the winner. The port `hold` has that initial value, and is wide enough
    for `max_hold`. Margins are signed with `margin_bits`, and `reported` is a class index plus 1.
    A margin takes two cycles, and a step one more.
    """

    def __init__(
        self,
        margin_bits: int,
        max_classes: int,
        hold: int,
        family: Family = PORTABLE,
        max_hold: int = 0,
    ) -> None:
        self._family = family
        result = make_result_layout(margin_bits, max_classes)
        super().__init__(
            {
                "i": In(make_framed_signature(signed(margin_bits))),
                "o": Out(stream.Signature(result)),
                "hold": In(range(max(hold, max_hold) + 1), init=hold),
                "reported": Out(result["winner"].shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        margin, result = self.i.payload.data, self.o.payload
        m.d.comb += [
            result.margin.eq(margin),
            result.last.eq(self.i.payload.last),
            self.i.ready.eq(self.o.valid & self.o.ready),
        ]

        # One running maximum also gives the argmax. The low bits hold the inverted class number,
        # so that the first class wins a tie, and "undecided" wins at a margin of zero.
        class_bits = len(self.reported)
        inverted_class = Signal(class_bits, reset_less=True)
        candidate = Cat(inverted_class, margin[:-1])
        inverted_best = Signal(len(candidate), reset_less=True)
        winner = inverted_best[:class_bits]
        [best] = compare_and_select(
            m, candidate, ~inverted_best, [Selection(greater=True, inverted=True)], self._family
        )

        in_step = Signal()
        is_comparing = in_step & self.i.valid & ~self.o.valid
        m.d.sync += [in_step.eq(1), self.o.valid.eq(in_step & self.i.valid & ~self.i.ready)]
        with m.If(~in_step):
            m.d.sync += [inverted_class.eq(~1), inverted_best.eq(-1 << class_bits)]
        with m.Elif(is_comparing):
            m.d.sync += inverted_class.eq(~increment_modulo(~inverted_class, 1 << class_bits))
            with m.If(~margin[-1]):
                m.d.sync += inverted_best.eq(~best)

        steps_since_event, has_fired = Signal(len(self.hold), reset_less=True), Signal()
        is_refractory = has_fired & (steps_since_event != self.hold)
        m.d.comb += [
            result.winner.eq(winner),
            result.fired.eq(~is_refractory & (winner != self.reported) & winner.any()),
        ]
        with m.If(self.i.ready & result.last):
            m.d.sync += in_step.eq(0)
            with m.If(is_refractory):
                m.d.sync += steps_since_event.eq(steps_since_event + 1)
            with m.Else():
                m.d.sync += self.reported.eq(winner)
            with m.If(result.fired):
                m.d.sync += [steps_since_event.eq(0), has_fired.eq(1)]
        return m


class MarginOffset(wiring.Component):
    """Adds the signed 16-bit `offset` to each margin, combinationally.

    `o` is one bit wider than the wider operand. `offset` must be stable during a step.
    """

    def __init__(self, margin_bits: int) -> None:
        sum_bits = max(margin_bits, OFFSET_BITS) + 1
        super().__init__(
            {
                "i": In(make_framed_signature(signed(margin_bits))),
                "o": Out(make_framed_signature(signed(sum_bits))),
                "offset": In(signed(OFFSET_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += [
            self.o.payload.data.eq(self.i.payload.data + self.offset),
            self.o.payload.last.eq(self.i.payload.last),
            self.o.valid.eq(self.i.valid),
            self.i.ready.eq(self.o.ready),
        ]
        return m
