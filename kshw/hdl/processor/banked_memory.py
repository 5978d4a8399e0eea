"""Block RAM of any depth, with the fewest multiplexers."""

from collections.abc import Sequence
from itertools import accumulate

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.processor.banks import split_into_banks
from kshw.hdl.counters import has_reached
from kshw.hdl.memories import create_block_ram


def make_write_signature(words: int, bits: int) -> wiring.Signature:
    return wiring.Signature({"addr": Out(range(words)), "data": Out(bits), "en": Out(1)})


class BankedMemory(wiring.Component):
    """After a cycle with `en`, `data` is the word at `addr`, unless that word was being written.

    Synthesis would split an odd depth into equal banks, and multiplex them all.
    """

    def __init__(self, words: int, bits: int, init: Sequence[int] = ()) -> None:
        self._depths, self._init = split_into_banks(words), init
        read_members = {"addr": In(range(words)), "en": In(1, init=1), "data": Out(bits)}
        super().__init__({**read_members, "write": In(make_write_signature(words, bits))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        data: Value | None = None
        for depth, base in zip(self._depths, accumulate(self._depths, initial=0), strict=False):
            bank = create_block_ram(len(self.data), depth, self._init[base : base + depth])
            m.submodules[f"from_{base}"] = bank
            writer, reader = bank.write_port(), bank.read_port()
            is_written = self.write.addr[len(writer.addr) :] == base // depth
            m.d.comb += [
                writer.addr.eq(self.write.addr),
                writer.data.eq(self.write.data),
                writer.en.eq(self.write.en & is_written),
                reader.addr.eq(self.addr),
                reader.en.eq(self.en),
            ]
            if data is None:
                data = reader.data
                continue
            # This may hold for a later bank's addresses too, but then that bank has priority.
            is_read = Signal(reset_less=True)
            with m.If(self.en):
                m.d.sync += is_read.eq(has_reached(self.addr, base))
            data = Mux(is_read, reader.data, data)
        m.d.comb += self.data.eq(data)
        return m
