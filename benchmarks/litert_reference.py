"""TFLite models in LiteRT, called from Python as their users do. Imports nothing from kshw."""

import json
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from pymicro_features import MicroFrontend

MICRO_HOP = 160

type FloatArray = NDArray[np.float64]


class LiteRtModel:
    """An int8 model with one input and one output, on one thread."""

    def __init__(self, path: Path) -> None:
        self._interpreter = Interpreter(str(path), num_threads=1)
        self._interpreter.allocate_tensors()
        [self._input] = self._interpreter.get_input_details()
        [self._output] = self._interpreter.get_output_details()
        self.input_shape = tuple(self._input["shape"])

    def quantize_features(self, features: FloatArray) -> NDArray[np.int8]:
        scale, zero_point = self._input["quantization"]
        values: FloatArray = np.rint(features / scale + zero_point)
        return values.clip(-128, 127).astype(np.int8)

    def compute_probabilities(self, inputs: NDArray[np.int8]) -> FloatArray:
        """Run one inference for each item along the first axis of `inputs`."""
        outputs = []
        for item in inputs:
            self._interpreter.set_tensor(self._input["index"], item.reshape(self.input_shape))
            self._interpreter.invoke()
            outputs.append(self._interpreter.get_tensor(self._output["index"])[0])
        scale, zero_point = self._output["quantization"]
        probabilities: FloatArray = (np.array(outputs, float) - zero_point) * scale
        return probabilities


def detect_wake_word(manifest_path: Path, samples: NDArray[np.int16]) -> NDArray[np.int64]:
    """Return the sample indices at which a microWakeWord model's sliding mean is over its cutoff.

    The features come from TFLite Micro's own front end.
    """
    manifest = json.loads(manifest_path.read_text("utf-8"))
    model, frontend = LiteRtModel(manifest_path.with_name(manifest["model"])), MicroFrontend()
    blocks = samples[: len(samples) // MICRO_HOP * MICRO_HOP].reshape(-1, MICRO_HOP)
    outputs = (frontend.process_samples(block.tobytes()).features for block in blocks)
    frames = model.quantize_features(np.array([features for features in outputs if features]))
    _, stride, band_count = model.input_shape
    inputs = frames[: len(frames) // stride * stride].reshape(-1, stride, band_count)
    size, cutoff = (manifest["micro"][key] for key in ("sliding_window_size", "probability_cutoff"))
    totals = np.convolve(256 * model.compute_probabilities(inputs)[:, 0], np.ones(size))
    steps = np.flatnonzero(totals[: len(inputs)] > int(255 * cutoff) * size)
    indices: NDArray[np.int64] = (steps + 1) * stride * MICRO_HOP
    return indices
