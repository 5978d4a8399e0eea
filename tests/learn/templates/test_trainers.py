from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from kshw.boards import load_board
from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.errors import InputError
from kshw.flow.run import recognise
from kshw.flow.verification import Verification
from kshw.graph.vector import Vector
from kshw.learn import Settings, train
from kshw.learn.budget import check_budget, count_model_bytes
from kshw.learn.scoring import evaluate
from kshw.learn.templates.alignment import find_best_path
from kshw.learn.templates.formulas import define_city_block_distances
from kshw.learn.templates.training_data import evaluate_formulas
from kshw.learn.vq.training import format_euclidean_scores
from kshw.model import load_model
from tests.data.synthetic import (
    create_dataset,
    generate_chirp_dataset,
    generate_silence,
    write_audio,
)

WORD_OPTIONS = {
    "vq": {"method": "vq"},
    "gd": {"method": "gd", "sigma": 1},
    "vq-filtered": {"method": "vq", "features": "mel", "design": "lbg", "median": 3, "gate": -60},
    "city-block": {"method": "vq", "distortion": "city-block", "design": "k-means"},
}
TEST_SET = generate_chirp_dataset(4, seed=1)


@cache
def train_word_model(name):
    return train(generate_chirp_dataset(30), codewords=3, effort=0.2, **WORD_OPTIONS[name])


def write_stream(examples, path):
    return write_audio(
        path, np.concatenate([p for e in examples for p in (generate_silence(0.4), e.samples)])
    )


def make_peak_spectra(seed, count=40):
    """Precomputed spectra with a class-specific peak and a random gain per row."""
    rng = np.random.default_rng(seed)
    positions = np.resize([8, 20, 40], 3 * count)
    peaks = 4 * np.exp(-((np.arange(48) - positions[:, None]) ** 2) / 18)
    table = peaks + rng.normal(0, 0.5, peaks.shape) + rng.uniform(-2, 2, (len(positions), 1))
    examples = [
        Example(f"at {p}", None, "", table, row, row + 1) for row, p in enumerate(positions)
    ]
    return Dataset(Path("peaks"), tuple(examples), ("at 20", "at 40", "at 8"), None)


@pytest.mark.parametrize("name", WORD_OPTIONS)
@pytest.mark.slow
def test_each_word_in_stream_is_detected_once(name, tmp_path):
    train_word_model(name).save(tmp_path / "model.toml")
    events = recognise(
        load_model(tmp_path / "model.toml"), write_stream(TEST_SET.examples, tmp_path / "a.wav")
    )
    assert [event.label for event in events] == [example.label for example in TEST_SET.examples]


@pytest.mark.parametrize("name", WORD_OPTIONS)
@pytest.mark.slow
def test_model_rejects_silence_and_fits_icebreaker(name, tmp_path):
    assert (
        recognise(train_word_model(name), write_audio(tmp_path / "a.wav", generate_silence(2)))
        == []
    )
    assert check_budget(train_word_model(name), Settings(board=load_board("icebreaker"))) is None


@pytest.mark.parametrize("name", ["vq-filtered", "gd"])
@pytest.mark.slow
def test_hardware_matches_golden_model(name):
    checks = list(
        Verification(train_word_model(name), {"word": TEST_SET.examples[0].samples[:900]})
    )
    assert sum(check.value_count for check in checks) >= 9


@pytest.mark.slow
def test_netlist_events_match_golden_model(tmp_path):
    audio = write_audio(tmp_path / "a.wav", TEST_SET.examples[0].samples)
    events = recognise(train_word_model("gd"), audio)
    assert len(events) == 1
    assert recognise(train_word_model("gd"), audio, on="netlist") == events


@pytest.mark.parametrize("options", [{}, {"features": "mfcc"}, {"method": "gd"}], ids=str)
@pytest.mark.slow
def test_spectra_are_classified_at_any_gain(options):
    model = train(make_peak_spectra(0), **{"method": "vq", "effort": 0.1} | options)
    result = evaluate(model, make_peak_spectra(1))
    assert (result.accuracy, result.misses) == (1, 0)


@pytest.mark.slow
def test_frame_level_model_classifies_audio():
    dataset = create_dataset(
        [example for example in generate_chirp_dataset(6).examples if example.label != "down"]
    )
    model = train(dataset, "vq", frames=True, codewords=4, effort=0.1)
    assert model.events.span == 0
    assert evaluate(model, TEST_SET).accuracy == 1


def test_training_is_deterministic_per_seed():
    first, repeated, other = (
        train(make_peak_spectra(0), "vq", effort=0.05, seed=seed) for seed in (1, 1, 2)
    )
    assert first == repeated != other


@pytest.mark.slow
def test_codebooks_shrink_to_byte_budget():
    data = make_peak_spectra(0, count=200)
    assert count_model_bytes(train(data, "vq", effort=0.05)) > 500
    assert count_model_bytes(train(data, "vq", effort=0.05, max_bytes=500)) <= 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "vq", "codewords": 64}, "size 64 exceeds.*lower --codewords"),
        ({"method": "vq", "max_bytes": 50}, "too large"),
        ({"method": "vq", "parts": 2}, "--parts is for words"),
        ({"method": "gd", "sample_rate": 8000}, "no sample rate"),
        ({"method": "vq", "median": 3}, "mel bands of audio"),
    ],
)
def test_options_incompatible_with_data_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        train(make_peak_spectra(0), effort=0.05, **options)


def test_vq_rejects_single_class():
    single_class = replace(make_peak_spectra(0).subset(range(0, 120, 3)), classes=("at 8",))
    with pytest.raises(InputError, match="one class only"):
        train(single_class, "vq")


def test_score_formulas_approximate_exact_distances():
    rng, source = np.random.default_rng(0), Vector(6, -100, 100, 1)
    points, codewords = rng.integers(-60, 60, (300, 6)), rng.uniform(-60, 60, (8, 6))
    differences, x = points[:, None] - codewords, {"x": [f"s[{i}]" for i in range(6)]}

    nearest = evaluate_formulas(
        source, x, format_euclidean_scores(codewords, source), [points]
    ).argmax(axis=1)
    distances = np.linalg.norm(differences, axis=2)
    assert (distances[np.arange(300), nearest] - distances.min(axis=1)).max() < 8

    define, half_distances = define_city_block_distances(codewords, source)
    errors = 2 * evaluate_formulas(source, x | define, half_distances, [points]) - np.abs(
        differences
    ).sum(axis=2)
    assert np.abs(errors).max() <= 6 * 4 + 1


@pytest.mark.parametrize("seed", range(5))
def test_viterbi_matches_exhaustive_search(seed):
    scores, path = np.random.default_rng(seed).normal(size=(6, 4)), np.zeros(6, np.intp)
    paths = [w for w in product(range(4), repeat=6) if sorted(w) == list(w) and {1, 2} <= set(w)]
    best = max(paths, key=lambda candidate: scores[range(6), candidate].sum())
    assert find_best_path(scores, np.arange(4), path) == pytest.approx(scores[range(6), best].sum())
    assert tuple(path) == best
