"""Parses board files. Bundled and user-defined boards share one TOML format."""

import tomllib
from pathlib import Path
from typing import Any

from kshw.boards.board import Board, Pinout
from kshw.errors import InputError
from kshw.model.validation import INTEGER, STRING, STRING_LIST, TABLE, Key, Schema

DEFAULT_BOARD = "icebreaker"
MAX_FILE_BYTES = 100_000

_DEFINITIONS_DIRECTORY = Path(__file__).with_name("definitions")

_BOARD_SCHEMA: Schema[dict[str, Any]] = Schema(
    dict,
    (
        Key("device", "device", STRING),
        Key("package", "package", STRING),
        Key("clock_hz", "clock_hz", INTEGER),
        Key("baud", "baud", INTEGER, is_required=False),
        Key("title", "title", STRING, is_required=False),
        Key("notes", "notes", STRING, is_required=False),
        Key("platform", "platform", STRING, is_required=False),
        Key("programmer", "programmer", STRING, is_required=False),
        Key("cable", "cable", STRING, is_required=False),
        Key("serial", "serial", STRING, is_required=False),
        Key("model", "model", STRING, is_required=False),
        Key("pins", "pins", TABLE),
        Key("io_standards", "io_standards", TABLE, is_required=False),
    ),
)
_PINOUT_SCHEMA = Schema(
    Pinout,
    (
        Key("clk", "clk", STRING),
        Key("mic_clock", "mic_clock", STRING, is_required=False),
        Key("mic_select", "mic_select", STRING, is_required=False),
        Key("mic_data", "mic_data", STRING, is_required=False),
        Key("rx", "rx", STRING, is_required=False),
        Key("tx", "tx", STRING, is_required=False),
        Key("green", "green", STRING, is_required=False),
        Key("red", "red", STRING, is_required=False),
        Key("flash_cs_n", "flash_cs_n", STRING, is_required=False),
        Key("flash_clk", "flash_clk", STRING, is_required=False),
        Key("flash_copi", "flash_copi", STRING, is_required=False),
        Key("flash_cipo", "flash_cipo", STRING, is_required=False),
        Key("outputs", "outputs", STRING_LIST, is_required=False),
        Key("high", "high", STRING_LIST, is_required=False),
        Key("pull_up", "pull_up", STRING_LIST, is_required=False),
    ),
)


def list_bundled_boards() -> list[str]:
    """Return the names of the bundled boards, sorted."""
    return sorted(path.stem for path in _DEFINITIONS_DIRECTORY.glob("*.toml"))


def load_board(name: str | Path) -> Board:
    """Load the bundled board `name` (case-insensitive), or else the board file at that path."""
    is_bundled = str(name).lower() in list_bundled_boards()
    path = _DEFINITIONS_DIRECTORY / f"{str(name).lower()}.toml" if is_bundled else Path(name)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"a board file has at most {MAX_FILE_BYTES} bytes")
        table = tomllib.loads(path.read_text("utf-8-sig"))
        fields = _BOARD_SCHEMA.parse_table(table, "")
        fields["pins"] = _PINOUT_SCHEMA.parse_table(fields["pins"], "pins")
        return Board(path.stem if is_bundled else str(path.resolve()), **fields)
    except FileNotFoundError:
        boards = ", ".join(list_bundled_boards())
        raise InputError(f"{name}: no such board ({boards}), and no such file") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name}: a board file must be TOML, saved as UTF-8: {error}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
