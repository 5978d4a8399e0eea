from dataclasses import replace

import pytest

from kshw.boards import load_board
from kshw.compiler.driver import compile_chip, compile_for_board, compile_model
from kshw.errors import InputError
from kshw.model import Argmax, Array, Model
from kshw.spec.chip import ChipSpec
from kshw.spec.family import ICE40_HX, PORTABLE, get_family
from tests.small_models import FRONTEND, PITCH

MEDIAN = Model(FRONTEND, Argmax({"a": "median(s[1:20])"}))


def test_auto_selects_the_smaller_backend_that_meets_max_cycles():
    folded = compile_model(MEDIAN)
    assert folded.arch == "folded"
    assert compile_model(MEDIAN, max_cycles=folded.backend_resources.cycles - 1).arch == "parallel"


@pytest.mark.parametrize("arch", ["folded", "parallel"])
def test_backend_is_compiled_once(arch):
    chip = compile_chip(PITCH, ChipSpec(), arch)
    assert chip.core.backend is compile_model(PITCH, arch, ICE40_HX).backend


def test_spare_capacity_is_dropped_if_it_exceeds_the_device():
    large, small = (
        compile_for_board(PITCH, load_board(name), ChipSpec(), "folded").core
        for name in ("icebreaker", "icestick")
    )
    assert large.processor_config == large.program.config.with_spare_capacity()
    assert small.processor_config == small.program.config


def test_array_memories_use_the_block_ram_size_of_the_family():
    model = replace(PITCH, classifier=Array(["s[0]"] * 64, {"a": ["0 " * 64] * 15}, 40))
    counts = [
        compile_model(model, "parallel", family).resources.block_ram
        - compile_model(PITCH, "parallel", family).resources.block_ram
        for family in map(get_family, ("ice40", "ecp5"))
    ]
    assert counts == [6, 3]


def test_unknown_arch_and_family_are_rejected():
    assert get_family(None) is get_family("portable") is PORTABLE
    with pytest.raises(InputError, match="family must be one of portable, ice40"):
        get_family("iCE40")
    with pytest.raises(InputError, match="arch must be auto, parallel or folded, got 'serial'"):
        compile_model(PITCH, "serial")
