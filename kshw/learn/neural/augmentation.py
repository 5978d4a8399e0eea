"""Concatenates clips with random tempo, VTLP, equalisation, gain and SpecAugment masks.

Augmenting band levels, not samples, costs a few microseconds a clip. Levels are in the front
end's LSB of 0.19 dB. `strength`, in [0, 1], scales every perturbation.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.learn.neural.clips import BAND_COUNT, Levels
from kshw.learn.neural.interference import (
    CLIP_END,
    GAP_END,
    SILENCE_LEVEL,
    WORD_END,
    WORD_START,
    interpolate,
    sample_response,
)

SECTION_COUNT = 4
"""The leading margin, the two halves of the word and the trailing margin."""
MAX_LOG_STRETCH = 0.2
"""Applied to the whole clip, and again to each section."""
MAX_MARGIN_FRAMES, CROP_PROBABILITY = 12, 0.7
MAX_REPEAT_MARGIN_FRAMES = 8
"""Where a clip follows itself. No gap is inserted there."""
LONG_GAP_FRAMES = 48
LONG_GAP_PROBABILITIES = 0.4, 0.08
"""At strength 0 and at strength 1."""
FINAL_GAP_FRAMES = 24
"""Time is circular in a batch, so this separates the last clip from the first."""
MAX_GAIN, GAIN_DRIFT, BAND_RIPPLE = 50, 10, 8
MAX_CONTRAST_CHANGE = 0.15
MAX_MASK_DEPTH, MAX_MASK_WIDTH, MASK_PROBABILITY = 120, 4, 0.5


@njit(cache=True, nogil=True)
def place_clips(
    boundaries: NDArray[np.int64],
    frame_count: int,
    max_gap_frames: int,
    strength: float,
    rng: np.random.Generator,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Crops, stretches and spaces as many of the clips as fit in `frame_count` frames.

    Returns their positions, of shape (placed clips, 6) with the columns `CLIP_START` to
    `GAP_END`, and each frame's index in the clip bank, or -1 in a gap.
    """
    positions = np.empty((len(boundaries), 6), np.int64)
    source_frames = np.full(frame_count, -1, np.int64)
    frame, placed_count, max_stretch = 0, 0, strength * MAX_LOG_STRETCH
    for clip in range(len(boundaries)):
        first, start, end, last = boundaries[clip]
        is_repeat = clip > 0 and boundaries[clip - 1, 0] == first
        is_repeated = clip + 1 < len(boundaries) and boundaries[clip + 1, 0] == first
        if rng.random() < CROP_PROBABILITY:
            first = max(first, start - int(MAX_MARGIN_FRAMES * rng.random()))
            last = min(last, end + 1 + int(MAX_MARGIN_FRAMES * rng.random()))
        if is_repeated:
            last = min(last, end + 1 + int(MAX_REPEAT_MARGIN_FRAMES * rng.random()))
        if is_repeat:
            first = max(first, start - int(MAX_REPEAT_MARGIN_FRAMES * rng.random()))
        sources = first, start, (start + end) // 2, end, last
        clip_stretch = _sample_symmetric(max_stretch, rng)
        for section in range(SECTION_COUNT):
            positions[clip, section] = frame
            stretch = np.exp(clip_stretch + _sample_symmetric(max_stretch, rng))
            frame += round((sources[section + 1] - sources[section]) * stretch)
        positions[clip, CLIP_END] = frame
        if frame + FINAL_GAP_FRAMES > frame_count:
            break
        for section in range(SECTION_COUNT):
            length = positions[clip, section + 1] - positions[clip, section]
            for offset in range(length):
                source_offset = (offset + 0.5) * (sources[section + 1] - sources[section]) / length
                source_frames[positions[clip, section] + offset] = sources[section] + source_offset
        if not is_repeated:
            is_long_gap = rng.random() < interpolate(LONG_GAP_PROBABILITIES, strength)
            frame += int(max_gap_frames * rng.random()) + LONG_GAP_FRAMES * is_long_gap
        positions[clip, GAP_END] = frame
        placed_count += 1
    positions[placed_count - 1, GAP_END] = frame_count
    return positions[:placed_count], source_frames


@njit(cache=True, nogil=True, fastmath=True)
def render_clips(
    bank_levels: Levels,
    peaks: Levels,
    positions: NDArray[np.int64],
    source_frames: NDArray[np.int64],
    strength: float,
    rng: np.random.Generator,
) -> Levels:
    """Levels of shape (frames, bands), with each clip's peak near 0 and silence in the gaps."""
    levels = np.full((len(source_frames), BAND_COUNT), SILENCE_LEVEL, np.int16)
    for clip in range(len(positions)):
        # Some classes differ only in pitch, so VTLP falls fastest with the strength.
        warped = bank_levels[int(len(bank_levels) * (1 + _sample_symmetric(strength**2, rng)) / 2)]
        contrast = np.float32(1 + _sample_symmetric(strength * MAX_CONTRAST_CHANGE, rng))
        clip_gain = _sample_symmetric(MAX_GAIN, rng) - contrast * peaks[clip]
        response = sample_response(clip_gain, strength, rng)
        low, high, depth = _sample_mask(0, BAND_COUNT, strength, rng)
        for band in range(BAND_COUNT):
            ripple = strength * BAND_RIPPLE * rng.standard_normal()
            response[band] += ripple - depth * (low <= band < high)
        word_start, word_end = positions[clip, WORD_START], positions[clip, WORD_END]
        low, high, depth = _sample_mask(word_start, word_end, strength, rng)
        drift = 0.0
        for section in range(SECTION_COUNT):
            start, end = positions[clip, section], positions[clip, section + 1]
            slope = (strength * GAIN_DRIFT * rng.standard_normal() - drift) / max(end - start, 1)
            for frame in range(start, end):
                drift += slope
                gain = np.float32(drift - depth * (low <= frame < high))
                source, row = warped[source_frames[frame]], levels[frame]
                for band in range(np.uint64(len(row))):
                    row[band] = contrast * np.float32(source[band]) + response[band] + gain
    return levels


@njit(cache=True, nogil=True)
def _sample_mask(
    low: int, high: int, strength: float, rng: np.random.Generator
) -> tuple[int, int, float]:
    """The start, end and attenuation of a mask that starts in [low, high)."""
    start = low + int((high - low) * rng.random())
    depth = strength * MAX_MASK_DEPTH * rng.random() * (rng.random() < MASK_PROBABILITY)
    return start, start + 1 + int(MAX_MASK_WIDTH * rng.random()), depth


@njit(inline="always")
def _sample_symmetric(bound: float, rng: np.random.Generator) -> float:
    return bound * (2 * rng.random() - 1)
