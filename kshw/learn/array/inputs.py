"""The adaptive array's input features, and the group of each training step.

The columns are band levels. The labels determine only one gain, which all columns share.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.examples import group_by_recording, slice_padded
from kshw.errors import InputError
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Source, Vector
from kshw.learn.feature_config import find_word_span, select_feature_config, select_vector_input
from kshw.learn.features import mel_bands, mel_ranges
from kshw.learn.settings import Settings
from kshw.learn.templates.formulas import Definitions, format_offset
from kshw.learn.templates.training_data import (
    BACKGROUND,
    evaluate_formulas,
    get_targets,
    make_clip_evaluator,
)
from kshw.spec.adaptive_array import LEVEL_RANGE, NOMINAL_INPUT_STD

Ints = NDArray[np.int64]
Block = tuple[NDArray[np.integer], Ints]
"""Values of shape (steps, columns), and each step's class index or BACKGROUND."""

MAX_STEPS = 1_000_000
"""The training steps held in memory. Above this, the largest groups are decimated."""
BLOCK_FRAMES = 1 << 15
"""Longer recordings are processed in blocks of this many frames, each from reset."""
BAND_COUNT = 16
SMOOTHING_FRAMES, CONTEXT_FRAMES = 2, 3
"""Each audio band has two columns: its moving average, current and CONTEXT_FRAMES earlier."""
LAG_FRAMES = (SMOOTHING_FRAMES - 1 + CONTEXT_FRAMES) // 2
SILENCE_FRACTION = 0.05
"""The fraction of digital silence added as background, since that is the state after reset."""
RANGE_UTILIZATION = 0.8
"""The remainder of a column's range is headroom for drift."""
GAIN_BITS = 4


class ArrayInputs(NamedTuple):
    source: Source
    define: Definitions
    formulas: list[str]
    delay: float
    """The latency of the labels, in seconds."""
    values: Ints
    """Of shape (steps, columns)."""
    groups: Ints
    """Each step's class, or BACKGROUND."""


def choose_inputs(dataset: Dataset, settings: Settings) -> ArrayInputs:
    """Choose the array's input formulas, and evaluate them on `dataset`."""
    source: Source
    if dataset.rate is None:
        source, delay = select_vector_input(dataset.spectra), 0.0
        define: Definitions = {"band": _format_vector_bands(source.size)}
        blocks = iter_labelled_frames(dataset, source)
    else:
        source = select_feature_config(dataset, settings).frontend
        define, delay = _define_audio_columns(source), round(LAG_FRAMES * source.hop_seconds, 6)
        blocks = _append_silence(iter_labelled_frames(dataset, source), source)

    name = "column" if "column" in define else "band"
    formulas = [f"{name}[{index}]" for index in range(len(define[name]))]
    if settings.invariant:
        define["volume"] = f"mean({name})"
        formulas = [f"({formula} - volume)" for formula in formulas]
    levels, groups = collect_steps(_evaluate_blocks(source, define, formulas, blocks), MAX_STEPS)
    for target in set(range(len(dataset.classes))) - set(groups.tolist()):
        name = dataset.classes[target]
        raise InputError(f"{dataset.path}: the examples of {name!r} are shorter than one frame")
    if not np.ptp(levels, axis=0).any():
        hint = " except for their volume; try --absolute" if settings.invariant else ""
        raise InputError(f"{dataset.path}: all examples have identical array inputs{hint}")

    # Evaluating the normalization on `levels` avoids a second pass over the audio.
    bound = np.abs(levels).max() * source.step
    level_source = Vector(len(formulas), -bound, bound, source.step)
    gain, offsets = _fit_normalization(levels, groups)

    def normalize_columns(columns: Iterable[str]) -> list[str]:
        return [
            format_offset(f"{gain.numerator} * {column} / {gain.denominator}", offset, source)
            for column, offset in zip(columns, offsets, strict=True)
        ]

    normalized = normalize_columns(f"s[{index}]" for index in range(len(formulas)))
    values = (
        evaluate_formulas(level_source, {}, normalized, [levels])
        .astype(np.int64)
        .clip(*LEVEL_RANGE)
    )
    return ArrayInputs(source, define, normalize_columns(formulas), delay, values, groups)


