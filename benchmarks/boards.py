"""Resources and Fmax of each bundled board's default build. Needs the ecp5 and gowin extras."""

from collections.abc import Iterator, Sequence

from benchmarks.chips import CHIP_HEADER, measure_chip
from benchmarks.tables import Row, publish_table
from kshw.boards import Board, list_bundled_boards, load_board
from kshw.errors import InputError
from kshw.flow.tools.placement import require_tools
from kshw.model import load_model


def iter_rows(boards: Sequence[Board]) -> Iterator[Row]:
    for board in boards:
        capacity = f"{board.capacity.cells:,} cells, {board.capacity.block_ram} RAMs"
        figures = measure_chip(load_model(board.model), board)
        yield [board.title, f"{board.device}: {capacity}", f"`{board.model}`", *figures]


def main() -> None:
    boards = [load_board(name) for name in list_bundled_boards()]
    try:
        for board in boards:
            require_tools(board)
    except InputError as error:
        raise SystemExit(str(error)) from None
    publish_table("boards", ["Board", "FPGA", "Model", *CHIP_HEADER], iter_rows(boards))
