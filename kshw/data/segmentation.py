"""Energy-based endpoint detection and word segmentation."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kshw.data.storage import Recording, iter_blocks, slice_recording

FRAME_SECONDS = 0.01
WORD_RANGE_DB = 35
"""A word extends to this level below its peak frame, unless the noise floor is higher."""

NOISE_MARGIN_DB = 10
STATIONARY_RANGE_DB, MIN_BACKGROUND_FRAMES = 4, 20
MAX_PAUSE_FRAMES = 20
"""The closure of a stop consonant is silent, but does not end the word."""

SYLLABLE_FRAMES = 25
FRAMES_PER_BLOCK = 1024


def find_active_span(
    samples: Recording, rate: int, has_background: bool = False
) -> tuple[int, int]:
    """Return the start and end, in samples, of a clip's dominant active segment.

    `has_background` states that the clip includes some background noise around that segment.
    """
    frame_size = round(FRAME_SECONDS * rate)
    if len(samples) < frame_size:
        return 0, len(samples)
    levels = 10 * np.log10(_compute_frame_power(samples, frame_size) + 1e-3)
    peak = levels.max()
    # Digital silence, such as padding, is not part of the recording's noise floor.
    nonsilent = levels[levels > min(-20, peak - 1)]
    noise_floor = np.quantile(nonsilent, 0.1)
    # In a clip that was trimmed to its word, even the quietest frames belong to the word.
    has_background |= (nonsilent < noise_floor + STATIONARY_RANGE_DB).sum() >= MIN_BACKGROUND_FRAMES
    min_level = (
        noise_floor + NOISE_MARGIN_DB if has_background else nonsilent.min() + STATIONARY_RANGE_DB
    )
    threshold = np.clip(min_level, peak - WORD_RANGE_DB, peak - NOISE_MARGIN_DB)
    active = np.flatnonzero(levels >= threshold)
    runs = np.split(active, np.flatnonzero(np.diff(active) > MAX_PAUSE_FRAMES) + 1)
    word = max(runs, key=lambda run: (levels[run] - threshold).sum())
    end = len(samples) if word[-1] == len(levels) - 1 else int(word[-1] + 1) * frame_size
    return int(word[0]) * frame_size, end


def segment_words(samples: Recording, rate: int, word_count: int) -> list[tuple[int, int]]:
    """Return the (start, end) sample indices of at most `word_count` most prominent energy peaks.

    The recording is split at the energy minimum between adjacent peaks, and each part is trimmed.
    """
    from scipy.signal import find_peaks  # Deferred: slow to import, and only transcripts need it.

    frame_size = round(FRAME_SECONDS * rate)
    if len(samples) < frame_size:
        return []
    # Compressing before smoothing makes a long quiet word more prominent than a loud click.
    loudness = _compute_frame_power(samples, frame_size) ** 0.25
    envelope = np.convolve(loudness, np.hanning(SYLLABLE_FRAMES))
    peaks, properties = find_peaks(envelope, prominence=0)
    selected = np.sort(peaks[np.argsort(-properties["prominences"], kind="stable")[:word_count]])
    if not len(selected):
        return []
    minima = [left + envelope[left:right].argmin() for left, right in pairwise(selected)]
    boundaries = [int(minimum - SYLLABLE_FRAMES // 2) * frame_size for minimum in minima]
    spans = []
    for offset, limit in pairwise([0, *boundaries, len(samples)]):
        start, end = find_active_span(
            slice_recording(samples, offset, limit), rate, has_background=True
        )
        spans.append((offset + start, offset + end))
    return spans


def _compute_frame_power(samples: Recording, frame_size: int) -> NDArray[np.float32]:
    whole_frames = slice_recording(samples, 0, len(samples) // frame_size * frame_size)
    blocks = iter_blocks(whole_frames, FRAMES_PER_BLOCK * frame_size)
    return np.concatenate(
        [block.reshape(-1, frame_size).astype(np.float32).var(axis=1) for block in blocks]
    )
