"""kshw boards"""

from typing import Annotated

import typer

from kshw.boards import list_bundled_boards, load_board
from kshw.cli.common import stdout_console


def boards(
    name: Annotated[
        str | None, typer.Argument(help="Show only this board, or validate a board file.")
    ] = None,
) -> None:
    """List the boards and their pinouts."""
    from kshw.report.boards import format_board

    names = [name] if name else list_bundled_boards()
    stdout_console.print("\n\n".join(format_board(load_board(board_name)) for board_name in names))
