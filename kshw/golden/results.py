"""The output of the golden model, a simulator or a board, as steps, frames and events."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.graph.frontend import FrontEnd
from kshw.model import Binary, Model
from kshw.spec.detector import UNDECIDED


class Report(NamedTuple):
    """One output word of the on-chip decoder, as `kshw.spec.decoder` specifies."""

    step: int
    """The index, within its `Steps`, of the step that produced it."""
    value: int


class Steps(NamedTuple):
    """The results of consecutive steps."""

    margins: NDArray[np.integer]
    """Shape (steps, classes), in LSB."""
    labels: NDArray[np.integer]
    """The index of each step's class, or UNDECIDED."""
    fired: NDArray[np.bool_]
    """Whether an event starts at the step."""
    reports: tuple[Report, ...] = ()


Blocks = Iterable[NDArray[np.integer]]
Runtime = Callable[[Blocks], Iterator[Steps]]
"""Starts from reset, takes blocks of samples or of frames, and yields the steps incrementally."""


class Frame(NamedTuple):
    frame: int
    label: str | None
    score: float
    """`f`, or the highest class score, in the units of `s`."""


class Event(NamedTuple):
    start: float
    end: float
    label: str
    score: float
    """The score minus the threshold, in the units of `s`."""


def iter_frames(model: Model, results: Iterable[Steps]) -> Iterator[Frame]:
    """Yield a `Frame` for each frame at which the model decides."""
    period, frame_count = model.graph.period, 0
    for steps in results:
        scores = steps.margins + np.array(model.thresholds_lsb)
        # A binary classifier's first class scores -f.
        frame_scores = -scores[:, 0] if isinstance(model.classifier, Binary) else scores.max(axis=1)
        for label, score in zip(steps.labels.tolist(), frame_scores.tolist(), strict=True):
            frame_count += period
            name = None if label == UNDECIDED else model.classes[label]
            yield Frame(frame_count - 1, name, float(score * model.source.step))


def convert_steps_to_seconds(model: Model, first: int, stop: int) -> tuple[float, float]:
    """The start and end, in seconds, of the audio for the steps [`first`, `stop`).

    A keyword ends when the last sample that its step needs has arrived. A run of equal labels
    covers the hops centred on its frames, so runs never overlap.
    """
    source, span = model.source, model.events.span
    overlap = 0.0
    if isinstance(source, FrontEnd):
        overlap = (source.fft_size - source.hop) / source.sample_rate
    offset = (overlap if span else overlap / 2) - model.events.delay
    start = (first + 1) * model.step_seconds - span if span else first * model.step_seconds
    return max(start + offset, 0.0), max(stop * model.step_seconds + offset, 0.0)


def iter_events(model: Model, results: Iterable[Steps]) -> Iterator[Event]:
    """Yield each event as soon as its end is known."""
    source, iter_intervals = model.source, _iter_event_starts if model.events.span else _iter_runs
    for first, stop, label, margin in iter_intervals(results):
        start, end = convert_steps_to_seconds(model, first, stop)
        score = (margin + model.thresholds_lsb[label]) * source.step - model.thresholds[label]
        yield Event(start, end, model.classes[label], float(score))


def _iter_steps(results: Iterable[Steps]) -> Iterator[tuple[int, int, bool]]:
    for margins, labels, fired, _ in results:
        yield from zip(labels.tolist(), margins.max(axis=1).tolist(), fired.tolist(), strict=True)


def _iter_event_starts(results: Iterable[Steps]) -> Iterator[tuple[int, int, int, int]]:
    step_count = 0
    for margins, labels, fired, _ in results:
        for index in np.flatnonzero(fired).tolist():
            step = step_count + index
            yield step, step + 1, int(labels[index]), int(margins[index].max())
        step_count += len(labels)


def _iter_runs(results: Iterable[Steps]) -> Iterator[tuple[int, int, int, int]]:
    """From each event start to the next change of label, with the largest margin in between."""
    step = 0
    for label, run in groupby(_iter_steps(results), key=lambda item: item[0]):
        first, peak = None, 0
        for _, margin, fired in run:
            if fired and first is None:
                first = step
            if first is not None:
                peak = max(peak, margin)
            step += 1
        if first is not None:
            yield first, step, label, peak
