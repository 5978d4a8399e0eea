"""Keyword-spotting metrics of a model on one continuous stream with known words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kshw.data.decoding import BLOCK_FRAMES
from kshw.data.examples import slice_padded
from kshw.data.storage import Recording
from kshw.data.streams import Stream
from kshw.errors import InputError
from kshw.evaluation.matching import match_events
from kshw.golden.chip import GoldenChip, count_flush_samples
from kshw.golden.decision import EventDetector
from kshw.golden.results import Event, Steps, iter_events
from kshw.graph.frontend import FrontEnd
from kshw.model import Model


@dataclass(frozen=True, eq=False)
class StreamScore:
    """Strict scoring: a keyword counts only if it gets exactly one event, of the correct class."""

    keyword_counts: dict[str, int]
    """The number of occurrences of each class of the model."""
    hit_counts: dict[str, int]
    """How many of those count as detected."""
    oov_word_count: int
    """The number of out-of-vocabulary words."""
    oov_trigger_count: int
    """How many out-of-vocabulary words got at least one event."""
    false_events: int
    """The number of events that are attributed to no word."""
    events_per_hour: float
    latencies: NDArray[np.float64]
    """For each detected keyword, the seconds from its end to its event. May be negative."""

    @property
    def detection_rate(self) -> float:
        """Recall over all classes."""
        return sum(self.hit_counts.values()) / max(sum(self.keyword_counts.values()), 1)

    @property
    def recall_by_class(self) -> dict[str, float]:
        """Recall of each class that occurs."""
        return {
            name: self.hit_counts[name] / count
            for name, count in self.keyword_counts.items()
            if count
        }

    @property
    def oov_trigger_rate(self) -> float:
        """The fraction of out-of-vocabulary words that got an event."""
        return self.oov_trigger_count / max(self.oov_word_count, 1)


def stream_recording(chip: GoldenChip, recording: Recording, padding: int) -> Iterator[Steps]:
    """Reset `chip`, and push `recording` and `padding` zero samples in blocks of bounded size."""
    chip.reset()
    length = len(recording) + padding
    for start in range(0, length, BLOCK_FRAMES):
        yield chip.push(slice_padded(recording, start, min(start + BLOCK_FRAMES, length)))


def compute_stream_margins(model: Model, samples: Recording) -> NDArray[np.int64]:
    """The margins (steps, classes) in LSB for `samples` and the silence that flushes them."""
    results = stream_recording(GoldenChip(model), samples, count_flush_samples(model))
    return np.concatenate([steps.margins for steps in results])


def detect_events(
    model: Model, margin_blocks: Iterable[NDArray[np.integer]], shift: ArrayLike
) -> Iterator[Event]:
    """The events for consecutive blocks of margins, with the threshold raised by `shift` LSB."""
    detector = EventDetector(model.hold_steps)
    shifted = (margins - np.asarray(shift) for margins in margin_blocks)
    return iter_events(model, (Steps(margins, *detector.push(margins)) for margins in shifted))


def score_stream(
    model: Model, stream: Stream, margins: NDArray[np.int64] | None = None, shift: ArrayLike = 0
) -> StreamScore:
    """Match the model's events to the stream's words.

    To sweep the threshold, pass the precomputed `compute_stream_margins` and a `shift` in LSB.
    """
    frontend = model.source
    if not isinstance(frontend, FrontEnd) or frontend.sample_rate != stream.rate:
        raise InputError(f"the model does not take audio at the stream's rate of {stream.rate} Hz")
    if margins is None:
        margins = compute_stream_margins(model, stream.samples)
    detections = list(detect_events(model, [margins], shift))
    matching = match_events(model, detections, stream.annotations)
    event_counts = matching.event_counts.sum(axis=1)
    is_detected = (event_counts == 1) & ~np.isnan(matching.latencies)
    names = [word.label for word in stream.annotations]
    word_counts, hit_counts = Counter(names), Counter(compress(names, is_detected))
    is_oov = ~np.isin(names, model.classes)
    return StreamScore(
        keyword_counts={name: word_counts[name] for name in model.classes},
        hit_counts={name: hit_counts[name] for name in model.classes},
        oov_word_count=int(is_oov.sum()),
        oov_trigger_count=int(np.count_nonzero(event_counts[is_oov])),
        false_events=len(detections) - int(event_counts.sum()),
        events_per_hour=len(detections) / stream.hours,
        latencies=matching.latencies[is_detected],
    )
