"""The max* correction term of a log-sum-exp, from a table in block RAM."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.max_star import MaxStarCurve
from kshw.graph.max_star_table import MaxStarTable


class MaxStarLookup(wiring.Component):
    """`value` is `curve(index)` after `latency` cycles in which `en` is high.

    Both are unsigned: `index` has `index_bits` bits in LSB units, and `value` has `table.knot_bits`
    bits in units of `2**-curve.guard_bits` LSB. A direct lookup takes one cycle, and one cell per
    address bit. Interpolation takes a second cycle and a multiplier in logic cells, not a DSP.
    """

    def __init__(self, curve: MaxStarCurve, index_bits: int) -> None:
        self.table = MaxStarTable(curve, index_bits)
        self.latency = self.table.latency
        super().__init__(
            {"index": In(index_bits), "en": In(1, init=1), "value": Out(self.table.knot_bits)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        table, stride_bits = self.table, self.table.curve.stride_bits
        m.submodules.rom = rom = memory.Memory(
            shape=table.knot_bits + table.decrement_bits,
            depth=len(table.words),
            init=table.words,
            attrs={"rom_style": "block"},
        )
        port = rom.read_port()
        segment = self.index[stride_bits:]
        out_of_range = segment[table.address_bits :].any()
        m.d.comb += [
            port.addr.eq(segment | out_of_range.replicate(table.address_bits)),
            port.en.eq(self.en),
        ]
        knot, decrement = port.data[: table.knot_bits], port.data[table.knot_bits :]
        if not stride_bits:
            m.d.comb += self.value.eq(knot)
            return m

        fraction = Signal(stride_bits, reset_less=True)
        interpolated = Signal.like(self.value, reset_less=True)
        # Written as shift-and-add, because synthesis would map `*` to a DSP.
        product = sum(Mux(bit, decrement << bit_index, 0) for bit_index, bit in enumerate(fraction))
        with m.If(self.en):
            m.d.sync += [
                fraction.eq(self.index[:stride_bits]),
                interpolated.eq(knot - ((product + (1 << stride_bits - 1)) >> stride_bits)),
            ]
        m.d.comb += self.value.eq(interpolated)
        return m
