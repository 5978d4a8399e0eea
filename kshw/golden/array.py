"""Bit-exact integer reference of the adaptive array, including adaptation."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.spec.adaptive_array import (
    ADAPTATION_STEPS,
    AUXILIARY_BITS,
    LEARNING_RATE_SHIFT,
    LEVEL_RANGE,
    MAX_CELL_DISTANCE,
    MAX_ERROR_COUNT,
    NEIGHBOUR_TOLERANCE,
    STATE_BITS,
    TOLERANCE,
    AdaptiveArrayConfig,
)

Ints = NDArray[np.int64]
States = NDArray[np.int16]

NO_INDEX = -1
MIN_LEVEL, MAX_LEVEL = LEVEL_RANGE
AUXILIARY_MASK, AUXILIARY_SIGN = (1 << AUXILIARY_BITS) - 1, 1 << AUXILIARY_BITS - 1
STATE_LIMIT = 1 << STATE_BITS - 1

STEPS_LEFT, LAST_ADAPTED_ROW, RECENT_CLASSES = range(3)
"""Indices into the adaptation controller's state."""


class AdaptiveArray:
    """An array in its reset state. `states` is (1 + rows, columns), mutable, with offsets first."""

    def __init__(self, config: AdaptiveArrayConfig) -> None:
        self.config = config
        self._initial_states = (
            np.array([(0,) * config.column_count, *config.rows], np.int16) << AUXILIARY_BITS
        )
        self.reset()

    def reset(self) -> None:
        self.states: States = self._initial_states.copy()
        self._offset_updates = np.zeros(self.config.column_count, np.int16)
        self._control_state = np.array([0, NO_INDEX] + [NO_INDEX] * self.config.recent_class_count)

    def push(self, inputs: NDArray[np.integer]) -> Ints:
        """Process `inputs` of shape (steps, columns), and return margins (steps, classes)."""
        config, steps = self.config, np.ascontiguousarray(inputs, np.int64)
        parameters = (
            config.rows_per_group,
            int(config.has_background),
            config.rejection_distance,
            config.novelty_margin,
            int(config.adapts),
        )
        group_distances = _process_steps(
            steps, self.states, self._offset_updates, self._control_state, parameters
        )
        background = (
            group_distances[:, :1].clip(max=config.rejection_distance)
            if config.has_background
            else config.rejection_distance
        )
        return background - group_distances[:, -config.class_count :] - config.threshold


@njit(cache=True, nogil=True)
def _process_steps(
    inputs: Ints,
    states: States,
    offset_updates: States,
    control_state: Ints,
    parameters: tuple[int, int, int, int, int],
) -> Ints:
    """Each group's minimum row distance, of shape (steps, groups)."""
    rows_per_group, first_class, rejection_distance, novelty_margin, adapts = parameters
    offsets, rows = states[0], states[1:]
    group_distances = np.empty((len(inputs), len(rows) // rows_per_group), np.int64)
    levels = np.empty(len(offsets), np.int16)
    for step in range(len(inputs)):
        _subtract_offsets(inputs[step], offsets, offset_updates, levels)
        winner = _find_winner(levels, rows, rejection_distance, group_distances[step])
        is_class = winner >= first_class * rows_per_group
        if (
            adapts
            and is_class
            and _detect_novelty(
                winner // rows_per_group,
                group_distances[step],
                control_state[RECENT_CLASSES:],
                novelty_margin,
            )
        ):
            control_state[STEPS_LEFT] = ADAPTATION_STEPS
        if control_state[STEPS_LEFT]:
            control_state[STEPS_LEFT] -= 1
            # Adapt once per change of winner, or a sustained input would count as drift.
            if winner != NO_INDEX and winner != control_state[LAST_ADAPTED_ROW]:
                control_state[LAST_ADAPTED_ROW] = winner
                if is_class:
                    offset_updates[:] = (
                        levels - (rows[winner] >> AUXILIARY_BITS)
                    ) >> LEARNING_RATE_SHIFT | 1
                _adapt_rows(levels, rows, winner, rows_per_group)
    return group_distances


@njit(cache=True, nogil=True)
def _subtract_offsets(
    inputs: Ints, offsets: States, offset_updates: States, levels: States
) -> None:
    """Compute `levels` from the inputs and offsets, then apply the previous step's updates."""
    for column, state in enumerate(offsets):
        levels[column] = min(max(inputs[column] - (state >> AUXILIARY_BITS), MIN_LEVEL), MAX_LEVEL)
        offsets[column] = min(max(state + offset_updates[column], -STATE_LIMIT), STATE_LIMIT - 1)
        offset_updates[column] = 0


@njit(cache=True, nogil=True)
def _find_winner(
    levels: States, rows: States, rejection_distance: int, group_distances: Ints
) -> int:
    """Fill `group_distances`. Return the first nearest row below `rejection_distance`, if any."""
    winner, best_distance, rows_per_group = (
        NO_INDEX,
        rejection_distance,
        len(rows) // len(group_distances),
    )
    for row in range(len(rows)):
        distance = 0
        for column in range(len(levels)):
            error = levels[column] - (rows[row, column] >> AUXILIARY_BITS)
            distance += min(abs(error), MAX_CELL_DISTANCE)
        if row % rows_per_group == 0 or distance < group_distances[row // rows_per_group]:
            group_distances[row // rows_per_group] = distance
        if distance < best_distance:
            winner, best_distance = row, distance
    return winner


@njit(cache=True, nogil=True)
def _detect_novelty(
    winner: int, group_distances: Ints, recent_classes: Ints, novelty_margin: int
) -> bool:
    """Record `winner` in `recent_classes` if it beats them all by `novelty_margin`.

    Returns whether it did, and the history was already full.
    """
    for group in recent_classes:
        if group != NO_INDEX and group_distances[group] - group_distances[winner] < novelty_margin:
            return False
    is_history_full = recent_classes[-1] != NO_INDEX
    recent_classes[1:], recent_classes[0] = recent_classes[:-1].copy(), winner
    return bool(is_history_full)


@njit(cache=True, nogil=True)
def _adapt_rows(levels: States, rows: States, winner: int, rows_per_group: int) -> None:
    """Update the cells of the winning row and of its neighbours in the same group."""
    first_row = winner - winner % rows_per_group
    for row in range(max(winner - 1, first_row), min(winner + 2, first_row + rows_per_group)):
        for column, state in enumerate(rows[row]):
            target = state >> AUXILIARY_BITS
            error_count = ((state & AUXILIARY_MASK) ^ AUXILIARY_SIGN) - AUXILIARY_SIGN
            error = levels[column] - target
            is_strict = row == winner or abs(error_count) >= MAX_ERROR_COUNT
            if abs(error) > (TOLERANCE if is_strict else NEIGHBOUR_TOLERANCE):
                if error_count * np.sign(error) >= MAX_ERROR_COUNT:
                    target += error >> LEARNING_RATE_SHIFT
                else:
                    error_count += np.sign(error)
            elif is_strict:
                error_count -= np.sign(error_count)
            rows[row, column] = target << AUXILIARY_BITS | error_count & AUXILIARY_MASK
