"""The electrical configuration of one FPGA pin."""

from typing import Literal, NamedTuple


class Pin(NamedTuple):
    """`number` is the package pin, such as "35" or "G2". `pull` selects the internal resistor.

    `rgb_channel` is set if the pin is driven by that channel of the iCE40UP5K's LED driver.
    """

    number: str
    active_low: bool = False
    pull: Literal["up", "down"] | None = None
    io_standard: str = "LVCMOS33"
    rgb_channel: int | None = None
