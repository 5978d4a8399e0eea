"""Pin constraint files for nextpnr: PCF (iCE40), LPF (ECP5) and CST (Gowin)."""

from collections.abc import Mapping

from kshw.boards.board import Board
from kshw.spec.family import ECP5, GOWIN
from kshw.spec.pin import Pin


def format_constraints(board: Board, pins: Mapping[str, Pin]) -> str:
    """Return the constraint file that assigns each port to its pin."""
    format_pin = {ECP5: _format_lpf, GOWIN: _format_cst}.get(board.family, _format_pcf)
    return "".join(f"{format_pin(port, pin)}\n" for port, pin in pins.items())


def _format_pcf(port: str, pin: Pin) -> str:
    """The iCE40 has no internal pull-down, and its I/O standard follows the bank voltage."""
    return f"set_io {'-pullup yes ' if pin.pull == 'up' else ''}{port} {pin.number}"


def _format_lpf(port: str, pin: Pin) -> str:
    pull = f" PULLMODE={pin.pull.upper()}" if pin.pull else ""
    return (
        f'LOCATE COMP "{port}" SITE "{pin.number}";\n'
        f'IOBUF PORT "{port}" IO_TYPE={pin.io_standard}{pull};'
    )


def _format_cst(port: str, pin: Pin) -> str:
    pull = f" PULL_MODE={pin.pull.upper()}" if pin.pull else ""
    return f'IO_LOC "{port}" {pin.number};\nIO_PORT "{port}" IO_TYPE={pin.io_standard}{pull};'
