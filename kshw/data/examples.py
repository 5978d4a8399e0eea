"""Labelled intervals of recordings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kshw.data.storage import Recording, slice_recording

REJECT_PREFIX = "_"


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Example:
    """Samples `start` to `end` of `recording`. `origin` identifies the example in messages.

    The examples of one file share its recording. For precomputed features the recording is the
    whole table, and an example is one row of it.
    """

    label: str
    speaker: str | None
    origin: str
    recording: Recording
    start: int
    end: int

    @staticmethod
    def from_recording(
        label: str, samples: Recording, origin: str = "", speaker: str | None = None
    ) -> Example:
        return Example(label, speaker, origin, samples, 0, len(samples))

    @property
    def samples(self) -> NDArray:
        """The interval as an array. Each access reads it, if the recording is stored on disk."""
        return self.recording[self.start : self.end]

    @property
    def view(self) -> Recording:
        """The interval, without reading it."""
        return slice_recording(self.recording, self.start, self.end)

    @property
    def sample_count(self) -> int:
        return self.end - self.start

    @property
    def is_negative(self) -> bool:
        return self.label.startswith(REJECT_PREFIX)

    @property
    def is_interval(self) -> bool:
        return self.sample_count < len(self.recording)

    def extract_clip(self, before: int = 0, after: int = 0, context: bool = False) -> Example:
        """Copy with margins of `before` and `after` samples: zeros, or the real `context`."""
        source, start = (self.recording, self.start) if context else (self.view, 0)
        length = self.sample_count
        recording = slice_padded(source, start - before, start + length + after)
        return replace(self, recording=recording, start=before, end=before + length)


@dataclass(frozen=True, eq=False)
class Transcript:
    """A recording of `words`, without time alignment."""

    words: tuple[str, ...]
    speaker: str | None
    origin: str
    samples: Recording


def group_by_recording(examples: Iterable[Example]) -> list[list[Example]]:
    """Group the examples by recording, each group sorted by start time."""
    groups = defaultdict(list)
    for example in examples:
        groups[id(example.recording)].append(example)
    return [sorted(group, key=lambda example: example.start) for group in groups.values()]


def slice_padded(recording: Recording, start: int, end: int) -> NDArray:
    """Copy `recording[start:end]`, with zero padding where the range extends past either end."""
    result = np.zeros(end - start, recording.dtype)
    inside = recording[max(start, 0) : max(end, 0)]
    result[max(-start, 0) :][: len(inside)] = inside
    return result


def select_evenly[T](items: Sequence[T], max_count: int) -> Sequence[T]:
    """At most `max_count` of the `items`, at a constant stride from the first."""
    return items[:: -(-len(items) // max_count) or 1]
