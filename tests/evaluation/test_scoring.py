import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from kshw.data.dataset import load_dataset
from kshw.data.examples import Example, Transcript
from kshw.data.streams import Annotation, Stream
from kshw.errors import InputError
from kshw.evaluation.classification import classify_examples
from kshw.evaluation.spotting import compute_stream_margins, score_stream
from kshw.evaluation.sweep import sweep_threshold
from kshw.evaluation.word_errors import compute_edit_distance
from kshw.flow.run import recognise
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Vector
from kshw.learn.scoring import evaluate
from kshw.model import Argmax, Binary, Events, Model
from tests.data.synthetic import RATE, create_dataset, generate_silence, generate_tone, write_audio

LOW, HIGH, OTHER = generate_tone(500), generate_tone(2000), generate_tone(3000)
FRAME_MODEL = Model(
    FrontEnd(RATE, 128, 64), Argmax({"low": "s[8] - s[48]", "high": "s[32] - s[48]"}, 6)
)
DELAYED = {name: f"delay(10, {score})" for name, score in FRAME_MODEL.classifier.scores.items()}
WORD_MODEL = Model(FRAME_MODEL.source, Argmax(DELAYED, 6), events=Events(span=0.2))


def make_dataset(*pairs):
    return create_dataset([Example.from_recording(label, samples) for label, samples in pairs])


@pytest.mark.parametrize("model", [FRAME_MODEL, WORD_MODEL])
def test_confusion_misses_and_false_triggers(model):
    pairs = [("low", LOW), ("high", HIGH), ("high", LOW), ("_a", OTHER), ("b", HIGH), ("b", OTHER)]
    result = evaluate(model, make_dataset(*pairs))
    assert result.confusion.tolist() == [[1, 0], [1, 1]]
    assert (result.accuracy, result.total) == (2 / 3, 3)
    assert (result.misses, result.false_triggers, result.rejects) == (1, 1, 3)
    assert result.words is None


