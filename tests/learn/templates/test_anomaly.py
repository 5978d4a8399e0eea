from pathlib import Path

import numpy as np
import pytest

from kshw.data.audio import to_samples
from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.errors import InputError
from kshw.flow.run import recognise
from kshw.golden.chip import GoldenChip
from kshw.learn import train
from tests.data.synthetic import RATE, create_dataset, generate_tone, write_audio


def make_machine_noise(seconds, seed, tone_hz=1200):
    """A 200 Hz hum and a tone at `tone_hz` in white noise."""
    noise = np.random.default_rng(seed).normal(0, 300, round(seconds * RATE))
    return to_samples(
        noise + generate_tone(200, seconds, 2000) + generate_tone(tone_hz, seconds, 1000)
    )


def make_normal_dataset(seconds):
    return create_dataset([Example.from_recording("running", make_machine_noise(seconds, 0))])


@pytest.fixture(scope="module")
def model():
    return train(make_normal_dataset(30), "gd")


@pytest.mark.parametrize("gain", [0.1, 1, 4])
@pytest.mark.slow
def test_normal_audio_gives_no_events_at_any_gain(model, gain, tmp_path):
    assert (
        recognise(
            model,
            write_audio(tmp_path / "a.wav", to_samples(make_machine_noise(30, 1) * float(gain))),
        )
        == []
    )


@pytest.mark.slow
def test_shifted_peak_is_detected_for_its_duration(model, tmp_path):
    audio = np.concatenate(
        [make_machine_noise(3, 1), make_machine_noise(2, 2, tone_hz=1500), make_machine_noise(3, 3)]
    )
    (event,) = recognise(model, write_audio(tmp_path / "a.wav", audio))
    assert event.label == "anomaly"
    assert (event.start, event.end) == pytest.approx((3.25, 5.25), abs=0.3)


@pytest.mark.slow
def test_rtl_events_match_golden_model(model, tmp_path):
    audio = write_audio(
        tmp_path / "a.wav",
        np.concatenate([make_machine_noise(1, 1), make_machine_noise(1, 2, 1500)]),
    )
    events = recognise(model, audio)
    assert events
    assert recognise(model, audio, on="rtl") == events


def test_spectra_are_classified_per_row():
    rng, slope = np.random.default_rng(0), np.linspace(3, 0, 48)
    table = slope + rng.normal(0, 0.1, (300, 48))
    rows = tuple(Example("sound", None, "", table, row, row + 1) for row in range(200))
    model = train(Dataset(Path("taps"), rows, ("sound",), None), "gd")
    table[250:, 20:24] += 1.5
    labels = GoldenChip(model).push_frames(model.source.quantise(table[200:])).labels
    assert (labels == 0).tolist() == [False] * 50 + [True] * 50


@pytest.mark.parametrize(
    ("seconds", "options", "message"),
    [(1, {}, "too little normal audio"), (5, {"parts": 2}, "does not support")],
)
def test_invalid_data_and_options_are_rejected(seconds, options, message):
    with pytest.raises(InputError, match=message):
        train(make_normal_dataset(seconds), "gd", **options)
