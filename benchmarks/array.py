"""The adaptive array's fault recovery, drift tracking and long-term stability, and its size."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from benchmarks.tables import Row, format_mean, print_table
from benchmarks.tasks import TASKS, TaskNames, parse_task_names
from kshw.compiler.resources.array import estimate_array_resources
from kshw.data.dataset import Dataset
from kshw.flow.tools.sizing import measure_fmax, measure_size
from kshw.golden.array import AdaptiveArray
from kshw.golden.evaluator import Evaluator
from kshw.graph.frontend import FrontEnd
from kshw.hdl.array import adaptive_array as hdl
from kshw.learn import train
from kshw.learn.array.inputs import BACKGROUND, iter_labelled_frames
from kshw.model import Model
from kshw.report.inspection import DECIBELS_PER_NAT
from kshw.spec.adaptive_array import NOMINAL_INPUT_STD, STATE_BITS

type IntArray = NDArray[np.int64]
type FloatArray = NDArray[np.float64]
type Results = Iterator[tuple[str, float]]
"""Pairs of a condition and its frame accuracy in percent."""

TASK_NAMES = ("phoneme", "birdsong")
VECTOR_STEP_SECONDS = 0.016
"""The nominal duration of one precomputed feature vector."""
STABILITY_HOURS, REPAIR_MINUTES, DRIFT_SECONDS, WARMUP_SECONDS = 2, 20, 120, 10
CORRUPTED_FRACTION = 0.1
TILT_DB = 30
WARP_FACTOR = 1.15


class Trial:
    """One trained array, which adapts to unlabelled `train_set` frames and is then tested."""

    def __init__(self, train_set: Dataset, test_set: Dataset, seed: int) -> None:
        self.model = train(train_set, "array", seed=seed)
        assert self.model.array
        self.spec, self.source = self.model.array, self.model.source
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.is_audio = isinstance(self.source, FrontEnd)
        self.step_seconds = self.model.step_seconds if self.is_audio else VECTOR_STEP_SECONDS
        self.magnitude_exponent = 1 if self.is_audio else 2
        """The precomputed features are log powers, and the front end gives log magnitudes."""
        self.train_frames, self.train_targets = self._concatenate_frames(train_set)
        self.test_frames, self.test_targets = self._concatenate_frames(test_set)
        self.train_inputs = self._compute_inputs(self.train_frames)
        self.test_inputs = self._compute_inputs(self.test_frames)

    def iter_results(self) -> Results:
        yield "As trained", self._measure_frozen(AdaptiveArray(self.spec), self.test_inputs)
        yield (
            "Adapting during the test",
            self._measure_accuracy(AdaptiveArray(self.spec), self.test_inputs),
        )
        yield from self._measure_recovery()
        yield from self._measure_drift()
        yield from self._measure_stability()
        yield from self._measure_ambiguous_input()

    def _concatenate_frames(self, dataset: Dataset) -> tuple[IntArray, IntArray]:
        """The frames and their targets. Feature vectors are shuffled."""
        pairs = iter_labelled_frames(dataset, self.source)
        frames, targets = map(np.concatenate, zip(*pairs, strict=True))
        order = slice(None) if self.is_audio else self.rng.permutation(len(frames))
        return frames[order], targets[order]

    def _compute_inputs(self, frames: NDArray[np.number]) -> IntArray:
        quantized = np.rint(frames).clip(*self.source.value_range).astype(np.int32)
        return Evaluator(self.model.graph).push(quantized)

    def _measure_accuracy(self, array: AdaptiveArray, inputs: IntArray) -> float:
        """Top-1 frame accuracy in percent. For audio, the background counts as a class."""
        margins = array.push(inputs)
        predictions = margins.argmax(axis=1)
        predictions[self.is_audio & (margins.max(axis=1) <= 0)] = BACKGROUND
        return 100 * float(np.mean(predictions == self.test_targets))

    def _measure_frozen(self, array: AdaptiveArray, inputs: IntArray) -> float:
        """As `_measure_accuracy`, with adaptation disabled."""
        frozen = AdaptiveArray(replace(self.spec, adapts=False))
        frozen.states = array.states
        return self._measure_accuracy(frozen, inputs)

    def _push_looped(self, array: AdaptiveArray, inputs: IntArray, seconds: float) -> None:
        """Repeat `inputs` for `seconds`. Feature vectors are reshuffled for each repeat."""
        for remaining in range(round(seconds / self.step_seconds), 0, -len(inputs)):
            array.push((inputs if self.is_audio else self.rng.permutation(inputs))[:remaining])

    def _adapt_for_hours(self, inputs: IntArray) -> AdaptiveArray:
        """A new array, after a warm-up on all classes and `STABILITY_HOURS` of `inputs`."""
        array = AdaptiveArray(self.spec)
        self._push_looped(array, self.train_inputs, WARMUP_SECONDS)
        self._push_looped(array, inputs, 3600 * STABILITY_HOURS)
        return array

    def _measure_recovery(self) -> Results:
        array, limit = AdaptiveArray(self.spec), 1 << STATE_BITS - 1
        initial_accuracy = self._measure_frozen(array, self.test_inputs)
        fault_count = round(CORRUPTED_FRACTION * self.spec.cell_count)
        indices = self.rng.choice(self.spec.cell_count, fault_count, replace=False)
        array.states.flat[indices] = self.rng.integers(-limit, limit, fault_count)
        accuracy = self._measure_frozen(array, self.test_inputs)
        yield f"{CORRUPTED_FRACTION:.0%} of the cells corrupted", accuracy
        self._push_looped(array, self.train_inputs, 60 * REPAIR_MINUTES)
        accuracy = self._measure_frozen(array, self.test_inputs)
        yield f"... and {REPAIR_MINUTES} minutes later", accuracy
        yield "... points lost", initial_accuracy - accuracy

    def _measure_drift(self) -> Results:
        frame_count = round(DRIFT_SECONDS / self.step_seconds)
        frames = np.resize(self.train_frames, (frame_count, self.source.size))
        direction = (-1) ** self.seed
        ramp = np.linspace(0, direction, frame_count)[:, None]
        transforms = {
            f"Spectral tilt of {TILT_DB} dB": self._apply_tilt,
            f"Frequency warp of {WARP_FACTOR - 1:.0%}": self._apply_warp,
        }
        for title, transform in transforms.items():
            array = AdaptiveArray(self.spec)
            inputs = self._compute_inputs(transform(self.test_frames, ramp[-1]))
            yield f"{title}, frozen", self._measure_frozen(array, inputs)
            array.push(self._compute_inputs(transform(frames, ramp)))
            yield f"{title}, adapting", self._measure_frozen(array, inputs)

    def _apply_tilt(self, frames: IntArray, strength: FloatArray) -> FloatArray:
        """Tilt the spectrum by `TILT_DB` times `strength`, which is in [-1, 1]."""
        tilt_lsb = TILT_DB / DECIBELS_PER_NAT * self.magnitude_exponent / self.source.step
        return frames + strength * tilt_lsb * np.linspace(-0.5, 0.5, self.source.size)

    def _apply_warp(self, frames: IntArray, strength: FloatArray) -> FloatArray:
        """Vocal tract length perturbation: scale frequencies by `WARP_FACTOR ** strength`."""
        bins = np.arange(self.source.size) / WARP_FACTOR**strength
        coordinates = np.broadcast_arrays(np.arange(len(frames))[:, None], bins)
        return map_coordinates(frames, coordinates, np.float64, order=1, mode="nearest")

    def _measure_stability(self) -> Results:
        noise = np.log(self.rng.exponential(size=self.train_frames.shape)) / self.source.step
        noise = noise * self.magnitude_exponent / 2 + np.quantile(self.train_frames, 0.05)
        noise[: len(noise) // 2] = self.source.value_range.low
        # The seed selects the class. Background frames, if there are any, are kept.
        is_selected = np.isin(self.train_targets, [self.seed % self.spec.class_count, BACKGROUND])
        conditions = {
            "silence and white noise": noise,
            "one class": self.train_frames[is_selected],
            "all classes": self.train_frames,
        }
        for title, frames in conditions.items():
            array = self._adapt_for_hours(self._compute_inputs(frames))
            accuracy = self._measure_frozen(array, self.test_inputs)
            yield f"After {STABILITY_HOURS} hours of {title}", accuracy

    def _measure_ambiguous_input(self) -> Results:
        """Repeat, with added noise, the input whose top three margins are closest."""
        *_, third, _, first = np.sort(AdaptiveArray(self.spec).push(self.train_inputs)).T
        ambiguous = self.train_inputs[np.where(first > 0, first - third, np.inf).argmin()]
        noisy = self.rng.normal(ambiguous, NOMINAL_INPUT_STD / 2, self.train_inputs.shape)
        array = self._adapt_for_hours(np.rint(noisy).astype(np.int64))
        accuracy = self._measure_frozen(array, self.test_inputs)
        yield f"After {STABILITY_HOURS} hours of the most ambiguous input", accuracy
        self._push_looped(array, self.train_inputs, WARMUP_SECONDS)
        accuracy = self._measure_frozen(array, self.test_inputs)
        yield f"... and {WARMUP_SECONDS} seconds of all classes", accuracy


def measure_circuit(model: Model) -> Row:
    assert model.array
    spec, input_bits = model.array, model.graph.output_range.bits
    resources = measure_size(hdl.AdaptiveArray(spec, input_bits))
    fmax_mhz = measure_fmax(hdl.AdaptiveArray(spec, input_bits))
    shape = f"{len(spec.rows)} x {spec.column_count}"
    return [
        shape,
        resources.cells,
        resources.block_ram,
        estimate_array_resources(spec).cycles,
        f"{fmax_mhz:.0f}",
    ]


def main(
    task_names: TaskNames = None,
    seed_count: Annotated[int, typer.Option("--seeds", min=1, help="The number of seeds.")] = 10,
) -> None:
    for name in parse_task_names(task_names, TASK_NAMES):
        train_set, test_set = TASKS[name].load_split("train"), TASKS[name].load_split("test")
        accuracies = defaultdict(list)
        for seed in range(seed_count):
            trial = Trial(train_set, test_set, seed)
            for condition, accuracy in trial.iter_results():
                accuracies[condition].append(accuracy)
        rows = ([condition, format_mean(values, ".1f")] for condition, values in accuracies.items())
        print_table([f"`{name}`", "Frame accuracy, %: mean [range]"], rows)
        header = ["Rows x columns", "Cells", "Block RAM", "Cycles per step", "MHz"]
        print_table(header, [measure_circuit(trial.model)])
