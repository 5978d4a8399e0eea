"""Linear models over band differences: spectra, single frames, and the paper's classifiers."""

from pathlib import Path

import numpy as np
import pytest

from kshw import learn
from kshw.algebra.analysis import degree
from kshw.data.dataset import Dataset, load_dataset
from kshw.data.examples import Example
from kshw.data.split import split_dataset
from kshw.errors import InputError
from kshw.learn.budget import count_model_bytes
from kshw.learn.ks.regression import fit_softmax, quantise_weights
from kshw.learn.scoring import evaluate
from tests.data.synthetic import create_dataset, generate_silence, generate_tone


def make_spectra(labels, seed=0, peak=3, level_step=0):
    """Spectra with a class-specific peak and a random gain per row."""
    rng = np.random.default_rng(seed)
    examples = []
    for index, label in enumerate(labels):
        rows = rng.normal(0, 0.5, (40, 24)) + rng.normal(level_step * index, 1.5, (40, 1))
        rows[:, 3 + 6 * index : 6 + 6 * index] += peak
        examples += [Example.from_recording(label, row[None]) for row in rows]
    classes = tuple(label for label in labels if not label.startswith("_"))
    return Dataset(Path("rows"), tuple(examples), classes, None)


@pytest.mark.parametrize(
    ("kind", "labels"), [("Z", "ab"), ("B", "ab"), ("A", "a_"), ("A+", "a_"), ("argmax", "abc_")]
)
def test_each_classifier_kind_separates_classes(kind, labels):
    model = learn.train(make_spectra(labels), kind=kind, terms=4, effort=0.3)
    result = evaluate(model, make_spectra(labels, seed=1))
    assert model.classifier.kind == kind
    assert result.misses + result.false_triggers <= 1
    assert {degree(formula) for formula in model.expressions.values()} == {0}


def test_single_term_gives_single_formula():
    model = learn.train(make_spectra("ab"), terms=1, effort=0.2)
    assert (model.classifier.kind, model.define) == ("B", {})
    assert model.classifier.f.count("s[") == 2
    assert evaluate(model, make_spectra("ab", seed=1)).accuracy == 1


def test_volume_is_used_only_without_invariance():
    train_set, test_set = (make_spectra("ab", seed, peak=0, level_step=10) for seed in (0, 1))
    assert evaluate(learn.train(train_set, terms=2, effort=0.2), test_set).accuracy < 0.7
    assert (
        evaluate(learn.train(train_set, terms=2, effort=0.2, invariant=False), test_set).accuracy
        > 0.95
    )


@pytest.mark.slow
def test_byte_budget_is_met_or_rejected():
    data = make_spectra("abc", peak=0.7)
    unconstrained_bytes = count_model_bytes(learn.train(data, effort=0.2))
    assert (
        count_model_bytes(learn.train(data, effort=0.2, max_bytes=unconstrained_bytes // 2))
        <= unconstrained_bytes // 2
    )
    with pytest.raises(InputError, match="even the shortest model is too large"):
        learn.train(data, effort=0.2, max_bytes=10)


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ("abc", {"kind": "B"}, "needs two classes"),
        ("ab", {"kind": "A"}, "needs one class"),
        ("ab", {"frames": False}, "have no words"),
    ],
)
def test_options_incompatible_with_data_are_rejected(labels, options, cause):
    with pytest.raises(InputError, match=cause):
        learn.train(make_spectra(labels), **options)


@pytest.mark.slow
def test_continuous_audio_is_classified_per_frame_and_gaps_are_rejected():
    rng = np.random.default_rng(0)
    noise = 3000 * np.convolve(rng.normal(size=8000), np.ones(8) / 8, "same")
    segments = [generate_tone(400, 2.5), noise, generate_tone(1500, 2.5), noise] * 2
    recording, ends = np.concatenate(segments).astype(np.int16), np.cumsum([0, *map(len, segments)])
    labels = {0: "low", 2: "high", 4: "low", 6: "high"}
    train_set = [
        Example(name, None, "", recording, *ends[index : index + 2])
        for index, name in labels.items()
    ]
    model = learn.train(create_dataset(train_set), terms=8, effort=0.2)
    negatives = [
        Example.from_recording("_noise_only", noise.astype(np.int16)),
        Example.from_recording("_", generate_silence(1)),
    ]
    result = evaluate(model, create_dataset(train_set + negatives))
    assert model.events.span == 0
    assert (result.accuracy, result.misses, result.false_triggers) == (1, 0, 0)


def test_weight_quantisation_preserves_predictions():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 50, (500, 6)) + rng.normal(0, 100, (500, 1))
    targets = (values @ rng.normal(size=(6, 3))).argmax(axis=1)
    float_model = fit_softmax(values, np.eye(3)[targets])
    integer_model, _ = quantise_weights(float_model, values)
    assert (integer_model.weights == integer_model.weights.round()).all()
    assert (
        integer_model.compute_log_probabilities(values).argmax(1)
        == float_model.compute_log_probabilities(values).argmax(1)
    ).mean() > 0.97


@pytest.mark.slow
def test_accuracy_on_real_phonemes(real_data):
    train_set, test_set, _ = split_dataset(
        load_dataset(real_data / "phoneme" / "train.csv.gz"), 0.3
    )
    assert evaluate(learn.train(train_set, effort=0.5), test_set).accuracy > 0.9
