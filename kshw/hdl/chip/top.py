"""The top-level module: one single-bit port per FPGA pin."""

from collections.abc import Collection, Mapping
from typing import Self

from amaranth.hdl import ClockDomain, Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.chip.system import Chip
from kshw.hdl.primitives.led_driver import create_led_driver
from kshw.spec.pin import Pin


def is_input_port(port: str) -> bool:
    return port in ("clk", "mic_data", "rx", "flash_cipo") or port.startswith("pull_up_")


class Top(wiring.Component):
    """Wraps `chip` with one single-bit port for each name in `ports`. There is no reset port.

    A name is a port of `Chip`, `clk`, `output_N` (class N), `high_N` (constant 1) or `pull_up_N`
    (an unused input). Ports in `active_low` are inverted. Ports in `rgb_channels` are driven by
    that channel of the iCE40UP5K's LED driver, which sinks 2 mA while the LED is on.
    """

    def __init__(
        self,
        chip: Chip,
        ports: Collection[str],
        active_low: Collection[str],
        rgb_channels: Mapping[str, int] = {},
    ) -> None:
        self._chip, self._active_low, self._rgb_channels = chip, active_low, rgb_channels
        super().__init__({port: In(1) if is_input_port(port) else Out(1) for port in ports})

    @classmethod
    def from_pins(cls, chip: Chip, pins: Mapping[str, Pin]) -> Self:
        """Create the top level for the result of `kshw.boards.pins.assign_pins`."""
        active_low = [port for port, pin in pins.items() if pin.active_low]
        channels = {
            port: pin.rgb_channel for port, pin in pins.items() if pin.rgb_channel is not None
        }
        return cls(chip, pins, active_low, channels)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        m.submodules.chip = chip = self._chip
        signals: Mapping[str, Value] = {
            "clk": domain.clk,
            **{name: getattr(chip, name) for name in chip.signature.members},
            **{f"output_{index}": bit for index, bit in enumerate(chip.outputs)},
        }
        for name in self.signature.members:
            if name.startswith("pull_up_") or name in self._rgb_channels:
                continue
            port, is_inverted = getattr(self, name), name in self._active_low
            if name.startswith("high_"):
                m.d.comb += port.eq(1)
            elif is_input_port(name):
                m.d.comb += signals[name].eq(~port if is_inverted else port)
            else:
                m.d.comb += port.eq(~signals[name] if is_inverted else signals[name])
        if self._rgb_channels:
            m.submodules.led_driver = create_led_driver(
                {
                    channel: (signals[port], getattr(self, port))
                    for port, channel in self._rgb_channels.items()
                }
            )
        return m
