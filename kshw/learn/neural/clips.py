"""Band features of the training clips, computed once with the golden front end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
from joblib import Parallel, delayed
from numba import njit
from numpy.typing import NDArray

from kshw.data.audio import FULL_SCALE, to_samples
from kshw.data.examples import Example, group_by_recording
from kshw.data.noise import NoiseBank
from kshw.data.storage import Recording
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.learn.feature_config import FeatureConfig, find_word_span
from kshw.learn.features import mel_ranges

Levels = NDArray[np.int16]
"""Log magnitudes in the front end's LSB of 0.19 dB."""

BAND_COUNT = 28
MAX_LOG_WARP = 0.1575
"""Vocal tract length perturbation (VTLP) scales frequencies by up to e to this power."""
WARP_COUNTS = 9, 7, 5, 3, 1
MAX_FEATURE_BYTES = 1400 << 20
"""Larger data sets store fewer warps, since training then draws each clip only a few times."""
NOISE_CLIP_COUNT, NOISE_FRAME_COUNT = 48, 256
MAX_CLIP_WORDS = 3
"""In word durations. Longer negatives are cut into clips, and longer words are cropped."""
CLIPS_PER_JOB = 64


@dataclass(frozen=True, slots=True)
class Clip:
    """`example`, with this many samples of its recording before and after it."""

    example: Example
    margin_before: int
    margin_after: int
    example_index: int
    """The index of the data set's example that the clip belongs to."""

    @property
    def sample_count(self) -> int:
        return self.margin_before + self.example.sample_count + self.margin_after


@dataclass(frozen=True, eq=False)
class ClipBank:
    levels: Levels
    """Shape (warps, frames, bands), with the clips concatenated. The middle warp is 1."""
    boundaries: NDArray[np.int64]
    """Shape (clips, 4): the frames at which the clip starts, its word starts and ends, and
    the clip ends."""
    peaks: Levels
    """Shape (clips,): each clip's maximum level."""
    example_indices: NDArray[np.intp]


def get_band_ranges(frontend: FrontEnd) -> list[tuple[int, int]]:
    """Half-open bin ranges on the mel scale, each at least two bins wide."""
    return [(low, max(high, low + 2)) for low, high in mel_ranges(frontend, BAND_COUNT)]


