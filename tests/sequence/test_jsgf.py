import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kshw.errors import InputError
from kshw.sequence import load_language, parse_grammar
from kshw.sequence.grammar import Concatenation, Label, Reference
from tests.phrases import MODEL, finite_grammars, make_language, stretch_text

FULL_SYNTAX = """#JSGF V1.0 UTF-8 en;
/**
 * @author someone, someone@long.example
 * @pause 0.5
 */
grammar com.example.demo;
public <s> = "a" {first} <demo.rest> | <VOID> d;  // a comment with @pause 9
<rest> = (/2.5f/ b | /0/ d | /1e0/ c)+ <NULL> [<com.example.demo.end>];
<end> = a*;
"""


def test_all_jsgf_syntax_except_imports_is_supported():
    full = make_language(FULL_SYNTAX)
    assert full.grammar.settings == {"pause": 0.5}
    assert full.decode_words([stretch_text("abcbaa")]) == ["a", "b", "c", "b", "a"]
    assert full.decode_words([stretch_text("ad")]) == []


def test_labels_may_contain_quotes_and_combining_characters():
    grammar = parse_grammar('public <s> = "go \\"on\\"" cafe\u0301;', ['go "on"', "café"])
    assert grammar.rules["s"].body == Concatenation((Label(0), Label(1)))


def test_word_expands_to_its_segment_classes():
    grammar = parse_grammar("public <s> = two;", ["two.2", "one.1", "two.1"])
    assert grammar.rules["s"].body == Reference("two", 1, is_word=True)
    assert grammar.rules["two"].body == Concatenation((Label(2), Label(0)))


DOUBLING = "".join(f"<r{k}> = <r{k + 1}> <r{k + 1}>; " for k in range(40)) + "<r40> = a;"


@pytest.mark.parametrize(
    "second_line, message",
    [
        ("<t> = <nothing>;", "undefined rule <nothing>"),
        ("<t> = e;", "unknown label 'e'; the model has 'a', 'b'"),
        ("<t> = <u>; <u> = [a] <t> | b;", "<t> has an empty loop"),
        ("<t> = ([a] | b)+;", "<t> has an empty loop"),
        ("<t> = a <t>;", "<t> never terminates"),
        ("<t> = w; <w> = [a];", "the word 'w' needs a sound"),
        ("<s> = b;", "<s> is already defined"),
        ("<t> = (a b;", "unexpected ';'; is a \\) missing"),
        ("<t> = a", "unexpected end of the file; is a ; missing"),
        ("<t> = a /* b;", "unexpected character '/'"),
        ("<t> = /2/ a | b;", "give a weight to every alternative"),
        ("<t> = /-1/ a | /1/ b;", "a weight must be a non-negative number"),
        ("import <other.*>;", "imports are not supported"),
        ("/** @pause soon */", "@pause must be in"),
        ("/** @pause 1 @pause 2 */", "@pause is set twice"),
        ("/** @penality 3 */", "unknown setting @penality; is it @penalty"),
        (f"<t> = {'[' * 5000}a{']' * 5000};", "<t> exceeds the nesting limit"),
        (" " * 40_000, "the grammar exceeds the limit of 32768 characters"),
        ("".join(f"<r{k}> = a;" for k in range(256)), ".* limit of 256 rules"),
        (f"public {DOUBLING}", ".* limit of 5000 items"),
        (f"public <t> = {'[a] ' * 200};", ".* limit of 10000 transitions"),
        (f"public <t> = a | b {'<t> ' * 70};", ".* limit of 64 uses of recursive rules"),
    ],
    ids=lambda text: text[:24],
)
def test_error_names_the_line(second_line, message):
    with pytest.raises(InputError, match=f"^grammar, line 2: {message}"):
        make_language(f"public <s> = a;\n{second_line}")


@pytest.mark.parametrize("text", ["", "<s> = a;", "public <s> = <NULL> | <VOID> a;"])
def test_grammar_requires_a_matching_public_rule(text):
    with pytest.raises(InputError, match=r"line 1: no .*public"):
        make_language(text)


def test_crlf_and_byte_order_mark_are_accepted(tmp_path):
    path = tmp_path / "saved.jsgf"
    path.write_bytes(FULL_SYNTAX.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_language(MODEL, path).grammar.rules == make_language(FULL_SYNTAX).grammar.rules


@pytest.mark.slow
@given(finite_grammars, st.sampled_from(["\n", "\t", " /* ; */ ", " // <x> = ;\n"]))
def test_whitespace_and_comments_do_not_affect_the_network(rules, space):
    plain, spaced = make_language(rules).network, make_language(rules.replace(" ", space)).network
    assert (plain.transitions, plain.goals) == (spaced.transitions, spaced.goals)


FRAGMENTS = [*'abe;=|*+()[]{}<>/"\\ \n\0é', "<s>", "<r>", "w", "public", "/*", "*/", "@long", "/1/"]
EDITS = st.tuples(
    st.integers(0, 400), st.integers(0, 3), st.sampled_from(FRAGMENTS) | st.text(max_size=2)
)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.just(FULL_SYNTAX) | finite_grammars, st.lists(EDITS, min_size=1, max_size=3))
def test_mutated_grammar_parses_or_raises_a_one_line_error(text, edits):
    for index, deleted_count, fragment in edits:
        index %= len(text)
        text = text[:index] + fragment + text[index + deleted_count :]
    try:
        mutated = make_language(text)
    except InputError as error:
        [line] = re.fullmatch(r"grammar, line (\d+): .+", str(error)).groups()
        assert 1 <= int(line) <= text.count("\n") + 1
    else:
        assert set(mutated.decode_words([stretch_text("abcd.a")])) <= set(mutated.vocabulary)


@pytest.mark.parametrize(
    "declared, saved_as, word",
    [
        ("ISO8859-1 de", "latin-1", "Tür"),
        ("windows-1250", "cp1250", "žľab"),
        ("Shift_JIS ja", "shift_jis", "表示"),
        ("UTF-16", "utf-16", "Tür"),
        ("UTF-16BE", "utf-16-be", "Tür"),
        ("", "utf-8", "Tür"),
        ("ISO8859-1", "utf-8-sig", "Tür"),
    ],
)
def test_a_file_is_read_in_its_declared_encoding(tmp_path, declared, saved_as, word):
    path = tmp_path / "saved.jsgf"
    text = f"#JSGF V1.0 {declared};\r// {word}\rpublic <s> = {word};\r<{word}> = a b;"
    path.write_bytes(text.encode(saved_as))
    assert load_language(MODEL, path).decode_words([stretch_text("ab")]) == [word]


@pytest.mark.parametrize(
    "header, message",
    [
        ("", "not valid UTF-8 text.*declare its encoding"),
        ("#JSGF V1.0 US-ASCII;", "not valid US-ASCII text"),
        ("#JSGF V1.0 Klingon;", "line 1: unknown encoding 'Klingon'"),
        ("#JSGF V1.0 hex;", "line 1: unknown encoding 'hex'"),
    ],
)
def test_an_encoding_error_names_the_encoding(tmp_path, header, message):
    path = tmp_path / "saved.jsgf"
    path.write_bytes(f"{header}\npublic <s> = a; // Tür".encode("latin-1"))
    with pytest.raises(InputError, match=message):
        load_language(MODEL, path)
