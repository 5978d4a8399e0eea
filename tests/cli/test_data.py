import numpy as np
import pytest

from kshw.data.dataset import load_dataset
from kshw.report.dataset import format_class_counts
from tests.data.readers.layouts import make_tree
from tests.data.synthetic import generate_silence, generate_tone, write_audio


def test_show_reports_skipped_silent_and_clipped_files(kshw, tmp_path):
    make_tree(tmp_path, "data/no/a data/yes/a", {"data/yes/notes\x1b.md": ""})
    write_audio(tmp_path / "data/no/silent.wav", generate_silence(1))
    write_audio(
        tmp_path / "data/yes/loud.wav", (np.sign(generate_tone(100, 1)) * 32767).astype(np.int16)
    )
    status, output, _ = kshw("data", "show", "data")
    assert status == 0
    assert "Skipped data/yes/notes\\x1b.md: not audio" in output
    assert "silent.wav: silent" in output
    assert "loud.wav: clipped" in output


def test_class_counts_include_rejected_and_skipped_audio(tmp_path):
    make_tree(tmp_path, "a b _hum/c", {"a.txt": "0\t0.5\tyes\n0.5\t1\tyes", "b.txt": ""})
    assert format_class_counts(load_dataset(tmp_path)).splitlines() == [
        "Classes: yes (2)",
        "Rejected: _hum (1)",
        "Skipped audio files: 1; `kshw data show` lists them",
    ]


@pytest.mark.parametrize("command", ["data show", "train -o m.toml", "compare"])
def test_commands_pass_the_reader_options(kshw, tmp_path, command):
    make_tree(tmp_path, "x/a y/b", {"t.csv": "file,bird\na.wav,wren\n"})
    for options, message in [
        ("--column label=kind", "label=kind matches no column"),
        ("--column label", "must be ROLE=NAME"),
        ("--column label=a --column label=b", "twice"),
        ("--audio-dir y", "there is no file y"),
        ("--label-depth 1", "needs a directory"),
    ]:
        status, _, error = kshw(*command.split(), "t.csv", *options.split())
        assert (status, message in error) == (2, True)
