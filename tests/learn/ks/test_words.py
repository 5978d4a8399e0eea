"""End-to-end training of KS word networks, on synthetic audio and at low effort."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from kshw import learn
from kshw.algebra.analysis import degree
from kshw.boards import load_board
from kshw.data.audio import to_samples
from kshw.data.dataset import load_dataset
from kshw.data.examples import Example
from kshw.data.negatives import make_negatives
from kshw.data.split import split_dataset
from kshw.data.streams import generate_noise_stream, join_clips
from kshw.evaluation.spotting import score_stream
from kshw.learn.budget import check_budget, count_model_bytes
from kshw.learn.ks.words import FIT_STAGE, REFIT_STAGE
from kshw.learn.scoring import evaluate
from kshw.model import format_model, load_model
from tests.data.synthetic import (
    RATE,
    create_dataset,
    generate_chirp_dataset,
    generate_silence,
    generate_tone,
    write_audio,
)

pytestmark = pytest.mark.slow

TRAIN_SET, TEST_SET = generate_chirp_dataset(10), generate_chirp_dataset(10, seed=1)
FEATURE_STAGE = "Computing features"


class RecordingProgress(learn.Progress):
    """Records the notes, and raises KeyboardInterrupt late in `interrupted_stage`."""

    def __init__(self, interrupted_stage=None):
        self.interrupted_stage, self.notes = interrupted_stage, []

    def update(self, stage, done):
        if stage == self.interrupted_stage and (done > 0.8 or stage == FEATURE_STAGE):
            raise KeyboardInterrupt

    def note(self, text):
        self.notes.append(text)


@pytest.fixture(scope="module")
def progress():
    return RecordingProgress()


@pytest.fixture(scope="module")
def model(progress):
    return learn.train(TRAIN_SET, effort=0.3, progress=progress)


def test_classes_that_differ_only_in_time_order_are_separated(model):
    result = evaluate(model, TEST_SET)
    assert (result.accuracy, result.misses) == (1, 0)


def test_easy_task_gets_the_small_budget(model):
    assert 1700 < count_model_bytes(model) <= 2000


@pytest.mark.parametrize("has_negatives", [False, True])
def test_second_hidden_layer_requires_recorded_negatives(has_negatives):
    examples = [
        replace(example, label="_flat") if has_negatives and example.label == "flat" else example
        for example in TRAIN_SET.examples
    ]
    model = learn.train(create_dataset(examples), effort=0.05, max_bytes=4500)
    assert ("conv3" in model.layers) == has_negatives
    assert count_model_bytes(model) <= 4500


def test_notes_report_missing_negatives_and_no_accuracy_for_little_data(model, progress):
    assert "no negative examples" in progress.notes[0]
    assert progress.notes[-1].startswith("Accuracy was not measured")


def test_each_word_of_a_stream_gets_one_event_with_low_latency(model):
    rng = np.random.default_rng(0)
    noise = to_samples(rng.normal(0, 1000, RATE))
    score = score_stream(model, join_clips(TEST_SET.examples, RATE, rng, noise=noise))
    assert (score.detection_rate, score.false_events) == (1, 0)
    assert score.latencies.max() < 0.15


def test_noise_silence_and_clicks_get_no_event(model):
    rng = np.random.default_rng(0)
    assert score_stream(model, generate_noise_stream([], RATE, 120, rng)).false_events == 0
    negatives = make_negatives(TEST_SET, 50, rng)
    negatives = tuple(example for example in negatives if example.label in ("_noise", "_click"))
    assert evaluate(model, replace(TEST_SET, examples=negatives)).false_triggers == 0


def test_scores_are_volume_invariant(model):
    assert {degree(score) for score in model.expressions.values()} == {0}
    quiet = [replace(each, recording=to_samples(each.samples / 31.6)) for each in TEST_SET.examples]
    result = evaluate(model, create_dataset(quiet))
    assert (result.accuracy, result.misses) == (1, 0)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_model_depends_on_the_seed_and_not_on_the_core_count():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from kshw.learn import train
from kshw.model import format_model
from tests.data.synthetic import generate_chirp_dataset
print(format_model(train(generate_chirp_dataset(10), effort=0.05, max_bytes=4000)), end="")
"""
    one_core = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert format_model(learn.train(TRAIN_SET, effort=0.05, max_bytes=4000)) == one_core
    assert format_model(learn.train(TRAIN_SET, effort=0.05, max_bytes=4000, seed=1)) != one_core


