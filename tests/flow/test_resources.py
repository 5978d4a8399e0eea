"""Resource regression limits, and the accuracy of the estimate on held-out designs."""

import pytest

from kshw.boards import list_bundled_boards, load_board
from kshw.model import load_model
from tests.chips import ChipCase, generate_random_chip


def make_bundled_chip(model, board):
    board = load_board(board)
    return ChipCase(load_model(model), board, board.spec())


def check_estimate(chip):
    estimate, actual = chip.compile().resources, chip.measure_resources()
    assert (estimate.dsp, estimate.block_ram) == (actual.dsp, actual.block_ram)
    assert estimate.cells == pytest.approx(actual.cells, rel=0.15)
    return actual


@pytest.mark.parametrize(
    ("model", "board", "cells"),
    [
        ("yes-no", "icebreaker", 1209),
        ("commands", "icebreaker", 1209),
        ("yes-no-lite", "icestick", 1072),
    ],
)
@pytest.mark.slow
def test_bundled_chip_fits_without_size_regression(model, board, cells):
    chip = make_bundled_chip(model, board)
    actual = check_estimate(chip)
    assert actual.cells <= 1.05 * cells
    assert actual.fits_within(chip.board.capacity)


def test_commands_model_uses_one_dsp_at_25_percent_utilisation():
    compiled = make_bundled_chip("commands", "icebreaker").compile()
    assert compiled.resources.dsp == 1
    assert compiled.utilization <= 0.25


@pytest.mark.parametrize("board", list_bundled_boards())
def test_default_model_meets_real_time_and_is_loadable_except_on_icestick(board):
    chip = make_bundled_chip(load_board(board).model, board)
    compiled = chip.compile()
    assert compiled.meets_real_time
    assert compiled.resources.fits_within(chip.board.capacity)
    if board == "icestick":
        assert compiled.core.processor_config is None
    else:
        assert (
            compiled.core.processor_config == compiled.core.processor_config.with_spare_capacity()
        )


@pytest.mark.parametrize("seed", [3002, 3003, 3004])
@pytest.mark.slow
def test_estimate_matches_synthesis_of_random_chip(seed):
    check_estimate(generate_random_chip(seed))
