"""Small adaptive arrays, and inputs that trigger adaptation."""

import numpy as np

from kshw.spec.adaptive_array import AdaptiveArrayConfig


def make_random_config(
    rng, column_count, rows_per_group, class_count, has_background=False, **options
):
    """The rows of a group are clustered, like trained ones."""
    centres = rng.integers(-110, 110, (class_count + has_background, 1, column_count))
    rows = centres + rng.integers(-17, 17, (len(centres), rows_per_group, column_count))
    rows = tuple(map(tuple, rows.reshape(-1, column_count).tolist()))
    return AdaptiveArrayConfig(
        rows, rows_per_group, has_background, rejection_distance=28 * column_count, **options
    )


def make_drifting_inputs(config, count, rng):
    """The rows' targets plus noise, outliers and a constant shift per group."""
    row_indices = rng.integers(len(config.rows), size=count)
    shifts = rng.choice([-70, -20, 0, 0, 0, 20, 70], (config.group_count, config.column_count))
    inputs = np.array(config.rows)[row_indices] + shifts[row_indices // config.rows_per_group]
    inputs += rng.integers(-9, 10, inputs.shape)
    outliers = rng.choice([-512, 511], inputs.shape)
    return np.where(rng.random(inputs.shape) < 0.02, outliers, inputs)
