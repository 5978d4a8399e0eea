import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from kshw.errors import InputError
from kshw.golden.chip import GoldenChip
from kshw.golden.network import NetworkEvaluator
from kshw.importers.feature_spec import compute_features
from kshw.importers.frontend_presets import PRESETS, load_feature_spec
from kshw.importers.pipeline import import_model
from kshw.model import load_model
from tests.importers.onnx_files import OnnxBuilder, run_onnx, write_table
from tests.importers.tflite_files import TfliteBuilder, compute_reference_logits

MANIFEST = {
    "type": "micro",
    "wake_word": "Hey Lamp",
    "model": "lamp.tflite",
    "version": 2,
    "micro": {"probability_cutoff": 0.8, "sliding_window_size": 4, "feature_step_size": 20},
}


@pytest.fixture
def manifest_path(tmp_path):
    builder = TfliteBuilder([1, 3, 1, 40])
    data = builder.add_convolution(builder.add_history(0, 2), size=(5, 1))
    output = builder.add_sigmoid(builder.add_dense(builder.add_history(data, 3), 1))
    builder.save(tmp_path / "lamp.tflite", output)
    (path := tmp_path / "lamp.json").write_text(json.dumps(MANIFEST))
    return path


@pytest.fixture
def clip_path(tmp_path):
    builder = TfliteBuilder([1, 20, 1, 40])
    data = builder.add_convolution(builder.add_convolution(0, size=(3, 1)), size=(4, 1))
    return builder.save(tmp_path / "clip.tflite", builder.add_dense(data, 3))


@pytest.fixture
def float_path(tmp_path):
    builder = OnnxBuilder([40, 6])
    builder.add_dense(builder.add_operator("Relu", builder.add_convolution("x", 4, 40, 3)), 16, 2)
    return builder.save(tmp_path / "float.onnx")


def test_manifest_sets_class_cutoff_window_and_step(kshw, manifest_path, tmp_path):
    status, output, _ = kshw("import", manifest_path, "-o", "model.toml")
    model = load_model(tmp_path / "model.toml")
    assert (status, model.classes) == (0, ("hey lamp",))
    assert "16.7 inferences a second" in output
    assert model.thresholds_lsb == (int(0.8 * 255) * 4,)
    assert model.source == replace(PRESETS["micro"], hop=320).frontend


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifest_encoding_does_not_change_the_model(encoding, manifest_path):
    expected = import_model(manifest_path).model
    manifest_path.write_text(json.dumps(MANIFEST, indent=1), encoding, newline="\r\n")
    assert import_model(manifest_path).model == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 1}, "version must be 2, got 1"),
        ({"type": "other"}, "not a microWakeWord manifest"),
        ({"model": "absent.tflite"}, "model must name a file beside the manifest"),
        ({"wake_word": " "}, "wake_word must be a non-empty string"),
        ({"micro": MANIFEST["micro"] | {"probability_cutoff": 90}}, "probability_cutoff must be"),
        ({"micro": MANIFEST["micro"] | {"sliding_window_size": 2.5}}, "must be an integer"),
    ],
)
def test_invalid_manifest_names_the_key(changes, message, manifest_path):
    manifest_path.write_text(json.dumps(MANIFEST | changes))
    with pytest.raises(InputError, match=message):
        import_model(manifest_path)


@pytest.mark.slow
def test_vector_model_takes_real_values(kshw, clip_path, tmp_path):
    assert kshw("import", clip_path, "-o", "model.toml", "--classes", "a,b,c")[0] == 0
    model = load_model(tmp_path / "model.toml")
    inputs = np.random.default_rng(0).integers(-128, 128, (20, 800))
    vectors = model.source.low + (inputs + 128) * model.source.step
    margins = GoldenChip(model).push_frames(model.source.quantise(vectors)).margins
    expected = compute_reference_logits(clip_path, inputs).astype(int)
    np.testing.assert_array_equal(np.diff(margins), np.diff(expected))


def test_inference_at_every_frame_computes_each_row_once(clip_path):
    model = import_model(clip_path, frontend="micro", inference_rate=100).model
    network = model.tensor_graph.network
    assert network.shapes["conv_1"][0] == network.shapes["conv_2"][0] == 1
    frames = np.random.default_rng(0).integers(-128, 128, (40, 40))
    expected = compute_reference_logits(clip_path, [frames[k : k + 20] for k in range(21)])
    np.testing.assert_array_equal(NetworkEvaluator(network).push(frames)[19:, 0, 0], expected)


