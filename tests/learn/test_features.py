from itertools import pairwise

import numpy as np
import pytest
from scipy.fft import dct
from scipy.ndimage import median_filter

from kshw.errors import InputError
from kshw.golden.evaluator import Evaluator
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.learn import Settings
from kshw.learn.budget import count_model_bytes
from kshw.learn.features import mel_bands, mel_ranges, mfccs
from kshw.learn.filters import reserve_filter_bytes, with_filters
from kshw.learn.templates.training_data import evaluate_formulas
from kshw.model import Argmax, Model
from kshw.tensor import FilterBank, PeakNormalize
from tests.data.synthetic import RATE, generate_silence, generate_tone

FRONTEND = FrontEnd(RATE, 256, 128)
MODEL = Model(FRONTEND, Argmax({"any": "max(band)"}), {"band": mel_bands(FRONTEND, 24)})
LAYERS = {
    "band": FilterBank("s", mel_ranges(FRONTEND, 24)),
    "x": PeakNormalize("band", window=4, dynamic_range=200),
}
LAYERED_MODEL = Model(FRONTEND, Argmax({f"c{i}": f"x[{i}]" for i in (0, 9, 23)}), layers=LAYERS)
FRAMES = np.random.default_rng(0).integers(-200, 100, (40, FRONTEND.size))


def compute_bands(frames, **options):
    define = with_filters(MODEL, Settings(**options)).define
    return evaluate_formulas(FRONTEND, define, [f"band[{i}]" for i in range(24)], [frames])


@pytest.mark.parametrize("count", [1, 24, 125])
def test_mel_ranges_partition_bins(count):
    ranges = mel_ranges(FRONTEND, count)
    assert (len(ranges), ranges[0][0], ranges[-1][1]) == (count, 3, 128)
    assert all(low < high == next_low for (low, high), (next_low, _) in pairwise(ranges))


def test_mel_ranges_have_equal_mel_width():
    frontend = FrontEnd(16_000, 1024, 256)
    mels = 2595 * np.log10(1 + np.array(mel_ranges(frontend, 12)) * frontend.bin_hz / 700)
    np.testing.assert_allclose(np.diff(mels), np.diff(mels).mean(), rtol=0.06)


def test_mel_band_is_log_rms():
    powers = np.exp(2 * FRAMES * FRONTEND.step)
    means = [powers[:, low:high].mean(axis=1) for low, high in mel_ranges(FRONTEND, 24)]
    np.testing.assert_allclose(compute_bands(FRAMES), np.log(means).T / 2 / FRONTEND.step, atol=2)


def test_mfccs_approximate_scipy_and_are_gain_invariant():
    formulas = mfccs("band", 24, 12)
    cepstra, louder = (
        evaluate_formulas(FRONTEND, MODEL.define, formulas, [FRAMES + n]) for n in (0, 50)
    )
    expected = dct(compute_bands(FRAMES), norm="ortho")[:, 1:13]
    assert np.linalg.norm(cepstra - expected) < 0.12 * np.linalg.norm(expected)
    np.testing.assert_array_equal(cepstra, louder)


@pytest.mark.parametrize("make", [lambda: mel_bands(FRONTEND, 200), lambda: mfccs("band", 8, 8)])
def test_excessive_feature_counts_are_rejected(make):
    with pytest.raises(InputError, match=r"count must be in \[1, "):
        make()


@pytest.mark.parametrize("steps", [3, 5, 7])
def test_median_filter_matches_scipy(steps):
    expected = median_filter(compute_bands(FRAMES), (steps, 1))[steps // 2 : -(steps // 2)]
    np.testing.assert_array_equal(compute_bands(FRAMES, median=steps)[steps - 1 :], expected)


def test_gate_opens_at_threshold_and_holds():
    loud, quiet = (generate_tone(1000, 0.5, 32768 * 10 ** (db / 20)) for db in (-39, -41))
    frames = spectrogram(FRONTEND, np.concatenate([quiet, loud, quiet]))
    gated = compute_bands(frames, gate=-40)
    np.testing.assert_array_equal(gated[32:66], compute_bands(frames)[32:66])
    assert {*gated[:29].ravel(), *gated[70:].ravel()} == {FRONTEND.value_range.low}
    assert (
        compute_bands(spectrogram(FRONTEND, generate_silence(0.1))).max()
        == FRONTEND.value_range.low
    )


@pytest.mark.parametrize("model", [MODEL, LAYERED_MODEL], ids=["formulas", "layers"])
def test_byte_budget_reserves_filter_size(model):
    settings = Settings(median=7, gate=-40, max_bytes=4000)
    filter_bytes = count_model_bytes(with_filters(model, settings)) - count_model_bytes(model)
    assert 0 < filter_bytes <= 4000 - reserve_filter_bytes(settings).max_bytes


def test_median_filter_is_inserted_between_layers():
    maxima = np.transpose([FRAMES[:, a:b].max(axis=1) for a, b in mel_ranges(FRONTEND, 24)])
    bands = median_filter(maxima, (3, 1))[1:-1]
    peaks = np.lib.stride_tricks.sliding_window_view(bands.max(axis=1), 4).max(axis=1)
    expected = np.maximum(bands[3:] - peaks[:, None] + 200, 0)[:, [0, 9, 23]]
    actual = Evaluator(with_filters(LAYERED_MODEL, Settings(median=3)).graph).push(FRAMES)
    np.testing.assert_array_equal(actual[5:], expected)


def test_filters_require_mel_bands():
    with pytest.raises(InputError, match="mel bands"):
        with_filters(Model(FRONTEND, Argmax({"any": "s[3]"})), Settings(median=3))
