"""The run-length segmenter: a transducer from one label per step to one symbol per run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.golden.results import Steps
from kshw.spec.segmenter import (
    GAP,
    MAX_GAP_COST,
    MAX_RUN_COST,
    MAX_STEP_COST,
    MIN_STEP_COST,
    RATIO_UNIT,
    SegmenterSpec,
)


class Symbol(NamedTuple):
    """A run of one label over the steps [`start`, `stop`), with a cost for every class."""

    class_number: int
    start: int
    stop: int
    is_long: bool
    is_final: bool
    """It is the last symbol of its utterance."""
    costs: list[int]
    """By class number: the cost of matching the run as that class, or as a gap."""
    is_candidate: list[bool]
    """By class number: whether a sound of that class may start at this run."""


class Segmenter:
    """Drops labels that the grammar does not use, labels shorter than `min_run_steps`, and, between
    utterances, runs that cannot start a phrase.

    Long and short are relative to a moving average of sound durations, restarted in each utterance.
    """

    def __init__(self, spec: SegmenterSpec) -> None:
        self.spec = spec
        self.step = 0
        self._previous_class, self._label_steps = GAP, 0
        self._mean_steps, self._in_utterance = spec.initial_mean_steps, False
        self._start_run(GAP)

    def push(self, steps: Steps) -> Iterator[Symbol]:
        """While a symbol is being yielded, `step` is the index of the step that ended its run."""
        spec = self.spec
        class_numbers = np.where(
            np.isin(steps.labels + 1, spec.used_classes), steps.labels + 1, GAP
        )
        for class_number, costs in zip(
            class_numbers.tolist(), self._compute_step_costs(steps, class_numbers), strict=True
        ):
            self._label_steps = self._label_steps + 1 if class_number == self._previous_class else 1
            self._previous_class = class_number
            is_new_run = (
                class_number != self._class_number and self._label_steps >= spec.min_run_steps
            )
            is_final = self._length == self._max_length
            if is_new_run or is_final:
                yield from self._finish_run(self.step + 1 - spec.min_run_steps, is_final)
            if is_new_run:
                self._start_run(class_number)
            if class_number == self._class_number and self._length < self._max_length:
                self._costs.append(costs)
            self._length += 1
            self.step += 1

    def flush(self) -> Iterator[Symbol]:
        """Emit the last run of a finite stream. The hardware waits for a pause instead."""
        return self._finish_run(self.step + 1 - self.spec.min_run_steps, is_final=True)

    def _compute_step_costs(
        self, steps: Steps, class_numbers: NDArray[np.integer]
    ) -> NDArray[np.int64]:
        scaled_margins = np.zeros((len(class_numbers), self.spec.class_count + 1), np.int64)
        scaled_margins[:, 1:] = steps.margins >> self.spec.shift
        costs = (scaled_margins.max(axis=1, keepdims=True) - scaled_margins).clip(
            MIN_STEP_COST, MAX_STEP_COST
        )
        costs[np.arange(len(costs)), class_numbers] = 0
        return costs

    def _start_run(self, class_number: int) -> None:
        self._class_number, self._length = class_number, 0
        self._max_length = self.spec.pause_steps if class_number == GAP else self.spec.max_run_steps
        self._costs: list[NDArray[np.int64]] = []

    def _finish_run(self, stop: int, is_final: bool) -> Iterator[Symbol]:
        spec, length, is_sound = self.spec, self._length, self._class_number != GAP
        if length > self._max_length or not (is_sound or self._in_utterance):
            return
        step_costs = np.array(self._costs)
        is_candidate = ((step_costs.max(axis=0) < MAX_STEP_COST) & is_sound).tolist()
        if not (
            self._in_utterance
            or any(is_candidate[class_number] for class_number in spec.initial_classes)
        ):
            return
        costs = np.minimum(step_costs.sum(axis=0), MAX_RUN_COST).tolist()
        costs[GAP] = min(costs[GAP], MAX_GAP_COST)
        is_long = length * RATIO_UNIT > self._mean_steps * spec.long_ratio
        if is_sound:
            self._mean_steps = (self._mean_steps + length) // 2 if self._in_utterance else length
        self._in_utterance = not is_final
        yield Symbol(
            self._class_number, stop - length, stop, is_long, is_final, costs, is_candidate
        )
