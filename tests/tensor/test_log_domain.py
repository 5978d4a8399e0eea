"""Log-domain operations: the reference is near floating point, and equals program and RTL."""

import numpy as np
import pytest
from scipy.signal import lfilter

from kshw import tensor
from kshw.compiler.processor.compiler import compile_program
from kshw.errors import InputError
from kshw.flow.simulation.bench import check_stream
from kshw.golden.evaluator import Evaluator
from kshw.hdl.processor.backend import ProcessorBackend
from kshw.model import Argmax, Model, format_model, parse_model
from tests.expressions import make_random_frames
from tests.interpreter import run_program
from tests.tensor.random_layers import SOURCE, draw_integer, lower_last_layer

BAND_COUNT = 5


def create_filter_bank(rng):
    starts = rng.integers(SOURCE.size, size=BAND_COUNT).tolist()
    ranges = [(start, draw_integer(rng, start + 1, SOURCE.size)) for start in starts]
    offsets = rng.integers(-200, 50, np.diff(ranges).sum())
    return tensor.LogFilterBank("s", ranges, offsets, exponent=draw_integer(rng, 1, 2))


def create_random_chain(seed):
    rng = np.random.default_rng(seed)
    gains, decays = rng.integers(-512, 1, BAND_COUNT), -(1 << rng.integers(12, size=BAND_COUNT))
    return {
        "bands": create_filter_bank(rng),
        "average": tensor.LogMovingAverage("bands", gains, decays),
        "mapped": tensor.PiecewiseConstant(
            "average",
            rng.integers(-2048, 2048, draw_integer(rng, 1, 300)),
            start=draw_integer(rng, -300, 100),
            shift=draw_integer(rng, 0, 3),
            subtrahend="bands" if seed & 1 else None,
            addend="average" if seed & 2 else None,
        ),
    }


@pytest.mark.parametrize("seed", range(8))
def test_filter_bank_approximates_weighted_power_sum(seed):
    bank = create_filter_bank(np.random.default_rng(seed))
    frames = make_random_frames(seed, SOURCE, 50)
    actual = Evaluator(lower_last_layer({"bands": bank})).push(frames)
    band_offsets = np.split(bank.offsets, np.diff(bank.ranges).cumsum()[:-1])
    for band, (start, stop), offsets in zip(actual.T, bank.ranges, band_offsets, strict=True):
        magnitudes = np.exp2(frames[:, start:stop] / 32 + offsets / 64)
        expected = 64 * np.log2(np.linalg.norm(magnitudes, bank.exponent, axis=1))
        assert np.abs(band - expected).max() <= (stop - start) / 2


def test_moving_average_approximates_linear_filter():
    size = SOURCE.size
    layer = tensor.LogMovingAverage("s", np.full(size, -256), np.full(size, -95))
    frames = make_random_frames(0, SOURCE, 400)
    evaluator = Evaluator(lower_last_layer({"average": layer}))
    actual = np.concatenate([evaluator.push(block) for block in np.split(frames, [1, 1, 150])])
    expected = lfilter([2**-4], [1, -(2 ** (-95 / 1024))], np.exp2(frames / 64), axis=0)
    assert np.abs(actual - 64 * np.log2(expected))[50:].max() < 3


def test_piecewise_constant_saturates_index():
    layer = tensor.PiecewiseConstant("s", np.array([7, -3, 100]), start=-2, shift=1)
    arguments = np.array([-300, -2, -1, 0, 1, 2, 200])
    assert layer.evaluate([arguments[None]]).tolist() == [7, 7, 7, -3, -3, 100, 100]


@pytest.mark.parametrize("seed", range(12))
def test_program_matches_reference_within_inferred_range(seed):
    layers = dict(list(create_random_chain(seed).items())[: seed % 3 + 1])
    graph = lower_last_layer(layers)
    extremes = np.repeat(SOURCE.value_range, 40)[:, None].repeat(SOURCE.size, axis=1)
    frames = np.concatenate([make_random_frames(seed, SOURCE, 10), extremes, extremes[:2]])
    expected = Evaluator(graph).push(frames)
    actual = list(run_program(compile_program(graph), frames.ravel().tolist()))
    assert actual == expected.ravel().tolist()
    assert graph.output_range.low <= expected.min() <= expected.max() <= graph.output_range.high
    model = Model(SOURCE, Argmax({"any": f"max({list(layers)[-1]})"}), layers=layers)
    assert parse_model(format_model(model)) == model


@pytest.mark.slow
def test_processor_rtl_matches_reference():
    graph = lower_last_layer(create_random_chain(3))
    frames = make_random_frames(0, SOURCE, 4)
    check_stream(ProcessorBackend(compile_program(graph)), frames, Evaluator(graph).push(frames))


def test_processor_rejects_program_with_other_tables():
    first, second = (compile_program(lower_last_layer(create_table_chain(k, 1))) for k in (0, 1))
    assert first.config.check_compatibility(first) is None
    assert "lookup tables" in first.config.check_compatibility(second)


def test_compiler_rejects_tables_beyond_rom_capacity():
    with pytest.raises(InputError, match="lookup tables exceed 4096 entries"):
        compile_program(lower_last_layer(create_table_chain(0, 3)))


def create_table_chain(seed, layer_count):
    tables = np.random.default_rng(seed).integers(-2048, 2048, (layer_count, 1500))
    return {
        f"layer{k}": tensor.PiecewiseConstant(f"layer{k - 1}" if k else "s", values, start=0)
        for k, values in enumerate(tables)
    }
