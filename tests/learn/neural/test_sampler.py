from dataclasses import replace

import numpy as np
import pytest

from kshw.data.examples import Example
from kshw.learn.feature_config import select_feature_config
from kshw.learn.neural import clips
from kshw.learn.neural.sampler import MUTE_PROBABILITY, AugmentationConfig, BatchSampler
from kshw.learn.settings import Settings
from tests.data.synthetic import generate_chirp_dataset, generate_tone

DATASET = generate_chirp_dataset(4)
CONFIG = select_feature_config(DATASET, Settings())


def create_sampler():
    examples = [*DATASET.examples, Example.from_recording("_tone", generate_tone(700))]
    word_clips = list(clips.iter_word_clips(examples, CONFIG))
    return BatchSampler(DATASET, word_clips, CONFIG.frontend, np.random.default_rng(0))


def test_batches_hold_only_the_selected_examples():
    sampler = create_sampler()
    assert set(sampler.sample_batch(300, AugmentationConfig()).targets) == {0, 1, 2, 3}
    selected = [example for example in DATASET.examples if example.label != "flat"]
    sampler.select_examples(selected, add_synthetic=False)
    assert set(sampler.sample_batch(300, AugmentationConfig()).targets) == {0, 2}


@pytest.mark.parametrize("strength", [0, 0.4, 1])
def test_batches_have_a_fixed_length_and_ordered_words(strength):
    sampler = create_sampler()
    for _ in range(20):
        batch = sampler.sample_batch(16, AugmentationConfig(strength))
        assert batch.levels.shape == (16 * sampler.frames_per_clip, clips.BAND_COUNT)
        assert 8 <= len(batch.targets) <= 32
        frames = [*np.column_stack([batch.starts, batch.ends]).ravel(), len(batch.levels)]
        assert (np.diff(frames) >= 0).all()
        clip_indices = sampler.bank.boundaries[:, 0].searchsorted(
            batch.source_frames[batch.starts], side="right"
        )
        np.testing.assert_array_equal(
            np.append(DATASET.targets, 3)[clip_indices - 1], batch.targets
        )


def test_sample_batch_includes_background_only_segments():
    sampler = create_sampler()
    batch = sampler.sample_batch(4000, AugmentationConfig(has_interference=True))
    is_word_clip = batch.source_frames[batch.starts] < sampler.bank.boundaries[-1, 0]
    is_background = batch.targets[is_word_clip] == len(DATASET.classes)
    assert is_background.mean() == pytest.approx(MUTE_PROBABILITY, abs=0.03)


def test_large_data_sets_store_fewer_warps_and_keep_the_unwarped_one(monkeypatch):
    word_clips = list(clips.iter_word_clips(DATASET.examples, CONFIG))
    full = clips.compute_clip_bank(word_clips, CONFIG.frontend).levels
    monkeypatch.setattr(clips, "MAX_FEATURE_BYTES", full.nbytes // 2)
    reduced = clips.compute_clip_bank(word_clips, CONFIG.frontend).levels
    assert (len(full), len(reduced)) == (9, 3)
    np.testing.assert_array_equal(reduced, full[1::3])


def test_context_of_an_interval_stops_at_its_neighbours():
    whole = Example.from_recording("a", generate_tone(700, 2))
    intervals = [replace(whole, start=start, end=start + 2000) for start in (500, 3500, 5900)]
    _, first, _, second, *_ = clips.iter_word_clips(intervals, CONFIG)
    assert (first.margin_before, first.margin_after) == (500, 1000)
    assert (second.margin_before, second.margin_after) == (1000, 400)
