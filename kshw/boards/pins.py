"""Resolves the pin names of a board file to package pins.

A name is a package pin ("35", "G2"), or comes from the board's amaranth-boards platform: a resource
("led_g_0", "uart_0.tx") or a connector position ("pmod_0:1"). A pin is active low if the platform
says so, or if its name starts with "~".
"""

import importlib
import re
from collections.abc import Iterator
from typing import Literal

from amaranth.build import Pins, Platform, Subsignal

from kshw.boards.board import Board
from kshw.errors import InputError
from kshw.spec.chip import ChipSpec
from kshw.spec.pin import Pin

MICROPHONE_PORTS = {
    "i2s": ("mic_clock", "mic_select", "mic_data"),
    "pdm": ("mic_clock", "mic_data"),
    "none": (),
}
SERIAL_PORTS = {"full": ("rx", "tx"), "results": ("tx",), "none": ()}
LED_PORTS = ("green", "red")
FLASH_PORTS = ("flash_cs_n", "flash_clk", "flash_copi", "flash_cipo")

# A UART line idles high. A microphone's data pin is tri-stated outside its own channel.
PORT_PULLS: dict[str, Literal["up", "down"]] = {"rx": "up", "mic_data": "down"}

RGB_DRIVER_PINS = {
    ("iCE40UP5K", "sg48"): ("39", "40", "41"),
    ("iCE40UP5K", "uwg30"): ("A5", "B5", "C5"),
}
"""The package pins of SB_RGBA_DRV's constant-current sinks RGB0, RGB1 and RGB2."""


def assign_pins(
    board: Board, spec: ChipSpec, class_count: int, has_flash: bool = False
) -> dict[str, Pin]:
    """Return the pin of each top-level port that `spec` requires. Only the LEDs are optional."""
    io_standards = {
        resolve_pin(board, name).number: standard for name, standard in board.io_standards.items()
    }
    rgb_pins = RGB_DRIVER_PINS.get((board.device, board.package.lower()), ())
    pins: dict[str, Pin] = {}
    port_by_number: dict[str, str] = {}
    for port, name in _select_pin_names(board, spec, class_count, has_flash).items():
        pin = resolve_pin(board, name)
        if (other_port := port_by_number.setdefault(pin.number, port)) != port:
            if port in FLASH_PORTS:
                raise InputError(
                    f"{board.name} cannot read this model's weights from flash: {port} shares "
                    f"pin {pin.number} with {other_port}; use another board, such as icebreaker"
                )
            raise InputError(f"{board.name}: {other_port} and {port} are both on pin {pin.number}")
        uses_rgb_driver = port in LED_PORTS and pin.active_low and pin.number in rgb_pins
        pins[port] = pin._replace(
            pull="up" if port.startswith("pull_up_") else PORT_PULLS.get(port),
            io_standard=io_standards.get(pin.number, pin.io_standard),
            rgb_channel=rgb_pins.index(pin.number) if uses_rgb_driver else None,
        )
    return pins


def resolve_pin(board: Board, name: str) -> Pin:
    """Return the package pin and polarity for a pin name of `board`."""
    base_name = name.removeprefix("~")
    if re.fullmatch(r"[A-Za-z]{0,2}[0-9]+", base_name):
        pin = Pin(base_name.upper())
    elif not (pin := dict(_list_platform_pins(board)).get(base_name, Pin(""))).number:
        raise InputError(f"{board.name}: {name!r} is neither a package pin nor a platform pin name")
    return pin._replace(active_low=pin.active_low or base_name != name)


def _select_pin_names(
    board: Board, spec: ChipSpec, class_count: int, has_flash: bool
) -> dict[str, str]:
    pinout = board.pins
    required = ["clk", *MICROPHONE_PORTS[spec.mic], *SERIAL_PORTS[spec.serial]]
    flash_ports = FLASH_PORTS if has_flash else ()
    if missing := [port for port in (*required, *flash_ports) if not getattr(pinout, port)]:
        raise InputError(f"{board.name}: pins.{missing[0]} is missing, and this design requires it")
    names = {port: name for port in [*required, *LED_PORTS] if (name := getattr(pinout, port))}
    names |= {f"high_{index}": name for index, name in enumerate(pinout.high)}
    names |= {f"pull_up_{index}": name for index, name in enumerate(pinout.pull_up)}
    if spec.outputs != "none":
        if class_count > len(pinout.outputs):
            raise InputError(
                f"{board.name}: the model has {class_count} classes, "
                f"but pins.outputs has only {len(pinout.outputs)} pins"
            )
        names |= {f"output_{index}": pinout.outputs[index] for index in range(class_count)}
    return names | {port: getattr(pinout, port) for port in flash_ports}


def _list_platform_pins(board: Board) -> Iterator[tuple[str, Pin]]:
    if not board.platform:
        return
    module, _, name = board.platform.partition(".")
    try:
        platform: Platform = getattr(importlib.import_module(f"amaranth_boards.{module}"), name)
        resources, connectors = platform.resources, platform.connectors
    except ImportError, AttributeError:
        raise InputError(f"{board.name}: amaranth-boards has no {board.platform!r}") from None
    for connector in connectors:
        yield from ((position, Pin(number)) for position, number in connector)
    for resource in resources:
        yield from _list_single_bit_pins(f"{resource.name}_{resource.number}", resource)


def _list_single_bit_pins(name: str, signal: Subsignal) -> Iterator[tuple[str, Pin]]:
    for member in signal.ios:
        if isinstance(member, Subsignal):
            yield from _list_single_bit_pins(f"{name}.{member.name}", member)
        elif isinstance(member, Pins) and len(member) == 1:
            yield name, Pin(member.names[0], member.invert)
