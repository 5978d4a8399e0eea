from pathlib import Path

import numpy as np
import pytest

from kshw.data.audio import to_samples
from kshw.data.dataset import Dataset
from kshw.data.examples import Example, slice_padded
from kshw.errors import InputError
from kshw.golden.chip import GoldenChip
from kshw.learn import train
from kshw.learn.budget import count_model_bytes
from kshw.learn.subword_segments import split_words
from kshw.model import load_model
from tests.phrases import make_language

RATE = 8000
SWEEPS = {"up": (500, 2500), "down": (2500, 500)}


def create_sweep(word, rng):
    hz = np.geomspace(*SWEEPS[word], rng.integers(2000, 2800)) * rng.uniform(0.95, 1.05)
    return to_samples(6000 * np.sin(2 * np.pi * hz.cumsum() / RATE) + rng.normal(0, 30, len(hz)))


@pytest.fixture(scope="module")
def words():
    rng = np.random.default_rng(0)
    examples = [Example.from_recording(word, create_sweep(word, rng)) for word in [*SWEEPS] * 10]
    return Dataset(Path("sweeps"), tuple(examples), tuple(SWEEPS), RATE)


def test_segments_cover_each_word(words):
    segments = split_words(words, 3)
    assert segments.classes == ("up.1", "up.2", "up.3", "down.1", "down.2", "down.3")
    joined = np.concatenate([segment.samples for segment in segments.examples[:3]])
    np.testing.assert_array_equal(joined, words.examples[0].samples)


@pytest.mark.slow
def test_connected_words_are_counted_and_timed(words, tmp_path):
    train(words, "labeller", split=2, max_bytes=2000, effort=0.3).save(tmp_path / "model.toml")
    model = load_model(str(tmp_path / "model.toml"))
    assert count_model_bytes(model) <= 2000
    expected, rng = ["up", "up", "down", "down", "down", "up"], np.random.default_rng(1)
    signals = [create_sweep(word, rng) for word in expected]
    steps = GoldenChip(model).push(slice_padded(np.concatenate(signals), -RATE, 3 * RATE))
    [phrase] = make_language("public <s> = (up | down)+;", model).decode_phrases([steps])
    assert [word.text for word in phrase.words] == expected
    ends = 1 + np.cumsum([len(signal) for signal in signals]) / RATE
    np.testing.assert_allclose([word.end for word in phrase.words], ends, atol=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"frames": False}, {"split": 1}, {"max_bytes": 100, "effort": 0.01}]
)
def test_invalid_options_raise(words, options):
    with pytest.raises(InputError):
        train(words, "labeller", **options)
