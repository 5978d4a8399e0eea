import importlib

import pytest

from kshw.boards import list_bundled_boards, load_board
from kshw.boards.constraints import format_constraints
from kshw.boards.pins import assign_pins
from kshw.errors import InputError
from kshw.model import DEFAULT_MODEL, load_model
from kshw.report.boards import format_board, format_wiring_rows
from kshw.spec.family import GOWIN
from kshw.spec.microphone import describe_microphone
from kshw.spec.pin import Pin

CUSTOM_BOARD = """
device = "iCE40HX8K"
package = "ct256"
clock_hz = 12_000_000

[pins]
clk = "J3"
mic_clock = "A1"
mic_data = "a2"
green = "~B5"
"""
EVERY_RELEASED_KEY = """
title = "Custom"
notes = "Notes"
device = "iCE40UP5K"
package = "sg48"
platform = "upduino_v3.UpduinoV3Platform"
programmer = "ice40_generic"
clock_hz = 12_000_000
baud = 3_000_000
serial = "results"
model = "vowel"

[pins]
clk = "clk12_0"
mic_clock = "23"
mic_select = "25"
mic_data = "26"
rx = "spi_flash_1x_0.clk"
tx = "spi_flash_1x_0.copi"
high = ["spi_flash_1x_0.cs"]
green = "rgb_led_0.g"
red = "rgb_led_0.r"
outputs = ["27", "~32"]
"""


def get_constraint_lines(board_name):
    board = load_board(board_name)
    return format_constraints(board, assign_pins(board, board.spec(), 2)).splitlines()


@pytest.mark.parametrize("name", list_bundled_boards())
def test_bundled_board_matches_amaranth_platform(name):
    board = load_board(name)
    module, _, class_name = board.platform.partition(".")
    platform = getattr(importlib.import_module(f"amaranth_boards.{module}"), class_name)()
    platform_part = platform.part if board.family is GOWIN else platform.device + platform.package
    # nextpnr spells the ECP5's BG381 package as CABGA381.
    package = board.package.upper().replace("CABGA", "BG")
    assert board.device + package == platform_part
    assert platform.lookup(board.pins.clk.removesuffix("_0")).clock.frequency == board.clock_hz


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("icebreaker", "35 4 2 47 6 9 37 11"),
        ("icestick", "21 78 79 80 9 8 95 99"),
        ("upduino3", "20 23 25 26 15 14 39 41"),
        ("ulx3s", "G2 A10 A9 B9 M1 L4 C1 B2"),
        ("tangnano9k", "52 25 26 27 18 17 10 11"),
    ],
)
def test_bundled_board_resolves_to_package_pins(name, expected):
    board = load_board(name)
    pins = assign_pins(board, board.spec("i2s", "full", "latch"), len(board.pins.outputs))
    ports = ("clk", "mic_clock", "mic_select", "mic_data", "rx", "tx", "green", "red")
    assert [pins[port].number for port in ports] == expected.split()
    [row] = (line for line in format_board(board).splitlines() if "Microphone SD" in line)
    assert row.rstrip(")").endswith(f"pin {pins['mic_data'].number}")


def test_icestick_default_model_has_the_same_classes():
    lite, default = (load_model(load_board(name).model) for name in ("icestick", "icebreaker"))
    assert list(lite.classes) == list(default.classes) == ["yes", "no"]
    assert load_board("icestick").model != load_board("icebreaker").model == DEFAULT_MODEL


def test_polarity_comes_from_platform():
    board = load_board("iCEBreaker")
    assert assign_pins(board, board.spec(), 2)["green"] == Pin("37", active_low=True)


def test_upduino_uses_led_driver_and_does_not_drive_the_dtr_net():
    board = load_board("upduino3")
    pins = assign_pins(board, board.spec(), 2)
    assert (board.cable, pins["green"].rgb_channel, pins["red"].rgb_channel) == ("ft232", 0, 2)
    assert "set_io -pullup yes pull_up_0 16" in get_constraint_lines("upduino3")


def test_ulx3s_pulls_up_esp32_gpio0_of_every_revision():
    lines = get_constraint_lines("ulx3s")
    for port, site in ("pull_up_0", "L2"), ("pull_up_1", "F1"):
        assert f'LOCATE COMP "{port}" SITE "{site}";' in lines
        assert f'IOBUF PORT "{port}" IO_TYPE=LVCMOS33 PULLMODE=UP;' in lines
    assert 'IOBUF PORT "mic_data" IO_TYPE=LVCMOS33 PULLMODE=DOWN;' in lines


