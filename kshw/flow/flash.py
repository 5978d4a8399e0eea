"""Writing a build to a board's flash memory."""

import shutil
from pathlib import Path

from kshw.boards import Board, load_board
from kshw.errors import CheckError, InputError
from kshw.flow.build_directory import DEFAULT_BUILD_DIRECTORY, read_report
from kshw.flow.output_directory import lock_directory
from kshw.flow.tools.families import TOOLCHAINS
from kshw.processes import run_process


def flash(board: Board | None = None, directory: Path = DEFAULT_BUILD_DIRECTORY) -> None:
    """Program the bitstream in `directory` with iceprog or openFPGALoader, whichever is installed.

    `board` defaults to the build's. A concurrent build waits to commit until this returns.
    """
    with lock_directory(directory):
        board_name = str(read_report(directory).get("board"))
        board = board or load_board(board_name)
        if board_name != board.name:
            raise InputError(f"the build in {directory} is for {board_name}, not {board.name}")
        bitstream = (directory / TOOLCHAINS[board.family].bitstream).resolve()
        if not bitstream.is_file():
            raise InputError(f"{bitstream} is missing; run kshw build again")
        command = _find_programmer(board)
        if status := run_process([*command, bitstream], capture=False).returncode:
            raise CheckError(
                f"{Path(command[0]).name} failed with status {status}; is the board connected?"
            )


def _find_programmer(board: Board) -> list[str]:
    """The command line, without the bitstream, of the first programmer that is installed."""
    programmers: dict[str, list[str]] = {}
    if board.family.has_ice40_cells:
        programmers["iceprog"] = []
    if board.programmer:
        cable = [f"--cable={board.cable}"] if board.cable else []
        programmers["openFPGALoader"] = [f"--board={board.programmer}", *cable, "--write-flash"]
    if not programmers:
        raise InputError(f"{board.name}: the board file has no `programmer` key")
    for name, options in programmers.items():
        if executable := shutil.which(name):
            return [executable, *options]
    raise InputError(f"flashing needs {' or '.join(programmers)}, which is not on the PATH")
