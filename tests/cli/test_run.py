import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest
import soundfile

from kshw.data.dataset import load_dataset
from kshw.flow.run import classify_frames, recognise
from kshw.model import load_model


@pytest.fixture
def kshw(kshw):
    time = np.arange(8000) / 16_000
    aa, iy = np.sin(2 * np.pi * 1000 * time), np.sin(2 * np.pi * np.outer(time, [300, 2800]))
    soundfile.write("tones.wav", np.concatenate([aa, iy.mean(axis=1)]) / 2, 16_000)
    return kshw


def parse_records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_events_match_the_python_api(kshw):
    status, out, _ = kshw("run", "vowel", "tones.wav", "--json")
    first, second = parse_records(out)
    assert (status, list(first)) == (0, ["file", "start", "end", "label", "score"])
    assert (first["label"], second["label"]) == ("aa", "iy")
    assert first["end"] == second["start"] == pytest.approx(0.5, abs=0.02)
    assert [event.score for event in recognise(load_model("vowel"), "tones.wav")] == [
        first["score"],
        second["score"],
    ]


def test_frames_are_complete_and_indexed(kshw):
    frames = parse_records(kshw("run", "vowel", "tones.wav", "--frames", "--json")[1])
    assert [frame["frame"] for frame in frames] == list(range((16_000 - 256) // 128 + 1))
    assert frames[0]["score"] < 0 < frames[-1]["score"]
    assert frames[9]["score"] == classify_frames(load_model("vowel"), "tones.wav")[9].score


def test_flush_emits_a_pending_event(kshw, tmp_path):
    late = 'format = 1\n[frontend]\n[classifier]\nkind = "A"\nthreshold = 0\nclasses = ["late"]\n'
    (tmp_path / "m.toml").write_text(late + 'f = "-delay(100, max(hz(900, 1100)))"')
    (event,) = parse_records(kshw("run", "m.toml", "tones.wav", "--json")[1])
    assert (event["start"], event["end"]) == pytest.approx((1.6, 2.1), abs=0.03)


def test_vector_model_reads_a_feature_table(kshw, tmp_path):
    (tmp_path / "m.toml").write_text(
        "format = 1\ninput = {size = 2, low = 0, high = 9, step = 1}\n"
        'classifier = {kind = "Z", f = "s[0] - s[1]", classes = ["[b]", "é"]}',
        "utf-8",
    )
    (tmp_path / "x.csv").write_text("x1,x2,label\n3,5,a\n4,4,a\n8,1,b\n")
    lines = kshw("run", "m.toml", "x.csv", "--frames")[1].splitlines()
    assert lines == ["x.csv\t0\t[b]\t-2.000", "x.csv\t1\t-\t0.000", "x.csv\t2\té\t7.000"]


@pytest.mark.parametrize(
    ("label_format", "name"), [("textgrid", "tones.TextGrid"), ("audacity", "tones.txt")]
)
def test_label_files_round_trip_and_are_never_replaced(kshw, tmp_path, label_format, name):
    names = ['say "a"', "כן <b>"]
    replace(vowel := load_model("vowel"), classifier=replace(vowel.classifier, classes=names)).save(
        "m"
    )
    events = parse_records(
        kshw("run", "m", "tones.wav", "--labels", label_format, "--out", ".", "--json")[1]
    )
    examples = load_dataset(tmp_path).examples
    assert [example.label for example in examples] == names
    assert [example.end / 16_000 for example in examples] == pytest.approx(
        [e["end"] for e in events]
    )

    before = (tmp_path / name).read_bytes()
    for other_format in ("textgrid", "audacity"):
        assert kshw("run", "vowel", "tones.wav", "--labels", other_format, "--out", ".")[:2] == (
            2,
            "",
        )
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_audio_on_standard_input(kshw, tmp_path, name):
    expected = kshw("run", "vowel", "tones.wav")[1].replace("tones.wav", name)
    command = [sys.executable, "-m", "kshw", "run", "vowel", name]
    actual = subprocess.check_output(command, input=(tmp_path / "tones.wav").read_bytes())
    assert actual.decode() == expected != ""


def test_inspect(kshw):
    status, out, _ = kshw("inspect", "vowel")
    assert status == 0
    assert "250..438 Hz, 750..1375 Hz, 2250..3688 Hz" in out
    assert "quantile(0.75, 250..438 Hz)" in out
    fields = json.loads(kshw("inspect", "vowel", "--json")[1])
    assert (fields["volume_invariant"], fields["gates"], fields["depth"]) == (True, 5, 3)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["run", "vowel", "tones.wav", "missing.wav"], "missing.wav"),
        (["run", "vowel", "tones.wav", "junk.wav"], "junk.wav"),
        (["run", "nothing", "tones.wav"], "no such bundled model"),
        (["run", "tones.wav", "tones.wav"], "TOML"),
        (["inspect", "vowel", "--board", "nothing"], "no such board"),
        (["run", "vowel", "tones.wav", "--on", "nothing"], "nothing"),
        (["run", "vowel"], "AUDIO"),
        (["run", "vowel", "-", "--labels", "audacity", "--out", "."], "not on a pipe"),
    ],
)
def test_invalid_input_prints_one_error_line_and_no_output(kshw, tmp_path, args, cause):
    (tmp_path / "junk.wav").write_text("not audio")
    status, out, err = kshw(*args)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "absent"),
    [
        (["--help"], {"av", "amaranth", "numba", "scipy", "sklearn"}),
        (["inspect", "vowel"], {"av", "amaranth", "numba", "scipy", "sklearn"}),
        (["run", "vowel", "tones.wav"], {"amaranth", "sklearn"}),
    ],
)
def test_heavy_libraries_load_only_where_needed(kshw, args, absent):
    command = [sys.executable, "-X", "importtime", "-m", "kshw", *args]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert not absent & loaded


def test_version_matches_package_metadata(kshw):
    assert kshw("--version") == (0, f"kshw {metadata.version('kshw')}\n", "")


@pytest.mark.slow
def test_unencodable_class_name_is_escaped(kshw):
    vowel = load_model("vowel")
    replace(vowel, classifier=replace(vowel.classifier, classes=["é", "כן"])).save("m")
    command = [sys.executable, "-m", "kshw", "inspect", "m"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"\xe9 if f < 0" in output
