import numpy as np
import pytest
import soundfile
import soxr

from kshw.data.audio import (
    compute_rms,
    read_audio,
    read_audio_info,
    stream_audio,
    to_samples,
)
from kshw.data.decoding import BLOCK_FRAMES
from kshw.errors import InputError


def generate_sine(rate, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "A.WAV"])
def test_16_bit_mono_is_bit_exact(tmp_path, name):
    samples = np.tile(np.arange(-32768, 32768).astype(np.int16), 2)[:-5]
    soundfile.write(tmp_path / name, samples, 16000)
    assert np.array_equal(read_audio(tmp_path / name, 16000), samples)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "tolerance"),
    [
        ("a.wav", "PCM_U8", 16000, 0.01),
        ("a.wav", "PCM_24", 44100, 0.001),
        ("a.wav", "PCM_32", 8000, 0.001),
        ("a.wav", "DOUBLE", 96000, 0.001),
        ("a.ogg", "VORBIS", 48000, 0.03),
        ("a.mp3", "MPEG_LAYER_III", 44100, 0.03),
    ],
)
def test_formats_decode_to_the_same_signal(tmp_path, name, subtype, rate, tolerance):
    soundfile.write(tmp_path / name, np.outer(generate_sine(rate), [1.5, 0.5]), rate, subtype)
    actual = read_audio(tmp_path / name, 16000) / 32768
    assert len(actual) == 8000
    assert np.abs(actual - generate_sine(16000))[400:-400].max() < tolerance


def test_streaming_resampler_matches_one_shot_resampling(tmp_path):
    samples = np.random.default_rng(0).integers(-9000, 9000, 3 * BLOCK_FRAMES + 7, np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 44100)
    blocks = list(stream_audio(tmp_path / "a.wav", 16000))
    assert max(map(len, blocks)) <= BLOCK_FRAMES
    assert np.array_equal(
        np.concatenate(blocks), to_samples(soxr.resample(samples.astype(np.float32), 44100, 16000))
    )


def test_small_float_overshoot_saturates(tmp_path):
    soundfile.write(tmp_path / "a.wav", [1.0, 1.1, -1.1], 8000, "FLOAT")
    assert read_audio(tmp_path / "a.wav", 8000).tolist() == [32767, 32767, -32768]


def test_float_past_full_scale_is_refused_with_its_peak(tmp_path):
    signal = 8 * generate_sine(8000, 20)
    signal[-1] = -9440
    soundfile.write(tmp_path / "a.wav", signal, 8000, "FLOAT")
    with pytest.raises(InputError, match="exceed full scale: the peak is 9440,"):
        read_audio(tmp_path / "a.wav", 8000)


def test_lossy_overshoot_is_read(tmp_path):
    signal = np.sign(np.random.default_rng(0).normal(size=16000))
    soundfile.write(tmp_path / "a.ogg", signal, 16000)
    assert soundfile.read(tmp_path / "a.ogg")[0].max() > 1.2
    assert np.corrcoef(read_audio(tmp_path / "a.ogg", 16000), signal)[0, 1] > 0.8


@pytest.mark.parametrize("gains", [[1, -1], [1, -0.8], [1, -1, 1, -1], [1, 1], [1, 0], [1] * 9])
@pytest.mark.parametrize("name", ["a.wav", "a.ogg"])
def test_channels_do_not_cancel(tmp_path, name, gains):
    soundfile.write(tmp_path / name, np.outer(generate_sine(8000), gains), 8000)
    expected = np.abs(gains).mean() * generate_sine(8000)
    assert compute_rms(read_audio(tmp_path / name, 8000) / 32768 - expected) < 0.02


def test_polarity_change_is_crossfaded(tmp_path):
    signal = 0.5 * np.cos(2 * np.pi / 256 * np.arange(2 * BLOCK_FRAMES))
    polarities = np.repeat([1, -1], BLOCK_FRAMES)
    soundfile.write(tmp_path / "a.wav", np.stack([signal, signal * polarities], axis=1), 8000)
    errors = np.abs(read_audio(tmp_path / "a.wav", 8000) / 32768 - signal)
    assert errors[:BLOCK_FRAMES].max() < 1e-4
    assert errors[BLOCK_FRAMES + 64] < 0.02
    assert errors[BLOCK_FRAMES + 256 :].max() < 1e-4


@pytest.mark.parametrize("rate", [8000, 16000])
def test_file_without_samples_is_read(tmp_path, rate):
    soundfile.write(tmp_path / "a.wav", [], 8000)
    assert compute_rms(read_audio(tmp_path / "a.wav", rate)) == 0


def test_nan_error_gives_its_time(tmp_path):
    signal = generate_sine(8000)
    signal[2000] = np.nan
    soundfile.write(tmp_path / "a.wav", signal, 8000, "FLOAT")
    with pytest.raises(InputError, match=r"a\.wav: the sample at 0\.250 s is NaN"):
        read_audio(tmp_path / "a.wav", 8000)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("text.wav", "cannot read"),
        ("text.raw", "no header"),
        ("cut.flac", "cannot read"),
        ("slow.wav", "sample rate of 5 Hz"),
        ("gone.wav", "no such file"),
        ("", "directory"),
    ],
)
def test_unreadable_file_error_gives_path_and_cause(tmp_path, name, cause):
    for text in ("text.wav", "text.raw"):
        (tmp_path / text).write_text("not audio")
    soundfile.write(tmp_path / "slow.wav", [0.0], 5)
    soundfile.write(tmp_path / "whole.flac", generate_sine(16000, 3), 16000)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "whole.flac").read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_audio(tmp_path / name, 16000)


def test_real_wav_variants_match_libsndfile(real_data):
    for path in (real_data / "formats" / "wav").iterdir():
        channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
        assert read_audio_info(path) == (rate, len(channels) / rate)
        assert np.array_equal(read_audio(path, rate), to_samples(32768 * channels.mean(axis=1)))
