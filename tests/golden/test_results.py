import numpy as np
import pytest

from kshw import algebra as ks
from kshw.data.audio import read_audio
from kshw.golden.chip import GoldenChip
from kshw.golden.frontend import float_spectrogram, spectrogram
from kshw.golden.results import iter_events, iter_frames
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Vector
from kshw.model import Argmax, Binary, Events, Model, load_model

INTEGER_INPUT = Vector(1, -9, 9, step=1)


def run_model(model, values):
    """Push one frame at a time, since no result may depend on the block size."""
    chip = GoldenChip(model)
    return [chip.push_frames(np.array([[value]])) for value in values]


@pytest.mark.parametrize(
    ("kind", "threshold", "labels"),
    [
        ("Z", 0, ["a", "a", None, "b", "b"]),
        ("B", 1, ["a", "a", "a", None, "b"]),
        ("B", 0.5, ["a", "a", "a", "b", "b"]),
        ("B", -1.2, ["a", "b", "b", "b", "b"]),
        ("A", 1, ["a", "a", "a", None, None]),
        ("A+", -0.5, ["a", "a", None, None, None]),
    ],
)
def test_binary_classifier_kinds(kind, threshold, labels):
    model = Model(
        INTEGER_INPUT, Binary(kind, "s[0]", ["a"] if "A" in kind else ["a", "b"], threshold)
    )
    values = [-2, -1, 0, 1, 2]
    expected = list(zip(range(5), labels, values, strict=True))
    assert list(iter_frames(model, run_model(model, values))) == expected


def test_event_covers_a_run_and_scores_its_peak_margin():
    model = Model(INTEGER_INPUT, Binary("B", "s[0]", ["a", "b"], 0.5))
    actual = list(iter_events(model, run_model(model, [-1, -3, 0, 2, 1, 0])))
    assert actual == [(0, 3, "a", 3.5), (3, 5, "b", 1.5), (5, 6, "a", 0.5)]


def test_refractory_period_debounces_events():
    model = Model(
        INTEGER_INPUT, Argmax({"up": "s[0]", "down": "-s[0]"}, 1), events=Events(hold=3, span=2)
    )
    values = [0, 0, 2, 0, -5, 3, 3, 0, 4, 0, 0, 0, -3]
    actual = list(iter_events(model, run_model(model, values)))
    assert actual == [(1, 3, "up", 1), (7, 9, "up", 3), (11, 13, "down", 2)]


def test_sensitivity_moves_the_threshold():
    model = Model(INTEGER_INPUT, Argmax({"up": "s[0]"}, 3), events=Events(sensitivity_step=2))
    for sensitivity, count in [(-1, 1), (0, 2), (1, 3)]:
        adjusted = model.with_sensitivity(sensitivity)
        assert len(list(iter_events(adjusted, run_model(adjusted, [2, 0, 4, 0, 6])))) == count


def test_vowel_is_undecided_in_silence():
    assert set(GoldenChip(load_model("vowel")).push(np.zeros(2000, np.int16)).labels) == {-1}


@pytest.mark.slow
def test_vowel_model_classifies_real_vowels(real_data):
    model = load_model("vowel")
    is_correct = []
    for suffix, label in [("ah", 0), ("iy", 1)]:
        for path in sorted((real_data / "vowels" / "audio").glob(f"*{suffix}.flac")):
            samples = read_audio(path, model.source.sample_rate)
            loudest = spectrogram(model.source, samples).max(axis=1).argmax()
            is_correct.append(GoldenChip(model).push(samples).labels[loudest] == label)
    assert len(is_correct) > 200
    assert np.mean(is_correct) >= 0.95


@pytest.mark.parametrize(
    "operator", ["min(", "max(", "mean(", "median(", "A(1, ", "A(2, ", "A(-1, ", "A(0.05, "]
)
@pytest.mark.slow
def test_band_difference_error_on_speech_is_within_100_millinats(operator, real_data):
    source = FrontEnd(16_000, 512, 256)
    paths = sorted((real_data / "vowels" / "audio").iterdir())[::25]
    samples = np.concatenate([read_audio(path, 16_000) for path in paths])
    reference = float_spectrogram(source, samples)
    low, high = ks.parse(f"{operator}s[4:14])"), ks.parse(f"{operator}s[16:40])")
    is_within_40_db = ks.evaluate(ks.minimum(low, high), reference) >= reference.max(
        axis=1
    ) - np.log(100)
    model = Model(source, Binary("Z", low - high, ["a", "b"]))
    scores = np.array(
        [frame.score for frame in iter_frames(model, [GoldenChip(model).push(samples)])]
    )
    errors = np.abs(scores - ks.evaluate(low - high, reference))[is_within_40_db]
    assert len(errors) > 100
    assert np.mean(errors <= 0.1) >= 0.99
