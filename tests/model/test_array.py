import numpy as np
import pytest

from kshw.errors import InputError
from kshw.golden.chip import GoldenChip
from kshw.model import format_model, parse_model

TEXT = """
format = 1
[input]
size = 2
low = -500
high = 500
step = 1
[classifier]
kind = "array"
inputs = ["s[0]", "s[1] / 2"]
reach = 40
background = ["0 0"]
[classifier.rows]
up = ["50 -20"]
down = ["-50 +20"]
"""


def test_margins_are_relative_to_background_and_sensitivity():
    model = parse_model(TEXT)
    frames = np.array([[47, -40], [1, 0], [-50, 44], [500, 500]])
    steps = GoldenChip(model).push_frames(frames)
    assert steps.margins[[0, 3]].tolist() == [[37, -24], [-24, -24]]
    assert steps.labels.tolist() == [0, -1, 1, -1]
    sensitive_steps = GoldenChip(model.with_sensitivity(50)).push_frames(frames)
    assert (sensitive_steps.margins == steps.margins + 5).all()


def test_array_model_round_trips():
    model = parse_model(TEXT.replace("reach", "adapts = false\nreach"))
    assert parse_model(format_model(model)) == model
    assert not model.array.adapts


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"50 -20"', '"50"', r"rows.up\[0\] has 1 cells for 2 inputs"),
        ('"50 -20"', '"50 128"', "from -128 to 127, not '128'"),
        ('"50 -20"', '"50 1.5"', "must be an integer"),
        ('"50 -20"', '"50 -20", "0 0"', "background has 1 rows; every group needs 2"),
        ('["50 -20"]', "[]", "rows.up has 0 rows"),
        ('["50 -20"]', "[[50, -20]]", "classifier.rows.up must be a list of strings"),
        ("reach = 40", "reach = 65", "reach must be from 1 to 64"),
        ("reach = 40", "", "classifier.reach is missing"),
        ("reach = 40", "reach = 40\nadapts = 1", "true or false"),
        ("reach = 40", "reach = 40\nthreshold = 1e9", "within 32768 of 0"),
        ("s[1] / 2", "s[2]", r"classifier.inputs\[1\]"),
        ("up =", "_up =", "marks sound to reject"),
    ],
)
def test_invalid_array_error_names_the_key(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_model(TEXT.replace(old, new))


def test_cell_limit_is_enforced():
    rows = ", ".join(['"0 0"'] * 3000)
    text = TEXT.replace('"0 0"', rows).replace('"50 -20"', rows).replace('"-50 +20"', rows)
    with pytest.raises(InputError, match="at most 16384 cells"):
        parse_model(text)
