import numpy as np
import pytest
import soundfile

from kshw.data.dataset import load_dataset
from kshw.data.diagnostics import check_training_audio, find_audio_problems
from kshw.errors import InputError


def write_calls(path, frequency, rate, noise_level=0.001, hum_level=0.0):
    """One second with a 50 ms call at 0.5 s."""
    time = np.arange(rate) / rate
    envelope = np.exp(-(((time - 0.5) / 0.015) ** 2))
    signal = 0.3 * envelope * np.sin(2 * np.pi * frequency * time)
    signal += np.random.default_rng(0).normal(0, noise_level, rate)
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, signal + hum_level * np.sin(2 * np.pi * 500 * time), rate)


@pytest.mark.parametrize(("noise_level", "hum_level"), [(0, 0), (0.02, 0), (0.001, 0.2)])
def test_ultrasound_is_refused(tmp_path, noise_level, hum_level):
    write_calls(tmp_path / "bat" / "a.wav", 45_000, 192_000, noise_level, hum_level)
    with pytest.raises(
        InputError, match=r"'bat' lies at about 4[45]\d+ Hz, above the highest band"
    ):
        check_training_audio(load_dataset(tmp_path))


def test_audible_calls_at_a_high_rate_are_accepted_unless_the_model_rate_is_too_low(tmp_path):
    write_calls(tmp_path / "bird" / "a.wav", 6_000, 96_000, noise_level=0.02)
    check_training_audio(load_dataset(tmp_path), 16_000)
    for dataset in (load_dataset(tmp_path), load_dataset(tmp_path, rate=8_000)):
        with pytest.raises(InputError, match=r"ends at 4000 Hz.*--rate above 12000"):
            check_training_audio(dataset, 8_000)


def test_only_labelled_intervals_are_checked(tmp_path):
    write_calls(tmp_path / "a.wav", 45_000, 192_000, hum_level=0.1)
    (tmp_path / "a.txt").write_text("0.0\t0.3\thum\n")
    check_training_audio(load_dataset(tmp_path))
    (tmp_path / "a.txt").write_text("0.0\t0.3\thum\n0.4\t0.6\tbat\n")
    with pytest.raises(InputError, match="'bat' lies"):
        check_training_audio(load_dataset(tmp_path))


def test_silent_class_is_refused_but_silent_reject_class_is_not(tmp_path):
    write_calls(tmp_path / "call" / "a.wav", 1_000, 8_000)
    (tmp_path / "_mute").mkdir()
    dither = np.random.default_rng(0).integers(99, 102, 8_000, np.int16)
    soundfile.write(tmp_path / "_mute" / "a.wav", dither, 8_000)
    check_training_audio(load_dataset(tmp_path))
    (tmp_path / "_mute").rename(tmp_path / "mute")
    with pytest.raises(InputError, match="'mute' is silent in 1 of 1"):
        check_training_audio(load_dataset(tmp_path))


def test_silent_and_clipped_files_are_reported(tmp_path):
    sine = np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100)
    clipped = (2 * sine).clip(-1, 1)
    signals = {
        "clipped": clipped,
        "left": np.stack([clipped, 0.1 * sine], axis=1),
        "normalized": sine,
        "quiet": sine / 1000,
        "zero": 0 * sine,
    }
    (tmp_path / "a").mkdir()
    for name, signal in signals.items():
        soundfile.write(tmp_path / "a" / f"{name}.wav", signal, 44_100)
    problems = find_audio_problems(load_dataset(tmp_path, rate=16_000))
    expected = [("clipped", "clipped"), ("left", "clipped"), ("zero", "silent")]
    assert [problem[:2] for problem in problems] == [
        (str(tmp_path / "a" / f"{name}.wav"), kind) for name, kind in expected
    ]
    assert "66.9%" in problems[0].message
