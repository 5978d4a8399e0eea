"""The decision stage of int8 networks."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from kshw import tensor
from kshw.errors import InputError
from kshw.golden.chip import GoldenChip
from kshw.golden.results import UNDECIDED
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Vector
from kshw.model import format_model, parse_model
from kshw.model.heads import Logits, build_classifier_model

SCALE, ZERO_POINT = 0.07, 24


def classify_logits(logits, activation, classes, step=1, **options):
    source = Vector(logits.shape[1], -128 * step, 127 * step, step)
    output = Logits("logits", SCALE, ZERO_POINT, activation)
    layers = {"logits": tensor.Window("s", 1)}
    model = build_classifier_model(source, layers, {}, output, classes, **options)
    return GoldenChip(parse_model(format_model(model))).push_frames(logits)


def draw_logits(class_count, low=-128, high=127):
    return np.random.default_rng(class_count).integers(low, high + 1, (500, class_count))


@pytest.mark.parametrize("step", [1, 1 / 64, 0.013])
@pytest.mark.parametrize(("cutoff", "level", "window_size"), [(0.9, 229, 5), (0.97, 247, 1)])
def test_sigmoid_margin_is_the_sliding_sum_minus_the_cutoff(cutoff, level, window_size, step):
    logits = draw_logits(1, low=20)
    options = {"cutoff": cutoff, "window_size": window_size}
    steps = classify_logits(logits, "sigmoid", ["word"], step, **options)
    probabilities = np.rint(256 * expit(SCALE * (logits[:, 0] - ZERO_POINT))).clip(0, 255)
    sums = np.convolve(probabilities, np.ones(window_size))[: len(logits)]
    np.testing.assert_array_equal(steps.margins[:, 0], sums - level * window_size)


@pytest.mark.parametrize("class_count", [2, 3, 12, 120])
def test_softmax_without_cutoff_is_argmax(class_count):
    logits = draw_logits(class_count, -4, 4)
    steps = classify_logits(logits, "softmax", [f"c{k}" for k in range(class_count)])
    np.testing.assert_array_equal(steps.labels, logits.argmax(axis=1))


def test_softmax_cutoff_applies_to_the_two_best_classes():
    logits = draw_logits(5)
    steps = classify_logits(logits, "softmax", ["a", "b", "c", "_silence", "_unknown"], cutoff=0.9)
    probabilities = softmax(SCALE * np.sort(logits)[:, -2:], axis=1)[:, 1]
    is_accepted = (probabilities > 0.9) & (logits.argmax(axis=1) < 3)
    expected = np.where(is_accepted, logits.argmax(axis=1), UNDECIDED)
    np.testing.assert_array_equal(steps.labels, expected)


def test_single_logit_decides_between_two_classes():
    logits = draw_logits(1)
    steps = classify_logits(logits, "sigmoid", ["no", "yes"], step=1 / 64)
    np.testing.assert_array_equal(steps.labels, logits[:, 0] > ZERO_POINT)


@pytest.mark.parametrize(
    ("classes", "cutoff", "message"),
    [
        (["a", "b"], 0.5, "3 outputs, but 2 class names"),
        (["a", "b", "a"], 0.5, "'a' is named twice"),
        (["a", "b", "c"], 1, "cutoff must be in"),
    ],
)
def test_invalid_head_is_rejected(classes, cutoff, message):
    with pytest.raises(InputError, match=message):
        classify_logits(draw_logits(3), "softmax", classes, cutoff=cutoff)


@pytest.mark.parametrize(("frame_count", "span", "hold"), [(25, 0.5, 0.5), (75, 1.5, 1)])
def test_event_covers_the_clip(frame_count, span, hold):
    layers = {
        "bins": tensor.Slice("s", 0, 2),
        "features": tensor.Requantize("bins", 16, -128, 127),
        "clip": tensor.Window("features", frame_count, 5),
        "logits": tensor.QuantizedMaxPool("clip", (frame_count, 1)),
    }
    output = Logits("logits", SCALE, ZERO_POINT, "softmax")
    model = build_classifier_model(FrontEnd(16000, 512, 320), layers, {}, output, ["a", "b"])
    assert (model.events.span, model.events.hold, model.step_seconds) == (span, hold, 0.1)
