"""Selection of the front end and the event timing from a data set's statistics."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.diagnostics import check_training_audio
from kshw.data.examples import Example, slice_padded
from kshw.data.segmentation import find_active_span
from kshw.errors import InputError
from kshw.golden.frontend import float_spectrogram
from kshw.graph.frontend import STEP, FrontEnd
from kshw.graph.vector import Vector
from kshw.learn.settings import Settings
from kshw.model import Events

CANDIDATE_SAMPLE_RATES = (8_000, 16_000, 32_000)
EXAMPLES_PER_CLASS = 40
"""Enough to estimate a class's duration and bandwidth."""
MAX_PROBE_SECONDS = 60
"""An example's bandwidth is measured on at most this much of it."""

POWER_FRACTION, BANDWIDTH_MARGIN = 0.9, 1.25
"""The Nyquist frequency is at least the margin times every class's spectral roll-off."""

FRICATIVE_HZ, FRICATIVE_RATE, AUDIBLE_RANGE_DB = 3_800, 16_000, 30
"""A class with an audible frame whose median frequency is higher, as in an s, needs this rate."""

FRAMES_PER_WORD = 32
HOP_SECONDS_RANGE = (0.005, 0.048)
"""A shorter hop would leave the hardware too few cycles for a frame."""
HOP_MULTIPLE = 16
MAX_SHORT_FFT_HOP = 192
MAX_WORD_SECONDS = 2.0
REARM_STEPS = 2
"""After the refractory period, a label takes one step to fall and one to rise again."""

MIN_LEVEL_COUNT, MAX_LEVEL_COUNT = 2**8, 2**11
"""The quantisation levels over the range of precomputed features."""


@dataclass(frozen=True)
class FeatureConfig:
    frontend: FrontEnd
    word_seconds: float
    """The 75th percentile of the examples' durations."""
    min_class_seconds: float
    """The median duration of the shortest class."""

    @property
    def has_words(self) -> bool:
        """Whether the examples are short events, not excerpts of a continuous sound."""
        return self.word_seconds <= MAX_WORD_SECONDS

    @property
    def word_frames(self) -> int:
        seconds = min(self.word_seconds, MAX_WORD_SECONDS)
        return max(round(seconds / self.frontend.hop_seconds), 1)

    @property
    def events(self) -> Events:
        """Event timing whose refractory period is the duration of the shortest word."""
        span = min(self.word_seconds, MAX_WORD_SECONDS)
        return Events(hold=round(min(self.min_class_seconds, span), 3), span=round(span, 3))

    def get_retrigger_events(self, frames_per_step: int) -> Events:
        """`events` for scores that fall between repeats, so that repeats can be one word apart."""
        word_seconds = self.events.hold
        hold = word_seconds - REARM_STEPS * frames_per_step * self.frontend.hop_seconds
        return replace(self.events, hold=round(max(hold, word_seconds / 2), 3))


def select_feature_config(dataset: Dataset, settings: Settings) -> FeatureConfig:
    """The lowest sample rate that covers the classes, and a hop of about 1/32 of a word."""
    if dataset.rate is None:
        raise InputError(f"{dataset.path}: it holds precomputed spectra, but audio is required")
    durations, frequencies = [], []
    for examples in dataset.sample_classes(EXAMPLES_PER_CLASS):
        spans = np.array([find_word_span(example, dataset.rate) for example in examples])
        durations.append((spans[:, 1] - spans[:, 0]) / dataset.rate)
        measured = [_measure_frequencies(example, dataset.rate) for example in examples]
        frequencies.append(np.median(measured, axis=0))
    word_seconds = max(float(np.quantile(np.concatenate(durations), 0.75)), HOP_SECONDS_RANGE[0])

    lacks_dsp = settings.board is not None and not settings.board.capacity.dsp
    rolloff_hz, max_median_hz = np.max(frequencies, axis=0)
    min_rate = max(
        2 * BANDWIDTH_MARGIN * rolloff_hz, FRICATIVE_RATE * (max_median_hz > FRICATIVE_HZ)
    )
    candidates = [rate for rate in CANDIDATE_SAMPLE_RATES if rate <= dataset.rate] or [dataset.rate]
    sufficient = (rate for rate in candidates if rate >= min_rate or lacks_dsp)
    rate = settings.sample_rate or next(sufficient, candidates[-1])
    if rate < min_rate:
        check_training_audio(dataset, rate)
    hop_seconds = float(np.clip(word_seconds / FRAMES_PER_WORD, *HOP_SECONDS_RANGE))
    fft_size = 256 if hop_seconds * rate <= MAX_SHORT_FFT_HOP or lacks_dsp else 512
    frontend = FrontEnd(rate, fft_size)
    frontend = replace(frontend, hop=select_hop(hop_seconds, frontend))
    return FeatureConfig(frontend, word_seconds, float(min(map(np.median, durations))))


def select_hop(seconds: float, frontend: FrontEnd) -> int:
    """The valid hop, in samples, that is nearest to `seconds`."""
    hop = np.clip(seconds, *HOP_SECONDS_RANGE) * frontend.sample_rate
    return int(np.clip(HOP_MULTIPLE * round(hop / HOP_MULTIPLE), HOP_MULTIPLE, frontend.fft_size))


def select_vector_input(values: NDArray[np.float64]) -> Vector:
    """An input with twice the range of `values`, in the front end's LSB if that is suitable."""
    low, high = float(values.min()), float(values.max())
    width = high - low or 1.0
    step = STEP * 2 ** np.ceil(np.log2(width / STEP / MAX_LEVEL_COUNT))
    step = STEP if MIN_LEVEL_COUNT <= width / STEP <= MAX_LEVEL_COUNT else float(step)
    bounds = np.floor((low - width / 2) / step), np.ceil((high + width / 2) / step)
    low, high = (float(f"{bound * step:.7g}") for bound in bounds)
    return Vector(values.shape[1], low, high, step)


def find_word_span(example: Example, rate: int) -> tuple[int, int]:
    """The active samples, relative to `example.start`. A labelled interval is active throughout."""
    return (
        (0, example.sample_count) if example.is_interval else find_active_span(example.view, rate)
    )


def _measure_frequencies(example: Example, rate: int) -> tuple[float, float]:
    """In Hz: the spectral roll-off, and the highest median frequency of an audible frame."""
    probe = FrontEnd(rate, fft_size=256, hop=256)
    sample_count = min(example.sample_count, MAX_PROBE_SECONDS * rate) + probe.fft_size
    spectra = float_spectrogram(probe, slice_padded(example.view, 0, sample_count))
    cumulative = np.exp(2 * spectra).cumsum(axis=1)
    powers = cumulative[:, -1]
    rolloff = np.searchsorted(cumulative.sum(axis=0), POWER_FRACTION * powers.sum())
    medians = (cumulative < powers[:, None] / 2).sum(axis=1)
    max_median = medians[powers >= powers.max() / 10 ** (AUDIBLE_RANGE_DB / 10)].max()
    return float(rolloff * probe.bin_hz), float(max_median * probe.bin_hz)
