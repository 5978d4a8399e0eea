"""Resources and Fmax of whole chips on the default board, by model and option."""

from collections.abc import Iterator

from benchmarks.paths import GRAMMAR_DIRECTORY
from benchmarks.tables import Row, publish_table
from kshw.boards import DEFAULT_BOARD, Board, load_board
from kshw.flow.build import build
from kshw.flow.tools.toolchain import make_temporary_directory
from kshw.model import Model, load_model
from kshw.sequence import attach_automaton, load_language
from kshw.spec.chip import Mic, Serial

CHIP_HEADER = ("Cells", "DSP", "Block RAM", "MHz", "Busy cycles per second")
PEER_ROW = ("CFU-Playground's keyword spotter", "", "5,241", 8, 14, "", "25.2 M per inference")
"""Quoted from its DESIGN.md."""


def measure_chip(model: Model, board: Board, mic: Mic = "i2s", serial: Serial | None = None) -> Row:
    """Build a bitstream, and return the columns of `CHIP_HEADER`."""
    with make_temporary_directory() as directory:
        report = build(model, board, directory, board.spec(mic, serial))
    return [
        f"{report.logic_cells:,}",
        report.dsp,
        report.block_ram,
        f"{report.fmax_mhz:.0f}",
        f"{report.busy_share * report.clock_mhz:.2f} M",
    ]


def iter_rows() -> Iterator[Row]:
    board, model = load_board(DEFAULT_BOARD), load_model("commands")
    yield ["`commands`", "", *measure_chip(model, board)]
    yield ["`commands`", "`--mic pdm`", *measure_chip(model, board, mic="pdm")]
    yield ["`commands`", "`--serial none`", *measure_chip(model, board, serial="none")]
    with_decoder = attach_automaton(load_language(model, GRAMMAR_DIRECTORY / "commands.jsgf"))
    yield ["`commands`", "`--grammar commands.jsgf`", *measure_chip(with_decoder, board)]
    for name in ("digits", "vowel"):
        yield [f"`{name}`", "", *measure_chip(load_model(name), board)]
    yield PEER_ROW


def main() -> None:
    publish_table("chips", ["Model", "Options", *CHIP_HEADER], iter_rows())
