"""Finds silent, clipped and out-of-band audio in a dataset."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.data.audio import FULL_SCALE, scale_blocks, stream_audio
from kshw.data.dataset import Dataset
from kshw.data.decoding import open_audio
from kshw.data.examples import Example, group_by_recording
from kshw.data.storage import Recording, StoredRecording, iter_blocks
from kshw.errors import InputError
from kshw.graph.frontend import SAMPLE_RATES

MAX_SILENT_RANGE = 4
"""The peak-to-peak amplitude, in LSB, of digital silence with dither."""

CLIPPING_LEVEL = FULL_SCALE - 256
"""The largest positive value of an 8-bit file."""
MIN_CLIPPED_FRACTION = 0.001

EXAMPLES_PER_CLASS = 15
MAX_ANALYSIS_SECONDS = 30
FRAME_SECONDS = 0.016
MIN_FREQUENCY_HZ = 100
STATIONARY_RATIO, TRANSIENT_RATIO = 300, 30
"""An example is out of band if its mean power, or the rise of its peak power over the median, is so
many times larger above the band than in it."""


class AudioProblem(NamedTuple):
    origin: str
    kind: Literal["silent", "clipped"]
    message: str


def find_audio_problems(dataset: Dataset) -> list[AudioProblem]:
    """The recordings that are silent or clipped, one entry for each."""
    problems = []
    for example, *_ in group_by_recording(dataset.examples) if dataset.rate else ():
        recording = example.recording
        path = recording.path if isinstance(recording, StoredRecording) else None
        origin = str(path or example.origin)
        amplitude = _measure_range(recording)
        if amplitude <= MAX_SILENT_RANGE:
            message = f"silent: the peak-to-peak amplitude is {amplitude} LSB"
            problems.append(AudioProblem(origin, "silent", message))
        elif amplitude >= FULL_SCALE // 2 and (fraction := _measure_clipping(recording)):
            message = f"clipped: {fraction:.1%} of the samples are at full scale"
            problems.append(AudioProblem(origin, "clipped", message))
    return problems


def check_training_audio(dataset: Dataset, sample_rate: int | None = None) -> None:
    """Raise InputError if most of a class is silent, or lies above the model's highest band.

    `sample_rate` is the highest rate, in Hz, that the model may get; by default the dataset's.
    """
    if dataset.rate is None:
        return
    model_rate = min(sample_rate or dataset.rate, dataset.rate)
    selections = dataset.sample_classes(EXAMPLES_PER_CLASS)
    selected = [example for examples in selections for example in examples]
    frequencies = dict(_find_out_of_band(selected, dataset.rate, model_rate))
    for label, examples in zip(dataset.classes, selections, strict=True):
        if 2 * len(affected := [each for each in examples if each in frequencies]) > len(examples):
            frequency = float(np.median([frequencies[example] for example in affected]))
            remedy = (
                f"use a --rate above {2 * frequency:.0f}"
                if 2 * frequency < SAMPLE_RATES[-1]
                else f"the highest rate is {SAMPLE_RATES[-1]} Hz, so shift the recordings down"
            )
            raise InputError(
                f"{affected[0].origin}: the class {label!r} lies at about {frequency:.0f} Hz, "
                f"above the highest band, which ends at {model_rate // 2} Hz at a rate of "
                f"{model_rate} Hz; {remedy}"
            )
        silent = [each for each in examples if _measure_range(each.view) <= MAX_SILENT_RANGE]
        if 2 * len(silent) > len(examples):
            raise InputError(
                f"{silent[0].origin}: the class {label!r} is silent in {len(silent)} of "
                f"{len(examples)} examples checked; check the recordings, or name it '_{label}' "
                "if silence is to be rejected"
            )


def _measure_range(recording: Recording) -> int:
    """The peak-to-peak amplitude in LSB, which ignores a DC offset."""
    extremes = [
        int(value) for block in iter_blocks(recording) for value in (block.min(), block.max())
    ]
    return max(extremes, default=0) - min(extremes, default=0)


def _measure_clipping(recording: Recording) -> float:
    """The fraction of clipped frames, or 0 if negligible. Resampling and downmixing hide them."""
    if isinstance(recording, StoredRecording) and recording.path and recording.is_converted:
        with open_audio(recording.path) as source:
            return _count_clipped_fraction(scale_blocks(source))
    return _count_clipped_fraction(block[:, None] for block in iter_blocks(recording))


def _count_clipped_fraction(blocks: Iterable[NDArray]) -> float:
    frame_count = clipped_count = 0
    has_flat_top = False
    for block in blocks:
        is_extreme = (block >= CLIPPING_LEVEL) | (block <= -CLIPPING_LEVEL)
        frame_count += len(block)
        if is_extreme.any():
            clipped_count += int(is_extreme.any(axis=1).sum())
            is_repeat = (block[2:] == block[1:-1]) & (block[2:] == block[:-2])
            has_flat_top |= bool((is_extreme[2:] & is_repeat).any())
    fraction = clipped_count / max(frame_count, 1)
    return fraction if has_flat_top and fraction >= MIN_CLIPPED_FRACTION else 0


def _find_out_of_band(
    examples: Sequence[Example], dataset_rate: int, model_rate: int
) -> Iterator[tuple[Example, float]]:
    """Yield each example whose content lies above `model_rate / 2`, with its peak frequency."""
    for group in group_by_recording(examples):
        recording, rate = group[0].recording, dataset_rate
        blocks = iter_blocks(recording)
        # Loading has already filtered out what a file holds above the dataset's Nyquist frequency.
        if isinstance(recording, StoredRecording) and recording.path and recording.source_rate:
            rate = recording.source_rate
            blocks = stream_audio(recording.path, rate)
        if rate <= model_rate:
            continue
        spans = np.array([(each.start, each.end) for each in group]) * rate // dataset_rate
        spans[:, 1] = np.minimum(spans[:, 1], spans[:, 0] + MAX_ANALYSIS_SECONDS * rate)
        for example, samples in zip(group, _extract_spans(blocks, spans), strict=True):
            if frequency := _find_out_of_band_frequency(samples, rate, model_rate / 2):
                yield example, frequency


def _extract_spans(blocks: Iterable[NDArray], spans: NDArray) -> list[NDArray]:
    """The samples of each (start, end) row of `spans`, in one pass over `blocks`."""
    parts: list[list[NDArray]] = [[np.empty(0, np.int16)] for _ in spans]
    offset = 0
    for block in blocks:
        for part, (start, end) in zip(parts, (spans - offset).clip(0, len(block)), strict=True):
            if start < end:
                part.append(block[start:end])
        offset += len(block)
        if offset >= spans.max():
            break
    return list(map(np.concatenate, parts))


def _find_out_of_band_frequency(samples: NDArray, rate: int, cutoff_hz: float) -> float | None:
    """The peak frequency above `cutoff_hz`, in Hz, if the content lies there and not below."""
    size = min(round(FRAME_SECONDS * rate), len(samples))
    frequencies = np.fft.rfftfreq(max(size, 1), 1 / rate)
    is_above = frequencies > cutoff_hz
    if not is_above.any() or np.ptp(samples.astype(np.int32)) <= MAX_SILENT_RANGE:
        return None
    frames = np.lib.stride_tricks.sliding_window_view(samples, size)[:: size // 2].astype(
        np.float32
    )
    frames -= frames.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(frames * np.hanning(size).astype(np.float32))) ** 2
    above = power[:, is_above].sum(axis=1)
    inside = power[:, ~is_above & (frequencies >= MIN_FREQUENCY_HZ)].sum(axis=1)
    rise_above, rise_inside = (band.max() - np.median(band) for band in (above, inside))
    is_transient = rise_above > 10 * np.median(above) and rise_above > TRANSIENT_RATIO * rise_inside
    if not is_transient and above.sum() <= STATIONARY_RATIO * inside.sum():
        return None
    return float(frequencies[is_above][power[:, is_above].max(axis=0).argmax()])
