"""kshw flash"""

from typing import Annotated

import typer

from kshw.boards import load_board
from kshw.cli.board_options import BuildDirectory
from kshw.flow.build_directory import DEFAULT_BUILD_DIRECTORY


def flash(
    board_name: Annotated[
        str | None,
        typer.Option("--board", metavar="NAME", help="Reject a build for any other board."),
    ] = None,
    output_directory: BuildDirectory = DEFAULT_BUILD_DIRECTORY,
) -> None:
    """Write the last build to its board, with iceprog or openFPGALoader."""
    from kshw.flow.flash import flash as flash_build

    flash_build(load_board(board_name) if board_name else None, output_directory)
