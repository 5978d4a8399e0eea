"""Matching of detection events to labelled intervals. Every event metric derives from it."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kshw.data.streams import Annotation
from kshw.golden.results import Event
from kshw.model import Model

MAX_LATENCY_SECONDS = 1.0
"""How long after a label's end an event can still match it, as in MLPerf Tiny."""


@dataclass(eq=False)
class Matching:
    """Each event is exactly one of: a hit, a repeat, a substitution or a false accept.

    A positive label is one of a class of the model. Arrays have one row per label.
    """

    event_counts: NDArray[np.int64]
    """Shape (labels, classes): the events that are attributed to each label."""
    latencies: NDArray[np.float64]
    """Seconds from the label's end to its hit, which may be negative. NaN without a hit."""
    repeats: int = 0
    """Further events of the correct class on a positive label that already has its hit."""
    substitutions: int = 0
    """Events of another class on a positive label."""
    false_accepts: int = 0
    """Events on no positive label: on a negative label, or on unlabelled audio."""


def match_events(
    model: Model, events: Iterable[Event], labels: Sequence[Annotation], duration: float = math.inf
) -> Matching:
    """Match `events`, in time order, one-to-one to `labels`. Times are in seconds.

    An event hits a label of its class if it occurs between the label's start and its deadline (see
    `_compute_deadlines`). A word event occurs when it is decided, a frame event over its extent.
    Memory does not depend on the number of events.
    """
    span = model.events.span
    class_indices = {name: index for index, name in enumerate(model.classes)}
    targets = [class_indices.get(label.label) for label in labels]
    ends = [label.end if label.end < duration else math.inf for label in labels]
    deadlines = _compute_deadlines(labels, ends, span)
    pending = sorted(range(len(labels)), key=lambda index: labels[index].start, reverse=True)
    active: list[int] = []
    hit_labels: set[int] = set()
    result = Matching(
        np.zeros((len(labels), len(class_indices)), np.int64), np.full(len(labels), np.nan)
    )
    for event in events:
        onset, predicted = event.end if span else event.start, class_indices[event.label]
        while pending and labels[pending[-1]].start <= event.end:
            active.append(pending.pop())
        active = [index for index in active if deadlines[index] >= onset]
        label_index: int | None
        if candidates := [i for i in active if targets[i] == predicted and i not in hit_labels]:
            label_index = min(candidates, key=deadlines.__getitem__)
            hit_labels.add(label_index)
            result.latencies[label_index] = onset + model.events.delay - labels[label_index].end
        else:
            time = (onset + event.end) / 2
            started = [i for i in active if labels[i].start <= time <= deadlines[i]]
            covering = [i for i in started if targets[i] is not None and time <= ends[i]]
            label_index = next(reversed(covering or started), None)
            if (
                label_index is not None
                and targets[label_index] is not None
                and time > ends[label_index] + span
            ):
                label_index = None
            if label_index is None or targets[label_index] is None:
                result.false_accepts += 1
            elif targets[label_index] == predicted:
                result.repeats += 1
            else:
                result.substitutions += 1
        if label_index is not None:
            result.event_counts[label_index, predicted] += 1
    return result


def compute_negative_seconds(model: Model, labels: Iterable[Annotation], duration: float) -> float:
    """The part of `duration` that no label of one of the model's classes covers."""
    classes, seconds, position = set(model.classes), 0.0, 0.0
    for start, end, _ in sorted(label for label in labels if label.label in classes):
        seconds += max(start - position, 0)
        position = max(position, end)
    return seconds + max(duration - position, 0)


def _compute_deadlines(
    labels: Sequence[Annotation], ends: Sequence[float], span: float
) -> list[float]:
    """The latest time at which an event matches each label.

    That is `MAX_LATENCY_SECONDS` after its end. It is earlier if the next label has started and
    the `span` seconds that an event covers no longer reach back to this one.
    """
    starts = [*sorted(label.start for label in labels), math.inf]
    return [
        min(end + MAX_LATENCY_SECONDS, max(end + span, starts[bisect_left(starts, end)]))
        for end in ends
    ]
