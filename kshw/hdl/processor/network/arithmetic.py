"""The network unit's multiply-accumulate lanes and its requantiser, of one DSP each."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.network.instructions import CONSTANT_FACTOR_BITS, FRACTION_BITS, WORD_BITS
from kshw.hdl.primitives.multiply_accumulator import MultiplyAccumulator
from kshw.spec.family import Family

DIGIT_COUNT = 3


class LaneArray(wiring.Component):
    """One 32-bit accumulator per lane, each of which adds `activation` times its own weight.

    `weights` and `accumulate` lead `activation` by one cycle, and the sums are valid two cycles
    after `activation`. The accumulators also form a shift register, which needs no multiplexer:
    `shift[k]` moves half `k` of each to the lane below, and loads the last lane's from `bias`.
    `total` is the accumulator of lane 0.
    """

    def __init__(self, lanes: int, family: Family) -> None:
        self._lanes, self._family = lanes, family
        super().__init__(
            {
                "activation": In(signed(8)),
                "weights": In(8 * lanes),
                "accumulate": In(1),
                "bias": In(WORD_BITS),
                "shift": In(2),
                "total": Out(2 * WORD_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        weights, valid = Signal.like(self.weights, reset_less=True), Signal(2, reset_less=True)
        m.d.sync += [weights.eq(self.weights), valid.eq(Cat(self.accumulate, valid))]
        upstream = self.bias.replicate(2)
        for index in reversed(range(self._lanes)):
            m.submodules[f"lane{index}"] = lane = MultiplyAccumulator(self._family, feedback=True)
            m.d.comb += [
                lane.a.eq(self.activation),
                lane.b.eq(weights.word_select(index, 8).as_signed()),
                lane.addend.eq(upstream),
                lane.load.eq(self.shift),
                lane.hold.eq(~(self.shift | valid[-1].replicate(2))),
            ]
            upstream = lane.total
        m.d.comb += self.total.eq(upstream)
        return m


class Requantizer(wiring.Component):
    """Computes `kshw.compiler.network.requantization.Scaling` in nine cycles per record.

    `start` precedes a record's first `word` by one cycle. Three cycles are spent on each digit of
    the multiplier: times the low half of `total`, times its high half, and a rounding constant.
    See `encode_record` for the words.

    Ports:
        total: the accumulator plus ACCUMULATOR_OFFSET, stable until `shift`.
        stall: `word` is not consumed in this cycle.
        move: `word` is the offset of the write pointer.
        shift: `word` is the low or the high half of a bias.
        done: the last cycle of the last record.
        result, write: the saturated int8 and its strobe, in the cycle after each record.
    """

    def __init__(self, family: Family) -> None:
        self._family = family
        super().__init__(
            {
                "start": In(1),
                "word": In(WORD_BITS),
                "total": In(2 * WORD_BITS),
                "stall": Out(1),
                "move": Out(1),
                "shift": Out(2),
                "done": Out(1),
                "result": Out(8),
                "write": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.dsp = dsp = MultiplyAccumulator(self._family, feedback=False)
        steps, has_next = Signal(3 * DIGIT_COUNT), Signal(reset_less=True)
        is_low, is_high, is_constant = (Signal(name=name) for name in ("low", "high", "constant"))
        begin = self.start | steps[-1] & has_next
        m.d.sync += [
            steps.eq(Cat(begin, steps)),
            is_low.eq(begin | steps[2] | steps[5]),
            is_high.eq(is_low),
            is_constant.eq(is_high),
            self.write.eq(steps[-1]),
        ]
        with m.If(self.move):
            m.d.sync += has_next.eq(self.word[-1])

        low, high = Cat(self.total[: WORD_BITS - 1], ~self.total[WORD_BITS - 1]), self.total[16:]
        is_negative = self.total[-1] | (self.total[WORD_BITS - 1 : -1] == 0)
        sign = is_constant & ~(steps[2] & is_negative)
        constant = Cat(Const(0, CONSTANT_FACTOR_BITS), is_constant, sign, sign)
        partial_sum = dsp.total.as_signed()
        m.d.comb += [
            dsp.a.eq(Mux(is_low, low, 0) | Mux(is_high, high, 0) | constant),
            dsp.b.eq(self.word),
            dsp.hold_b.eq(is_high),
            # The addend belongs to the factors of the previous cycle.
            dsp.addend.eq(
                Mux(steps[1], 0, Mux(is_constant, partial_sum >> WORD_BITS, partial_sum))
            ),
            self.stall.eq(self.start | steps[4]),
            self.move.eq(steps[1]),
            self.shift.eq(steps[-2:]),
            self.done.eq(steps[-1] & ~has_next),
        ]

        low_bits = Signal(DIGIT_COUNT * WORD_BITS - FRACTION_BITS, reset_less=True)
        m.d.sync += low_bits.eq(dsp.total[WORD_BITS - len(low_bits) : WORD_BITS])
        unsigned = Cat(low_bits, dsp.total)
        saturated = Mux(unsigned[-1], 0, Mux(unsigned[8:-1].any(), 0xFF, unsigned[:8]))
        m.d.comb += self.result.eq(saturated ^ 0x80)
        return m
