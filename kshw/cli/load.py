"""kshw load"""

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.cli.board_options import BoardName, Port
from kshw.cli.common import ModelName, Sensitivity, open_model, stdout_console


def load(
    model_name: ModelName,
    port: Port,
    board: BoardName = DEFAULT_BOARD,
    sensitivity: Sensitivity = None,
) -> None:
    """Replace the model on a running board, without synthesis, until it loses power."""
    from kshw.flow.live.connection import open_connection
    from kshw.flow.live.loading import upload_model

    model = open_model(model_name, sensitivity)
    with open_connection(port, load_board(board).baud) as connection:
        upload_model(connection, model)
    stdout_console.print(f"{port} now detects {', '.join(model.classes)}")
