"""The interface of a source without backpressure, and its adapter to a valid/ready stream."""

from amaranth.hdl import Module, ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out


def create_strobe_signature(shape: ShapeLike) -> wiring.Signature:
    """`data` is valid from the cycle after `strobe` through the cycle with `invalidate` high."""
    return wiring.Signature({"data": Out(shape), "strobe": Out(1), "invalidate": Out(1)})


class StreamAdapter(wiring.Component):
    """Stream adapter for a source without backpressure. Pulses `overrun` when a value is dropped.

    The data is not registered, so this takes one flip-flop for any `shape`. Latency: 1 cycle.
    """

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(
            {
                "i": In(create_strobe_signature(shape)),
                "o": Out(stream.Signature(shape)),
                "overrun": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stalled = self.o.valid & ~self.o.ready
        m.d.sync += self.o.valid.eq(self.i.strobe | stalled & ~self.i.invalidate)
        m.d.comb += [self.o.payload.eq(self.i.data), self.overrun.eq(stalled & self.i.invalidate)]
        return m
