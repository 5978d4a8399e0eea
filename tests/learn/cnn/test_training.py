from dataclasses import replace

import numpy as np
import pytest

from kshw import learn
from kshw.boards import load_board
from kshw.data.examples import Example
from kshw.data.streams import join_clips
from kshw.errors import InputError
from kshw.evaluation.spotting import score_stream
from kshw.flow.run import recognise
from kshw.learn.budget import count_model_bytes
from kshw.learn.cnn.training import SCHEDULE
from kshw.learn.scoring import evaluate
from tests.data.synthetic import (
    RATE,
    create_dataset,
    generate_chirp_dataset,
    generate_silence,
    generate_tone,
    write_audio,
)

pytestmark = pytest.mark.slow

MAX_BYTES = 2000
TEST_SET = generate_chirp_dataset(6, seed=1)


@pytest.fixture(scope="module")
def model():
    return learn.train(generate_chirp_dataset(12), "cnn", max_bytes=MAX_BYTES, effort=0.25)


def test_each_word_of_a_stream_gets_one_event(model):
    score = score_stream(model, join_clips(TEST_SET.examples, RATE, np.random.default_rng(0)))
    assert (score.detection_rate, score.false_events) == (1, 0)
    assert evaluate(model, TEST_SET).accuracy == 1
    assert count_model_bytes(model) <= MAX_BYTES


def test_rtl_gives_the_golden_events(model, tmp_path):
    signals = [
        signal for word in TEST_SET.examples[:2] for signal in (word.samples, generate_silence(0.4))
    ]
    path = write_audio(tmp_path / "words.wav", np.concatenate(signals))
    events = recognise(model, path)
    assert [event.label for event in events] == ["up", "down"]
    assert recognise(model, path, on="rtl") == events


def test_classes_that_differ_only_in_pitch_are_separated():
    def create_tones(*durations):
        pitches = range(2000, 2700, 160)
        examples = [
            Example.from_recording(str(hz), generate_tone(hz, each))
            for hz in pitches
            for each in durations
        ]
        return create_dataset(examples)

    model = learn.train(
        create_tones(0.25, 0.28, 0.3, 0.32, 0.35), "cnn", max_bytes=2500, effort=0.4
    )
    result = evaluate(model, create_tones(0.27, 0.33))
    assert (result.accuracy, result.misses) == (1, 0)


def test_interrupt_keeps_a_model():
    class InterruptingProgress(learn.Progress):
        def update(self, stage, done):
            if stage == SCHEDULE.fit.name and done > 0.5:
                raise KeyboardInterrupt

    with pytest.raises(learn.Interrupted) as error:
        learn.train(
            generate_chirp_dataset(2),
            "cnn",
            progress=InterruptingProgress(),
            max_bytes=1800,
            effort=0.01,
        )
    assert error.value.model.classes == ("down", "flat", "up")


MANY_CLASSES = create_dataset(
    [Example.from_recording(str(hz), generate_tone(hz)) for hz in range(200, 3800, 30)]
)
LONG_TONES = create_dataset(
    [Example.from_recording(str(hz), generate_tone(hz, 3)) for hz in (400, 900)]
)


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (TEST_SET, {"max_bytes": 300}, "the budget is 300; raise --max-bytes"),
        (MANY_CLASSES, {"board": load_board("icestick")}, "icestick has .* a larger --board"),
        (TEST_SET, {"frames": True}, "use the ks method"),
        (replace(TEST_SET, rate=None), {}, "use the ks method"),
        (LONG_TONES, {}, "override this check with --words"),
        (create_dataset(TEST_SET.examples[:1]), {}, "one class"),
    ],
)
def test_errors_name_a_remedy(dataset, options, message):
    with pytest.raises(InputError, match=message):
        learn.train(dataset, "cnn", **options)
