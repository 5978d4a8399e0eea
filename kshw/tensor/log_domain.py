"""Compiled recurrences that add logarithmic values. Imported lazily, since Numba loads slowly.

`log(a + b)` is `max(log a, log b)` plus a correction that depends on `-|log a - log b|`.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.tensor.operation import IntArray


@njit(cache=True, nogil=True)
def sum_bands(
    columns: NDArray[np.int32],
    bins: IntArray,
    increments: IntArray,
    initial: int,
    corrections: IntArray,
) -> NDArray[np.int32]:
    """Return the running totals of `LogFilterBank` over `bins`. Frames are on the last axis.

    The casts, the unsigned indices and the separate loop for the lookups let LLVM vectorise.
    """
    totals = np.empty((len(bins) + 1, columns.shape[1]), np.int32)
    totals[0] = initial
    last_index, frame_count = np.int32(len(corrections) - 1), np.uint64(columns.shape[1])
    indices = np.empty(frame_count, np.uint32)
    for lane, source in enumerate(bins):
        previous, current, column = totals[lane], totals[lane + 1], columns[source]
        increment = np.int32(increments[lane])
        for frame in range(frame_count):
            total, term = np.int32(previous[frame] + increment), np.int32(2 * column[frame])
            indices[frame] = np.maximum(
                np.int32(last_index - abs(np.int32(total - term))), np.int32(0)
            )
            current[frame] = np.maximum(total, term)
        for frame in range(frame_count):
            current[frame] += corrections[indices[frame]]
    return totals[1:]


@njit(cache=True, nogil=True)
def accumulate_with_decay(
    terms: IntArray, state: IntArray, decays: IntArray, index_shift: int, corrections: IntArray
) -> IntArray:
    """Add each row of `terms` to `state + decays`. Updates `state`, and returns its history."""
    history = np.empty_like(terms)
    last_index = len(corrections) - 1
    for step in range(len(terms)):
        for lane in range(len(state)):
            total, term = state[lane] + decays[lane], terms[step, lane]
            index = max(last_index + (-abs(total - term) >> index_shift), 0)
            history[step, lane] = state[lane] = max(total, term) + corrections[index]
    return history
