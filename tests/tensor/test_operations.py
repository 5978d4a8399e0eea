"""The suite that every operation passes: reference == scalar graph == program == RTL."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from kshw import tensor
from kshw.algebra.analysis import is_volume_invariant, support
from kshw.compiler.parallel.schedule import compile_schedule
from kshw.compiler.processor.compiler import compile_program
from kshw.compiler.processor.estimate import estimate_program, infer_types
from kshw.flow.simulation.bench import check_stream
from kshw.golden.evaluator import Evaluator
from kshw.graph.lower import lower_expressions
from kshw.hdl.parallel.backend import ParallelBackend
from kshw.hdl.processor.backend import ProcessorBackend
from kshw.model import Argmax, Model, format_model, parse_model
from kshw.model.layer_schema import SCHEMAS
from tests.expressions import make_random_frames
from tests.interpreter import run_program
from tests.tensor.random_layers import (
    FACTORIES,
    SOURCE,
    create_random_layers,
    draw_weights,
    evaluate_layers,
    lower_last_layer,
)


def create_model(layers, scores=None, define=None):
    scores = scores or {"any": f"max({list(layers)[-1]})"}
    return Model(SOURCE, Argmax(scores), define or {}, layers=layers)


def assert_program_matches_graph(graph, seed=0):
    frames = make_random_frames(seed, SOURCE, 8 * graph.period)
    expected = Evaluator(graph).push(frames)
    actual = list(run_program(compile_program(graph), frames.ravel().tolist()))
    assert actual == expected.ravel().tolist()
    return frames, expected


def assert_lowerings_match_reference(layers, seed):
    frames, actual = assert_program_matches_graph(lower_last_layer(layers), seed)
    streams = evaluate_layers(layers, frames)
    name = list(layers)[-1]
    np.testing.assert_array_equal(actual, streams[name].reshape(len(actual), -1))
    bypassing = lower_last_layer(layers)
    bypassing.has_scalar_form = False
    evaluator = Evaluator(bypassing)
    blocks = [evaluator.push(block) for block in np.split(frames, [1, 2, 7])]
    np.testing.assert_array_equal(np.concatenate(blocks), actual)
    model = create_model(layers)
    expanded = Evaluator(lower_expressions(model.scope.values[name], SOURCE)).push(frames)
    np.testing.assert_array_equal(expanded, actual)
    for name, (shape, period, (low, high), _) in infer_types(SOURCE, layers).items():
        assert streams[name].shape == (len(frames) // period, *shape)
        assert low <= streams[name].min() <= streams[name].max() <= high
    assert parse_model(format_model(model)) == model


def test_every_operation_has_a_schema_and_a_test_factory():
    exported = [getattr(tensor, name) for name in tensor.__all__ if name != "Operation"]
    assert {operation.kind for operation in exported} == set(SCHEMAS)
    assert {operation.kind for operation in exported if operation.has_scalar_form} == set(FACTORIES)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", FACTORIES)
def test_operation_lowerings_match_reference(kind, seed):
    assert_lowerings_match_reference(create_random_layers([kind], seed), seed)


@pytest.mark.parametrize("seed", range(30))
def test_layer_chain_lowerings_match_reference(seed):
    kinds = np.random.default_rng(seed).choice(list(FACTORIES), 3)
    assert_lowerings_match_reference(create_random_layers(kinds, seed), seed)


@pytest.mark.slow
@pytest.mark.parametrize("kind", FACTORIES)
def test_processor_rtl_matches_reference(kind):
    layers = create_random_layers([kind], seed=4)
    graph = lower_last_layer(layers)
    frames = make_random_frames(0, SOURCE, 5 * graph.period)
    expected = evaluate_layers(layers, frames)["layer0"].reshape(5, -1)
    check_stream(ProcessorBackend(compile_program(graph)), frames, expected)


@pytest.mark.slow
def test_parallel_rtl_matches_reference():
    layers = {
        "band": tensor.FilterBank("s", [(0, 3), (3, 7), (7, 12)]),
        "hidden": tensor.Dense("band", np.array([[1, -2, 1], [3, 0, -3]]), np.array([5, -9]), 3),
        "relu": tensor.Requantize("hidden", 4, 0, 100),
    }
    frames = make_random_frames(0, SOURCE, 10)
    expected = evaluate_layers(layers, frames)["relu"]
    check_stream(ParallelBackend(compile_schedule(lower_last_layer(layers))), frames, expected)


def test_conv2d_reference_matches_scipy():
    rng = np.random.default_rng(0)
    weights, window = draw_weights(rng, 4, (4, 3, 2, 3)), draw_weights(rng, 8, (2, 6, 15))
    layer = tensor.Conv2d("x", weights, np.arange(4), 8, band_stride=2, band_dilation=2, groups=2)
    dilated = np.zeros((4, 3, 2, 5), int)
    dilated[..., ::2] = weights
    groups = np.split(window.transpose(1, 0, 2), 2)
    expected = [
        signal.correlate(groups[index // 2], kernel, "valid")[0, 0, ::2] + index
        for index, kernel in enumerate(dilated)
    ]
    np.testing.assert_array_equal(layer.evaluate([window]), expected)


def test_conv1d_reference_matches_scipy():
    rng = np.random.default_rng(0)
    weights, frames = draw_weights(rng, 4, (12, 3, 1)), make_random_frames(0, SOURCE, 30)
    layer = tensor.Conv1d("s", weights, np.zeros(12, int), 4, stride=3, dilation=2, groups=12)
    actual = evaluate_layers({"conv": layer}, frames)["conv"]
    for channel, (first, second, third) in enumerate(weights[:, :, 0]):
        expected = signal.lfilter([first, 0, second, 0, third], 1.0, frames[:, channel])[2::3]
        np.testing.assert_array_equal(actual[1:, channel], expected[1:])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["conv1d", "conv2d", "dense"])
def test_estimate_from_zero_weights_is_the_compiled_size(kind, seed):
    layers = create_random_layers([kind, "requantize"], seed)
    layer = layers["layer0"]
    zeroed = replace(layer, weights=0 * layer.weights, bias=0 * layer.bias)
    estimate = estimate_program(SOURCE, layers | {"layer0": zeroed})
    size = np.prod(infer_types(SOURCE, layers)["layer1"].shape)
    classifier = Argmax({f"c{index}": f"layer1[{index}]" for index in range(size)}, threshold=-77)
    actual = compile_program(Model(SOURCE, classifier, layers=layers).graph)
    assert (estimate.model_bytes, estimate.cycles) == (actual.model_bytes, actual.cycles)


def test_convolution_size_is_independent_of_weights_and_strides():
    word_counts = {
        estimate_program(SOURCE, {"conv": layer}).tensor_costs[-1].word_count
        for weights in ([4, -3, 2], [5, -3, 2], [0, 0, 1])
        for stride in (1, 2, 4, 7)
        for band_stride in (1, 2, 3)
        for layer in [
            tensor.Conv2d(
                "s", np.array([[[weights]]]), np.array([0]), 8, None, stride, 1, band_stride
            )
        ]
    }
    assert len(word_counts) == 1


def test_tensors_longer_than_one_loop():
    rng = np.random.default_rng(0)
    layers = {
        "wide": tensor.Conv2d("s", draw_weights(rng, 2, (25, 1, 1, 1)), np.arange(25), 2),
        "pool": tensor.TimeMaxPool("wide", 2),
        "conv": tensor.Conv1d("pool", draw_weights(rng, 3, (2, 2, 300)), np.arange(2), 3),
    }
    assert_lowerings_match_reference(layers, seed=0)


@pytest.mark.parametrize(
    "score",
    [
        "delay(3, conv[1]) - every(2, conv[0])",
        "A(0.01, conv, mixed[0]) + A(-0.05, pooled[0] - again[0], 3)",
        "running_max(conv[0], conv[1]) + median(last(3, pooled[2]))",
        "select(conv[0], s[3], mixed[1] / 3)",
    ],
)
def test_formulas_and_layers_read_each_other(score):
    rng = np.random.default_rng(0)
    layers = {
        "pooled": tensor.BandMaxPool("s", 3, 3),
        "again": tensor.Slice("pooled", 0, 2),
        "conv": tensor.Conv1d("mixed", draw_weights(rng, 3, (2, 2, 5)), np.array([7, -7]), 3),
    }
    mixed = ["pooled[3] - pooled[0]", "delay(2, s[1])", "5", "pooled[1]", "median(pooled[0:3])"]
    assert_program_matches_graph(create_model(layers, {"any": score}, {"mixed": mixed}).graph)


def test_insert_formulas_filters_a_layer():
    layers = {"band": tensor.Slice("s", 2, 5), "total": tensor.MovingSum("band", 2)}
    define = {"band": [f"median(last(3, raw[{index}]))" for index in range(3)]}
    model = create_model(layers, {"any": "total[1]"}).insert_formulas("band", "raw", define)
    frames, actual = assert_program_matches_graph(model.graph)
    reference = create_model({}, {"any": "dot([1, 1], last(2, median(last(3, s[3]))))"})
    np.testing.assert_array_equal(actual, Evaluator(reference.graph).push(frames))


def test_analysis_sees_through_layers():
    layers = {"band": tensor.FilterBank("s", [(2, 4), (7, 9)])}
    assert not is_volume_invariant(*create_model(layers).expressions.values())
    model = create_model(layers | {"x": tensor.PeakNormalize("band", 4, 100)})
    assert is_volume_invariant(*model.expressions.values())
    assert support(*model.expressions.values()) == [2, 3, 7, 8]
