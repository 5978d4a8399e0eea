"""The fixed input layers of every network: a mel filter bank and running-peak normalisation."""

from typing import NamedTuple

import numpy as np
from numba import njit

from kshw.graph.frontend import FrontEnd
from kshw.learn.neural.clips import Levels, get_band_ranges
from kshw.tensor import FilterBank, Operation, PeakNormalize

DYNAMIC_RANGE = 320
"""In LSB (60 dB). The running peak maps to this value."""


class Normalization(NamedTuple):
    window: int = 12
    """The frames over which the peak is taken."""
    low: int = 0
    """The lower bound of the output, in LSB."""

    def create_layers(self, frontend: FrontEnd) -> dict[str, Operation]:
        return {
            "band": FilterBank("s", get_band_ranges(frontend)),
            "x": PeakNormalize("band", self.window, DYNAMIC_RANGE, self.low),
        }

    def normalize_levels(self, levels: Levels) -> Levels:
        """Maps `levels` of shape (frames, bands) to `x` of shape (bands, frames). Time wraps."""
        return _normalize_levels(levels.T.copy(), self.window, self.low)


@njit(cache=True, nogil=True)
def _normalize_levels(levels: Levels, window: int, low: int) -> Levels:
    """The shape is (bands, frames), so that the inner loops vectorise."""
    frame_count = levels.shape[1]
    frame_peaks = levels[0].copy()
    for row in levels:
        for frame in range(np.uint64(frame_count)):
            frame_peaks[frame] = max(frame_peaks[frame], row[frame])
    floors, wrapped = frame_peaks.copy(), np.concatenate((frame_peaks, frame_peaks))
    for delay in range(1, min(window, frame_count)):
        delayed = wrapped[frame_count - delay :]
        for frame in range(np.uint64(frame_count)):
            floors[frame] = max(floors[frame], delayed[frame])
    floors -= np.int16(DYNAMIC_RANGE)
    features = np.empty_like(levels)
    for band in range(len(levels)):
        for frame in range(np.uint64(frame_count)):
            features[band, frame] = max(levels[band, frame] - floors[frame], low)
    return features
