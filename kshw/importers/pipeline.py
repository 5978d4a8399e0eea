"""From a TFLite file, an ONNX file or a microWakeWord manifest to a `Model`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kshw.data.dataset import load_dataset
from kshw.errors import InputError
from kshw.graph.vector import Source
from kshw.importers.calibration import (
    CalibrationData,
    QuantizationReport,
    measure_loss,
    select_calibration_data,
)
from kshw.importers.feature_spec import FeatureSpec
from kshw.importers.frontend_layers import build_feature_layers
from kshw.importers.frontend_presets import load_feature_spec
from kshw.importers.lowering import Lowering, get_quantization
from kshw.importers.manifest import read_manifest
from kshw.importers.network import Network
from kshw.importers.onnx import read_onnx
from kshw.importers.quantization import calibrate_network
from kshw.importers.scalers import extract_feature_scaler, extract_input_map, fold_feature_scaler
from kshw.importers.streaming import convert_to_streaming
from kshw.importers.tflite import read_tflite
from kshw.importers.vector_input import VectorInput
from kshw.model import Model
from kshw.model.heads import Logits, build_classifier_model
from kshw.tensor import Operation, QuantizedConv, Window
from kshw.tensor.operation import prefix_errors

READERS = {".tflite": read_tflite, ".onnx": read_onnx}
MANIFEST_FRONTEND = "micro"
DEFAULT_INFERENCE_RATE = 5.0
DEFAULT_CUTOFF = 0.5
AUDIO_SOFTMAX_CUTOFF = 0.8
"""A stream holds many windows with partial words, which a cutoff of 0.5 would report."""
PRESET_CUTOFFS = {"mlperf-streaming": 0.95}
FRAME_RATE_PRESETS = ("mlperf-streaming",)
"""Their reference implementations run an inference at every frame."""


class ImportResult(NamedTuple):
    model: Model
    report: QuantizationReport | None
    """None if the file was already quantised."""


class _InputStage(NamedTuple):
    """What precedes the network. The last of `layers` is its input window."""

    source: Source
    layers: dict[str, Operation]
    define: dict[str, list[str]]
    report: QuantizationReport | None


def import_model(
    path: Path | str,
    *,
    frontend: str | None = None,
    classes: Sequence[str] | None = None,
    calibration: Path | str | None = None,
    cutoff: float | None = None,
    inference_rate: float | None = None,
) -> ImportResult:
    """Convert a `.tflite`, `.onnx` or microWakeWord `.json` file.

    `frontend` is a preset or a TOML file; without it, the model takes one vector per inference.
    `classes` names the outputs. `calibration` is a dataset for quantising a floating-point network.
    `cutoff` is the probability that a class must exceed. `inference_rate`, in Hz, applies to a
    network without variables. These arguments override what a manifest or a preset specifies.
    """
    path = Path(path)
    spec = None if frontend is None else load_feature_spec(frontend)
    window_size, about = 1, f"Imported from {path.name!a}."
    if path.suffix.lower() == ".json":
        with prefix_errors(str(path)):
            manifest = read_manifest(path)
        if spec is None:
            spec = load_feature_spec(MANIFEST_FRONTEND)
            spec = replace(spec, hop=manifest.step_ms * spec.frontend.sample_rate // 1000)
        path, window_size = manifest.model_path, manifest.window_size
        classes = classes or [manifest.wake_word.lower()]
        cutoff = manifest.cutoff if cutoff is None else cutoff
    if inference_rate is not None and spec is None:
        raise InputError("--inference-rate requires --frontend")
    with prefix_errors(str(path)):
        if not (read_file := READERS.get(path.suffix.lower())):
            raise InputError("its extension must be .tflite, .onnx or .json")
        network = read_file(path, spec.feature_count if spec else None)
        names = _choose_classes(network, classes)
        is_float = not all(network.nodes[i].quantization for i in network.list_live_nodes())
        if is_float and calibration is None:
            raise InputError("it is in floating point; quantise it with --calibration DATA")
        if calibration is not None and not is_float:
            raise InputError("it is already quantised; omit --calibration")
    data = None
    if calibration is not None:
        dataset = load_dataset(calibration, rate=spec.frontend.sample_rate if spec else None)
        data = select_calibration_data(dataset, spec, math.prod(network.input.shape))
    if (
        spec
        and frontend in FRAME_RATE_PRESETS
        and not network.has_variables
        and inference_rate is None
    ):
        inference_rate = 1 / spec.frontend.hop_seconds
    with prefix_errors(str(path)):
        if spec:
            stage = _build_audio_stage(network, spec, data, names, inference_rate)
        else:
            stage = _build_vector_stage(network, data, names)
        layers, logits_name = Lowering(network).build_layers(list(stage.layers)[-1])
        logits = _describe_logits(network, logits_name)
        if cutoff is None:
            is_audio_softmax = spec and logits.activation == "softmax"
            default = AUDIO_SOFTMAX_CUTOFF if is_audio_softmax else DEFAULT_CUTOFF
            cutoff = PRESET_CUTOFFS.get(frontend or "", default)
        model = build_classifier_model(
            stage.source, stage.layers | layers, stage.define, logits, names, cutoff, window_size
        )
    return ImportResult(replace(model, about=about), stage.report)


def _build_audio_stage(
    network: Network,
    spec: FeatureSpec,
    data: CalibrationData | None,
    classes: Sequence[str],
    inference_rate: float | None,
) -> _InputStage:
    # Only the DCT computes each feature with a scale of its own.
    can_scale = spec.coefficient_count and math.isinf(spec.low) and math.isinf(spec.high)
    scaler, report = extract_feature_scaler(network) if can_scale else None, None
    if data:
        data = data._replace(inputs=scaler.map_vectors(data.inputs)) if scaler else data
        expected = calibrate_network(network, data.inputs)
        report = measure_loss(network, data, expected, classes)
    if spec.peak_ratio and network.has_variables:
        raise InputError("a streaming network reads no whole clip, so peak_ratio must be 0")
    stride = _choose_stride(network, spec, inference_rate)
    if stride == 1 and not network.has_variables and not spec.peak_ratio:
        convert_to_streaming(network)
    scale, zero_point = get_quantization(network.input)
    layers = build_feature_layers(spec, scale, zero_point, Lowering(network).frame_count, stride)
    name, projection = list(layers.items())[-1]
    if scaler:
        assert isinstance(projection, QuantizedConv)
        layers[name] = fold_feature_scaler(projection, scaler, scale)
    return _InputStage(spec.frontend, layers, {}, report)


def _build_vector_stage(
    network: Network, data: CalibrationData | None, classes: Sequence[str]
) -> _InputStage:
    input_map, report = extract_input_map(network), None
    if data:
        expected = calibrate_network(network, input_map.map_vectors(data.inputs))
    quantization = get_quantization(network.input)
    vector_input = VectorInput(input_map, quantization)
    source, (define, name) = vector_input.source, vector_input.build_formulas()
    if data:
        inputs = input_map.map_vectors(source.quantise(data.inputs).astype(float) * source.step)
        report = measure_loss(network, data._replace(inputs=inputs), expected, classes)
    window = Window(name, Lowering(network).frame_count, 1, quantization.zero_point)
    return _InputStage(source, {"input": window}, define, report)


def _choose_stride(network: Network, spec: FeatureSpec, inference_rate: float | None) -> int:
    """The number of frames between inferences."""
    length, frame_rate = network.input.shape[0], 1 / spec.frontend.hop_seconds
    if network.has_variables:
        if inference_rate is not None:
            raise InputError("a streaming network fixes its own rate; omit --inference-rate")
        return length
    if inference_rate is None:
        return min(round(frame_rate / DEFAULT_INFERENCE_RATE) or 1, length)
    if not frame_rate / length <= inference_rate <= frame_rate:
        raise InputError(
            f"--inference-rate must be in [{frame_rate / length:g}, {frame_rate:g}] Hz, "
            f"got {inference_rate:g}"
        )
    return round(frame_rate / inference_rate)


def _choose_classes(network: Network, classes: Sequence[str] | None) -> list[str]:
    """Outputs without a name in `classes` or in the file are numbered."""
    count = network.output.logits.size
    names = list(classes or network.classes or map(str, range(count) if count > 1 else [1]))
    if len(names) != count and (count, len(names)) != (1, 2):
        raise InputError(f"it has {count} outputs, but {len(names)} class names were given")
    return names


def _describe_logits(network: Network, layer_name: str) -> Logits:
    output = network.output
    if not 0 < output.gain < math.inf:
        raise InputError(f"the softmax's beta must be positive, got {output.gain:g}")
    scale, zero_point = get_quantization(network.get_source(output.logits))
    is_sigmoid = output.logits.size == 1 or (
        output.function == "sigmoid" and not output.is_exclusive
    )
    return Logits(
        layer_name, scale * output.gain, zero_point, "sigmoid" if is_sigmoid else "softmax"
    )
