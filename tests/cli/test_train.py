import numpy as np
import pytest
import soundfile

from kshw.graph.frontend import FrontEnd
from kshw.model import Binary, Model, load_model
from kshw.report.training import LiveProgress
from tests.data.synthetic import RATE, generate_tone, write_audio

OLD_MODEL = Model(FrontEnd(RATE, 128, 64), Binary("Z", "s[32] - s[8]", ["old", "older"]))
QUICK_OPTIONS = "--frames", "--terms", "1", "--effort", "0.05"


@pytest.fixture
def kshw(kshw, tmp_path):
    """Runs a command beside two classes and an existing model; returns status and output."""
    for name, hz in [("low", 500), ("high", 2000)]:
        for index in range(3):
            write_audio(tmp_path / "data" / name / f"{index}.wav", generate_tone(hz + 10 * index))
    OLD_MODEL.save("m.toml")

    def run_command(*args):
        status, output, errors = kshw(*args)
        return status, " ".join((output + errors).split())

    return run_command


@pytest.mark.slow
def test_trained_formula_can_be_inspected_and_evaluated(kshw):
    status, output = kshw("train", "data", *QUICK_OPTIONS, "--about", "Two tones", "-o", "m.toml")
    assert status == 0
    assert output.startswith("Classes: high (3), low (3)")
    assert "Wrote m.toml: 2 classes" in output
    assert load_model("m.toml").about == "Two tones"
    assert " Hz" in kshw("inspect", "m.toml")[1]
    assert '"accuracy": 1.0' in kshw("eval", "m.toml", "data", "--json")[1]


@pytest.mark.slow
def test_ctrl_c_writes_the_best_model_so_far(kshw, monkeypatch):
    def raise_interrupt(self, stage, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(LiveProgress, "update", raise_interrupt)
    status, output = kshw("train", "data", "--frames", "--terms", "4", "-o", "m.toml")
    assert status == 130
    assert "Interrupted. Wrote m.toml" in output
    assert load_model("m.toml").classes == ("high", "low")


def add_empty_class(data):
    (data / "hum").mkdir()


def remove_second_class(data):
    (data / "low").rename(data.parent / "elsewhere")


def add_nan_clip(data):
    soundfile.write(data / "low" / "nan.wav", np.full(RATE, np.nan), RATE, "FLOAT")


def add_short_clip(data):
    write_audio(data / "low" / "short.wav", generate_tone(500, 0.005))


def add_out_of_range_label(data):
    data.rename(data.parent / "elsewhere")
    write_audio(data / "long.wav", generate_tone(500, 1))
    (data / "long.txt").write_text("0.1\t0.4\tlow\n0.8\t1.5\thigh\n")


@pytest.mark.parametrize(
    ("corrupt_data", "file", "cause"),
    [
        (add_empty_class, "hum", "empty"),
        (remove_second_class, "data", "one class only"),
        (add_nan_clip, "nan.wav", "NaN"),
        (add_short_clip, "short.wav", "shorter than a frame"),
        (add_out_of_range_label, "long.txt", "outside"),
    ],
)
def test_invalid_data_is_reported_and_preserves_the_model(
    kshw, tmp_path, corrupt_data, file, cause
):
    corrupt_data(tmp_path / "data")
    status, output = kshw("train", "data", "-o", "m.toml")
    assert status == 2
    assert file in output
    assert cause in output
    assert load_model("m.toml").classes == ("old", "older")


@pytest.mark.slow
def test_failed_training_preserves_the_model(kshw):
    status, output = kshw("train", "data", *QUICK_OPTIONS, "--max-bytes", "4", "-o", "m.toml")
    assert (status, "too large" in output) == (2, True)
    assert load_model("m.toml").classes == ("old", "older")


@pytest.mark.slow
def test_noise_option_accepts_a_directory(kshw, tmp_path):
    noise = np.random.default_rng(0).normal(0, 2000, RATE).astype(np.int16)
    write_audio(tmp_path / "noise" / "fan.wav", noise)
    options = "--frames", "--terms", "4", "--effort", "0.1", "-o", "m.toml"
    assert kshw("train", "data", "--noise", "noise", *options)[0] == 0
    assert kshw("run", "m.toml", "noise/fan.wav", "--json") == (0, "")
    assert "no such file" in kshw("train", "data", "--noise", "missing.wav", *options)[1]


@pytest.mark.parametrize("text", ['[project]\nname = "x"\n', '[tool.ruff]\nformat = "text"\n'])
def test_foreign_toml_file_is_rejected_before_reading_data(kshw, tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    status, output = kshw("train", "missing", "-o", "pyproject.toml")
    assert (status, (tmp_path / "pyproject.toml").read_text()) == (2, text)
    assert "is not a kshw model" in output


@pytest.mark.slow
def test_holdout_option_selects_whether_the_model_is_tested(kshw, tmp_path):
    values = np.random.default_rng(0).normal(size=(400, 8))
    values[::2, 0] += 20
    rows = [f"{'ab'[i % 2]},{','.join(map(str, row))}" for i, row in enumerate(values)]
    header = ",".join(["label", *(f"x{index}" for index in range(8))])
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    command = "train", "t.csv", *QUICK_OPTIONS, "-o", "m.toml"
    assert "Test of the final model on 40 positive" in kshw(*command)[1]
    assert "Test of the final model on 40 positive" in kshw(*command, "--holdout")[1]
    status, output = kshw(*command, "--no-holdout")
    assert (status, "Test of" in output) == (0, False)
    assert "all data was used for training" in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "expected_status", "message"),
    [
        ("low high", 0, "Wrote m.toml"),
        ("low [<s>] high", 2, "<s> is recursive"),
        ("low loud", 2, "unknown label 'loud'"),
    ],
)
def test_grammar_option_requires_a_chip_decoder(kshw, tmp_path, rule, expected_status, message):
    (tmp_path / "g.jsgf").write_text(f"public <s> = {rule};")
    status, output = kshw("train", "data", *QUICK_OPTIONS, "--grammar", "g.jsgf", "-o", "m.toml")
    assert (status, message in output) == (expected_status, True)
    assert (load_model("m.toml").classes == OLD_MODEL.classes) == bool(status)
