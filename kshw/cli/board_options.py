"""Options of the commands that deal with a board."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kshw.errors import InputError

BOARD_HELP = "A name that `kshw boards` lists, or a board file."

BoardName = Annotated[str, typer.Option("--board", metavar="NAME", help=BOARD_HELP)]
BoardModel = Annotated[
    str | None,
    typer.Argument(
        metavar="[MODEL]", help="A model file or a bundled model. By default, the board's own."
    ),
]
BuildDirectory = Annotated[Path, typer.Option("--out", metavar="DIR", help="The build directory.")]
Port = Annotated[
    str,
    typer.Option("--port", metavar="DEVICE", help="The serial port, such as /dev/ttyUSB1 or COM4."),
]


def make_seconds_option(help_text: str) -> Any:
    return typer.Option("--seconds", help=help_text, callback=_check_seconds)


def _check_seconds(seconds: float | None) -> float | None:
    if seconds is not None and not 0.01 <= seconds <= 1e9:
        raise InputError(f"--seconds must be from 0.01 to 1e9, got {seconds}")
    return seconds
