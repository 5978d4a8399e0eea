from dataclasses import replace

import numpy as np
import pytest

from kshw.boards import load_board
from kshw.data.examples import Example
from kshw.golden.decision import EventDetector
from kshw.learn.feature_config import select_feature_config
from kshw.learn.settings import Settings
from tests.data.synthetic import create_dataset

RATE = 44_100


def create_tone(hz, seconds, level=8000):
    return (level * np.sin(2 * np.pi * hz / RATE * np.arange(seconds * RATE))).astype(np.int16)


def select_config(*signals, **options):
    examples = [
        Example.from_recording("a", np.concatenate(signals)),
        Example.from_recording("b", signals[0]),
    ]
    return select_feature_config(replace(create_dataset(examples), rate=RATE), Settings(**options))


@pytest.mark.parametrize(("hz", "rate"), [(500, 8000), (5000, 16_000), (9000, 32_000)])
def test_sample_rate_is_the_lowest_that_covers_the_signal(hz, rate):
    assert select_config(create_tone(hz, 0.3)).frontend.sample_rate == rate


def test_weak_fricative_raises_the_rate_unless_the_board_lacks_a_dsp():
    yes = create_tone(500, 0.3), create_tone(6000, 0.1, 800), create_tone(0, 0.5)
    assert select_config(*yes).frontend.sample_rate == 16_000
    assert select_config(*yes, board=load_board("icestick")).frontend.sample_rate == 8000


@pytest.mark.parametrize("seconds", [0.2, 0.3, 0.55, 1])
def test_refractory_period_allows_one_event_per_word(seconds):
    config = select_config(create_tone(500, seconds))
    step = 4 * config.frontend.hop_seconds
    hold_steps = round(config.get_retrigger_events(4).hold / step)
    gaps = []
    for phase in range(2):
        margins = np.array([1, *[0] * phase, *[0, 1] * 20])[:, None]
        gaps.append(np.diff(np.flatnonzero(EventDetector(hold_steps).push(margins)[1])).min())
    assert min(gaps) * step == pytest.approx(config.min_class_seconds, abs=step / 2 + 0.001)


def test_hop_follows_the_word_duration():
    assert [select_config(create_tone(500, each)).frontend.hop for each in (0.02, 0.25, 1)] == [
        32,
        64,
        256,
    ]
    assert select_config(create_tone(500, 1)).has_words
    assert not select_config(create_tone(500, 3)).has_words
