import json

import numpy as np
import pytest

from kshw.data.audio import compute_rms
from kshw.data.dataset import load_dataset
from kshw.data.folds import build_speaker_folds
from kshw.errors import InputError
from kshw.evaluation.noise import NoiseConfig, add_test_noise
from kshw.learn import METHODS
from tests.data.synthetic import generate_chirp_dataset, generate_tone, write_audio

QUICK_OPTIONS = ("--effort", "0.05")


@pytest.fixture(autouse=True)
def feature_tables(tmp_path):
    """Four speakers and two classes. The last speaker has the labels swapped."""
    rng, lines = np.random.default_rng(0), ["label,speaker," + ",".join("abcdefgh")]
    for speaker, count in zip("wxyz", (40, 40, 40, 4), strict=True):
        for row in range(count):
            values = rng.normal(0, 0.2, 8) + 3 * np.eye(8)[2 + 3 * ((row + (speaker == "z")) % 2)]
            lines.append(",".join([("low", "high")[row % 2], speaker, *map(str, values)]))
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    (tmp_path / "anonymous.csv").write_text("label,a,b\nlow,1,2\nhigh,2,1\n")
    (tmp_path / "others.csv").write_text("label,a,b\nhot,1,2\ncold,2,1\n")


@pytest.mark.slow
def test_metrics_equal_those_of_eval_on_the_saved_model(kshw, tmp_path):
    for split, data in {
        "train": generate_chirp_dataset(6),
        "test": generate_chirp_dataset(3, seed=1),
    }.items():
        for number, example in enumerate(data.examples):
            write_audio(tmp_path / split / example.label / f"{number}.wav", example.samples)
    options = ("--methods", "vq", "--out", "models", "--snr", "-30", "--json", *QUICK_OPTIONS)
    status, out, _ = kshw("compare", "train", "test", *options)
    (row,) = json.loads(out)["methods"]
    eval_record = json.loads(kshw("eval", "models/vq.toml", "test", "--json")[1])
    keys = ("accuracy", "interval", "total", "model_bytes")
    assert (status, *(row[key] for key in keys)) == (0, *(eval_record[key] for key in keys))
    assert row["accuracy_in_noise"] < row["accuracy"] == 1
    assert min(row["logic_cells"], row["dsp"], row["cycles_per_frame"]) > 0
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_cross_validation_tests_every_example_once(kshw):
    status, out, _ = kshw("compare", "rows.csv", "--methods", "vq,gd", "--json", *QUICK_OPTIONS)
    record = json.loads(out)
    assert (status, record["folds"]) == (0, 4)
    assert [(row["correct"], row["total"]) for row in record["methods"]] == [(120, 124)] * 2


def test_folds_have_disjoint_train_and_test_speakers(tmp_path):
    folds = build_speaker_folds(load_dataset(tmp_path / "rows.csv"), 3)
    speakers = [[{each.speaker for each in part.examples} for part in fold] for fold in folds]
    assert all(trained == set("wxyz") - tested for trained, tested in speakers)
    assert sorted(name for _, tested in speakers for name in tested) == list("wxyz")


@pytest.mark.slow
def test_failed_method_is_reported_in_its_row(kshw, tmp_path, monkeypatch):
    def raise_training_error(dataset, settings):
        raise InputError("injected failure")

    monkeypatch.setattr(f"{METHODS['gd']}.train_models", raise_training_error)
    options = ("--methods", "gd,vq", "--plot", "a.svg")
    status, out, _ = kshw("compare", "rows.csv", "rows.csv", *options)
    rows = {line.split()[0]: line for line in reversed(out.splitlines()) if line.strip()}
    assert status == 0
    assert "failed" in rows["gd"]
    assert "injected failure" in rows["gd:"]
    assert "96.8% (60.1 to 99.8)" in rows["vq"]
    assert "model bytes" in (tmp_path / "a.svg").read_text("utf-8")


@pytest.mark.parametrize(
    "recordings", [(), [generate_tone(700, 0.1)]], ids=["synthetic", "recorded"]
)
def test_noise_is_added_at_the_snr(recordings):
    clean = generate_chirp_dataset(1)
    noisy = add_test_noise(clean, NoiseConfig(12, recordings), np.random.default_rng(0))
    for before, after in zip(clean.examples, noisy.examples, strict=True):
        ratio = compute_rms(before.samples) / compute_rms(after.samples - before.samples)
        assert 20 * np.log10(ratio) == pytest.approx(12, abs=0.05)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("compare rows.csv --methods vq,hmm", "got 'hmm'"),
        ("compare rows.csv --folds 5", "2 to 4 folds"),
        ("compare rows.csv rows.csv --folds 2", "omit TEST"),
        ("compare rows.csv --out models", "kshw train"),
        ("compare rows.csv --plot rows.csv", ".png"),
        ("compare rows.csv --snr 5", "precomputed features"),
        ("compare anonymous.csv", "--speaker-pattern"),
        ("compare anonymous.csv others.csv", "none of the classes"),
        ("compare rows.csv anonymous.csv", "2 values"),
        ("train rows.csv -o m.toml --sigma 2", "--sigma has no effect on the ks method"),
        ("train rows.csv -o m.toml --method gd --design lbg", "it is for vq"),
        ("train rows.csv -o m.toml --method vq --terms 3", "it is for ks"),
        ("train rows.csv -o m.toml --method vq --design best", "k-means, lbg, modified"),
        ("train rows.csv -o m.toml --method gd --sigma nan", "from 0.5 to 8"),
        ("train rows.csv -o m.toml --median 4", "3, 5, 7"),
    ],
)
def test_invalid_input_gives_one_line_and_writes_nothing(kshw, tmp_path, args, message):
    status, out, err = kshw(*args.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert {path.suffix for path in tmp_path.iterdir()} == {".csv"}


@pytest.mark.parametrize("name", ["comparison.png", "vq.toml"])
def test_foreign_output_file_is_rejected_before_reading_data(kshw, tmp_path, name):
    (tmp_path / name).write_text("x = 1")
    status, _, err = kshw("compare", "missing", "missing", "--methods", "vq", "--out", ".")
    assert (status, (tmp_path / name).read_text()) == (2, "x = 1")
    assert f"{name} exists and is not" in err
