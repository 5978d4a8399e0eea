from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshw import algebra as ks
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Vector
from kshw.model import (
    Argmax,
    Binary,
    Model,
    format_model,
    list_bundled_models,
    load_model,
    parse_model,
)

TEXT = """
format = 1

[frontend]
sample_rate = 16000
fft_size = 512
hop = 256

[define]
low = "A(1, s[4:14])"
high = "A(1, s[16:40])"

[classifier]
kind = "B"
f = "low - high"
threshold = 0.5
classes = ["aa", "iy"]
"""


def test_parse_model_builds_expressions():
    model = parse_model(TEXT)
    assert model.expressions == {"f": ks.A(1, ks.s[4:14]) - ks.A(1, ks.s[16:40])}
    assert (model.classes, model.source) == (("aa", "iy"), FrontEnd(16000, 512, 256))


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_model_round_trips(name, tmp_path):
    model = load_model(name)
    model.save(tmp_path / "copy.toml")
    assert load_model(tmp_path / "copy.toml") == model


def test_load_model_accepts_bom_and_crlf(tmp_path):
    (tmp_path / "m.toml").write_text(TEXT, "utf-8-sig", newline="\r\n")
    assert load_model(tmp_path / "m.toml") == parse_model(TEXT)


def test_special_characters_in_class_names_round_trip():
    names = ["a b", "é", "כן", 'say "x"', "<b>", "[red]", "a.b", "back\\slash"]
    model = Model(Vector(4, 0, 1), Argmax(dict.fromkeys(names, "s[0]")), about='two\n"""lines')
    assert parse_model(format_model(model)) == model
    assert parse_model(format_model(model)).classes == tuple(names)


def test_shared_subexpressions_are_saved_as_definitions():
    expr = ks.s[0]
    for step in range(300):
        expr = ks.maximum(expr, ks.s[step % 4]) if step < 250 else ks.minimum(expr, expr - ks.s[1])
    text = format_model(Model(Vector(4, -1, 1), Binary("Z", expr, ["a", "b"])))
    assert len(text) < 10_000
    assert parse_model(text).expressions["f"] is expr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "", "starts with `format = 1`"),
        ("format = 1", "format = 3", "reads formats 1 and 2, not 3"),
        ("hop = 256", "hop = ", "not valid TOML.*line 7"),
        ("hop = 256", "hop = 0", "hop must be from 1"),
        ("hop = 256", "hop = true", "frontend.hop must be an integer"),
        ("512", "500", "fft_size must be one of"),
        ("threshold", "treshold", "threshold is missing"),
        ("fft_size", "fftsize", "unknown key 'frontend.fftsize'; expected fft_size$"),
        ("0.5", "nan", "finite"),
        ("0.5", '"0,5"', "threshold must be a number"),
        ('"B"', '"Z"', "kind Z has threshold 0"),
        ('"B"', '"A"', "names one class"),
        ('"B"', '"Q"', "kind must be"),
        ('"iy"', '"aa"', "named twice"),
        ('"iy"', '"\\u001b[2J"', "control character"),
        ("16:40", "16:258", r"define.high: s\[16:258\] is out of range"),
        ("low - high", "low -- )", "classifier.f: syntax error"),
        ("high =", "s =", "reserved"),
        ("[define]", "[input]\n[define]", "either"),
        ("[define]", "[events]\nhold = 60\n[define]", "hold exceeds this model's limit of 4.08"),
    ],
)
def test_invalid_model_error_names_the_key(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_model(TEXT.replace(old, new))


def test_kind_a_plus_requires_non_positive_threshold():
    with pytest.raises(InputError, match="threshold <= 0"):
        Binary("A+", "s[0]", ["a"], 0.1)


def test_unreadable_file_raises_input_error(tmp_path):
    (tmp_path / "wide.toml").write_text(TEXT, "utf-16")
    (tmp_path / "huge.toml").write_text("#" * 3_000_000)
    causes = {"wide.toml": "UTF-8", "huge.toml": "limit", "none.toml": "no such", ".": "directory"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load_model(tmp_path / name)


def test_failed_save_preserves_the_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    (tmp_path / "m.toml").write_text(TEXT)
    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(InputError, match="No space"):
        parse_model(TEXT).save(tmp_path / "m.toml")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m.toml": TEXT}


VALUES = [
    "1",
    "-1",
    "0",
    "1e308",
    "inf",
    "9" * 30,
    "true",
    '""',
    '"s[0]"',
    "[]",
    "[1]",
    "{}",
    '["a"]',
]


@given(st.integers(0, TEXT.count("\n") - 1), st.sampled_from(VALUES) | st.text(max_size=4))
def test_any_value_round_trips_or_raises_input_error(line, value):
    lines = TEXT.splitlines()
    lines[line] = f"{lines[line].split('=')[0].strip('[]')} = {value}"
    try:
        model = parse_model("\n".join(lines))
    except InputError as error:
        assert str(error)
    else:
        assert parse_model(format_model(model)) == model


@pytest.mark.parametrize(
    "content", [b"notes", b"\xff\xfe", b'[project]\nname = "x"', b"format = 1\n[classifier]\nx = 1"]
)
def test_save_does_not_replace_another_file(tmp_path, content):
    path = tmp_path / "other.toml"
    path.write_bytes(content)
    with pytest.raises(InputError, match="is not a kshw model"):
        parse_model(TEXT).save(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("content", ["", TEXT])
def test_save_replaces_an_empty_file_or_a_model(tmp_path, content):
    (tmp_path / "model.toml").write_text(content)
    load_model("vowel").save(tmp_path / "model.toml")
    assert load_model(tmp_path / "model.toml") == load_model("vowel")
