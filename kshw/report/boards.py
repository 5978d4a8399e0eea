"""Text output about boards: `kshw boards`, and the wiring rows of the build summary."""

from collections.abc import Sequence

from kshw.boards import Board
from kshw.boards.pins import resolve_pin
from kshw.spec.microphone_parts import MICROPHONE_PARTS

PORT_LABELS = {
    "clk": "Clock",
    "mic_clock": "Microphone SCK or CLK",
    "mic_select": "Microphone WS",
    "mic_data": "Microphone SD or DATA",
    "rx": "Serial, from the host",
    "tx": "Serial, to the host",
    "green": "Green LED",
    "red": "Red LED",
}
POWER_UP_WARNING = (
    "undriven, and possibly pulled high, until the FPGA is configured; "
    "add a 4.7 kOhm pull-down to each (a pull-up if it is active low)"
)


def format_board(board: Board) -> str:
    """Return the board's resources and pinout. Raises `InputError` for an unknown pin name."""
    capacity, pinout = board.capacity, board.pins
    rows = {
        "FPGA": f"{board.device}: {capacity.cells} cells, {capacity.dsp} DSPs, "
        f"{capacity.block_ram} block RAMs",
        "Speed": f"{board.clock_hz / 1e6:g} MHz, {board.baud} baud",
        **{label: _format_pin(board, getattr(pinout, port)) for port, label in PORT_LABELS.items()},
        "Class pins, in order": " ".join(pinout.outputs),
        "Class pins at power-up": POWER_UP_WARNING if pinout.outputs else "",
        "Driven high": ", ".join(_format_pin(board, name) for name in pinout.high),
        "Pulled up": ", ".join(_format_pin(board, name) for name in pinout.pull_up),
        "I/O standards": ", ".join(
            f"{standard} on {_format_pin(board, name)}"
            for name, standard in board.io_standards.items()
        ),
        "Default model": board.model,
        "Notes": board.notes,
    }
    lines = (f"  {label:<23}{value}" for label, value in rows.items() if value)
    return "\n".join([f"{board.name}  {board.title}".strip(), *lines])


def format_wiring_rows(
    board: Board, mic: str, mic_parts: Sequence[str], mic_clock_hz: int, outputs: str
) -> dict[str, str]:
    """Return the build summary rows about external hardware, by label."""
    rows = {
        "Microphone": _format_microphone(mic, mic_parts, mic_clock_hz) if mic != "none" else "",
        "Output pins": POWER_UP_WARNING if outputs != "none" else "",
        "Notes": board.notes,
    }
    return {label: value for label, value in rows.items() if value}


def _format_microphone(interface: str, supported_parts: Sequence[str], clock_hz: int) -> str:
    unsupported = (
        f"; NOT for {part.name}, which needs {part.format_clock_ranges()}"
        for part in MICROPHONE_PARTS.values()
        if part.interface == interface and part.name not in supported_parts
    )
    summary = f"{interface.upper()} at {clock_hz / 1e6:.3f} MHz, for {', '.join(supported_parts)}"
    return summary + "".join(unsupported)


def _format_pin(board: Board, name: str) -> str:
    if not name:
        return ""
    number = resolve_pin(board, name).number
    return f"pin {number}" if name.removeprefix("~").upper() == number else f"{name} (pin {number})"
