"""The bit-serial sorter as a top module."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import wiring

from kshw.hdl.axi.stream import AxiStream, AxiTop
from kshw.hdl.parallel.sorter import SerialSorter


class AxiStreamWithoutReady(AxiStream):
    """An AXI4-Stream port without `tready`. `tvalid` must stay high throughout a packet."""

    @property
    def members(self) -> dict[str, wiring.Member]:
        return {name: port for name, port in super().members.items() if "_tready" not in name}


class AxiSerialSorter(AxiTop):
    """A packet is one vector, and a transfer is one bit of each element, MSB first.

    `tlast` must stay high between packets: gating it with `tvalid` would lower Fmax by a quarter.
    """

    def __init__(self, sorter: SerialSorter) -> None:
        self._sorter = sorter
        names = "s_axis", "m_axis"
        super().__init__([AxiStreamWithoutReady(name, sorter.i.shape()) for name in names], {})

    def elaborate(self, platform: object) -> Module:
        m = self.create_clocked_module()
        m.submodules.sorter = sorter = self._sorter
        valid_delay = Signal(sorter.latency)
        m.d.sync += valid_delay.eq(Cat(self.s_axis_tvalid, valid_delay))
        m.d.comb += [
            sorter.i.eq(self.s_axis_tdata),
            sorter.i_last.eq(self.s_axis_tlast),
            self.m_axis_tdata.eq(sorter.o),
            self.m_axis_tlast.eq(sorter.o_last),
            self.m_axis_tvalid.eq(valid_delay[-1]),
        ]
        return m
