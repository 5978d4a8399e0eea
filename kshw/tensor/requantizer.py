"""The compiled inner loop of requantisation. Imported lazily, since Numba loads slowly."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.tensor.operation import IntArray


@njit(cache=True, nogil=True)
def requantize_rows(sums: NDArray[Any], parameters: IntArray, low: int, high: int) -> NDArray[Any]:
    """Map whole numbers of shape `(rows, channels)` to int32 values in `[low, high]`.

    The rows of `parameters` hold each channel's bias, multiplier, two rounding offsets, shift and
    output zero point.
    """
    outputs = np.empty(sums.shape, np.int32)
    for row in range(len(sums)):
        for channel in range(np.uint64(sums.shape[1])):
            total = np.int64(sums[row, channel]) + parameters[0, channel]
            positive_offset, negative_offset = parameters[2, channel], parameters[3, channel]
            offset = negative_offset if total < 0 else positive_offset
            value = total * parameters[1, channel] + offset >> parameters[4, channel]
            outputs[row, channel] = min(max(value + parameters[5, channel], low), high)
    return outputs
