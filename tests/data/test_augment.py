from dataclasses import replace

import numpy as np
import pytest

from kshw.data.audio import compute_rms
from kshw.data.augment import Augmentation, Augmenter
from kshw.data.dataset import load_dataset
from kshw.data.examples import Example
from kshw.data.negatives import make_negatives
from tests.data.synthetic import (
    RATE,
    create_dataset,
    find_peak_hz,
    generate_chirp_dataset,
    generate_silence,
    generate_tone,
    write_audio,
)

DISABLED = Augmentation(noise_probability=0, gain_db=(0, 0), speed=0, tilt=0)
WORD = Example(
    "a",
    None,
    "",
    np.concatenate([generate_tone(300), generate_tone(1000, 0.5), generate_tone(300)]),
    1600,
    5600,
)


def augment_word(word=WORD, margin=800, context=False, noises=(), **settings):
    augmenter, rng = (
        Augmenter(RATE, replace(DISABLED, **settings), noises),
        np.random.default_rng(0),
    )
    return [augmenter(word, rng, margin, margin, context) for _ in range(20)]


@pytest.mark.parametrize("context", [False, True])
def test_disabled_augmentation_equals_extract_clip(context):
    copy = augment_word(margin=2000, context=context)[0]
    assert np.array_equal(copy.samples, WORD.samples)
    assert np.array_equal(copy.recording, WORD.extract_clip(2000, 2000, context).recording)
    assert copy.recording[400:2000].any() == context
    assert not copy.recording[:400].any()


@pytest.mark.parametrize("context", [False, True])
def test_speed_perturbation_scales_duration_and_pitch(context):
    augmented = augment_word(speed=0.2, context=context)
    assert np.ptp([len(copy.samples) for copy in augmented]) > 1000
    for copy in augmented:
        assert find_peak_hz(copy.samples) * len(copy.samples) == pytest.approx(
            1000 * 4000, rel=0.002
        )
        assert copy.start == len(copy.recording) - copy.end == 800


def test_time_shift_does_not_truncate_the_word():
    augmented = augment_word(shift_seconds=1)
    assert len({copy.start for copy in augmented}) > 10
    for copy in augmented:
        assert len(copy.recording) == 5600
        assert np.array_equal(copy.samples, WORD.samples)


def test_noise_has_requested_snr_and_includes_recordings():
    augmented = augment_word(
        noise_probability=1, snr_db=(20, 20), noises=[generate_tone(3000, 0.1)]
    )
    added = [copy.recording - WORD.extract_clip(800, 800).recording for copy in augmented]
    assert [compute_rms(noise) for noise in added] == pytest.approx(
        [compute_rms(WORD.samples) / 10] * 20, rel=0.2
    )
    assert 3 < sum(abs(find_peak_hz(noise) - 3000) < 5 for noise in added) < 17


def test_gain_is_limited_to_headroom():
    assert compute_rms(augment_word(gain_db=(-20, -20))[0].samples) == pytest.approx(
        565.7, rel=0.001
    )
    assert compute_rms(augment_word(gain_db=(40, 40))[0].samples) == pytest.approx(
        32768 / 2**0.5, rel=0.001
    )


def test_tilt_changes_low_and_high_frequencies_oppositely():
    low, high = (
        [
            compute_rms(copy.samples)
            for copy in augment_word(Example.from_recording("a", generate_tone(hz)), tilt=0.5)
        ]
        for hz in (100, 3900)
    )
    assert np.corrcoef(low, high)[0, 1] < -0.99


def test_augmentation_is_seeded_and_preserves_silence():
    def augment_once(word, seed):
        return Augmenter(RATE)(word, np.random.default_rng(seed)).recording.tolist()

    assert augment_once(WORD, 1) == augment_once(WORD, 1) != augment_once(WORD, 2)
    assert not any(augment_once(Example.from_recording("a", generate_silence(0.1)), 1))


def test_negatives_cover_all_kinds_and_match_word_duration_and_level():
    negatives = make_negatives(generate_chirp_dataset(2), 50, np.random.default_rng(0))
    assert {each.label for each in negatives} == {
        "_noise",
        "_tone",
        "_click",
        "_reversed",
        "_spliced",
    }
    for each in negatives:
        assert 1000 < len(each.samples) < 5000
        assert 800 < compute_rms(each.samples) < 7000


@pytest.mark.parametrize("samples", [generate_silence(0.1), generate_tone(500, 0.0003)])
def test_negatives_from_silent_or_tiny_examples_are_not_empty(samples):
    dataset = create_dataset([Example.from_recording("a", samples)])
    assert all(len(each.samples) for each in make_negatives(dataset, 40, np.random.default_rng(0)))


def test_transcript_lead_in_becomes_a_negative(tmp_path):
    rng = np.random.default_rng(0)
    for name, lead in {"late": 0.6, "prompt": 0.1}.items():
        words = [
            generate_silence(lead),
            generate_tone(500, 0.3),
            generate_silence(0.3),
            generate_tone(900, 0.3),
            generate_silence(0.3),
        ]
        signal = np.concatenate(words)
        write_audio(tmp_path / f"{name}.wav", signal + rng.integers(-20, 21, len(signal), np.int16))
    (tmp_path / "all.csv").write_text("path,transcript\nlate.wav,a b\nprompt.wav,a b")
    # Even where the first word is held out, it is not part of the lead-in.
    dataset = load_dataset(tmp_path / "all.csv").subset([1, 2, 3])
    lead_ins = [each for each in make_negatives(dataset, 12, rng) if each.label == "_opening"]
    assert [len(each.samples) for each in lead_ins] == [round(0.45 * RATE)] * 2
    assert max(abs(each.samples).max() for each in lead_ins) == 20
