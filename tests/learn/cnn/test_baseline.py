import pytest

from kshw.data.examples import Example
from kshw.errors import InputError
from kshw.learn.cnn.baseline import train_baseline
from tests.data.synthetic import create_dataset, generate_tone

pytestmark = pytest.mark.slow


def create_tones(*durations, pitches=(500, 2500)):
    return create_dataset(
        [
            Example.from_recording(str(hz), generate_tone(hz, each))
            for hz in pitches
            for each in durations
        ]
    )


@pytest.fixture(scope="module")
def baseline():
    return train_baseline(create_tones(0.2, 0.3, 0.4), epochs=15)


def test_parameter_count_matches_the_source(baseline):
    assert baseline.parameter_count == 178_690


def test_score_counts_only_the_trained_classes(baseline):
    assert baseline.score(create_tones(0.25, 0.35, pitches=(500, 1200, 2500))) == (4, 4)
    with pytest.raises(InputError, match="no examples of the classes"):
        baseline.score(create_tones(0.3, pitches=(1200,)))


def test_words_of_any_length_are_scored(baseline):
    assert baseline.score(create_tones(0.001, 3))[1] == 4
