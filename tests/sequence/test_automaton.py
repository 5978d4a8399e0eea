from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kshw.errors import InputError
from kshw.golden.decoder import PhraseDecoder
from kshw.sequence import attach_automaton, decode_reports, reports
from tests.phrases import (
    finite_grammars,
    generate_random_steps,
    make_language,
    make_steps,
    make_steps_from_text,
    stretch_text,
)


def decode_on_chip(compiled_language, blocks):
    model = attach_automaton(compiled_language)
    return list(decode_reports(model, map(PhraseDecoder(model.automaton).push, blocks)))


@pytest.mark.slow
@settings(max_examples=150)
@given(finite_grammars, st.sampled_from([0, 0.02, 0.03]), st.integers(0, 12), st.integers(0, 999))
def test_decoder_matches_the_parser_including_ties(rules, min_run_steps, penalty, seed):
    both = make_language(
        f"/** @pause 0.2 @longest 0.23 @shortest {min_run_steps} @penalty {penalty} */ {rules}"
    )
    margins = np.concatenate(
        [generate_random_steps(seed, 40, pause=24).margins, make_steps_from_text("." * 30).margins]
    )
    blocks = [make_steps(block) for block in np.array_split(margins, 3)]
    expected = [phrase.words for phrase in both.decode_phrases([make_steps(margins)])]
    assert [phrase.words for phrase in decode_on_chip(both, blocks)] == expected


def decode_on_both(rules, steps):
    """The words of each phrase, from the host's parser and from the chip's golden model."""
    both = make_language(rules)
    host, chip = both.decode_phrases([steps]), decode_on_chip(both, [steps])
    return [phrase.words for phrase in host], [phrase.words for phrase in chip]


@pytest.mark.parametrize(
    "rules, text, word_counts",
    [
        ("public <s> = a b c;", "abc" * 100, [3] * 100),
        ("public <s> = w c; <w> = a b;", "a.b.c." * 400, [2] * 400),
        *(("public <s> = (a | b)+;", ("ab" * 99)[:n], [n]) for n in (126, 127, 128, 191, 192)),
        ("public <s> = (a | b)+;", "ab" * 1000, [768, 768, 464]),
        ("public <s> = w+; <w> = a b c;", "abc." * 400, [192, 208]),
        ("public <s> = c (a | b)+ d;", ("c" + "ab" * 300 + "d") * 3, [602] * 3),
        ("public <s> = a b;", "a." * 700 + "ab" * 20, [2] * 20),
        # The skipped sounds add up to several times the range of a path metric.
        ("public <s> = a b; public <t> = d c;", "abc" * 1200, [2] * 1200),
    ],
    ids=lambda value: str(value)[:30],
)
def test_long_utterances_give_the_phrases_of_the_host(rules, text, word_counts, caplog):
    host, chip = decode_on_both(rules, stretch_text(text + "." * 30))
    assert [len(words) for words in host] == [len(words) for words in chip] == word_counts
    # Among 700 equally good first words, the host keeps only those of its last window.
    assert host[text.startswith("a.a") :] == chip[text.startswith("a.a") :]
    assert not caplog.records


@pytest.mark.slow
@settings(max_examples=25, derandomize=True)
@given(finite_grammars, st.integers(0, 12), st.integers(0, 999))
def test_long_noisy_utterances_give_the_phrases_of_the_host_or_a_warning(rules, penalty, seed):
    margins = np.concatenate(
        [generate_random_steps(seed, 500).margins, make_steps_from_text("." * 110).margins]
    )
    with patch.object(reports.logger, "warning") as warning:
        host, chip = decode_on_both(f"/** @penalty {penalty} */ {rules}", make_steps(margins))
    assert host == chip or warning.called


@pytest.mark.parametrize(
    "rules, text, host_counts, chip_counts",
    [
        ("public <s> = c (a | b)+ d;", "c" + "ab" * 400, [], []),
        ("public <s> = c (a | b)+ c | c (a | b)+ d;", "c" + "ab" * 100 + "d", [202], [202]),
        ("public <s> = c (a | b)+ c | d (a | b)+ d;", "C" + "ab" * 100 + "d", [202], []),
    ],
)
def test_a_path_change_beyond_the_traceback_depth_warns(
    rules, text, host_counts, chip_counts, caplog
):
    host, chip = decode_on_both(rules, stretch_text(text + "." * 30))
    assert ([len(words) for words in host], chip) == (host_counts, host[: len(chip_counts)])
    assert "best path changed more than 64 symbols after" in caplog.text


def test_a_phrase_longer_than_the_window_of_the_host_warns(caplog):
    assert not make_language("public <s> = c (a | b)+ d;").decode_words(
        [stretch_text("c" + "ab" * 600 + "d")]
    )
    assert "a phrase from 0.00 s exceeds the limit of 1024 symbols" in caplog.text


def test_error_names_the_recursive_rule():
    nested = make_language("public <s> = c <pair>;\n\n<pair> = a [<pair>] b;")
    with pytest.raises(InputError, match="line 3: <pair> is recursive"):
        attach_automaton(nested)


def test_arc_limit_is_enforced():
    with pytest.raises(InputError, match=r"line 2: with \d+ arcs.*limit of 512"):
        attach_automaton(make_language(f"\npublic <s> = {'a b ' * 70};"))
