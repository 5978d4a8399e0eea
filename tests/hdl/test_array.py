from dataclasses import replace

import numpy as np
import pytest

from kshw.compiler.resources.array import estimate_array_resources
from kshw.flow.simulation.array_stimuli import generate_adaptation_inputs
from kshw.flow.simulation.bench import check_stream, open_bench
from kshw.golden import array as golden
from kshw.graph.value_range import ValueRange
from kshw.hdl.array.adaptive_array import AdaptiveArray
from kshw.spec.adaptive_array import AUXILIARY_BITS, AdaptiveArrayConfig
from tests.small_arrays import make_drifting_inputs, make_random_config


@pytest.mark.parametrize(
    ("column_count", "rows_per_group", "class_count", "has_background", "threshold"),
    [(5, 3, 3, True, 0), (4, 4, 2, False, -37), (6, 1, 4, False, 500)],
)
@pytest.mark.slow
def test_margins_match_golden_model_during_adaptation(
    column_count, rows_per_group, class_count, has_background, threshold
):
    rng = np.random.default_rng(column_count)
    config = make_random_config(
        rng, column_count, rows_per_group, class_count, has_background, threshold=threshold
    )
    inputs = make_drifting_inputs(config, 300, rng)
    reference = golden.AdaptiveArray(config)
    margins = reference.push(inputs)
    with open_bench(AdaptiveArray(config, 10)) as bench:
        bench.check(inputs, margins, reset_after=100 * column_count + 1)
    targets = reference.states >> AUXILIARY_BITS
    assert targets[0].any()
    assert (targets[1:] != config.rows).any()


@pytest.mark.parametrize(
    ("shape", "adapts"), [((1, 1, 1), True), ((1, 2, 1, True), True), ((4, 2, 3), False)]
)
@pytest.mark.slow
def test_minimal_and_frozen_arrays_match_golden_model(shape, adapts):
    rng = np.random.default_rng(1)
    config = make_random_config(rng, *shape, adapts=adapts)
    inputs = make_drifting_inputs(config, 40, rng)
    check_stream(AdaptiveArray(config, 10), inputs, golden.AdaptiveArray(config).push(inputs))


@pytest.mark.slow
def test_offsets_saturate():
    config = AdaptiveArrayConfig(
        ((0, 0, -100), (0, 0, 100)), rows_per_group=1, has_background=False, rejection_distance=96
    )
    ramp = np.arange(1000) // 7
    inputs = np.stack([-ramp, ramp, np.resize([-100, 100], len(ramp))], axis=1)
    reference = golden.AdaptiveArray(config)
    with open_bench(AdaptiveArray(config, 10)) as bench:
        bench.check(inputs, reference.push(inputs), stall=0)
    assert (reference.states[0, :2] >> AUXILIARY_BITS).tolist() == [-128, 127]


@pytest.mark.slow
def test_netlist_matches_golden_model_within_estimated_cycles():
    rng = np.random.default_rng(2)
    config = make_random_config(rng, 6, 2, 3, has_background=True)
    inputs = generate_adaptation_inputs(config, ValueRange(-512, 511), rng)
    reference = golden.AdaptiveArray(config)
    margins = reference.push(inputs)
    with open_bench(AdaptiveArray(config, 10), netlist=True) as bench:
        trace = bench.check(inputs, margins, stall=0)
    assert (reference.states[1:] >> AUXILIARY_BITS != config.rows).any()
    assert (margins != golden.AdaptiveArray(replace(config, adapts=False)).push(inputs)).any()
    max_step_cycles = np.diff(trace.sent_at[:: config.column_count]).max()
    assert (
        0.9 * estimate_array_resources(config).cycles
        < max_step_cycles
        <= estimate_array_resources(config).cycles
    )
