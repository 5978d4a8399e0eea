import json

import numpy as np
import pytest
import soundfile

from kshw.boards import load_board
from kshw.compiler.driver import compile_for_board
from kshw.data.dataset import load_dataset
from kshw.errors import InputError
from kshw.flow.designs import make_core_design, make_pipeline_design
from kshw.flow.live.loading import find_incompatibility
from kshw.flow.verification import Verification
from kshw.golden.chip import GoldenChip
from kshw.golden.results import iter_events
from kshw.graph.frontend import FrontEnd
from kshw.learn import train
from kshw.learn.array import inputs
from kshw.learn.budget import count_model_bytes
from kshw.learn.scoring import evaluate
from kshw.model import format_model, parse_model
from kshw.report.inspection import describe_model, format_model_summary

RATE = 8000
FREQUENCIES_HZ = {"low": 500, "middle": 1400, "high": 2800}


def make_tone_sequence(labels, rng):
    """0.1 s tones separated by 0.1 s pauses, in white noise."""
    time = np.arange(RATE // 10) / RATE
    tones = (np.sin(2 * np.pi * FREQUENCIES_HZ[k] * rng.uniform(0.95, 1.05) * time) for k in labels)
    audio = np.concatenate([segment for tone in tones for segment in (0 * time, tone)] + [0 * time])
    return (8000 * audio + rng.normal(0, 300, len(audio))).astype(np.int16)


@pytest.fixture(scope="module")
def tone_dataset(tmp_path_factory):
    path, labels = tmp_path_factory.mktemp("songs") / "song.wav", list(FREQUENCIES_HZ) * 8
    soundfile.write(path, make_tone_sequence(labels, np.random.default_rng(0)), RATE)
    annotations = (f"{0.2 * k + 0.1}\t{0.2 * k + 0.2}\t{name}\n" for k, name in enumerate(labels))
    path.with_suffix(".txt").write_text("".join(annotations))
    return load_dataset(path)


@pytest.fixture(scope="module")
def tone_model(tone_dataset):
    return train(tone_dataset, "array")


def make_table_dataset(path, centres, seed=0, noise=0.3, count=40):
    rng = np.random.default_rng(seed)
    lines = ["label," + ",".join(f"s[{k}]" for k in range(len(centres["a"])))]
    for label, centre in list(centres.items()) * count:
        lines.append(",".join([label, *map(str, rng.normal(centre, noise))]))
    path.write_text("\n".join(lines))
    return load_dataset(path)


CLASS_MEANS = {"a": [3, 0, 0, 0], "b": [0, 3, 0, 0], "c": [0, 0, 3, 0], "_other": [0, 0, 0, 3]}


@pytest.mark.slow
def test_array_labels_tones_and_rejects_pauses_and_silence(tone_model):
    expected = ["high", "low", "low", "middle", "high", "middle"]
    audio = np.append(
        make_tone_sequence(expected, np.random.default_rng(1)) // 4, np.zeros(RATE, np.int16)
    )
    steps = GoldenChip(tone_model).push(audio)
    detected = [
        event for event in iter_events(tone_model, [steps]) if event.end - event.start > 0.03
    ]
    assert [event.label for event in detected] == expected
    assert [event.start for event in detected] == pytest.approx(0.1 + 0.2 * np.arange(6), abs=0.02)
    assert (steps.labels[-100:] == -1).all()


@pytest.mark.slow
def test_array_classifies_spectra_and_rejects_negatives(tmp_path):
    train_set = make_table_dataset(tmp_path / "train.csv", CLASS_MEANS)
    model = train(train_set, "array", seed=3)
    result = evaluate(
        parse_model(format_model(model)),
        make_table_dataset(tmp_path / "test.csv", CLASS_MEANS, seed=1),
    )
    assert (result.accuracy, result.misses, result.false_triggers) == (1, 0, 0)
    assert model == train(train_set, "array", seed=3) != train(train_set, "array", seed=4)


def test_volume_only_classes_require_absolute(tmp_path):
    data = make_table_dataset(tmp_path / "data.csv", {"a": [0, 0], "b": [2, 2]}, noise=0, count=1)
    with pytest.raises(InputError, match="try --absolute"):
        train(data, "array")
    assert evaluate(train(data, "array", invariant=False), data).accuracy == 1


@pytest.mark.slow
def test_array_meets_byte_budget(tone_dataset, tone_model):
    budget = count_model_bytes(tone_model) - 300
    assert (
        budget - 200 < count_model_bytes(train(tone_dataset, "array", max_bytes=budget)) <= budget
    )
    with pytest.raises(InputError, match="too large"):
        train(tone_dataset, "array", max_bytes=100)


@pytest.mark.slow
def test_unsupported_uses_are_rejected(tone_dataset, tone_model, tmp_path):
    with pytest.raises(InputError, match="labels frames, not words"):
        train(tone_dataset, "array", frames=False)
    with pytest.raises(InputError, match="--pipeline does not support an array"):
        make_pipeline_design(train(make_table_dataset(tmp_path / "data.csv", CLASS_MEANS), "array"))
    assert "cannot be loaded" in find_incompatibility(tone_model, descriptor=None)


@pytest.mark.slow
def test_chip_estimate_includes_array_and_is_not_loadable(tone_model):
    board = load_board("icebreaker")
    description = json.loads(json.dumps(describe_model(tone_model, board)))
    assert description["volume_invariant"]
    assert description["chip"]["block_ram"] > description["array"]["cost"]["block_ram"] > 0
    assert "64 rows of 32 cells, adapting" in format_model_summary(tone_model, board)
    assert compile_for_board(tone_model, board, arch="folded").core.processor_config is None
    assert make_core_design(tone_model, "folded", control=True).top.processor_config is None


@pytest.mark.slow
def test_verification_covers_array_and_core(tmp_path):
    model = train(make_table_dataset(tmp_path / "data.csv", CLASS_MEANS, count=20), "array")
    assert [result.unit_name for result in Verification(model)] == ["array", "core"]


@pytest.mark.slow
def test_accuracy_on_real_phonemes(real_data):
    model = train(real_data / "phoneme" / "train.csv.gz", "array")
    assert evaluate(model, load_dataset(real_data / "phoneme" / "test.csv.gz")).accuracy >= 0.88


@pytest.mark.parametrize("block_size", [7, 1000, 20_000])
def test_collect_steps_decimates_only_large_groups(block_size):
    groups = np.random.default_rng(0).choice([-1, 0, 1], 20_000, p=[0.8, 0.195, 0.005])
    values = np.arange(len(groups))[:, None]
    starts = range(0, len(groups), block_size)
    blocks = [(values[i : i + block_size], groups[i : i + block_size]) for i in starts]
    sample, sample_groups = inputs.collect_steps(blocks, max_steps=1000)
    assert 500 < len(sample) <= 1000
    assert np.array_equal(sample[sample_groups == 1], values[groups == 1])
    for group in (-1, 0):
        actual, candidates = sample[sample_groups == group], values[groups == group]
        assert any(np.array_equal(actual, candidates[:: 1 << shift]) for shift in range(1, 8))


def test_frames_and_groups_are_independent_of_block_size(tone_dataset, monkeypatch):
    frontend = FrontEnd(RATE, 256, 80)
    [(expected_frames, expected_groups)] = inputs.iter_labelled_frames(tone_dataset, frontend)
    monkeypatch.setattr(inputs, "BLOCK_FRAMES", 100)
    frames, groups = zip(*inputs.iter_labelled_frames(tone_dataset, frontend), strict=True)
    assert max(map(len, frames)) == 100
    assert np.array_equal(np.concatenate(groups), expected_groups)
    assert np.array_equal(np.concatenate(frames), expected_frames)
