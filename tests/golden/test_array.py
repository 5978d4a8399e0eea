from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshw.golden.array import AdaptiveArray
from kshw.spec.adaptive_array import (
    AUXILIARY_BITS,
    MAX_CELL_DISTANCE,
    NEIGHBOUR_TOLERANCE,
    AdaptiveArrayConfig,
)
from tests.small_arrays import make_drifting_inputs, make_random_config

shapes = st.tuples(st.integers(1, 6), st.integers(1, 4), st.integers(1, 4), st.booleans())
seeds = st.integers(0, 1000)


def compute_systolic_margins(config, inputs):
    """A frozen array's margins, with each cell reading only its upper and left neighbours."""
    levels, row_distances = np.clip(inputs, -128, 127).tolist(), []
    for row in config.rows:
        distance = 0
        for level, target in zip(levels, row, strict=True):
            distance += min(abs(level - target), MAX_CELL_DISTANCE)
        row_distances.append(distance)
    group_distances = np.reshape(row_distances, (-1, config.rows_per_group)).min(axis=1)
    background = (
        min(group_distances[0], config.rejection_distance)
        if config.has_background
        else config.rejection_distance
    )
    return background - group_distances[int(config.has_background) :] - config.threshold


@given(shapes, seeds)
def test_frozen_array_matches_systolic_reference(shape, seed):
    rng = np.random.default_rng(seed)
    config = make_random_config(rng, *shape, adapts=False, threshold=seed % 7)
    inputs = make_drifting_inputs(config, 30, rng)
    margins = AdaptiveArray(config).push(inputs)
    assert margins.tolist() == [compute_systolic_margins(config, step).tolist() for step in inputs]
    assert config.margin_range.low <= margins.min() <= margins.max() <= config.margin_range.high


@given(shapes, seeds)
def test_output_is_independent_of_chunking_and_reset(shape, seed):
    rng = np.random.default_rng(seed)
    config = make_random_config(rng, *shape)
    inputs, array = make_drifting_inputs(config, 200, rng), AdaptiveArray(config)
    expected = array.push(inputs)
    array.reset()
    chunks = np.split(inputs, np.sort(rng.integers(0, 201, 5)))
    assert (np.concatenate([array.push(chunk) for chunk in chunks]) == expected).all()


def test_step_updates_only_winner_and_neighbours():
    rng = np.random.default_rng(0)
    config = make_random_config(rng, 8, 6, 3)
    array, max_changed_rows = AdaptiveArray(config), 0
    for step in make_drifting_inputs(config, 300, rng):
        before = array.states.copy()
        margins = array.push(step[None])
        changed = np.flatnonzero((array.states != before)[1:].any(axis=1))
        assert set(changed // config.rows_per_group) <= {margins.argmax()}
        max_changed_rows = max(max_changed_rows, np.ptp(changed) + 1 if len(changed) else 0)
    assert max_changed_rows == 3


class AdaptationHarness:
    """An array for four slightly overlapping classes, with two prototypes each."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        centres = rng.integers(-22, 22, (4, 1, 12))
        self.prototypes = (centres + rng.integers(-8, 8, (4, 2, 12))).reshape(8, 12)
        self.config = AdaptiveArrayConfig(
            tuple(map(tuple, self.prototypes.tolist())), 2, False, rejection_distance=300
        )
        self.array = AdaptiveArray(self.config)

    def add_noise(self, prototypes):
        return np.rint(prototypes + self.rng.normal(0, 9, prototypes.shape)).astype(int)

    def adapt_on_samples(self, count, shift=0):
        self.array.push(self.add_noise(self.rng.choice(self.prototypes, count) + shift))

    def measure_accuracy(self, shift=0):
        frozen = AdaptiveArray(replace(self.config, adapts=False))
        frozen.states = self.array.states
        margins = frozen.push(self.add_noise(self.prototypes.repeat(500, axis=0) + shift))
        return np.mean(margins.argmax(axis=1) == np.arange(4).repeat(1000))


@pytest.mark.parametrize("seed", range(5))
def test_corrupted_cells_recover(seed):
    harness = AdaptationHarness(seed)
    baseline, states = harness.measure_accuracy(), harness.array.states
    # Corrupt one cell per row, offsets included, and one row that only its neighbour can repair.
    states[np.arange(9), harness.rng.integers(12, size=9)] = harness.rng.choice([-2048, 2047], 9)
    states[1 + seed] = harness.rng.integers(-2048, 2048, 12)
    harness.adapt_on_samples(20_000)
    effective_targets = (states[1:] >> AUXILIARY_BITS) + (states[0] >> AUXILIARY_BITS)
    assert np.abs(effective_targets - harness.prototypes).max() < NEIGHBOUR_TOLERANCE / 2
    assert harness.measure_accuracy() > baseline - 0.02


@pytest.mark.parametrize("seed", range(5))
def test_offsets_track_spectral_tilt_drift(seed):
    harness, tilt = AdaptationHarness(seed), np.linspace(-60, 60, 12)
    baseline, frozen = harness.measure_accuracy(), harness.measure_accuracy(tilt)
    harness.adapt_on_samples(3000, np.linspace(0, 1, 3000)[:, None] * tilt)
    assert frozen < baseline - 0.1
    assert harness.measure_accuracy(tilt) > baseline - 0.02


@pytest.mark.parametrize("weights", [(1, 0, 0), (0.5, 0.5, 0), (0, 0, 0), (5, 5, 5)])
def test_constant_input_causes_no_forgetting(weights):
    harness = AdaptationHarness(0)
    baseline = harness.measure_accuracy()
    constant_input = np.dot(weights, harness.prototypes[[0, 2, 4]])
    harness.array.push(harness.add_noise(np.tile(constant_input, (100_000, 1))))
    assert harness.measure_accuracy() > baseline - 0.02
