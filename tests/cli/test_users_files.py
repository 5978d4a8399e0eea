"""Commands never silently overwrite, skip or misread the user's files."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from kshw.flow.run import recognise
from kshw.graph.frontend import FrontEnd
from kshw.learn import train
from kshw.model import Binary, Model
from tests.data.synthetic import RATE, generate_tone, write_audio

MODEL = Model(FrontEnd(RATE, 128, 64), Binary("Z", "s[32] - s[8]", ["low", "high"]))


@pytest.fixture
def kshw(kshw, tmp_path):
    MODEL.save("m.toml")
    write_audio(tmp_path / "data/low/a.wav", generate_tone(500))
    write_audio(tmp_path / "data/high/a.wav", generate_tone(2000))
    return kshw


@pytest.mark.parametrize(
    ("args", "name"),
    [
        (["train", "data", "-o"], "data/low/a.wav"),
        (["eval", "m.toml", "data", "--scores"], "mine.csv"),
        (["report", "m.toml", "data", "--out"], "mine.html"),
    ],
)
def test_output_does_not_overwrite_a_foreign_file(kshw, tmp_path, args, name):
    (tmp_path / name).write_text("mine")
    status, _, error = kshw(*args, name)
    assert (status, (tmp_path / name).read_text()) == (2, "mine")
    assert "move it, or choose another" in error
    assert "m.toml is not a" in kshw(*args, f"m.toml/{name}")[2]


def test_scores_overwrite_scores_but_not_a_fifo(kshw):
    assert [kshw("eval", "m.toml", "data", "--scores", "s.csv")[0] for _ in range(2)] == [0, 0]
    os.mkfifo("pipe")
    assert "a device" in kshw("eval", "m.toml", "data", "--scores", "pipe")[2]


def test_labels_match_across_unicode_normalization_forms(kshw, tmp_path):
    name = "e\N{COMBINING ACUTE ACCENT}"
    (tmp_path / "data/low").rename(tmp_path / "data" / name)
    replace(MODEL, classifier=replace(MODEL.classifier, classes=[name, "high"])).save("m.toml")
    assert json.loads(kshw("eval", "m.toml", "data", "--json")[1])["total"] == 2


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("path,label,start_time,end_time\ndata/low/a.wav,low,0,0.1", "looks like a time"),
        ("path,label,Start (s),End (s)\ndata/low/a.wav,low,0,0.1", "looks like a time"),
        ("path,transcript\ndata/low/a.wav,Low.\ndata/low/a.wav,low", "differs only in case"),
        ("s[0],s[1]\n1,2", "needs a column named label"),
    ],
)
def test_ambiguous_table_is_rejected(kshw, tmp_path, table, cause):
    (tmp_path / "d.csv").write_text(table)
    assert cause in kshw("data", "show", "d.csv")[2]


@pytest.mark.slow
def test_eval_with_grammar_accepts_connected_speech(kshw, tmp_path):
    write_audio(
        tmp_path / "both.wav", np.concatenate([generate_tone(500), generate_tone(2000)] * 4)
    )
    (tmp_path / "d.csv").write_text("path,transcript\nboth.wav," + "low high " * 4)
    (tmp_path / "g.jsgf").write_text("#JSGF V1.0;\ngrammar g;\npublic <a> = (low | high)+;")
    record = json.loads(kshw("eval", "m.toml", "d.csv", "--grammar", "g.jsgf", "--json")[1])
    assert (record["word_errors"], record["words"]) == (0, 8)


def test_audio_model_runs_on_unlabelled_spectra(kshw, tmp_path):
    rows = [[f"s[{k}]" for k in range(33)], *np.eye(33, dtype=int)[[8, 32]] * 20]
    (tmp_path / "s.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    lines = kshw("run", "m.toml", "s.csv", "--frames")[1].splitlines()
    assert lines == ["s.csv\t0\tlow\t-19.993", "s.csv\t1\thigh\t19.993"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems store names as Unicode")
def test_non_utf8_file_name_is_read(kshw, tmp_path):
    name = (tmp_path / "data/low/a.wav").rename(os.fsdecode(b"caf\xe9.wav"))
    assert [event.label for event in recognise(MODEL, name)] == ["low"]


@pytest.mark.slow
def test_broken_pipe_exits_with_status_0(kshw, tmp_path):
    write_audio(tmp_path / "long.wav", generate_tone(500, 100))
    command = [sys.executable, "-m", "kshw", "run", "m.toml", "long.wav", "--frames"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0


@pytest.mark.slow
def test_stationary_sound_gives_one_event(tmp_path):
    rng = np.random.default_rng(0)

    def generate_noise(tilt):
        noise = rng.normal(0, 1000, 3 * RATE)
        return (noise + tilt * np.roll(noise, 1)).astype(np.int16)

    for number in range(6):
        write_audio(tmp_path / f"data/lowpass/{number}.wav", generate_noise(0.15))
        write_audio(tmp_path / f"data/highpass/{number}.wav", generate_noise(-0.15))
    model = train(tmp_path / "data", effort=0.1, terms=6)
    events = recognise(model, write_audio(tmp_path / "new.wav", generate_noise(-0.15)))
    assert [event.label for event in events] == ["highpass"]
