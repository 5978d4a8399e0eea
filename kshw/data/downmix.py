"""Mixes channels to mono without phase cancellation."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

CANCELLATION_RATIO = 0.1
"""Channels cancel if their sum has less than this fraction of their total power."""

CROSSFADE_FRAMES = 256


def downmix_blocks(blocks: Iterable[NDArray[np.float32]]) -> Iterator[NDArray[np.float32]]:
    """Average blocks of shape (frames, channels) into blocks of shape (frames,).

    In a block whose channels cancel, those in opposite phase to the strongest one are inverted
    first. A change of polarity between blocks is crossfaded.
    """
    previous = None
    for block in blocks:
        if block.shape[1] == 1:
            yield block[:, 0]
            continue
        channels = np.ascontiguousarray(block.T)
        polarities = _select_polarities(channels)
        mono = polarities @ channels / np.float32(len(channels))
        if previous is not None and (previous != polarities).any():
            overlap = previous @ channels[:, :CROSSFADE_FRAMES] / len(channels)
            mono[: len(overlap)] += np.linspace(1, 0, len(overlap)) * (
                overlap - mono[: len(overlap)]
            )
        previous = polarities
        yield mono


def _select_polarities(channels: NDArray[np.float32]) -> NDArray[np.float32]:
    centered = channels - channels.mean(axis=1, keepdims=True)
    covariance = centered @ centered.T
    if covariance.sum() >= CANCELLATION_RATIO * covariance.trace():
        return np.ones(len(channels), np.float32)
    polarities = np.where(covariance[covariance.diagonal().argmax()] < 0, -1, 1)
    return (polarities * polarities[0]).astype(np.float32)