@pytest.mark.slow
def test_calibration_on_audio_reports_the_loss(kshw, float_path, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(8):
        path = tmp_path / "data" / "ab"[index % 2] / f"{index}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        samples = rng.normal(0, 300 * (index + 1), 1280).astype(np.int16)
        soundfile.write(path, samples, 16_000)
    options = "--frontend", "micro", "--classes", "a,b", "--calibration", "data"
    status, output, _ = kshw("import", float_path, "-o", "model.toml", *options)
    assert status == 0
    assert "Quantised on 8 examples" in output
    assert "Accuracy on 8 of them" in output
    layers = tomllib.loads((tmp_path / "model.toml").read_text())["layers"]
    assert layers["frontend_features"]["values"][-1] == 127


@pytest.mark.slow
def test_scaler_is_applied_inside_the_dct(tmp_path):
    (frontend := tmp_path / "mfcc.toml").write_text("coefficient_count = 6\nhop = 512\n")
    spec, rng = load_feature_spec(str(frontend)), np.random.default_rng(0)
    clips = (rng.normal(size=(30, 1024)) * rng.uniform(30, 5000, (30, 1))).astype(np.int16)
    features = np.array([compute_features(spec, clip) for clip in clips])
    mean, deviation = features.mean(axis=(0, 1)), features.std(axis=(0, 1))
    builder = OnnxBuilder([2, 6])
    builder.add_dense(
        builder.add_operator("Div", builder.add_operator("Sub", "x", mean), deviation), 12
    )
    path = builder.save(tmp_path / "model.onnx")
    table = write_table(tmp_path / "data.csv", features.reshape(30, -1), ["0"] * 30)
    model, report = import_model(path, frontend=str(frontend), calibration=table)
    assert report.signal_to_noise_db > 35
    margins = GoldenChip(model).push(clips.ravel()).margins
    actual, expected = (np.diff(each).ravel() for each in (margins, run_onnx(path, features)))
    assert np.corrcoef(actual, expected)[0, 1] > 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["float.onnx"], "float.onnx: it is in floating point; quantise it with --calibration"),
        (["clip.tflite", "--calibration", "."], "it is already quantised"),
        (["clip.tflite", "--classes", "a,b"], "it has 3 outputs, but 2 class names"),
        (["clip.tflite", "--frontend", "mlperf-kws"], "does not fit the front end's 10 features"),
        (["clip.tflite", "--frontend", "micro", "--inference-rate", "0"], "must be in [5, 100] Hz"),
        (["clip.tflite", "--inference-rate", "5"], "requires --frontend"),
        (["lamp.json", "--inference-rate", "5"], "a streaming network fixes its own rate"),
        (["absent.tflite"], "absent.tflite"),
        (["model.h5"], "its extension must be .tflite, .onnx or .json"),
    ],
)
def test_invalid_arguments_give_a_one_line_error(
    arguments, message, kshw, manifest_path, clip_path, float_path
):
    status, _, errors = kshw("import", *arguments, "-o", "model.toml")
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors
    assert not clip_path.with_name("model.toml").exists()


def test_output_never_replaces_another_kind_of_file(kshw, manifest_path):
    status, _, errors = kshw("import", manifest_path, "-o", manifest_path)
    assert status == 2
    assert "is not a kshw model" in errors
    assert json.loads(manifest_path.read_text()) == MANIFEST


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["lamp.tflite", "float.onnx"])
def test_damaged_file_is_imported_or_raises_input_error(name, manifest_path, float_path):
    path, rng = manifest_path.with_name(name), np.random.default_rng(0)
    original, error_count = np.fromfile(path, np.uint8), 0
    for trial in range(150):
        content = original[: rng.integers(len(original)) if trial % 5 == 0 else None].copy()
        content[rng.integers(len(content), size=4)] = rng.integers(256, size=4)
        content.tofile(path)
        try:
            import_model(path)
        except InputError as error:
            error_count += "floating point" not in str(error)
    assert error_count >= 30


def test_streaming_network_rejects_peak_normalization(manifest_path, tmp_path):
    path = tmp_path / "frontend.toml"
    path.write_text("peak_ratio = 0.016")
    with pytest.raises(InputError, match="peak_ratio must be 0"):
        import_model(manifest_path, frontend=str(path))
