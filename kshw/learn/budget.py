"""Checks a model against the byte budget, the board, and the decoder of any grammar."""

from bisect import bisect_left
from collections.abc import Callable

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.compiler.driver import compile_for_board, compile_model
from kshw.graph.frontend import FrontEnd
from kshw.learn.settings import Settings
from kshw.model import Model


def count_model_bytes(model: Model) -> int:
    """The size of the program, weights and tables."""
    return compile_model(model, "folded").model_bytes


def count_state_bytes(model: Model) -> int:
    """The size of the delay lines and other working memory."""
    return compile_model(model, "folded").state_bytes


def check_size(byte_count: int, max_bytes: int) -> str | None:
    """The reason that a model of `byte_count` bytes exceeds `max_bytes`, or None."""
    if byte_count <= max_bytes:
        return None
    return f"it takes {byte_count} bytes, and the budget is {max_bytes}"


def check_budget(model: Model, settings: Settings) -> str | None:
    """The reason that `model` exceeds `settings.max_bytes` or `settings.board`, or None.

    With `settings.grammar`, the board (the default one, if none is set) must also hold the decoder.
    Raises `InputError` for a grammar that cannot run on a chip with this model's classes.
    """
    board, subject = settings.board, "it"
    if settings.grammar:
        from kshw.sequence import attach_automaton, load_language

        model = attach_automaton(load_language(model, settings.grammar))
        board, subject = board or load_board(DEFAULT_BOARD), f"with {settings.grammar} it"
    if settings.max_bytes and (reason := check_size(count_model_bytes(model), settings.max_bytes)):
        return reason
    if board and isinstance(model.source, FrontEnd):
        compiled = compile_for_board(model, board)
        if not compiled.resources.fits_within(board.capacity):
            required, available = compiled.resources, board.capacity
            return (
                f"{subject} needs about {required.cells} cells and {required.block_ram} block "
                f"RAMs, and {board.name} has {available.cells} and {available.block_ram}"
            )
        if not compiled.meets_real_time:
            return f"{subject} would not run in real time on {board.name}"
    return None


def find_max_size(sizes: range, find_error: Callable[[int], str | None]) -> int | None:
    """The largest of the ascending `sizes` for which `find_error` returns None, if any."""
    count = bisect_left(sizes, True, key=lambda size: bool(find_error(size)))
    return sizes[count - 1] if count else None
