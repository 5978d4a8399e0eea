"""kshw data record"""

from pathlib import Path
from typing import Annotated

import typer

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.cli.board_options import BoardName, Port, make_seconds_option
from kshw.cli.common import stderr_console, stdout_console


def record(
    label: Annotated[
        str, typer.Argument(metavar="LABEL", help="The class; prefix _ for negative examples.")
    ],
    port: Port,
    output_directory: Annotated[
        Path,
        typer.Option("--out", metavar="DIR", help="The data set, with one directory per class."),
    ],
    count: Annotated[int, typer.Option("--count", min=1, help="The number of examples.")] = 20,
    seconds: Annotated[float, make_seconds_option("The duration of each example.")] = 2.0,
    board: BoardName = DEFAULT_BOARD,
) -> None:
    """Record training examples through the board's own microphone."""
    from kshw.flow.live.connection import open_connection
    from kshw.flow.live.monitor import measure_level
    from kshw.flow.live.recording import get_class_directory, record_clip, save_example
    from kshw.report.meter import format_meter

    class_directory = get_class_directory(output_directory, label)
    with open_connection(port, load_board(board).baud) as connection:
        descriptor = connection.read_descriptor()
        for number in range(1, count + 1):
            stderr_console.print(f"{number} of {count}: {label}")
            samples = record_clip(connection, descriptor, seconds)
            level = measure_level(samples)
            stderr_console.print(format_meter(level), level.warning)
            stdout_console.print(
                save_example(class_directory, samples, descriptor.frontend.sample_rate)
            )
