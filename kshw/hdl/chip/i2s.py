"""I2S controller for a microphone."""

from amaranth.hdl import Cat, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.chip.strobe import create_strobe_signature
from kshw.hdl.counters import create_rate_strobe, increment_count
from kshw.spec.microphone import MicrophoneClock


class I2SReceiver(wiring.Component):
    """Generates SCK (`clock`) and WS (`select`), and captures the left channel's 16 MSBs.

    `data` is sampled at SCK's rising edge, before that edge reaches the microphone. This works for
    parts that update `data` on the falling edge, and for the SPH0645, which uses the rising edge.
    A sample stays valid for three quarters of the sample period.
    """

    def __init__(self, clock: MicrophoneClock) -> None:
        self._toggle_rate = clock.toggle_rate
        super().__init__(
            {
                "clock": Out(1),
                "select": Out(1),
                "data": In(1),
                "o": Out(create_strobe_signature(signed(16))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        toggle = create_rate_strobe(m, self._toggle_rate)
        phase = Signal(7)
        with m.If(toggle):
            m.d.sync += phase.eq(increment_count(phase))
        m.d.comb += [self.clock.eq(phase[0]), self.select.eq(phase[-1])]

        # The sample occupies slots 1 to 16 of 64: the frame's first quarter, delayed by one slot.
        rising = toggle & ~self.clock
        first_quarter = phase[-2:] == 0
        in_sample = Signal()
        with m.If(rising):
            m.d.sync += in_sample.eq(first_quarter)
        with m.If(rising & in_sample):
            m.d.sync += self.o.data.eq(Cat(self.data, self.o.data))
            m.d.comb += [self.o.invalidate.eq(1), self.o.strobe.eq(~first_quarter)]
        return m
