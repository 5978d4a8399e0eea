from dataclasses import replace
from pathlib import Path

import pytest

from kshw.boards import load_board
from kshw.compiler.driver import compile_for_board
from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.errors import InputError
from kshw.learn import Settings, train
from kshw.learn.budget import check_budget
from kshw.sequence import attach_automaton, load_language
from tests.phrases import MODEL, generate_tones

BOARD = load_board("icebreaker")


@pytest.fixture
def grammar(tmp_path):
    path = tmp_path / "rules.jsgf"
    path.write_text(f"public <s> = {'a b ' * 16};")
    return path


def fits_with_grammar(model, grammar):
    chip_model = attach_automaton(load_language(model, grammar))
    compiled = compile_for_board(chip_model, BOARD)
    return compiled.resources.fits_within(BOARD.capacity) and compiled.meets_real_time


def test_the_decoder_counts_against_the_board(grammar):
    settings = Settings(board=BOARD, grammar=grammar)
    assert check_budget(MODEL, settings) is None
    grammar.write_text(f"public <s> = {'a b ' * 60};")
    assert check_budget(MODEL, replace(settings, grammar=None)) is None
    assert check_budget(MODEL, settings).startswith(f"with {grammar} it ")
    assert check_budget(MODEL, replace(settings, board=None)) == check_budget(MODEL, settings)


def test_a_grammar_that_cannot_run_on_a_chip_is_rejected(grammar):
    grammar.write_text("public <s> = a [<s>] b;")
    with pytest.raises(InputError, match="<s> is recursive"):
        check_budget(MODEL, Settings(grammar=grammar))


@pytest.mark.slow
def test_training_reserves_resources_for_the_grammar(grammar):
    examples = (
        Example.from_recording(label, generate_tones(label, 0.2 + 0.01 * k))
        for label in "ab"
        for k in range(8)
    )
    dataset = Dataset(Path("tones"), tuple(examples), ("a", "b"), 8000)
    options = {"board": BOARD, "effort": 0.005}
    assert not fits_with_grammar(train(dataset, "labeller", **options), grammar)
    assert fits_with_grammar(train(dataset, "labeller", grammar=grammar, **options), grammar)
