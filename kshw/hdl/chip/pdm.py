"""Clock generator and decimator for a PDM microphone."""

from amaranth.hdl import Cat, Module, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.chip.strobe import create_strobe_signature
from kshw.hdl.counters import create_rate_strobe
from kshw.spec.microphone import MicrophoneClock

CIC_ORDER = 3
COMB_BITS = 18


class PDMReceiver(wiring.Component):
    """Decimates `data`, sampled at the rising edge of `clock`, with a third-order CIC filter.

    The output is signed 16-bit. A pulse density of 0.5 gives 0, and 0 or 1 is full scale (all ones
    wraps to the minimum). The response is sinc cubed: -2.7 dB at a quarter of the sample rate. The
    combs keep two guard bits, which are truncated. A sample stays valid for one sample period.
    """

    def __init__(self, clock: MicrophoneClock) -> None:
        self._clock = clock
        super().__init__(
            {"clock": Out(1), "data": In(1), "o": Out(create_strobe_signature(signed(16)))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        toggle = create_rate_strobe(m, self._clock.toggle_rate)
        phase = Signal(range(2 * self._clock.bits_per_sample))
        with m.If(toggle):
            m.d.sync += phase.eq(phase + 1)
        m.d.comb += self.clock.eq(phase[0])

        integrator_bits = CIC_ORDER * (len(phase) - 1)
        integrators = [
            Signal(integrator_bits, name=f"integrator{stage}") for stage in range(CIC_ORDER)
        ]
        with m.If(toggle & ~self.clock):
            for integrator, addend in zip(integrators, [self.data, *integrators], strict=False):
                m.d.sync += integrator.eq(integrator + addend)

        with m.If(toggle & phase.all()):
            # Clearing the last integrator (integrate and dump) replaces the first comb.
            m.d.sync += integrators[-1].eq(0)
            value = integrators[-1].shift_left(COMB_BITS - integrator_bits)
            for _ in range(CIC_ORDER - 1):
                value = _add_comb_stage(m, value)
            m.d.sync += self.o.data.eq(Cat(value[-16:-1], ~value[-1]))
            m.d.comb += [self.o.invalidate.eq(1), self.o.strobe.eq(1)]
        return m


def _add_comb_stage(m: Module, value: Value) -> Value:
    """Return `value` minus its previous value, which is stored inverted to save the inverters."""
    inverted = Signal(COMB_BITS)
    m.d.sync += inverted.eq(~value)
    return (value + inverted + 1)[:COMB_BITS]
