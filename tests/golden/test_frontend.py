import hashlib

import numpy as np
import pytest
from scipy.signal import lfilter

from kshw.data.audio import read_audio
from kshw.golden.frontend import StreamingSpectrogram, float_spectrogram, spectrogram
from kshw.graph.frontend import FFT_SIZES, FrontEnd
from tests.signals import MAX_SAMPLE, generate_noise, generate_worst_case_frames

DECIBELS_PER_NAT = 20 / np.log(10)
LEVELS = [(0, 0), (-20, 0), (-50, 0), (-50, 1000)]


def synthesise_vowel():
    """A second of glottal pulses through three formants, with a Hann envelope."""
    signal = (np.arange(16_000) % 131 == 0) + generate_noise(16_000, 100) / 20_000
    for formant_hz in 700, 1200, 2600:
        pole = 0.98 * np.exp(2j * np.pi * formant_hz / 16_000)
        signal = lfilter([1], np.poly([pole, pole.conjugate()]), signal)
    return np.diff(signal) * np.hanning(15_999)


def compute_fraction_within_half_db(frontend, signal, peak_db, offset):
    samples = np.rint(signal / np.abs(signal).max() * MAX_SAMPLE * 10 ** (peak_db / 20) + offset)
    samples = samples.astype(np.int16)
    expected = float_spectrogram(frontend, samples)[:, 2:] * DECIBELS_PER_NAT
    actual = spectrogram(frontend, samples)[:, 2:] * frontend.step * DECIBELS_PER_NAT
    is_within_40_db = expected > expected.max(axis=1, keepdims=True) - 40
    return np.mean(np.abs(actual - expected)[is_within_40_db] <= 0.5)


@pytest.mark.parametrize("size", FFT_SIZES)
@pytest.mark.parametrize(("peak_db", "offset"), LEVELS)
def test_precision_at_any_level(size, peak_db, offset):
    frontend = FrontEnd(16_000, size, size // 2)
    assert compute_fraction_within_half_db(frontend, synthesise_vowel(), peak_db, offset) > 0.995


@pytest.mark.parametrize(("peak_db", "offset"), LEVELS)
@pytest.mark.slow
def test_precision_on_speech(real_data, peak_db, offset):
    paths = sorted((real_data / "vowels" / "audio").iterdir())[::80]
    signals = [read_audio(path, 16_000).astype(float) for path in paths]
    assert (
        min(compute_fraction_within_half_db(FrontEnd(), s, peak_db, offset) for s in signals) > 0.99
    )


def test_tone_magnitude_matches_unnormalised_hann_spectrum():
    frontend = FrontEnd()
    tone = np.rint(16384 * np.cos(2 * np.pi * 40 / 512 * np.arange(512))).astype(np.int16)
    magnitudes = np.log(0.5 * 512 / np.array([8, 4, 8]))
    assert float_spectrogram(frontend, tone)[0, 39:42] == pytest.approx(magnitudes, abs=1e-4)
    assert spectrogram(frontend, tone)[0, 39:42] * frontend.step == pytest.approx(
        magnitudes, abs=0.04
    )


@pytest.mark.parametrize("level", [0, 1234, -32768, 32767])
def test_dc_frame_after_noise_gives_floor(level):
    frontend = FrontEnd(8000, 64, 64)
    frames = spectrogram(
        frontend, np.r_[generate_noise(64, MAX_SAMPLE), np.full(64, level, np.int16)]
    )
    assert (frames[0] > frontend.value_range.low).all()
    assert (frames[1] == frontend.value_range.low).all()


def test_output_is_invariant_to_dc_offset():
    samples = generate_noise(2000, 20)
    assert (spectrogram(FrontEnd(), samples - 9000) == spectrogram(FrontEnd(), samples)).all()


@pytest.mark.parametrize("size", FFT_SIZES)
def test_extreme_inputs_stay_in_value_range(size):
    frontend = FrontEnd(16_000, size, 8)
    frames = spectrogram(frontend, generate_worst_case_frames(size).ravel())
    assert frames.min() == frontend.value_range.low
    assert frames.max() <= frontend.value_range.high


@pytest.mark.parametrize("hop", [1, 37, 64])
def test_output_is_independent_of_block_size(hop):
    frontend, samples = FrontEnd(8000, 64, hop), generate_noise(1000, 5000)
    streaming = StreamingSpectrogram(frontend)
    outputs = [streaming.push(block) for block in np.split(samples, [0, 63, 64, 65, 700])]
    assert [len(frames) for frames in outputs[:3]] == [0, 0, 1]
    expected = spectrogram(frontend, samples)
    assert len(expected) == (1000 - 64) // hop + 1
    assert np.array_equal(np.vstack(outputs), expected)


def test_float_samples_raise_type_error():
    with pytest.raises(TypeError):
        spectrogram(FrontEnd(), np.zeros(512))


def test_output_digest_is_stable_for_trained_models():
    digest = hashlib.sha256()
    for size in FFT_SIZES:
        n = np.arange(8 * size)
        chirp = (n**2 * 40503 % 65536 - 32768) >> (2 * n // size)
        frames = spectrogram(FrontEnd(16_000, size, size // 4), chirp.astype(np.int16))
        digest.update(frames.astype("<i2").tobytes())
    assert digest.hexdigest()[:16] == "9306d16e637a5859"
