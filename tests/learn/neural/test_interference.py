import numpy as np
import pytest

from kshw.learn.neural import interference
from kshw.learn.neural.clips import BAND_COUNT

CLIP_COUNT, FRAMES_PER_CLIP = 400, 40
POSITIONS = FRAMES_PER_CLIP * np.arange(CLIP_COUNT)[:, None] + [0, 5, 15, 25, 30, FRAMES_PER_CLIP]


def add_transients(levels, strength, rng):
    interference.add_transients(levels, POSITIONS, np.zeros(CLIP_COUNT, bool), strength, rng)


def add_speech(levels, strength, rng):
    bank, peaks = np.full((1, 8, BAND_COUNT), 70, np.int16), np.full(CLIP_COUNT, 70, np.int16)
    boundaries = np.tile([0, 2, 4, 8], (CLIP_COUNT, 1))
    interference.add_interfering_speech(levels, POSITIONS, bank, boundaries, peaks, strength, rng)


def augment_levels(add, strength, level=interference.SILENCE_LEVEL):
    levels = np.full((CLIP_COUNT * FRAMES_PER_CLIP, BAND_COUNT), level, np.int16)
    add(levels, strength, np.random.default_rng(0))
    return levels.reshape(CLIP_COUNT, -1)


@pytest.mark.parametrize("add", [add_transients, add_speech])
def test_interference_affects_some_clips_and_stays_below_their_peak(add):
    peaks = augment_levels(add, 1.0).max(axis=1)
    assert 0.3 < (peaks > -300).mean() < 0.6
    assert -300 < np.quantile(peaks, 0.98) < -50


@pytest.mark.parametrize("add", [add_transients, add_speech])
def test_interference_never_lowers_a_level(add):
    levels = augment_levels(add, 1.0, level=-150)
    assert levels.min() == -150 < levels.max()


@pytest.mark.parametrize("add", [add_transients, add_speech])
def test_strength_zero_adds_no_interference(add):
    assert (augment_levels(add, 0.0) == interference.SILENCE_LEVEL).all()


def test_every_muted_clip_gets_a_transient():
    def add_to_muted_clips(levels, strength, rng):
        interference.add_transients(levels, POSITIONS, np.ones(CLIP_COUNT, bool), strength, rng)

    assert (augment_levels(add_to_muted_clips, 0.0).max(axis=1) >= -260).all()
