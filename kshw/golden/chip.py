"""The bit-exact reference model of a chip, from samples to decisions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.golden.array import AdaptiveArray
from kshw.golden.decision import EventDetector
from kshw.golden.decoder import PhraseDecoder
from kshw.golden.evaluator import Evaluator
from kshw.golden.frontend import StreamingSpectrogram
from kshw.golden.results import Steps
from kshw.graph.frontend import FrontEnd
from kshw.model import Model
from kshw.spec.segmenter import SegmenterSpec


class GoldenChip:
    """A chip in its reset state. Results do not depend on how a stream is split into blocks."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._evaluator = Evaluator(model.graph)
        self.adaptive_array = AdaptiveArray(model.array) if model.array else None
        self.reset()

    def reset(self) -> None:
        """Start a new stream. This is much faster than constructing a new chip."""
        source = self.model.source
        self._frontend = StreamingSpectrogram(source) if isinstance(source, FrontEnd) else None
        self._evaluator.reset()
        if self.adaptive_array:
            self.adaptive_array.reset()
        self._detector = EventDetector(self.model.hold_steps)
        self._decoder = self.model.automaton and PhraseDecoder(self.model.automaton)

    def push(self, samples: NDArray[Any]) -> Steps:
        """The steps that `samples`, 16-bit and at the model's sample rate, complete."""
        if self._frontend is None:
            raise InputError("this model takes precomputed features, not audio")
        return self.push_frames(self._frontend.push(samples))

    def push_frames(self, frames: NDArray[np.integer]) -> Steps:
        """The steps that `frames`, of shape (frames, bins) and in LSB, complete."""
        outputs = self._evaluator.push(frames)
        margins = self.adaptive_array.push(outputs) if self.adaptive_array else outputs
        steps = Steps(margins, *self._detector.push(margins))
        return self._decoder.push(steps) if self._decoder else steps


def count_flush_samples(model: Model, segmenter_spec: SegmenterSpec | None = None) -> int:
    """The number of zero samples that flush the events pending at the end of a recording, and
    with `segmenter_spec` the pending phrases."""
    graph, source = model.graph, model.source
    has_state = graph.memory_frames or model.events.span or segmenter_spec
    if not (isinstance(source, FrontEnd) and has_state):
        return 0
    step_count = 1
    if segmenter_spec:
        step_count += segmenter_spec.min_run_steps + segmenter_spec.max_run_steps
    return source.fft_size + (graph.memory_frames + step_count * graph.period) * source.hop