def iter_word_clips(examples: Sequence[Example], config: FeatureConfig) -> Iterator[Clip]:
    """Clips of one word each. A labelled interval gives two: isolated, and in its context."""
    frontend = config.frontend
    word_length = config.word_frames * frontend.hop
    max_length, margin = MAX_CLIP_WORDS * word_length, frontend.fft_size
    gaps = _measure_gaps(examples)
    for index, example in enumerate(examples):
        if example.is_negative and example.sample_count > 2 * max_length:
            for start in range(example.start, example.end - word_length, max_length):
                section = replace(example, start=start, end=start + word_length)
                yield Clip(section, margin, margin, index)
            continue
        start, end = find_word_span(example, frontend.sample_rate)
        end = min(end, start + max_length)
        isolated = replace(example, recording=example.view, start=start, end=end)
        before, after = min(start, word_length), min(example.sample_count - end, word_length)
        yield Clip(isolated, before + margin // 2, after + margin, index)
        if example.is_interval:
            before, after = (min(gap, word_length) for gap in gaps[example])
            yield Clip(replace(example, end=example.start + end), before, max(after, margin), index)


def compute_clip_bank(clips: Sequence[Clip], frontend: FrontEnd) -> ClipBank:
    """Reads each clip's samples once, and keeps only its band levels."""
    sizes = np.array([(c.margin_before, c.example.sample_count, c.sample_count) for c in clips])
    frame_counts = (sizes[:, 2] - frontend.fft_size) // frontend.hop + 1
    word_starts = sizes[:, 0] - frontend.fft_size // 2
    starts = np.clip(word_starts // frontend.hop, 0, frame_counts - 1)
    ends = np.clip(-(-(word_starts + sizes[:, 1]) // frontend.hop), starts + 1, frame_counts)
    offsets = frame_counts.cumsum() - frame_counts
    boundaries = offsets[:, None] + np.column_stack([0 * starts, starts, ends, frame_counts])

    frame_count = int(frame_counts.sum())
    max_warp_count = MAX_FEATURE_BYTES // (frame_count * BAND_COUNT * np.int16().itemsize)
    warp_count = next((count for count in WARP_COUNTS if count <= max_warp_count), 1)
    band_edges = _compute_band_edges(frontend, warp_count)
    levels = np.empty((warp_count, frame_count, BAND_COUNT), np.int16)
    peaks = np.empty(len(clips), np.int16)

    def compute_levels(indices: Sequence[int]) -> None:
        for index in indices:
            clip, (first, *_, last) = clips[index], boundaries[index]
            samples = clip.example.extract_clip(clip.margin_before, clip.margin_after, context=True)
            spectra = spectrogram(frontend, np.asarray(samples.recording))
            levels[:, first:last] = clip_levels = _apply_filter_bank(spectra, band_edges)
            peaks[index] = clip_levels.max()

    jobs = batched(range(len(clips)), CLIPS_PER_JOB, strict=False)
    Parallel(n_jobs=-1, require="sharedmem")(map(delayed(compute_levels), jobs))
    return ClipBank(levels, boundaries, peaks, np.array([clip.example_index for clip in clips]))


def compute_noise_levels(
    noises: Sequence[Recording], frontend: FrontEnd, rng: np.random.Generator
) -> Levels:
    """Synthetic and recorded noise, of shape (clips, frames, bands), with each peak near 0."""
    bank = NoiseBank(frontend.sample_rate, noises, rng)
    sample_count = (NOISE_FRAME_COUNT - 1) * frontend.hop + frontend.fft_size
    signals = [bank.sample_segment(sample_count, rng) for _ in range(NOISE_CLIP_COUNT)]
    # White noise stands for the quantisation noise of quiet 16-bit audio.
    signals += [rng.standard_normal(sample_count, np.float32) for _ in range(NOISE_CLIP_COUNT // 8)]
    spectra = (spectrogram(frontend, to_samples(signal * (FULL_SCALE / 20))) for signal in signals)
    band_edges = _compute_band_edges(frontend, 1)
    levels = np.concatenate([_apply_filter_bank(each, band_edges) for each in spectra])
    return levels - np.quantile(levels.max(axis=2), 0.9, axis=1).astype(np.int16)[:, None, None]


def _measure_gaps(examples: Sequence[Example]) -> dict[Example, tuple[int, int]]:
    """For each labelled interval, the unlabelled samples before and after it."""
    gaps = {}
    for group in group_by_recording(example for example in examples if example.is_interval):
        starts = np.array([*(example.start for example in group), len(group[0].recording)])
        ends = np.sort([0, *(example.end for example in group)])
        for example in group:
            previous_end = ends[ends.searchsorted(example.start, side="right") - 1]
            next_start = starts[starts.searchsorted(example.end)]
            gaps[example] = int(example.start - previous_end), int(next_start - example.end)
    return gaps


def _compute_band_edges(frontend: FrontEnd, warp_count: int) -> NDArray[np.int64]:
    """Half-open bin ranges, of shape (warps, bands, 2)."""
    warps = np.exp(MAX_LOG_WARP * np.arange(1 - warp_count, warp_count, 2) / warp_count)
    edges = np.rint(np.multiply.outer(warps, get_band_ranges(frontend))).astype(np.int64)
    lows = edges[..., 0].clip(1, frontend.size - 2)
    return np.stack([lows, edges[..., 1].clip(lows + 1, frontend.size - 1)], axis=-1)


@njit(cache=True, nogil=True)
def _apply_filter_bank(spectra: Levels, edges: NDArray[np.int64]) -> Levels:
    """The maximum bin of each band, of shape (warps, frames, bands)."""
    levels = np.empty((len(edges), len(spectra), edges.shape[1]), np.int16)
    for warp in range(len(edges)):
        for frame in range(len(spectra)):
            for band in range(edges.shape[1]):
                level = spectra[frame, edges[warp, band, 0]]
                for k in range(edges[warp, band, 0] + 1, edges[warp, band, 1]):
                    level = max(level, spectra[frame, k])
                levels[warp, frame, band] = level
    return levels
