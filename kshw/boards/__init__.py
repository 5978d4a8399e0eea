"""Board definitions: one TOML file per board, bundled or user-defined."""

from kshw.boards.board import Board
from kshw.boards.loader import DEFAULT_BOARD, list_bundled_boards, load_board

__all__ = ["DEFAULT_BOARD", "Board", "list_bundled_boards", "load_board"]
