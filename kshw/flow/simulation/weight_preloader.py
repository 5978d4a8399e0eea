"""Stands in for the flash or the bus when a bare core with weights in SPRAM is simulated."""

from collections.abc import Sequence

from amaranth.hdl import Module, ResetInserter, Signal
from amaranth.lib import wiring

from kshw.hdl.core import CompiledCore
from kshw.hdl.memories import create_block_ram


class WeightPreloader(wiring.Component):
    """Exposes the streams of `core`, and holds it in reset while writing `weights` from a ROM."""

    def __init__(self, core: CompiledCore, weights: Sequence[int]) -> None:
        self._core, self._weights = core, weights
        super().__init__({port: core.signature.members[port] for port in "io"})

    def elaborate(self, platform: object) -> Module:
        m, port, word_count = Module(), self._core.load_weights, len(self._weights)
        address, loading = Signal(range(word_count + 1)), Signal(init=1)
        m.submodules.core = core = ResetInserter(loading)(self._core)
        m.submodules.rom = rom = create_block_ram(len(port.data), word_count, self._weights)
        reader = rom.read_port()
        m.d.comb += [reader.addr.eq(address), port.data.eq(reader.data)]
        m.d.sync += [
            loading.eq(address != word_count),
            port.en.eq(address != word_count),
            port.addr.eq(address),
            address.eq(address + (address != word_count)),
        ]
        wiring.connect(m, wiring.flipped(self.i), core.i)
        wiring.connect(m, core.o, wiring.flipped(self.o))
        with m.If(loading):
            m.d.comb += self.i.ready.eq(0)
        return m
