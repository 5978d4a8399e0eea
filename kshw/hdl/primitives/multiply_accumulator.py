"""A 16 x 16 multiplier with a 32-bit accumulator: one SB_MAC16, or its portable equivalent."""

from amaranth.hdl import ClockSignal, Const, Instance, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.spec.family import Family

HALF_BITS = 16
UNUSED_INPUTS = (
    *("AHOLD", "CHOLD", "DHOLD", "IRSTTOP", "IRSTBOT", "ORSTTOP", "ORSTBOT"),
    *("ADDSUBTOP", "ADDSUBBOT", "CI", "ACCUMCI", "SIGNEXTIN"),
)


class MultiplyAccumulator(wiring.Component):
    """Registers the signed factors `a` and `b`, and adds their product in the following cycle.

    `total` becomes the product plus `total` with `feedback`, and plus `addend` without. Sums wrap.
    Bit `k` of `load` replaces half `k` of the sum by that of `addend`, and bit `k` of `hold` keeps
    that half of `total`. `hold_b` keeps the registered `b`. Nothing is reset.
    """

    def __init__(self, family: Family, feedback: bool) -> None:
        self._family, self._feedback = family, feedback
        super().__init__(
            {
                "a": In(signed(HALF_BITS)),
                "b": In(signed(HALF_BITS)),
                "hold_b": In(1),
                "addend": In(2 * HALF_BITS),
                "load": In(2),
                "hold": In(2),
                "total": Out(2 * HALF_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self._family.has_mac16:
            m.submodules.dsp = self._instantiate_dsp()
            return m
        a, b, total = (Signal.like(port, reset_less=True) for port in (self.a, self.b, self.total))
        result = Signal.like(total)
        m.d.sync += [a.eq(self.a), b.eq(Mux(self.hold_b, b, self.b))]
        m.d.comb += [
            result.eq((total if self._feedback else self.addend) + a * b),
            self.total.eq(total),
        ]
        for index in range(2):
            half = slice(index * HALF_BITS, (index + 1) * HALF_BITS)
            with m.If(~self.hold[index]):
                m.d.sync += total[half].eq(Mux(self.load[index], self.addend[half], result[half]))
        return m

    def _instantiate_dsp(self) -> Instance:
        return Instance(
            "SB_MAC16",
            *(("i", port, Const(0)) for port in UNUSED_INPUTS),
            p_A_SIGNED=1,
            p_B_SIGNED=1,
            p_A_REG=1,
            p_B_REG=1,
            p_TOPADDSUB_LOWERINPUT=2,
            p_BOTADDSUB_LOWERINPUT=2,
            p_TOPADDSUB_UPPERINPUT=int(not self._feedback),
            p_BOTADDSUB_UPPERINPUT=int(not self._feedback),
            p_TOPADDSUB_CARRYSELECT=2,
            p_TOPOUTPUT_SELECT=1,
            p_BOTOUTPUT_SELECT=1,
            i_CLK=ClockSignal(),
            i_CE=Const(1),
            i_A=self.a,
            i_B=self.b,
            i_BHOLD=self.hold_b,
            i_C=self.addend[HALF_BITS:],
            i_D=self.addend[:HALF_BITS],
            i_OLOADTOP=self.load[1],
            i_OLOADBOT=self.load[0],
            i_OHOLDTOP=self.hold[1],
            i_OHOLDBOT=self.hold[0],
            o_O=self.total,
        )
