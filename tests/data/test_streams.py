import numpy as np
import pytest

from kshw.data.audio import compute_rms
from kshw.data.examples import Example
from kshw.data.segmentation import find_active_span, segment_words
from kshw.data.streams import generate_noise_stream, join_clips
from tests.data.synthetic import RATE, find_peak_hz, generate_silence, generate_tone

CLIPS = [
    Example.from_recording(
        str(hz),
        np.concatenate([generate_silence(0.1), generate_tone(hz, 0.2, hz), generate_silence(0.1)]),
    )
    for hz in range(500, 3000, 250)
]


def add_white_noise(samples):
    return samples + np.random.default_rng(0).integers(-100, 100, len(samples), np.int16)


def get_marked_samples(stream, mark):
    return stream.samples[round(mark.start * RATE) : round(mark.end * RATE)]


@pytest.mark.parametrize(("trim", "pause"), [(False, 0.35), (True, 0.15)])
def test_annotations_locate_each_word(trim, pause):
    stream = join_clips(CLIPS, RATE, np.random.default_rng(0), (0.15, 0.15), trim=trim)
    labels = [mark.label for mark in stream.annotations]
    assert labels != [clip.label for clip in CLIPS]
    assert sorted(labels) == sorted(clip.label for clip in CLIPS)
    for mark in stream.annotations:
        assert np.array_equal(
            get_marked_samples(stream, mark), generate_tone(int(mark.label), 0.2, int(mark.label))
        )
    assert stream.annotations[1].start - stream.annotations[0].end == pytest.approx(pause)


def test_every_clip_has_the_same_snr():
    stream = join_clips(CLIPS, RATE, np.random.default_rng(0), noise=generate_tone(100, 0.5))
    background = compute_rms(stream.samples[:2000])
    assert compute_rms(stream.samples[-2000:]) == pytest.approx(background, rel=0.01)
    for mark in stream.annotations:
        # A word fills half of its clip.
        assert compute_rms(get_marked_samples(stream, mark)) == pytest.approx(
            background * 201**0.5, rel=0.01
        )


def test_noise_stream_varies_speed_and_level_and_includes_silence():
    stream = generate_noise_stream([generate_tone(1000, 1)], RATE, 600, np.random.default_rng(0))
    seconds = [second for second in stream.samples.reshape(600, RATE) if second.any()]
    assert 400 < len(seconds) < 600
    assert len({find_peak_hz(second) for second in seconds}) > 10
    assert max(map(compute_rms, seconds)) > 20 * min(map(compute_rms, seconds))


def test_active_span_includes_a_closure_but_not_a_distant_click():
    parts = [
        generate_tone(900, 0.01, 2000),
        generate_silence(0.49),
        generate_tone(500),
        generate_silence(0.1),
        generate_tone(3000, 0.1, 900),
    ]
    samples = np.concatenate([*parts, generate_silence(0.3)])
    assert find_active_span(add_white_noise(samples) + 3000, RATE) == (4000, 7200)


def test_segmentation_prefers_a_quiet_word_to_a_loud_click():
    gap = generate_silence(0.5)
    samples = np.concatenate(
        [generate_tone(900, 0.01), gap, generate_tone(500, 0.3, 1000), gap, generate_tone(700)]
    )
    assert segment_words(add_white_noise(samples), RATE, 2) == [(4080, 6480), (10480, 12080)]


def test_active_span_of_a_trimmed_clip_includes_its_decay():
    samples = np.concatenate(
        [generate_tone(500, 0.12), generate_tone(250, 0.12, 2000) * np.linspace(1, 0.1, 960)]
    )
    assert find_active_span(samples.astype(np.int16), RATE)[1] >= 0.21 * RATE


def test_segmentation_at_short_pauses_excludes_background_noise():
    background = np.random.default_rng(0).normal(0, 200, 5 * 3200) * np.resize(
        [1] * 200 + [2] * 200, 16000
    )
    samples = (
        np.tile(np.concatenate([generate_silence(0.1), generate_tone(500, 0.3)]), 5) + background
    ).astype(np.int16)
    assert max(end - start for start, end in segment_words(samples, RATE, 5)) <= 0.31 * RATE
