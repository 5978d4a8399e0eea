"""The board description: FPGA, clock, pinout and programmer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kshw.errors import InputError
from kshw.model import DEFAULT_MODEL
from kshw.spec.chip import ChipSpec, Outputs, Serial
from kshw.spec.device import DEVICES, Device
from kshw.spec.family import Family
from kshw.spec.microphone_parts import parse_microphone
from kshw.spec.resources import ResourceEstimate

CLOCK_RANGE_HZ = range(1_000_000, 200_000_001)
IO_STANDARDS = ("LVCMOS33", "LVCMOS25", "LVCMOS18", "LVCMOS15", "LVCMOS12")


@dataclass(frozen=True)
class Pinout:
    """The pin name (see `kshw.boards.pins`) of each top-level port, or "" if it is not connected.

    `outputs` has one pin per class, in class order. `high` pins are driven high. `pull_up` pins are
    inputs with a weak pull-up, for nets that must idle high but that another device may drive.
    The `flash_` pins are those of the configuration flash, from which an iCE40UP5K reads weights.
    """

    clk: str
    mic_clock: str = ""
    mic_select: str = ""
    mic_data: str = ""
    rx: str = ""
    tx: str = ""
    green: str = ""
    red: str = ""
    flash_cs_n: str = ""
    flash_clk: str = ""
    flash_copi: str = ""
    flash_cipo: str = ""
    outputs: Sequence[str] = ()
    high: Sequence[str] = ()
    pull_up: Sequence[str] = ()


@dataclass(frozen=True)
class Board:
    """An FPGA board.

    `platform` is a class in amaranth-boards. `programmer` and `cable` are openFPGALoader's
    `--board` and `--cable`. `serial` and `model` are the defaults of `kshw build`. `io_standards`
    maps a pin name to its I/O standard, if that is not LVCMOS33.
    """

    name: str
    device: str
    package: str
    clock_hz: int
    pins: Pinout
    title: str = ""
    notes: str = ""
    platform: str = ""
    programmer: str = ""
    baud: int = 1_000_000
    serial: Serial = "full"
    model: str = DEFAULT_MODEL
    cable: str = ""
    io_standards: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise InputError(f"device must be one of {', '.join(DEVICES)}, got {self.device!r}")
        if not re.fullmatch(r"\w[\w/:]*", self.package):
            raise InputError(f"package must be a name such as sg48, got {self.package!r}")
        if self.clock_hz not in CLOCK_RANGE_HZ:
            raise InputError(f"clock_hz must be from 1 to 200 million, got {self.clock_hz}")
        if self.io_standards and self.family.has_ice40_cells:
            raise InputError(f"io_standards is not supported on {self.device}; remove it")
        for pin_name, standard in self.io_standards.items():
            if standard not in IO_STANDARDS:
                raise InputError(
                    f"io_standards.{pin_name} must be one of {', '.join(IO_STANDARDS)}, "
                    f"got {standard!r:.60}"
                )
        self.spec()

    @property
    def fpga(self) -> Device:
        return DEVICES[self.device]

    @property
    def family(self) -> Family:
        return self.fpga.family

    @property
    def capacity(self) -> ResourceEstimate:
        return self.fpga.capacity

    def spec(
        self, mic: str = "i2s", serial: Serial | None = None, outputs: Outputs = "none"
    ) -> ChipSpec:
        """Return a chip specification for this board.

        `mic` is an interface or a part number. `serial` defaults to the board's setting.
        """
        interface, part = parse_microphone(mic)
        serial = serial or ("full" if interface == "none" else self.serial)
        return ChipSpec(self.clock_hz, self.baud, interface, serial, outputs, mic_part=part)
