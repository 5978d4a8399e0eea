"""Supported microphone parts and their data sheet clock ranges."""

import re
from typing import Literal, NamedTuple, get_args

from kshw.errors import InputError

Mic = Literal["i2s", "pdm", "none"]


class MicrophonePart(NamedTuple):
    """`clock_ranges_hz` has the inclusive (min, max) bit clock of each operating mode."""

    name: str
    interface: Mic
    clock_ranges_hz: tuple[tuple[int, int], ...]

    def format_clock_ranges(self) -> str:
        ranges = (f"{low / 1e6:g} to {high / 1e6:g} MHz" for low, high in self.clock_ranges_hz)
        return " or ".join(ranges)


MICROPHONE_PARTS = {
    part.name: part
    for part in (
        MicrophonePart("INMP441", "i2s", ((500_000, 3_200_000),)),
        # Sample rates of 6.25 to 18.75 kHz (low-power mode) and of 23 to 51.6 kHz.
        MicrophonePart("ICS-43434", "i2s", ((400_000, 1_200_000), (1_472_000, 3_302_400))),
        # Enters sleep mode below 900 kHz.
        MicrophonePart("SPH0645", "i2s", ((1_000_000, 4_096_000),)),
        MicrophonePart("MP34DT05", "pdm", ((1_200_000, 3_250_000),)),
    )
}

DEFAULT_PARTS = {"i2s": "INMP441", "pdm": "MP34DT05"}
"""The part whose clock range applies when only the interface is given."""

MIC_HELP = (
    f"The microphone part ({', '.join(MICROPHONE_PARTS)}) or its interface (i2s, pdm). "
    "With none, audio comes from the serial port."
)


def parse_microphone(name: str) -> tuple[Mic, str | None]:
    """Return the interface and, if `name` is a part number, its key in `MICROPHONE_PARTS`.

    Case, punctuation and an ordering suffix are ignored: "sph0645lm4h-b" is the SPH0645.
    """
    normalized = _normalize_name(name)
    for interface in get_args(Mic):
        if normalized == interface:
            return interface, None
    for part in MICROPHONE_PARTS.values():
        if re.fullmatch(rf"{_normalize_name(part.name)}(\D.*)?", normalized):
            return part.interface, part.name
    choices = ", ".join([*get_args(Mic), *MICROPHONE_PARTS])
    raise InputError(f"mic must be one of {choices}, got {name!r}")


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())