def test_tang_nano_leds_are_in_the_1v8_bank():
    lines = get_constraint_lines("tangnano9k")
    assert [line.split('"')[1] for line in lines if "LVCMOS18" in line] == ["green", "red"]
    assert 'IO_PORT "rx" IO_TYPE=LVCMOS33 PULL_MODE=UP;' in lines
    assert load_board("tangnano9k").spec().clocks_per_bit == 9


def test_wiring_rows_name_supported_microphones_and_power_up_state():
    board = load_board("icestick")
    mic = describe_microphone(board.spec(), 8000)
    rows = format_wiring_rows(board, "i2s", mic.parts, mic.clock_hz, "latch")
    assert rows["Microphone"] == (
        "I2S at 0.512 MHz, for INMP441, ICS-43434; NOT for SPH0645, which needs 1 to 4.096 MHz"
    )
    assert "pull-down" in rows["Output pins"]
    assert list(format_wiring_rows(board, "none", [], 0, "none")) == ["Notes"]


def test_board_file_with_every_released_key_loads(tmp_path):
    (tmp_path / "custom.toml").write_text(EVERY_RELEASED_KEY)
    board = load_board(tmp_path / "custom.toml")
    assert (board.title, board.notes, board.programmer) == ("Custom", "Notes", "ice40_generic")
    assert (board.baud, board.serial, board.model) == (3_000_000, "results", "vowel")
    pins = assign_pins(board, board.spec(outputs="pulse"), 2)
    assert (pins["high_0"].number, pins["output_1"]) == ("16", Pin("32", active_low=True))
    assert pins["red"].rgb_channel == 2


def test_custom_board_with_bom_and_crlf(tmp_path):
    (tmp_path / "custom.toml").write_text("\ufeff" + CUSTOM_BOARD, "utf-8", newline="\r\n")
    board = load_board(tmp_path / "custom.toml")
    assert assign_pins(board, board.spec("pdm", "none"), 2) == {
        "clk": Pin("J3"),
        "mic_clock": Pin("A1"),
        "mic_data": Pin("A2", pull="down"),
        "green": Pin("B5", active_low=True),
    }
    with pytest.raises(InputError, match=r"pins\.mic_select is missing"):
        assign_pins(board, board.spec(), 2)
    with pytest.raises(InputError, match="2 classes"):
        assign_pins(board, board.spec("pdm", "none", "pulse"), 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("iCE40HX8K", "XC7A35T", "device must be one of"),
        ("ct256", "ct256 --run x", "package must be a name"),
        ("clock_hz = 12_000_000", "", "clock_hz is missing"),
        ('clk = "J3"', "", r"pins\.clk is missing"),
        ("12_000_000", "'12 MHz'", "clock_hz must be"),
        ("12_000_000", "12", "from 1 to 200 million"),
        ("12_000_000", "12_500_000", "1000000 baud"),
        ("[pins]", "baud = 0\n[pins]", "positive"),
        ("[pins]", "serial = 'yes'\n[pins]", "serial must be one of"),
        ("[pins]", "platform = 'none.None'\n[pins]\nred = 'led_0'", "amaranth-boards has no"),
        ("[pins]", "io_standards.B5 = 'LVCMOS18'\n[pins]", "not supported on iCE40HX8K"),
        ('"iCE40HX8K"', "'LFE5U-12F'\nio_standards.B5 = 1.8", r"io_standards\.B5 must be one of"),
        ("green", "gren", "expected green"),
        ('"A1"', '"pmod_0:1"', "neither a package pin"),
        ('"A1"', '"J3"', "clk and mic_clock are both on pin J3"),
        ("[pins]", "[pins", "must be TOML"),
    ],
)
def test_invalid_board_file_error_names_file_and_cause(tmp_path, old, new, message):
    (tmp_path / "custom.toml").write_text(CUSTOM_BOARD.replace(old, new))
    with pytest.raises(InputError, match=rf"custom\.toml: .*{message}"):
        board = load_board(tmp_path / "custom.toml")
        assign_pins(board, board.spec("pdm", "none"), 2)


def test_unknown_board_error_lists_bundled_boards():
    with pytest.raises(InputError, match="icebreaker, icestick"):
        load_board("arty")
