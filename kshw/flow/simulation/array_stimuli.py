"""Stimuli that trigger array adaptation. Random frames are beyond its rejection distance."""

import numpy as np
from numpy.typing import NDArray

from kshw.graph.value_range import ValueRange
from kshw.spec.adaptive_array import (
    MAX_ERROR_COUNT,
    NEIGHBOUR_TOLERANCE,
    TOLERANCE,
    AdaptiveArrayConfig,
)

MAX_CLASSES = 3
REPETITIONS = MAX_ERROR_COUNT + 4
COLUMN_SHIFT = NEIGHBOUR_TOLERANCE + TOLERANCE


def generate_adaptation_inputs(
    config: AdaptiveArrayConfig, value_range: ValueRange, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return inputs of shape (steps, columns): two extreme steps, then a few classes in rotation.

    The first and last columns are shifted, so that their error counters overflow and cells adapt.
    """
    prototypes = np.array(config.rows)[
        config.has_background * config.rows_per_group :: config.rows_per_group
    ]
    steps = np.tile(prototypes[:MAX_CLASSES], (REPETITIONS, 1))
    steps += rng.integers(-TOLERANCE // 2, TOLERANCE // 2, steps.shape)
    steps[:, 0] += COLUMN_SHIFT
    steps[:, -1] -= COLUMN_SHIFT
    extremes = rng.choice(value_range, (2, config.column_count))
    return np.clip(np.concatenate([extremes, steps]), *value_range)
