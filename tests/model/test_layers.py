"""Model format 2: the [layers] table."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshw.errors import InputError
from kshw.model import Argmax, Model, format_model, load_model, parse_model
from kshw.tensor import Conv1d, Dense, MovingSum

TEXT = """\
format = 2

[input]
size = 6
low = -100
high = 100
step = 1

[define]
gap = [
    "pool[0] - pool[1]",
]

[layers]
conv = { op = "conv2d", input = "s", max_magnitude = 2, bias = [1], weights = [
    [[[1, -2], [0, 1]]],
] }
pool = { op = "band_max_pool", input = "conv", size = 2, stride = 2 }
slow = { op = "time_max_pool", input = "gap", size = 2, stride = 2 }
head = { op = "dense", input = "slow", weight_bits = 3, bias = [0, 5], weights = [
    [3],
    [-4],
] }

[classifier]
kind = "argmax"
threshold = 0.0

[classifier.scores]
up = "head[0]"
down = "head[1]"
"""
POOL = 'op = "band_max_pool", input = "conv", size = 2, stride = 2'


def test_text_round_trips_exactly():
    assert format_model(parse_model(TEXT)) == TEXT


def test_layers_may_be_subtables_in_any_order():
    text = TEXT.replace(f"pool = {{ {POOL} }}\n", "") + "[layers.pool]\n" + POOL.replace(", ", "\n")
    assert parse_model(text) == parse_model(TEXT)


def test_models_with_different_weights_are_unequal():
    assert parse_model(TEXT) != parse_model(TEXT.replace("[3]", "[2]"))


def test_non_ascii_layer_name_round_trips():
    model = parse_model(TEXT.replace('"slow"', '"größe"').replace("slow", '"größe"'))
    assert parse_model(format_model(model)) == model


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 2", "format = 1", "requires `format = 2`"),
        ("format = 2", 'format = "2"', "format must be an integer"),
        ('"argmax"', '"Argmax"', "classifier.kind must be one of .*argmax.*, but is 'Argmax'"),
        ('kind = "argmax"', "", "classifier.kind must be .*, but is missing"),
        ('"dense"', '"lstm"', "layers.head.op must be one of add, .*not 'lstm'"),
        ('"dense"', "[]", "layers.head.op must be one of"),
        ("weight_bits", "weightbits", "'layers.head.weightbits'; expected weight_bits"),
        ("weight_bits = 3, ", "", "layers.head.weight_bits is missing"),
        ("[3]", "[4]", r"layers.head: weights\[0, 0\] must be in \[-4, 3\], got 4"),
        ("[3]", "[3, 1]", "rows differ in length"),
        ("[3]", "[0.5]", "weights must be a non-empty array of integers"),
        ("[3]", "[true]", "weights must be a non-empty array of integers"),
        ("[3]", f"[{10**30}]", "weights must be a non-empty array of integers"),
        ("[[[1, -2], [0, 1]]]", "[1, -2]", r"shape \(outputs, channels, taps, bands\)"),
        ("[0, 5]", "[0]", "bias has 1 values, but weights has 2 outputs"),
        ("[0, 5]", "[0, 2048]", r"bias\[1\] must be in \[-2048, 2047\]"),
        ("weight_bits = 3", "weight_bits = 3, divisor = 6", "power of two, got 6"),
        ("max_magnitude = 2", "max_magnitude = 2, max_nonzero = 2", "has 3 non-zero values"),
        ("max_magnitude = 2", "max_magnitude = 2, band_stride = 4", r"band_stride .* \[1, 3\]"),
        ("max_magnitude = 2", "max_magnitude = 2, band_dilation = 9", "spans 10 bands"),
        ('input = "slow"', 'input = "pool"', "expect 1 input channels, but the input has 2"),
        ('input = "slow"', 'input = "nothing"', "layers.head: the input 'nothing' is not"),
        ('input = "s"', 'input = "gap"', "form a cycle: .* reads "),
        ('"conv", size = 2', '"conv", size = 6', "at most the 5 input bands, got 6"),
        ('"gap", size = 2', '"gap", size = 0', r"size must be an integer in \[1, 4096\], got 0"),
        ("slow = ", "gap = ", "both a layer and a"),
        ("slow = ", '"a b" = ', "layers: 'a b' is"),
        ("slow = ", "s = ", "layers: .*reserved"),
        ("slow = ", "x = 1\nslow = ", "layers.x must be a table"),
        ("slow = ", 'x = { op = "add", inputs = ["gap", "slow"] }\nslow = ', "same period"),
        ("slow = ", 'x = { op = "add", inputs = ["s", "slow"] }\nslow = ', "same shape"),
        ("slow = ", 'x = { op = "add", inputs = [] }\nslow = ', "non-empty list"),
        ("head[1]", "head[2]", r"scores.down: head\[2\] is out of range"),
        ("pool[1]", "s[6]", r"define.gap\[0\]: s\[6\] is out of range"),
        ("pool[1]", "pool[", r"define.gap\[0\]: syntax error"),
    ],
)
def test_invalid_layer_error_names_the_key(old, new, message):
    assert old in TEXT
    with pytest.raises(InputError, match=message):
        parse_model(TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("layer_count", "attributes", "message"),
    [
        (300, 'op = "moving_sum", input = "x{}", size = 1', "at most 256 layers"),
        (200, 'op = "concatenate", inputs = ["x{0}", "x{0}"]', "output elements"),
        (50, 'op = "moving_sum", input = "x{}", size = 4096', "operands"),
        (9, 'op = "moving_sum", input = "x{}", size = 64', "48 bits"),
        (3, 'op = "time_max_pool", input = "x{}", size = 1, stride = 4096', "frames"),
    ],
)
def test_oversized_layer_table_is_rejected(layer_count, attributes, message):
    lines = [f"x{index + 1} = {{ {attributes.format(index)} }}" for index in range(layer_count)]
    table = "\n".join(
        ["[layers]", 'x0 = { op = "slice", input = "s", start = 0, stop = 6 }', *lines]
    )
    with pytest.raises(InputError, match=message):
        parse_model(TEXT.replace("[layers]", table).replace("head[1]", f"x{layer_count}[0]"))


@given(st.integers(0, len(TEXT)), st.integers(0, 6), st.text('0129-.,[]{}"= ', max_size=4))
def test_edited_file_round_trips_or_raises_input_error(offset, length, replacement):
    try:
        model = parse_model(TEXT[:offset] + replacement + TEXT[offset + length :])
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert parse_model(format_model(model)) == model


def test_operations_reject_float_weights_and_copy_integer_ones():
    weights = np.ones((1, 2, 3), np.int8)
    with pytest.raises(InputError, match="integer array"):
        Conv1d("s", weights * 0.5, np.array([0]), 2)
    layer = Dense("s", weights[0], np.array([0, 0]), 2)
    weights[:] = 0
    assert layer.weights.all()


def test_model_with_layers_saves_and_loads(tmp_path):
    source = parse_model(TEXT).source
    model = Model(source, Argmax({"any": "total[0]"}), layers={"total": MovingSum("s", 3)})
    model.save(tmp_path / "model.toml")
    assert load_model(tmp_path / "model.toml") == model