def test_top1_prediction_ignores_the_threshold():
    result = evaluate(FRAME_MODEL.with_sensitivity(-100), make_dataset(("high", HIGH // 20)))
    assert (result.accuracy, result.misses) == (1, 1)


def test_word_model_scores_peak_and_frame_model_scores_mean():
    dataset = make_dataset(("high", np.concatenate([LOW // 20, LOW // 20, HIGH[:400]])))
    assert evaluate(WORD_MODEL, dataset).accuracy == 1
    assert evaluate(FRAME_MODEL, dataset).accuracy == 0


def test_an_interval_may_be_shorter_than_a_frame_but_a_file_may_not():
    assert (
        evaluate(FRAME_MODEL, create_dataset([Example("high", None, "", HIGH, 0, 100)])).accuracy
        == 1
    )
    with pytest.raises(InputError, match="shorter than a frame"):
        evaluate(FRAME_MODEL, make_dataset(("high", HIGH[:100])))


def test_negatives_alone_have_no_accuracy():
    assert math.isnan(evaluate(FRAME_MODEL, make_dataset(("_noise", OTHER))).accuracy)


def test_word_errors_ignore_out_of_vocabulary_words():
    audio = np.concatenate(
        [LOW, generate_silence(0.1), OTHER, generate_silence(0.1), LOW, generate_silence(0.1), HIGH]
    )
    transcript = Transcript(("low", "other", "high", "high"), None, "", audio)
    result = evaluate(WORD_MODEL, replace(make_dataset(("low", LOW)), transcripts=(transcript,)))
    assert (result.word_errors, result.words) == (1, 3)


def test_feature_vectors_are_scored_and_mismatches_rejected():
    model = Model(Vector(2, -8, 8), Binary("Z", "s[0] - s[1]", ["a", "b"]))
    table = np.array([[1.0, 2], [3, 1], [8, 7]])
    rows = [Example(label, None, "", table, row, row + 1) for row, label in enumerate("abb")]
    spectra = replace(create_dataset(rows), rate=None)
    assert evaluate(model, spectra).scores[:, 1] == pytest.approx([-1, 2, 1], abs=0.03)
    audio_model = replace(model, source=FRAME_MODEL.source)
    assert np.array_equal(evaluate(audio_model, spectra).scores, evaluate(model, spectra).scores)
    for other, dataset, message in [
        (replace(audio_model, classifier=Binary("Z", "s[2]", "ab")), spectra, r"reads s\[2\]"),
        (
            replace(audio_model, classifier=Binary("Z", "delay(1, s[0])", "ab")),
            spectra,
            "over time",
        ),
        (replace(model, classifier=Binary("Z", "s[0]", "aB")), spectra, "'b' is 'B' in the"),
        (model, make_dataset(("a", LOW)), "holds audio"),
        (replace(model, source=Vector(2, -8, 4)), spectra, "33% of its values lie outside"),
        (replace(model, source=Vector(3, -8, 8)), spectra, "2 values; the model takes 3"),
        (FRAME_MODEL, spectra, "but the model has 'low', 'high'"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(other, dataset)


@pytest.mark.parametrize(
    ("a", "b", "n"), [("kitten", "sitting", 3), ("", "ab", 2), ("abc", "c", 2)]
)
def test_edit_distance(a, b, n):
    assert compute_edit_distance(a, b) == n


def test_stream_score_requires_exactly_one_correct_event():
    twice = np.concatenate([HIGH, generate_silence(0.1), HIGH])
    segments = [(None, LOW), ("low", LOW), ("low", HIGH), ("high", twice), ("high", HIGH)]
    segments += [("_a", LOW), ("b", OTHER), (None, HIGH)]
    samples = np.concatenate([np.pad(audio, (0, 2 * RATE - len(audio))) for _, audio in segments])
    marks = [
        Annotation(2 * index, 2 * index + 0.2, name)
        for index, (name, _) in enumerate(segments)
        if name
    ]
    stream = Stream(samples, RATE, tuple(marks))
    score = score_stream(WORD_MODEL, stream)
    assert (score.detection_rate, score.recall_by_class) == (0.5, {"low": 0.5, "high": 0.5})
    assert (score.oov_trigger_rate, score.false_events) == (0.5, 2)
    assert score.events_per_hour == pytest.approx(8 / 16 * 3600)
    # One whole frame and the delay of ten hops after the word starts.
    assert score.latencies == pytest.approx([0.016 + 0.08 - 0.2] * 2)
    without_low = score_stream(
        WORD_MODEL, stream, compute_stream_margins(WORD_MODEL, samples), shift=[9999, 0]
    )
    assert without_low.recall_by_class == {"low": 0, "high": 0.5}


def write_labelled_recording(directory, seed):
    """40 two-second slots with random content and labels. Returns the path and the slots."""
    rng = np.random.default_rng(seed)
    sounds = {"low": LOW, "high": HIGH, "none": OTHER}
    slots = [(rng.choice([*sounds]), rng.choice(["low", "high", "_x", ""])) for _ in range(40)]
    audio = np.concatenate([np.pad(sounds[name], (800, 2 * RATE - 2400)) for name, _ in slots])
    lines = [f"{2 * i + 0.1}\t{2 * i + 0.3}\t{name}\n" for i, (_, name) in enumerate(slots) if name]
    (directory / "long.txt").write_text("".join(lines))
    return write_audio(directory / "long.wav", audio), slots


@pytest.mark.parametrize("model", [FRAME_MODEL, WORD_MODEL], ids=["frames", "words"])
@pytest.mark.parametrize("seed", range(2))
def test_detection_metrics_partition_the_events_of_run(model, seed, tmp_path):
    path, slots = write_labelled_recording(tmp_path, seed)
    result = evaluate(model, load_dataset(path))
    detections = recognise(model, path)
    pairs = [(event.label, slots[int(event.end // 2)][1]) for event in detections]
    hit_count = sum(predicted == label for predicted, label in pairs)
    assert result.recall == hit_count / sum(label in model.classes for _, label in slots)
    assert result.false_accepts == sum(label not in model.classes for _, label in pairs) > 0
    assert hit_count + result.false_accepts + result.substitutions == len(detections)
    assert result.negative_hours == pytest.approx((80 - 0.2 * result.total) / 3600)
    assert result.false_accepts_per_hour == result.false_accepts / result.negative_hours


def test_every_event_in_a_negative_recording_is_a_false_accept(tmp_path):
    path = write_audio(tmp_path / "_speech" / "a.wav", np.tile(np.pad(HIGH, (0, 2400)), 37))
    result = evaluate(WORD_MODEL, load_dataset(tmp_path))
    assert result.false_accepts == len(recognise(WORD_MODEL, path)) == 37
    assert result.false_accepts_per_hour == pytest.approx(7200)


def test_calls_missed_in_context_lower_recall_but_not_accuracy():
    audio = np.tile(np.pad(HIGH, (0, 2400)), 10)
    calls = [Example("high", None, "", audio, at, at + 1600) for at in range(0, 40_000, 4000)]
    result = evaluate(replace(WORD_MODEL, events=Events(hold=0.9, span=0.2)), create_dataset(calls))
    assert (result.accuracy, result.recall, result.false_accepts) == (1, 0.5, 0)


@pytest.mark.parametrize("model", [FRAME_MODEL, WORD_MODEL], ids=["frames", "words"])
def test_threshold_sweep_equals_evaluation_at_each_sensitivity(model, tmp_path):
    dataset = load_dataset(write_labelled_recording(tmp_path, 0)[0])
    variants = [model.with_sensitivity(sensitivity) for sensitivity in (-100, 0, 59, 70)]
    shifts = [each.thresholds_lsb[0] - model.thresholds_lsb[0] for each in variants]
    results = [evaluate(each, dataset) for each in variants]
    expected = [(result.misses, result.false_accepts) for result in results]
    assert [point[1:] for point in sweep_threshold(model, dataset, shifts)] == expected
    assert len(set(expected)) > 2


@pytest.mark.parametrize("model", [FRAME_MODEL, WORD_MODEL], ids=["frames", "words"])
def test_scores_of_a_multi_block_clip_equal_those_of_one_pass(model):
    audio = np.concatenate([generate_tone(500, 9), generate_tone(2000, 9, 500)])
    margins = compute_stream_margins(model, audio) * model.source.step
    expected = margins.max(axis=0) if model.events.span else margins.mean(axis=0)
    for score in (evaluate, classify_examples):
        assert score(model, make_dataset(("low", audio))).scores[0] == pytest.approx(expected)


@pytest.mark.slow
def test_memory_does_not_grow_with_recording_length(tmp_path):
    peaks = []
    for seconds in (20, 20, 400):
        audio = np.tile(np.pad(HIGH, (0, 2400)), 2 * seconds)
        write_audio(tmp_path / "high" / "a.wav", audio)
        dataset = load_dataset(tmp_path)
        tracemalloc.start()
        evaluate(WORD_MODEL, dataset)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
