"""The processor's datapath."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

ACTION = data.StructLayout(
    {
        "subtract": 1,  # `operand` is inverted; set this to load and to compare as well
        "add": 1,
        "load": 1,
        "compare": 1,  # load if the operand is the greater
        "select_min": 1,  # with `compare`: load if the operand is not the greater
        "halve": 1,
    }
)


class Accumulator(wiring.Component):
    """One adder and two signed registers of `bits` integer bits and `guard_bits` fraction bits.

    `operand` and `action` are registered at a clock edge and executed at the next. In between,
    `registered_operand` is that operand and `result` is the integer part of its sum with, or
    difference from, the accumulator. Sums wrap. Halving rounds down and preserves the fraction.
    """

    def __init__(self, bits: int, guard_bits: int) -> None:
        self.guard_bits = guard_bits
        super().__init__(
            {
                "operand": In(signed(bits + guard_bits)),
                "action": In(ACTION),
                "registered_operand": Out(signed(bits + guard_bits)),
                "result": Out(signed(bits)),
                "value": Out(signed(bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        total, x = (Signal(self.operand.shape(), reset_less=True, name=n) for n in ("total", "x"))
        action = Signal(ACTION, reset_less=True)
        # Inverting ahead of the register lets the inverter share a cell with it.
        m.d.sync += [
            x.eq(self.operand ^ self.action.subtract.replicate(len(x))),
            action.eq(self.action),
        ]
        result = (Cat(1, total) + Cat(action.subtract, x))[1:-1]
        should_load = action.load | action.compare & (result[-1] ^ action.select_min)
        with m.If(action.halve):
            m.d.sync += total[self.guard_bits :].eq(self.value >> 1)
        with m.Elif(should_load | action.add):
            m.d.sync += total.eq(Mux(action.add, result, ~x))
        m.d.comb += [
            self.registered_operand.eq(x),
            self.result.eq(result[self.guard_bits :]),
            self.value.eq(total[self.guard_bits :]),
        ]
        return m
