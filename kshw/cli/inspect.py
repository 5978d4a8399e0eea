"""kshw inspect"""

import json

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.cli.board_options import BoardName
from kshw.cli.common import Json, ModelName, open_model


def inspect(model: ModelName, board: BoardName = DEFAULT_BOARD, as_json: Json = False) -> None:
    """Show a model's layers, formulas, frequency support and estimated resources."""
    from kshw.report.inspection import describe_model, format_model_summary

    loaded, target = open_model(model), load_board(board)
    print(
        json.dumps(describe_model(loaded, target))
        if as_json
        else format_model_summary(loaded, target)
    )
