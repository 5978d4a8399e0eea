"""The commands that use the golden model, on int8 networks."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile

from kshw import tensor
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Vector
from kshw.model.heads import Logits, build_classifier_model

SAMPLE_RATE = 16000
TONES = {"low": 1000, "high": 3000}
LOGITS = Logits("logits", 0.1, 0, "softmax")


def create_dense(name, weights, divisor_bits):
    bias = np.zeros(len(weights), int)
    return tensor.QuantizedConv(name, weights, bias, multiplier=[2**30], shift=[30 + divisor_bits])


@pytest.fixture
def tone_model(kshw):
    """Classifies 20 frames by the difference between the levels of two bands."""
    kernels = np.array([[1, -1], [-1, 1], [0, 0]])[:, None, None].repeat(20, axis=1)
    layers = {
        "bands": tensor.FilterBank("s", [(15, 18), (47, 50)]),
        "features": tensor.Requantize("bands", 4, -128, 127),
        "clip": tensor.Window("features", 20, 4),
        "logits": create_dense("clip", kernels, 4),
    }
    classes = [*TONES, "_silence"]
    source = FrontEnd(SAMPLE_RATE, 256, 160)
    build_classifier_model(source, layers, {}, LOGITS, classes, 0.95).save("tones.toml")
    for name, frequency in TONES.items():
        samples = np.random.default_rng(0).normal(0, 10, SAMPLE_RATE)
        samples[8000:11200] += 9000 * np.sin(2 * np.pi * frequency / SAMPLE_RATE * np.arange(3200))
        Path("data", name).mkdir(parents=True)
        wavfile.write(f"data/{name}/0.wav", SAMPLE_RATE, samples.astype(np.int16))
    return "tones.toml"


def test_inspect_lists_int8_layers(kshw, tone_model):
    report = json.loads(kshw("inspect", tone_model, "--json")[1])
    logits = report["layers"][-1]
    assert [logits[key] for key in ("shape", "period", "weights", "macs")] == [
        [1, 1, 3],
        4,
        120,
        120,
    ]
    assert report["support"][0] <= 15 and report["gates"] is None
    assert "MACs" in kshw("inspect", tone_model)[1]


@pytest.mark.slow
def test_run_reports_one_event_for_a_tone(kshw, tone_model):
    (event,) = map(json.loads, kshw("run", tone_model, "data/high/0.wav", "--json")[1].splitlines())
    assert event["label"] == "high"
    assert 0.5 < event["end"] < 0.75
    assert event["end"] - event["start"] == pytest.approx(0.2)


@pytest.mark.slow
def test_eval_and_report_score_audio(kshw, tone_model):
    result = json.loads(kshw("eval", tone_model, "data", "--json")[1])
    assert (result["accuracy"], result["recall"], result["false_accepts"]) == (1, 1, 0)
    assert kshw("report", tone_model, "data")[0] == 0
    assert "quantized_conv" in Path("report.html").read_text()


def test_audio_network_rejects_feature_table(kshw, tone_model):
    Path("rows.csv").write_text("1,2\n3,4\n")
    status, _, errors = kshw("run", tone_model, "rows.csv")
    assert status == 2 and "needs audio" in errors


@pytest.mark.slow
def test_commands_take_vectors(kshw):
    layers = {"logits": create_dense("s", np.eye(2, dtype=int)[:, None, None], 0)}
    source = Vector(2, -12.8, 12.7, 0.1)
    build_classifier_model(source, layers, {}, LOGITS, ["a", "b"]).save("model.toml")
    Path("rows.csv").write_text("x1,x2,label\n3,1,a\n-2,4,b\n5,5.2,b\n1,0,b\n")
    assert json.loads(kshw("eval", "model.toml", "rows.csv", "--json")[1])["accuracy"] == 0.75
    lines = kshw("run", "model.toml", "rows.csv", "--frames", "--json")[1].splitlines()
    assert [json.loads(line)["label"] for line in lines] == list("abba")
    assert kshw("report", "model.toml", "rows.csv")[0] == 0
