"""Front-end presets: the integer layers against the float reference, and that against an oracle."""

from dataclasses import replace

import numpy as np
import pytest
from pymicro_features import MicroFrontend
from scipy.fft import dct
from scipy.signal import lfilter

from kshw.compiler.processor.compiler import compile_program
from kshw.errors import InputError
from kshw.golden.evaluator import Evaluator
from kshw.golden.frontend import spectrogram
from kshw.importers.feature_spec import FeatureSpec, compute_features
from kshw.importers.frontend_layers import FRAME_FEATURES, build_feature_layers
from kshw.importers.frontend_presets import PRESETS, load_feature_spec
from kshw.tensor.graph import TensorGraph, get_elements
from kshw.tensor.passes.scalarize import LayeredGraph
from tests.interpreter import run_program

SAMPLE_COUNT = 16_000


def generate_bursts(peak, seed=0):
    """Low-pass noise whose level swings over 30 dB three times a second."""
    noise = lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(size=SAMPLE_COUNT))
    signal = noise * 10 ** (0.75 * np.sin(np.linspace(0, 6 * np.pi, SAMPLE_COUNT)))
    return np.rint(signal * peak / np.abs(signal).max()).astype(np.int16)


def lower_layers(spec, layers):
    graph = TensorGraph(spec.frontend, layers, {})
    return LayeredGraph(graph, get_elements(graph.scope, list(layers)[-1]))


def compute_errors(spec, scale, zero_point, samples):
    """Return the integer features minus the reference's, in int8 steps, as [frames, features]."""
    margin = (spec.fft_size - len(spec.compute_window())) // 2
    frames = spectrogram(spec.frontend, np.pad(samples, margin))
    layers = build_feature_layers(spec, scale, zero_point, len(frames), len(frames))
    actual = Evaluator(lower_layers(spec, layers)).push(frames).reshape(len(frames), -1)
    expected = (compute_features(spec, samples) / scale + zero_point).clip(-128, 127)
    assert expected.std() > 5
    return actual - expected


@pytest.mark.parametrize("peak", [1000, 30_000])
@pytest.mark.parametrize(
    ("spec", "scale", "zero_point", "max_mean_error"),
    [
        (PRESETS["micro"], 0.102, -128, 1),
        (PRESETS["micro-speech"], 0.102, -128, 1),
        (PRESETS["mlperf-streaming"], 0.0037, -128, 1.5),
        (FeatureSpec(window_size=400, low_hz=100, band_count=24, bias=2), 0.1, 10, 0.5),
        (FeatureSpec(low_hz=100, coefficient_count=13, dct="orthonormal", gain=2), 1, 40, 0.5),
    ],
)
def test_layers_approximate_reference(spec, scale, zero_point, max_mean_error, peak):
    errors = compute_errors(spec, scale, zero_point, generate_bursts(peak))
    assert np.abs(errors).mean() < max_mean_error


@pytest.mark.parametrize("peak", [1000, 30_000])
def test_running_peak_replaces_clip_normalization(peak):
    spec, samples = PRESETS["mlperf-kws"], generate_bursts(peak)
    bands = compute_features(replace(spec, coefficient_count=0), samples)
    spec = replace(spec, peak_ratio=float(np.exp(-bands.max())))
    assert np.abs(compute_errors(spec, 0.58, 83, samples)).mean(axis=0).max() < 0.75


def test_micro_reference_matches_tflite_micro():
    samples, oracle = generate_bursts(8000), MicroFrontend()
    outputs = (oracle.process_samples(block.tobytes()) for block in samples.reshape(-1, 160))
    expected = np.array([output.features for output in outputs if output.features])
    assert np.abs(compute_features(PRESETS["micro"], samples) - expected).mean() < 0.15


def test_orthonormal_dct_matches_scipy():
    spec, samples = FeatureSpec(dct="orthonormal"), generate_bursts(8000)
    expected = dct(compute_features(spec, samples), norm="ortho")[:, :13]
    actual = compute_features(replace(spec, coefficient_count=13), samples)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("name", ["micro", "mlperf-kws", "mlperf-streaming"])
def test_preset_program_matches_reference(name):
    spec = PRESETS[name]
    layers = build_feature_layers(spec, 0.004 if name == "mlperf-streaming" else 0.1, -128, 3, 3)
    frame_layers = list(layers.items())[: list(layers).index(FRAME_FEATURES) + 1]
    graph = lower_layers(spec, dict(frame_layers))
    frames = spectrogram(spec.frontend, generate_bursts(30_000))[::7][:5]
    program = compile_program(graph)
    actual = list(run_program(program, frames.ravel().tolist()))
    assert actual == Evaluator(graph).push(frames).ravel().tolist()
    assert program.config.word_bits <= 16
    assert len(program.config.table) <= 2048


def test_file_overrides_preset(tmp_path):
    path = tmp_path / "frontend.toml"
    path.write_text('preset = "micro"\nhop = 320\n', "utf-8-sig")
    assert load_feature_spec(str(path)) == load_feature_spec("micro-speech")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no such file, and no such preset"),
        ("hop = ", "not a valid TOML file"),
        ("bands = 40", "unknown key 'bands'"),
        ('preset = "macro"', "preset must be one of"),
        ("window_size = 481", "window_size must be even"),
        ('window = "kaiser"', "window must be hann or hamming"),
        ("high_hz = 9000", r"high_hz must be in \[1, 8000\]"),
        ("gain = nan", "gain must be in"),
        ("fft_size = 64\nhop = 64", "band 0 covers no bin"),
        ('preset = "micro"\ncoefficient_count = 10', 'compression "micro" requires'),
    ],
)
def test_invalid_description_is_rejected(tmp_path, text, message):
    path = tmp_path / "frontend.toml"
    if text:
        path.write_text(text)
    with pytest.raises(InputError, match=f"frontend.toml: {message}"):
        load_feature_spec(str(path))
