import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from kshw import learn
from kshw.data.examples import Example
from kshw.evaluation.metrics import describe_metrics
from kshw.learn.holdout import select_holdout
from kshw.learn.scoring import evaluate
from tests.data.synthetic import RATE, create_dataset, generate_silence, generate_tone
from tests.data.test_duplicates import make_clips
from tests.evaluation.test_scoring import FRAME_MODEL


class NoteRecorder(learn.Progress):
    def __init__(self, interrupted_stage=None):
        self.notes, self.interrupted_stage = [], interrupted_stage

    def update(self, stage, done):
        if stage == self.interrupted_stage:
            raise KeyboardInterrupt

    def note(self, text):
        self.notes.append(text)


def make_tone_dataset(count, speaker_count=0):
    """Distinct noisy tones, of which a random fifth has the wrong label."""
    rng, examples = np.random.default_rng(0), []
    for index in range(count):
        hz = (500, 2000)[(index + (rng.random() < 0.2)) % 2]
        samples = generate_tone(hz, 0.05) + rng.integers(-20, 20, 400, np.int16)
        speaker = f"s{index * speaker_count // count}" if speaker_count else None
        examples.append(
            Example.from_recording(("low", "high")[index % 2], samples, str(index), speaker)
        )
    return create_dataset(examples)


def make_silent_dataset(count, speaker_count):
    clip = generate_silence(0.001)
    return create_dataset(
        [
            Example.from_recording(
                "ab"[index % 2], clip.copy(), speaker=f"s{index // 2 % speaker_count}"
            )
            for index in range(count)
        ]
    )


@pytest.fixture
def training_sets(monkeypatch):
    """Installs the method "fixed", whose last model is `FRAME_MODEL`. Returns what it is given."""
    datasets = []

    def train_models(dataset, settings):
        datasets.append(dataset)
        yield FRAME_MODEL.with_sensitivity(-100)
        settings.progress.update("Refitting", 0)
        yield FRAME_MODEL

    monkeypatch.setitem(sys.modules, "fixed_method", SimpleNamespace(train_models=train_models))
    monkeypatch.setitem(learn.METHODS, "fixed", "fixed_method")
    return datasets


@pytest.mark.slow
def test_printed_metrics_are_the_final_model_on_unseen_speakers(training_sets):
    dataset, progress = make_tone_dataset(300, 50), NoteRecorder()
    model = learn.train(dataset, "fixed", progress=progress)
    seen = {example.speaker for example in training_sets[0].examples}
    unseen = tuple(example for example in dataset.examples if example.speaker not in seen)
    assert len(unseen) == 30
    result = evaluate(model, replace(dataset, examples=unseen))
    assert 0.5 < result.recall < 1
    (note,) = progress.notes
    assert all(text in note for text in describe_metrics(result).values())
    assert "The 5 test speakers are not in the training data" in note


@pytest.mark.slow
@pytest.mark.parametrize("speaker_count", [0, 3, 10])
def test_few_or_unknown_speakers_are_disclaimed(training_sets, speaker_count):
    progress = NoteRecorder()
    learn.train(make_tone_dataset(300, speaker_count), "fixed", progress=progress)
    assert "says nothing about new speakers" in progress.notes[0]


@pytest.mark.parametrize(
    ("count", "holdout", "message"), [(40, True, "needs 300"), (300, False, "all data")]
)
def test_no_figure_without_a_holdout(training_sets, count, holdout, message):
    progress = NoteRecorder()
    learn.train(make_tone_dataset(count), "fixed", progress=progress, holdout=holdout)
    assert len(training_sets[0].examples) == count
    assert message in progress.notes[0]
    assert "%" not in progress.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["Refitting", "Testing"])
def test_interrupt_keeps_the_model_and_prints_no_figure(training_sets, stage):
    progress = NoteRecorder(stage)
    with pytest.raises(learn.Interrupted) as stop:
        learn.train(make_tone_dataset(300), "fixed", progress=progress)
    assert (stop.value.model.classes, progress.notes) == (FRAME_MODEL.classes, [])


@pytest.mark.parametrize(("count", "test_count"), [(300, 30), (1000, 100), (3000, 200)])
def test_holdout_is_a_capped_tenth(count, test_count):
    holdout = select_holdout(make_silent_dataset(count, 150), seed=0)
    assert len(holdout.test.examples) == pytest.approx(test_count, abs=4)
    assert len(holdout.train.examples) + len(holdout.test.examples) == count


def test_copies_do_not_count_toward_the_minimum_size():
    examples = [
        Example.from_recording("ab"[i % 2], clip) for i, clip in enumerate(make_clips(10) * 30)
    ]
    assert select_holdout(create_dataset(examples), seed=0) is None


def test_single_recording_and_long_negative_are_cut():
    recording, negative = generate_silence(40), generate_silence(100)
    examples = [
        Example("ab"[i % 2], None, "", recording, 800 * i, 800 * i + 400) for i in range(400)
    ]
    train, test, unit, _ = select_holdout(
        create_dataset([*examples, Example.from_recording("_n", negative)]), 0
    )
    assert (unit, len(test.examples), test.examples[-1].sample_count) == ("segment", 41, 10 * RATE)
    assert sum(map(len, train.recordings + test.recordings)) == 140 * RATE
    assert sum(map(len, test.recordings)) == pytest.approx(14 * RATE, abs=400)


@pytest.mark.slow
def test_anomaly_detector_reports_false_accepts_only():
    hum = np.random.default_rng(0).integers(-900, 900, 600 * RATE, np.int16)
    progress = NoteRecorder()
    learn.train(create_dataset([Example.from_recording("normal", hum)]), "gd", progress=progress)
    assert "0 in 1.0 min of negative audio" in progress.notes[-1]
    assert "accuracy" not in progress.notes[-1]


@pytest.mark.slow
def test_random_labels_on_duplicated_clips_test_at_chance():
    """With 64 codewords per class, vector quantization memorizes its training clips."""
    rng, examples = np.random.default_rng(0), []
    for label in rng.choice(["a", "b"], 320):
        clip = sum(generate_tone(hz, 0.1, 3000) for hz in rng.uniform(200, 3600, 4))
        clip += rng.integers(-100, 100, len(clip), np.int16)
        examples += [Example.from_recording(str(label), clip // divisor) for divisor in (1, -2, 3)]
    dataset, progress = create_dataset(examples), NoteRecorder()
    model = learn.train(dataset, "vq", frames=True, codewords=64, effort=0.2, progress=progress)
    low, high = map(float, re.search(r"interval (\S+)% to (\S+)%", progress.notes[-1]).groups())
    assert low < 50 < high < 100 * evaluate(model, dataset).accuracy
