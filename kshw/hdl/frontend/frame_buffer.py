"""The ring buffer that splits a sample stream into overlapping frames."""

from amaranth.hdl import Cat, Const, Module, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.frontend.tables import SAMPLE_BITS
from kshw.hdl.counters import increment_count
from kshw.hdl.memories import create_block_ram
from kshw.hdl.streams import make_framed_signature


class FrameBuffer(wiring.Component):
    """Outputs each frame `pass_count` times, one sample per cycle, then advances by `hop`.

    The depth is 2 * `size` samples. `i.ready` is low only while the buffer is full.
    """

    def __init__(self, size: int, hop: int, pass_count: int) -> None:
        self._size, self._hop, self._pass_count = size, hop, pass_count
        super().__init__(
            {
                "i": In(stream.Signature(signed(SAMPLE_BITS))),
                "o": Out(make_framed_signature(signed(SAMPLE_BITS))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        size = self._size
        m.submodules.samples = samples = create_block_ram(signed(SAMPLE_BITS), 2 * size)
        writer, reader = samples.write_port(), samples.read_port()

        # Pointers count modulo twice the depth, which distinguishes full from empty.
        # Frames start at multiples of the hop, so `frame_start` omits the hop's trailing zeros.
        hop_alignment_bits = (self._hop & -self._hop).bit_length() - 1
        write_pointer = Signal(range(4 * size))
        frame_start = Signal(len(write_pointer) - hop_alignment_bits)
        fill_level = (write_pointer[hop_alignment_bits:] - frame_start)[: len(frame_start)]
        has_frame, full = fill_level[-2:].any(), fill_level[-1]

        m.d.comb += [
            self.i.ready.eq(~full),
            writer.addr.eq(write_pointer),
            writer.data.eq(self.i.payload),
            writer.en.eq(self.i.valid & self.i.ready),
        ]
        with m.If(writer.en):
            m.d.sync += write_pointer.eq(write_pointer + 1)

        offset, pass_index = Signal(range(size)), Signal(range(self._pass_count))
        m.d.comb += [
            reader.addr.eq(Cat(Const(0, hop_alignment_bits), frame_start) + offset),
            reader.en.eq(has_frame & (self.o.ready | ~self.o.valid)),
            self.o.payload.data.eq(reader.data),
        ]
        m.d.sync += self.o.valid.eq(has_frame | self.o.valid & ~self.o.ready)
        with m.If(reader.en):
            m.d.sync += Cat(offset, self.o.payload.last).eq(offset + 1)
            with m.If(offset.all() & (pass_index == self._pass_count - 1)):
                m.d.sync += [
                    pass_index.eq(0),
                    frame_start.eq(frame_start + (self._hop >> hop_alignment_bits)),
                ]
            with m.Elif(offset.all()):
                m.d.sync += pass_index.eq(increment_count(pass_index))
        return m
