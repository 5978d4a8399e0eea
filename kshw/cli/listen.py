"""kshw listen"""

import math
import sys
from contextlib import suppress
from typing import Annotated

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.cli.board_options import BoardModel, BoardName, Port, make_seconds_option
from kshw.cli.common import Json, Sensitivity, stderr_console
from kshw.cli.grammar_options import GrammarFile, open_chip_model


def listen(
    port: Port,
    model_name: BoardModel = None,
    board_name: BoardName = DEFAULT_BOARD,
    seconds: Annotated[float | None, make_seconds_option("Stop after this duration.")] = None,
    sensitivity: Sensitivity = None,
    grammar: GrammarFile = None,
    as_json: Json = False,
) -> None:
    """Load a model into a board, and show its events and microphone level until Ctrl-C."""
    from rich.live import Live

    from kshw.flow.live.listener import Listener
    from kshw.report.meter import format_meter
    from kshw.report.records import format_phrase, format_record
    from kshw.sequence import decode_reports

    board = load_board(board_name)
    model = open_chip_model(board.model if model_name is None else model_name, sensitivity, grammar)
    # On a terminal, events are printed above the meter. Redirected output is left untouched.
    meter = Live("", console=stderr_console, transient=True, redirect_stdout=sys.stdout.isatty())
    with meter, suppress(KeyboardInterrupt):
        listener = Listener(
            model,
            port,
            board.baud,
            lambda level: meter.update(format_meter(level)),
            stderr_console.print,
        )
        if grammar:
            phrases = decode_reports(model, listener.read_steps(seconds or math.inf))
            records = (format_phrase(phrase, as_json) for phrase in phrases)
        else:
            records = (event._asdict() for event in listener.read_events(seconds or math.inf))
        for record in records:
            print(format_record(record, as_json), flush=True)
