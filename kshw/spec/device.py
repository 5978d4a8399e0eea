"""The supported FPGAs and their capacities."""

from typing import NamedTuple

from kshw.spec.family import ECP5, GOWIN, ICE40, ICE40_HX, Family
from kshw.spec.resources import ResourceEstimate


class Device(NamedTuple):
    """`family` selects the primitives and the toolchain, and `selector` is nextpnr's device name.

    `capacity` counts the family's own logic cells, DSPs and block RAMs.
    """

    family: Family
    selector: str
    capacity: ResourceEstimate


DEVICES = {
    "iCE40UP5K": Device(ICE40, "up5k", ResourceEstimate(5280, 8, 30)),
    "iCE40HX1K": Device(ICE40_HX, "hx1k", ResourceEstimate(1280, 0, 16)),
    "iCE40HX8K": Device(ICE40_HX, "hx8k", ResourceEstimate(7680, 0, 32)),
    "LFE5U-12F": Device(ECP5, "12k", ResourceEstimate(24288, 28, 56)),
    "LFE5U-25F": Device(ECP5, "25k", ResourceEstimate(24288, 28, 56)),
    "LFE5U-45F": Device(ECP5, "45k", ResourceEstimate(43848, 72, 108)),
    "LFE5U-85F": Device(ECP5, "85k", ResourceEstimate(83640, 156, 208)),
    "GW1NR-LV9": Device(GOWIN, "GW1N-9C", ResourceEstimate(8640, 20, 26)),
}
