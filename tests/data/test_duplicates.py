import io
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import lfilter

from kshw.data import duplicates
from kshw.data.audio import FULL_SCALE, to_samples
from kshw.data.duplicates import find_duplicates
from kshw.data.examples import Example
from tests.data.synthetic import (
    RATE,
    create_dataset,
    generate_chirp_dataset,
    generate_silence,
    generate_tone,
)


def make_clips(count, seed=0):
    """Noise bursts that all have the same spectral and temporal envelope."""
    noise = np.random.default_rng(seed).normal(0, 1500, (count, 2400))
    return list(to_samples(lfilter([1], [1, -0.9, 0.5], noise) * np.hanning(2400)))


def cluster_clips(clips):
    return find_duplicates(
        create_dataset([Example.from_recording("a", clip) for clip in clips])
    ).tolist()


def encode_clip(clip, file_format):
    file = io.BytesIO()
    soundfile.write(file, clip, RATE, format=file_format)
    file.seek(0)
    return to_samples(soundfile.read(file)[0] * FULL_SCALE)


TRANSFORMS = {
    "gain": lambda clip: to_samples(clip * 0.03),
    "clipping": lambda clip: to_samples(clip * 8.0),
    "polarity": np.negative,
    "mp3": lambda clip: encode_clip(clip, "MP3"),
    "ogg": lambda clip: encode_clip(clip, "OGG"),
    "resampling": lambda clip: soxr.resample(soxr.resample(clip, RATE, 44_100)[3:], 44_100, RATE),
    "padding": lambda clip: np.pad(clip, (1234, 4000)),
    "trimming": lambda clip: clip[201:-150],
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transformed_copy_is_grouped_with_its_original(transform):
    clips = make_clips(6) + [example.samples for example in generate_chirp_dataset(1).examples]
    assert cluster_clips(clips + [transform(clip) for clip in clips]) == [*range(9)] * 2


def test_many_copies_form_one_cluster():
    clips = make_clips(3)
    copies = [transform(clip) for transform in [*TRANSFORMS.values()] * 2 for clip in clips]
    assert cluster_clips(copies) == [0, 1, 2] * 16


@pytest.mark.parametrize("noise_rms", [10, 80, 800])
@pytest.mark.parametrize("seconds", [0.05, 0.3])
def test_recordings_of_one_tone_stay_distinct(noise_rms, seconds):
    noise = np.random.default_rng(0).normal(0, noise_rms, (12, round(seconds * RATE)))
    clips = list(to_samples(generate_tone(1030, seconds) + noise))
    assert cluster_clips([*clips, to_samples(clips[5] * -0.7)]) == [*range(12), 5]


def test_noiseless_tones_are_copies_only_at_equal_frequency():
    clips = [
        generate_tone(500),
        generate_tone(505),
        generate_tone(510),
        generate_tone(505, level=900),
        generate_silence(0.2),
        generate_silence(0.2),
    ]
    assert cluster_clips(clips) == [0, 1, 2, 1, 4, 5]


def test_words_with_a_shared_background_stay_distinct():
    background = np.random.default_rng(1).normal(0, 100, 2400)
    assert cluster_clips([to_samples(clip + background) for clip in make_clips(8)]) == [*range(8)]


def test_verification_count_is_linear_for_similar_clips(monkeypatch):
    calls = []
    monkeypatch.setattr(duplicates, "_is_copy", lambda *pair: calls.append(pair))
    cluster_clips([generate_tone(500, 0.02, level) for level in range(8000, 8200)])
    assert 0 < len(calls) <= 2 * duplicates.MAX_FAILED_VERIFICATIONS * 200


def test_feature_vectors_are_copies_up_to_an_offset():
    table = np.random.default_rng(0).normal(size=(20, 16))
    table = np.vstack([table, np.round(table + 2.3, 3)])
    rows = [Example("a", None, "", table, row, row + 1) for row in range(40)]
    assert find_duplicates(replace(create_dataset(rows), rate=None)).tolist() == [*range(20)] * 2
