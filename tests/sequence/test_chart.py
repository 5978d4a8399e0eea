import tracemalloc
from dataclasses import replace
from itertools import count, islice, product, repeat

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from kshw.errors import InputError
from kshw.model import Events
from kshw.sequence import chart
from kshw.sequence.grammar import Alternatives, Concatenation, Label, Reference, Repeat
from tests.phrases import (
    MODEL,
    draw_expansions,
    generate_random_steps,
    make_language,
    make_steps_from_text,
    stretch_text,
)


def parse_trees(text, steps):
    return [str(phrase.tree) for phrase in make_language(text).decode_phrases([steps])]


def test_words_times_and_tree():
    rules = "public <s> = w <end>; <w> = a b; <end> = [d] c;"
    [phrase] = make_language(rules).decode_phrases([stretch_text("..aabb..c..")])
    assert str(phrase.tree) == "(s (w a b) (end c))"
    # A frame stands for the hop around its centre, which is 3 ms after its number of hops.
    expected = [(0.103, 0.303, "w"), (0.403, 0.453, "c")]
    assert list(phrase.words) == [pytest.approx(word) for word in expected]


@pytest.mark.parametrize(
    "steps", ["aaaaaa.bbbbbb", "aaacaaa.bbdbbb", "bb..aaaaaa..cc.bbbbbb", "aa..aaaaa.bbbb"]
)
def test_parser_tolerates_frame_errors_and_false_starts(steps):
    assert parse_trees("public <s> = a b; public <t> = c c d;", make_steps_from_text(steps)) == [
        "(s a b)"
    ]


def test_incomplete_phrase_is_rejected():
    assert parse_trees("public <s> = a b;", stretch_text("aaaa.c.")) == []


def test_right_context_resolves_an_ambiguous_sound():
    rules = "public <s> = <x> c | <y> d; <x> = a; <y> = b | c;"
    assert parse_trees(rules, stretch_text("Ac")) == ["(s (x a) c)"]
    assert parse_trees(rules, stretch_text("Ad")) == ["(s (y b) d)"]


def test_weight_overrides_a_small_cost_difference():
    assert parse_trees("public <s> = /1/ a | /100/ b;", stretch_text("A")) == ["(s b)"]
    assert parse_trees("public <s> = /1/ a | /2/ b;", stretch_text("A")) == ["(s a)"]


def test_n_best_parses_are_distinct_and_sorted():
    [parses] = make_language("public <s> = (a | b) (c | d);").parse([stretch_text("AC")], best=6)
    words = ["".join(word.text for word in parse.words) for parse in parses]
    assert (words[0], set(words[1:3]), words[3:]) == ("ac", {"ad", "bc"}, ["bd", ""])
    assert [parse.cost for parse in parses] == [17, 25, 25, 33, 80]


def test_recursive_rules_match_balanced_strings():
    rules = "public <s> = a [<s>] b;"
    assert parse_trees(rules, stretch_text("a.a.b.b")) == ["(s a (s a b) b)"]
    assert len(make_language(rules).decode_words([stretch_text("a." * 40 + "b." * 43)])) == 80
    assert parse_trees("public <s> = <s> b | a;", stretch_text("ab.b")) == ["(s (s (s a) b) b)"]


def enumerate_sentences(grammar, max_length):
    """By brute force: the strings of labels that <s> matches, up to a length."""
    matches = {name: set() for name in grammar.rules}

    def concatenate_sets(heads, tails):
        return {a + b for a, b in product(heads, tails) if len(a + b) <= max_length}

    def expand_item(item):
        match item:
            case Label(index):
                return {grammar.labels[index]}
            case Reference(name):
                return matches[name]
            case Alternatives(items):
                return set().union(*map(expand_item, items))
            case Concatenation(items):
                return (
                    concatenate_sets(expand_item(items[0]), expand_item(Concatenation(items[1:])))
                    if items
                    else {""}
                )
            case Repeat(body):
                once = more = expand_item(body)
                for _ in range(max_length):
                    more = more | concatenate_sets(more, once)
                return more

    while matches != (
        updated := {name: expand_item(rule.body) for name, rule in grammar.rules.items()}
    ):
        matches = updated
    return matches["s"]


BODIES = draw_expansions("<s>", "<r>", tags=False).map(lambda text: text.replace("/5/", "/1/"))


@pytest.mark.slow
@settings(max_examples=120)
@given(BODIES, BODIES, st.data())
def test_clean_input_is_one_phrase_iff_it_is_a_sentence(first, second, data):
    try:
        compiled_language = make_language(f"public <s> = a | {first}; <r> = [b] | {second};")
    except InputError:
        reject()
    known = enumerate_sentences(compiled_language.grammar, 5)
    texts = st.sampled_from(sorted(known - {""})) | st.text("abcd", min_size=1, max_size=5)
    text = data.draw(texts)
    phrases = compiled_language.decode_phrases([stretch_text(".".join(text))])
    actual = ["".join(word.text for word in phrase.words) for phrase in phrases]
    assert (actual == [text]) == (text in known)
    assert set(actual) <= known


@pytest.mark.slow
def test_ambiguous_grammar_takes_bounded_work(monkeypatch):
    completion_counter = count()
    complete = chart._combine_edges
    monkeypatch.setattr(
        chart, "_combine_edges", lambda *parts: (next(completion_counter), complete(*parts))[1]
    )
    ambiguous = make_language(
        "/** @penalty 4 */ public <s> = <s> <s> | <s> <s> <s> | a | b | c | d;"
    )
    steps = stretch_text("ABCD" * 15)
    assert "".join(ambiguous.decode_words([steps])) == "abcd" * 15
    assert next(completion_counter) <= 60 * chart.MAX_NEW_EDGES


@pytest.mark.slow
def test_continuous_input_loses_no_phrase_and_takes_bounded_memory():
    pairs = make_language("public <s> = w c; <w> = a b;")

    def measure_peak_memory(phrases):
        tracemalloc.start()
        for phrase in islice(pairs.decode_phrases(repeat(stretch_text("abc" * 10))), phrases):
            assert phrase.end - phrase.start == pytest.approx(0.15)
        assert phrase.end == pytest.approx(0.15 * phrases, abs=0.01)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(900) < 1.3 * measure_peak_memory(300)


def test_first_of_n_best_equals_one_best():
    ambiguous = make_language("public <s> = (a | b c | w)+; <w> = d [a];")
    for seed in range(5):
        steps = generate_random_steps(seed, 30)
        assert next(ambiguous.parse([steps], 4))[0].cost == next(ambiguous.parse([steps]))[0].cost


def test_duration_tags_require_a_frame_classifier():
    spotter = replace(MODEL, events=Events(span=0.5))
    with pytest.raises(InputError, match=r"line 2: .* keyword spotter"):
        make_language("public <s> =\n a {long};", spotter)
