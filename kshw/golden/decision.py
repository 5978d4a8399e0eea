"""The event detector: from margins to labels, and to the steps at which events start."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.spec.detector import UNDECIDED


class EventDetector:
    """Labels each step with the first class of the largest margin, if that margin is positive.

    An event starts when the label changes to a class. Changes are then ignored for a refractory
    period of `hold_steps` steps, which debounces the label.
    """

    def __init__(self, hold_steps: int) -> None:
        self.hold_steps = hold_steps
        self._reported = UNDECIDED
        self._refractory_steps = 0

    def push(self, margins: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """From margins (steps, classes) to the label and the event-start flag of each step."""
        labels = np.where(margins.max(axis=1) > 0, margins.argmax(axis=1), UNDECIDED)
        fired, self._reported, self._refractory_steps = _detect_events(
            labels, self.hold_steps, self._reported, self._refractory_steps
        )
        return labels, fired


@njit(cache=True, nogil=True)
def _detect_events(
    labels: NDArray[np.int64], hold_steps: int, reported: int, refractory_steps: int
) -> tuple[NDArray[np.bool_], int, int]:
    fired = np.zeros(len(labels), np.bool_)
    for step, label in enumerate(labels):
        if refractory_steps:
            refractory_steps -= 1
        elif label != reported:
            reported = label
            if label != UNDECIDED:
                fired[step], refractory_steps = True, hold_steps
    return fired, reported, refractory_steps