@pytest.mark.parametrize("stage", [FIT_STAGE, REFIT_STAGE], ids=["fit", "refit"])
def test_interrupt_keeps_a_working_model(stage):
    with pytest.raises(learn.Interrupted) as error:
        learn.train(TRAIN_SET, effort=0.1, max_bytes=1200, progress=RecordingProgress(stage.name))
    assert evaluate(error.value.model, TEST_SET).accuracy == 1
    assert count_model_bytes(error.value.model) <= 1200


def test_interrupt_before_the_first_model_is_a_plain_keyboard_interrupt():
    with pytest.raises(KeyboardInterrupt) as error:
        learn.train(TRAIN_SET, progress=RecordingProgress(FEATURE_STAGE))
    assert not isinstance(error.value, learn.Interrupted)


def test_budget_below_the_narrowest_network_gives_a_linear_model():
    model = learn.train(TRAIN_SET, max_bytes=650)
    assert count_model_bytes(model) <= 650
    assert (set(model.define), model.layers) == ({"contrast"}, {})
    assert evaluate(model, TEST_SET).accuracy > 0.9


def test_board_limits_the_model():
    settings = learn.Settings(board=load_board("icestick"))
    assert "icestick has" in check_budget(load_model("commands"), settings)
    model = learn.train(TRAIN_SET, board=settings.board, effort=0.02, max_bytes=4000)
    assert model.layers
    assert not check_budget(model, settings)


def test_classes_that_differ_by_two_semitones_are_separated():
    def create_tones(seed):
        rng = np.random.default_rng(seed)
        return create_dataset(
            [
                Example.from_recording(
                    f"{hz} Hz", generate_tone(hz * rng.uniform(0.995, 1.005), seconds)
                )
                for hz in (1000, 1120)
                for seconds in rng.uniform(0.25, 0.35, 6)
            ]
        )

    assert evaluate(learn.train(create_tones(0), effort=0.5), create_tones(1)).accuracy == 1


def test_each_repeat_of_a_word_gets_an_event(model):
    examples = [example for example in TEST_SET.examples if example.label == "up"]
    stream = join_clips(examples, RATE, np.random.default_rng(0), gaps=(0.02, 0.04))
    assert score_stream(model, stream).detection_rate == 1


def test_one_example_of_each_class_is_enough_to_train():
    assert evaluate(learn.train(generate_chirp_dataset(1), effort=0.1), TEST_SET).accuracy > 0.9


def test_training_on_transcripts_gives_no_word_errors(tmp_path):
    rng = np.random.default_rng(0)
    for split, dataset in {"train": TRAIN_SET, "test": TEST_SET}.items():
        rows = ["path,transcript"]
        for number, indices in enumerate(rng.permutation(30).reshape(5, 6)):
            words = [dataset.examples[index] for index in indices]
            signals = [
                signal for word in words for signal in (generate_silence(0.25), word.samples)
            ]
            write_audio(tmp_path / f"{split}{number}.wav", np.concatenate(signals))
            rows.append(f"{split}{number}.wav,{' '.join(word.label for word in words)}")
        (tmp_path / f"{split}.csv").write_text("\n".join(rows))
    model = learn.train(tmp_path / "train.csv", effort=0.2)
    result = evaluate(model, load_dataset(tmp_path / "test.csv"))
    assert (result.word_errors, result.words) == (0, 30)


def test_accuracy_on_recorded_birdsong(real_data):
    train_set, test_set, _ = split_dataset(load_dataset(real_data / "birdsong" / "train"), 0.6)
    assert evaluate(learn.train(train_set, effort=0.2), test_set).accuracy > 0.96
