"""kshw build"""

from typing import Annotated

import typer

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.cli import common
from kshw.cli.board_options import BoardModel, BoardName, BuildDirectory
from kshw.cli.common import Arch, Sensitivity
from kshw.cli.grammar_options import GrammarFile, open_chip_model
from kshw.flow.build_directory import DEFAULT_BUILD_DIRECTORY
from kshw.spec.chip import Outputs, Serial
from kshw.spec.microphone_parts import MIC_HELP


def build(
    model_name: BoardModel = None,
    board_name: BoardName = DEFAULT_BOARD,
    arch: Arch = "auto",
    mic: Annotated[str, typer.Option("--mic", metavar="NAME", help=MIC_HELP)] = "i2s",
    serial: Annotated[
        Serial | None,
        typer.Option("--serial", help="The UART's mode; results and none save logic cells."),
    ] = None,
    outputs: Annotated[
        Outputs, typer.Option("--outputs", help="Drive one pin for each class.")
    ] = "none",
    lanes: Annotated[
        int | None,
        typer.Option(
            "--lanes",
            metavar="1|2|4",
            help="Lanes for int8 layers. By default, the fewest that meet real time.",
        ),
    ] = None,
    sensitivity: Sensitivity = None,
    grammar: GrammarFile = None,
    output_directory: BuildDirectory = DEFAULT_BUILD_DIRECTORY,
) -> None:
    """Make a bitstream that runs a model on a board."""
    from kshw.flow.build import build as build_chip
    from kshw.report.build import format_build_summary

    board = load_board(board_name)
    spec = board.spec(mic, serial, outputs)
    model = open_chip_model(board.model if model_name is None else model_name, sensitivity, grammar)
    report = build_chip(model, board, output_directory, spec, arch, _print_stage, lanes)
    common.stdout_console.print(format_build_summary(report, board, output_directory))


def _print_stage(stage: str) -> None:
    common.stderr_console.print(f"{stage} ...")