def collect_steps(blocks: Iterable[Block], max_steps: int) -> Block:
    """Concatenate `blocks`, halving the largest group's sampling rate while above `max_steps`."""
    strides: defaultdict[int, int] = defaultdict(lambda: 1)
    seen_counts: Counter[int] = Counter()
    retained: list[Block] = []
    step_count = 0
    for values, groups in blocks:
        is_retained = np.zeros(len(groups), bool)
        for group in np.unique(groups).tolist():
            indices = np.flatnonzero(groups == group)
            is_retained[indices[-seen_counts[group] % strides[group] :: strides[group]]] = True
            seen_counts[group] += len(indices)
        retained.append((values[is_retained], groups[is_retained]))
        step_count += is_retained.sum()
        while step_count > max_steps:
            values, groups = _concatenate_blocks(retained)
            group = max(seen_counts, key=lambda group: seen_counts[group] / strides[group])
            dropped = np.flatnonzero(groups == group)[1::2]
            retained = [(np.delete(values, dropped, axis=0), np.delete(groups, dropped))]
            strides[group] *= 2
            step_count -= len(dropped)
    return _concatenate_blocks(retained)


def _concatenate_blocks(blocks: list[Block]) -> Block:
    values, groups = map(np.concatenate, zip(*blocks, strict=True))
    return values, groups


def _evaluate_blocks(
    source: Source, define: Definitions, formulas: list[str], blocks: Iterable[Block]
) -> Iterator[Block]:
    evaluate_clip = make_clip_evaluator(source, define, formulas)
    return ((evaluate_clip(frames), groups) for frames, groups in blocks)


def _append_silence(blocks: Iterable[Block], frontend: FrontEnd) -> Iterator[Block]:
    frame_count = 0
    for frames, groups in blocks:
        frame_count += len(frames)
        yield frames, groups
    count = int(SILENCE_FRACTION * min(frame_count, MAX_STEPS)) + 1
    yield (
        np.full((count, frontend.size), frontend.value_range.low, np.int16),
        np.full(count, BACKGROUND),
    )


def _format_vector_bands(size: int) -> list[str]:
    """A long vector is treated as a spectrum, and gets the mel bands of 16 kHz audio."""
    edges = np.arange(size + 1)
    if size > 2 * BAND_COUNT:
        reference = FrontEnd()
        starts = np.array([start for start, _ in mel_ranges(reference, BAND_COUNT)[1:]])
        edges = np.unique([0, *(starts * size // (reference.size - 1)), size])
    return [f"mean(s[{low}:{high}])" for low, high in pairwise(edges)]


def _define_audio_columns(frontend: FrontEnd) -> Definitions:
    smooth = [f"mean(last({SMOOTHING_FRAMES}, band[{index}]))" for index in range(BAND_COUNT)]
    pairs = ((f"smooth[{i}]", f"delay({CONTEXT_FRAMES}, smooth[{i}])") for i in range(BAND_COUNT))
    columns = [formula for pair in pairs for formula in pair]
    return {"band": mel_bands(frontend, BAND_COUNT), "smooth": smooth, "column": columns}


def iter_labelled_frames(dataset: Dataset, source: Source) -> Iterator[Block]:
    """Yield each recording's frames and groups, in blocks. Unlabelled frames are background."""
    targets = get_targets(dataset)
    if not isinstance(source, FrontEnd):
        yield source.quantise(dataset.spectra), targets
        return
    dataset = dataset.resample_audio(source.sample_rate)
    target_of = dict(zip(dataset.examples, targets, strict=True))
    for examples in group_by_recording(dataset.examples):
        recording = examples[0].recording
        spans = [e.start + np.array(find_word_span(e, source.sample_rate)) for e in examples]
        frame_count = len(recording) // source.hop + 2 * LAG_FRAMES + 1
        for first in range(0, frame_count, BLOCK_FRAMES):
            indices = np.arange(first, min(first + BLOCK_FRAMES, frame_count))
            end = int(indices[-1]) * source.hop + source.fft_size
            centres = (indices - LAG_FRAMES) * source.hop + source.fft_size // 2
            groups = np.full(len(indices), BACKGROUND)
            for example, span in zip(examples, spans, strict=True):
                groups[slice(*np.searchsorted(centres, span))] = target_of[example]
            yield spectrogram(source, slice_padded(recording, first * source.hop, end)), groups


def _fit_normalization(
    levels: NDArray[np.integer], groups: Ints
) -> tuple[Fraction, NDArray[np.float64]]:
    """A gain towards a within-class deviation of NOMINAL_INPUT_STD, and centring offsets."""
    low, high = np.quantile(levels, [0.001, 0.999], axis=0, method="nearest")
    within_class_std = np.mean(
        [levels[groups == group].std(axis=0) for group in range(groups.max() + 1)]
    )
    half_range = max((high - low).max() / 2, 1)
    ideal_gain = 1 / max(
        within_class_std / NOMINAL_INPUT_STD, half_range / (RANGE_UTILIZATION * LEVEL_RANGE.high)
    )
    divisor = 1 << max(GAIN_BITS - 1 - int(np.floor(np.log2(ideal_gain))), 0)
    gain = Fraction(round(ideal_gain * divisor), divisor)
    return gain, -(low + high) / 2 * float(gain)
