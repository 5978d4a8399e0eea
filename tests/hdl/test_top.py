import re

import pytest
from amaranth.back import rtlil

from kshw.boards import load_board
from kshw.boards.pins import assign_pins
from kshw.compiler.driver import compile_for_board
from kshw.hdl.chip.system import Chip
from kshw.hdl.chip.top import Top
from tests.small_models import PITCH

pytestmark = pytest.mark.slow


def convert_top_module(board_name):
    board = load_board(board_name)
    spec = board.spec(serial="none")
    top = Top.from_pins(
        Chip(compile_for_board(PITCH, board, spec, "parallel")), assign_pins(board, spec, 2)
    )
    return rtlil.convert(top, emit_src=False).partition("\nend\n")[0]


def test_upduino_drives_leds_through_current_sinks_and_leaves_chip_select_undriven():
    module = convert_top_module("upduino3")
    assert re.search(r"input \d+ +\\pull_up_0\n", module)
    [driver] = re.findall(r"(?s)cell \\SB_RGBA_DRV .*?\n  end", module)
    settings = dict(re.findall(r"(?:connect|parameter) \\(\w+) \\?(\S+)", driver))
    assert (settings["RGB0"], settings["RGB2"]) == ("green", "red")
    assert settings["RGB0_CURRENT"] == settings["RGB2_CURRENT"] == '"0b000001"'
    # The driver's PWM inputs are active high, so they come from the chip without inversion.
    [chip] = re.findall(r"(?s)cell \\top.chip .*?\n  end", module)
    chip_ports = dict(re.findall(r"connect \\(\w+) \\?(\S+)", chip))
    assert (settings["RGB0PWM"], settings["RGB2PWM"]) == (chip_ports["green"], chip_ports["red"])


def test_icebreaker_has_no_led_driver():
    assert "SB_RGBA_DRV" not in convert_top_module("icebreaker")
