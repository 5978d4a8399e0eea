"""The LEDs and the per-class output pins."""

from amaranth.hdl import Cat, Module, ShapeLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.spec.chip import Outputs


class Indicators(wiring.Component):
    """Decodes `reported`, the active event's class number (from 1; 0 for none). Latency: 1 cycle.

    `green` indicates class 1 and `red` class 2. `outputs` has one bit per class: in "pulse" mode it
    is high during the class's event, and in "latch" mode until another class's event.
    Both LEDs are on during `error`.
    All outputs are registered, so they never glitch and are low once the FPGA is configured.
    Until then the FPGA does not drive its pins, and the iCE40 pulls them weakly high.
    """

    def __init__(self, class_shape: ShapeLike, class_count: int, mode: Outputs) -> None:
        self._mode = mode
        super().__init__(
            {
                "reported": In(class_shape),
                "error": In(1),
                "green": Out(1),
                "red": Out(1),
                "outputs": Out(class_count),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += [
            self.green.eq((self.reported == 1) | self.error),
            self.red.eq((self.reported == 2) | self.error),
        ]
        if self._mode != "none":
            one_hot = Cat(self.reported == index + 1 for index in range(len(self.outputs)))
            with m.If(self.reported.any() if self._mode == "latch" else 1):
                m.d.sync += self.outputs.eq(one_hot)
        return m
