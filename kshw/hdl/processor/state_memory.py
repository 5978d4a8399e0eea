"""The processor's single-port state memory."""

from amaranth.hdl import Module, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.primitives.spram import add_spram
from kshw.hdl.processor.banked_memory import BankedMemory


class StateMemory(wiring.Component):
    """`read` is the signed `bits`-bit word at `address` one cycle later, unless `write` was high.

    The contents are undefined at power-up, so they can be held in the iCE40UP5K's SPRAM.
    """

    def __init__(self, words: int, bits: int, uses_spram: bool) -> None:
        self.words, self.bits, self.uses_spram = words, bits, uses_spram
        super().__init__(
            {
                "address": In(range(words)),
                "write": In(1),
                "data": In(signed(bits)),
                "read": Out(signed(bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self.uses_spram:
            m.d.comb += self.read.eq(add_spram(m, self.address, self.data, self.write))
            return m
        m.submodules.ram = ram = BankedMemory(self.words, self.bits)
        m.d.comb += [
            ram.addr.eq(self.address),
            ram.write.addr.eq(self.address),
            ram.write.data.eq(self.data),
            ram.write.en.eq(self.write),
            self.read.eq(ram.data),
        ]
        return m
