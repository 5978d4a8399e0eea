"""An I2S or PDM receiver with a start-up delay."""

from amaranth.hdl import Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.chip.i2s import I2SReceiver
from kshw.hdl.chip.pdm import PDMReceiver
from kshw.hdl.chip.strobe import create_strobe_signature
from kshw.hdl.counters import has_reached
from kshw.spec.chip import ChipSpec
from kshw.spec.microphone import count_startup_frames, select_microphone_clock


class Microphone(wiring.Component):
    """Outputs signed 16-bit samples at `sample_rate` Hz, once `startup_done` is high."""

    def __init__(self, spec: ChipSpec, sample_rate: int) -> None:
        receiver_class = I2SReceiver if spec.mic == "i2s" else PDMReceiver
        self._receiver = receiver_class(select_microphone_clock(spec, sample_rate))
        self._startup_frames = count_startup_frames(spec)
        pins = {"clock": Out(1), "select": Out(1), "data": In(1)}
        super().__init__(
            {**pins, "o": Out(create_strobe_signature(signed(16))), "startup_done": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.receiver = receiver = self._receiver
        m.d.comb += [self.clock.eq(receiver.clock), receiver.data.eq(self.data)]
        if isinstance(receiver, I2SReceiver):
            m.d.comb += self.select.eq(receiver.select)

        discard_count = Signal(range(self._startup_frames + 1))
        with m.If(receiver.o.strobe & ~self.startup_done):
            m.d.sync += discard_count.eq(discard_count + 1)
        m.d.comb += [
            self.startup_done.eq(has_reached(discard_count, self._startup_frames)),
            self.o.data.eq(receiver.o.data),
            self.o.strobe.eq(receiver.o.strobe & self.startup_done),
            self.o.invalidate.eq(receiver.o.invalidate),
        ]
        return m
