import numpy as np
import pytest

from kshw.spec.segmenter import MAX_GAP_COST, MAX_RUN_COST, MIN_STEP_COST
from tests.phrases import (
    generate_random_steps,
    make_language,
    make_steps,
    make_steps_from_text,
    stretch_text,
)

LANGUAGE = make_language("/** @pause 0.3 @longest 0.5 */ public <s> = a (a | b | c)*;")


def list_runs(steps):
    return [
        (".abcd"[symbol.class_number], symbol.start, symbol.stop)
        for symbol in LANGUAGE.iter_symbols([steps])
    ]


def test_runs_are_merged_and_short_labels_are_dropped():
    assert list_runs(make_steps_from_text("..aaabaabbb..c..")) == [
        ("a", 2, 8),
        ("b", 8, 11),
        (".", 11, 15),
    ]


def test_unused_label_is_a_gap():
    assert [label for label, _, _ in list_runs(stretch_text("adb"))] == ["a", ".", "b"]


def test_non_initial_label_is_dropped_between_utterances():
    assert [label for label, _, _ in list_runs(stretch_text("bcab.......b"))] == ["a", "b", "."]


def test_sustained_sound_is_truncated_and_ends_the_utterance():
    [symbol] = LANGUAGE.iter_symbols([make_steps_from_text("a" * 200 + "....")])
    assert (symbol.stop - symbol.start, symbol.is_final) == (50, True)


def test_symbol_has_a_cost_for_every_class():
    symbol = next(LANGUAGE.iter_symbols([make_steps_from_text("A" * 13)]))
    assert symbol.costs[:4] == [MAX_GAP_COST, 0, 12 * MIN_STEP_COST, MAX_RUN_COST]
    assert symbol.is_candidate[1:4] == [True, True, False]


@pytest.mark.parametrize("stretch_factor", [3, 6, 12])
def test_long_is_relative_to_the_mean_duration(stretch_factor):
    rules = "public <s> = w | x; <w> = a b {short} c; <x> = a b {long} c;"
    assert make_language(rules).decode_words([stretch_text("abc.abbc.abc", stretch_factor)]) == [
        "w",
        "x",
        "w",
    ]


def test_output_is_independent_of_block_size():
    steps = generate_random_steps(0, 60, pause=35)
    blocks = map(make_steps, np.array_split(steps.margins, 50))
    assert list(LANGUAGE.iter_symbols(blocks)) == list(LANGUAGE.iter_symbols([steps]))
