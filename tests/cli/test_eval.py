import csv
import json

import pytest

from kshw.cli import main
from kshw.graph.frontend import FrontEnd
from kshw.model import Argmax, Binary, Model
from tests.data.synthetic import RATE, generate_tone, write_audio

NAMES = ["=low [red]", "שלום, <b>"]


@pytest.fixture
def kshw(tmp_path, monkeypatch, capsys):
    """Runs a command in a directory with a model and data. Returns its status and output."""
    monkeypatch.chdir(tmp_path)
    Model(FrontEnd(RATE, 128, 64), Binary("Z", "s[32] - s[8]", NAMES)).save("m.toml")
    for name, hz in [(NAMES[0], 500), (NAMES[1], 2000), ("_other", 2000)]:
        write_audio(tmp_path / "data" / name / "a.wav", generate_tone(hz))

    def run_command(*args):
        with pytest.raises(SystemExit) as stop:
            main(list(args))
        return stop.value.code, "".join(capsys.readouterr())

    return run_command


def test_json_and_scores(kshw, tmp_path):
    status, text = kshw("eval", "m.toml", "data", "--json", "--scores", "scores.csv")
    record = json.loads(text)
    assert (status, record["accuracy"], record["total"], record["false_triggers"]) == (0, 1, 2, 1)
    assert record["confusion"] == [[1, 0], [0, 1]]
    assert record["model_bytes"] > 0
    assert record["state_bytes"] > 0
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text("utf-8").splitlines()))
    assert [(row["label"], row["right"]) for row in rows] == [
        ("'" + NAMES[0], "1"),
        ("_other", ""),
        (NAMES[1], "1"),
    ]
    assert float(rows[0][f"score {NAMES[0]}"]) > 5


@pytest.mark.parametrize("command", [("eval", "m.toml", "data"), ("data", "show", "data")])
def test_class_names_stay_text(kshw, command):
    status, text = kshw(*command)
    assert status == 0
    assert all(name in text for name in NAMES)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("eval", "m.toml", "gone"), "gone: no such file"),
        (("eval", "m.toml", "data", "--scores", "m.toml"), "is not a scores file"),
        (("data", "show", "data", "--classes", f'"{NAMES[1]}", x'), "the class 'x' is empty"),
        (("data", "fetch", "nothing"), "got 'nothing'"),
    ],
)
def test_bad_input_is_one_line(kshw, args, message):
    status, text = kshw(*args)
    assert (status, text.count("\n")) == (2, 1)
    assert message in text


def test_json_has_event_metrics(kshw):
    record = json.loads(kshw("eval", "m.toml", "data", "--json")[1])
    assert (record["recall"], record["false_accepts"]) == (1, 1)
    assert record["negative_hours"] == pytest.approx(0.2 / 3600)
    assert record["false_accepts_per_hour"] == pytest.approx(18_000)


def test_one_class_model_has_no_accuracy(kshw, tmp_path):
    Model(FrontEnd(RATE, 128, 64), Argmax({NAMES[0]: "s[32] - s[8]"}, 6)).save("one.toml")
    record = json.loads(kshw("eval", "one.toml", "data", "--json")[1])
    text = kshw("eval", "one.toml", "data", "--scores", "scores.csv")[1]
    assert [record[key] for key in ("accuracy", "interval", "correct", "confusion")] == [None] * 4
    assert (record["recall"], record["false_accepts"]) == (0, 2)
    rows = csv.DictReader((tmp_path / "scores.csv").read_text("utf-8").splitlines())
    assert {row["chosen"] + row["right"] for row in rows} == {""}
    assert "0 of 1 detected" in text
    assert "accuracy" not in text


@pytest.mark.parametrize(
    "edit",
    [(b"\r\n", b",notes\r\n"), (b",,'=low [red],", b",,_noise,"), (b"\r\n", b"\r\nnote\r\n")],
)
def test_edited_scores_file_is_not_replaced(kshw, tmp_path, edit):
    command, path = ("eval", "m.toml", "data", "--scores", "s.csv"), tmp_path / "s.csv"
    assert [kshw(*command)[0] for _ in range(2)] == [0, 0]
    path.write_bytes(edited := path.read_bytes().replace(*edit))
    assert (kshw(*command)[0], path.read_bytes()) == (2, edited)


def test_subset_selects_the_rows_of_one_split(kshw, tmp_path):
    rows = [
        f'"data/{name}/a.wav","{name}",{s}'
        for name, s in zip(NAMES, ["train", "test"], strict=True)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,split", *rows]), "utf-8")
    assert kshw("eval", "m.toml", "t.csv")[0] == 2
    record = json.loads(kshw("eval", "m.toml", "t.csv", "--subset", "test", "--json")[1])
    assert record["confusion"] == [[0, 0], [0, 1]]
