"""Reverberation, background noise, transients and interfering speech, added in the log domain.

Each function updates `levels`, of shape (frames, bands), in place. Levels are in the front end's
LSB of 0.19 dB with each word's peak near 0, and the maximum stands for the sum of two signals.
`positions` is the result of `augmentation.place_clips`, and `strength` lies in [0, 1].
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.learn.neural.clips import BAND_COUNT, Levels

CLIP_START, WORD_START, WORD_MIDDLE, WORD_END, CLIP_END, GAP_END = range(6)
"""The columns of `positions`."""

SILENCE_LEVEL = -2000
CLIPS_PER_ENVIRONMENT = 4
NOISE_ATTENUATIONS = 80, 340
NOISE_PROBABILITIES = 0.3, 0.75
"""At strength 0 and at strength 1."""
REVERB_ATTENUATIONS, REVERB_DECAYS, REVERB_PROBABILITY = (30, 140), (8, 30), 0.3
TRANSIENT_ATTENUATIONS, TRANSIENT_PROBABILITY, FRAMES_PER_TRANSIENT = (60, 260), 0.4, 10
TRANSIENT_RIPPLE, TRANSIENT_MIN_DECAY, TRANSIENT_RANGE = 35, 6, 300
"""A transient falls by 1 to 10 times the minimum decay each frame, over this range."""
SPEECH_ATTENUATIONS, SPEECH_PROBABILITY = (100, 260), 0.4
EQUALIZER_BASIS = np.array([[30], [15], [9]]) * np.cos(
    np.outer([1, 2, 3], np.linspace(0, np.pi, BAND_COUNT))
)
"""A random frequency response is a Gaussian combination of these rows."""


@njit(cache=True, nogil=True, fastmath=True)
def add_reverb_and_noise(
    levels: Levels,
    positions: NDArray[np.int64],
    noise_levels: Levels,
    strength: float,
    rng: np.random.Generator,
) -> None:
    """Draws one acoustic environment for every `CLIPS_PER_ENVIRONMENT` clips."""
    for clip in range(0, len(positions), CLIPS_PER_ENVIRONMENT):
        noise = noise_levels[int(len(noise_levels) * rng.random())]
        noise_gain = -interpolate(NOISE_ATTENUATIONS, rng.random() ** strength)
        has_noise = rng.random() < interpolate(NOISE_PROBABILITIES, strength)
        response = sample_response(noise_gain if has_noise else 2.0 * SILENCE_LEVEL, 1.0, rng)
        has_reverb = rng.random() < strength * REVERB_PROBABILITY
        attenuation = np.float32(
            interpolate(REVERB_ATTENUATIONS, rng.random()) if has_reverb else -SILENCE_LEVEL
        )
        decay = np.float32(interpolate(REVERB_DECAYS, rng.random()))
        reverb = np.full(BAND_COUNT, SILENCE_LEVEL, np.float32)
        last_clip = min(clip + CLIPS_PER_ENVIRONMENT, len(positions)) - 1
        for frame in range(positions[clip, CLIP_START], positions[last_clip, GAP_END]):
            row, noise_row = levels[frame], noise[frame % len(noise)]
            for band in range(np.uint64(len(row))):
                direct = np.float32(row[band])
                row[band] = max(direct, reverb[band], np.float32(noise_row[band]) + response[band])
                reverb[band] = max(reverb[band], direct - attenuation) - decay


@njit(cache=True, nogil=True, fastmath=True)
def add_transients(
    levels: Levels,
    positions: NDArray[np.int64],
    is_muted: NDArray[np.bool_],
    strength: float,
    rng: np.random.Generator,
) -> None:
    """Adds impulsive noise, which resembles consonants, to some clips and to all muted ones."""
    for clip in range(len(positions)):
        if not is_muted[clip] and rng.random() >= strength * TRANSIENT_PROBABILITY:
            continue
        first_frame = positions[clip, CLIP_START]
        frame_count = positions[clip, GAP_END] - first_frame
        for _ in range(1 + int(rng.random() * frame_count / FRAMES_PER_TRANSIENT)):
            transient, ripple = sample_response(0.0, 2.0, rng), TRANSIENT_RIPPLE * rng.random()
            for band in range(BAND_COUNT):
                transient[band] += ripple * rng.standard_normal()
            transient -= transient.max() + interpolate(TRANSIENT_ATTENUATIONS, rng.random())
            decay = np.float32(TRANSIENT_MIN_DECAY * 10 ** rng.random())
            start = first_frame + int(rng.random() * frame_count)
            for row in levels[start : start + int(TRANSIENT_RANGE / decay)]:
                for band in range(np.uint64(len(row))):
                    row[band] = max(np.float32(row[band]), transient[band])
                    transient[band] -= decay


@njit(cache=True, nogil=True, fastmath=True)
def add_interfering_speech(
    levels: Levels,
    positions: NDArray[np.int64],
    bank_levels: Levels,
    boundaries: NDArray[np.int64],
    peaks: Levels,
    strength: float,
    rng: np.random.Generator,
) -> None:
    """Overlaps some clips with a quieter one. `boundaries` and `peaks` give one for each clip."""
    for clip in range(len(positions)):
        if rng.random() >= strength * SPEECH_PROBABILITY:
            continue
        warp = int(len(bank_levels) * rng.random())
        speech = bank_levels[warp, boundaries[clip, 1] : boundaries[clip, 2]]
        gain = -peaks[clip] - interpolate(SPEECH_ATTENUATIONS, rng.random())
        response = sample_response(gain, 1.0, rng)
        extent = positions[clip, CLIP_START], positions[clip, GAP_END]
        start = int(interpolate(extent, rng.random())) - len(speech) // 2
        for frame in range(max(start, 0), min(start + len(speech), len(levels))):
            row, source = levels[frame], speech[frame - start]
            for band in range(np.uint64(len(row))):
                row[band] = max(np.float32(row[band]), np.float32(source[band]) + response[band])


@njit(cache=True, nogil=True)
def sample_response(gain: float, deviation: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """A smooth random frequency response around `gain`, of shape (bands,)."""
    response = np.full(BAND_COUNT, gain, np.float32)
    for row in range(len(EQUALIZER_BASIS)):
        weight = deviation * rng.standard_normal()
        for band in range(BAND_COUNT):
            response[band] += weight * EQUALIZER_BASIS[row, band]
    return response


@njit(inline="always")
def interpolate(bounds: tuple[float, float], fraction: float) -> float:
    return bounds[0] + fraction * (bounds[1] - bounds[0])
