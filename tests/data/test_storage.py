import errno
import pickle
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kshw.data import recordings, storage
from kshw.data.audio import compute_rms
from kshw.data.background_noise import add_background_noise
from kshw.data.dataset import load_dataset
from kshw.data.negatives import make_negatives
from kshw.data.noise import NoiseBank, NormalizedNoise, slice_looped
from kshw.data.storage import SampleStore, iter_blocks, slice_recording
from kshw.errors import InputError
from tests.data.synthetic import RATE, generate_tone, write_audio

SAMPLES = np.random.default_rng(0).integers(-32768, 32768, 1000, np.int16)


@pytest.fixture(params=[1, 1 << 20], ids=["disk", "memory"])
def recording(request, monkeypatch):
    monkeypatch.setattr(storage, "MAX_MEMORY_BYTES", request.param)
    store = SampleStore()
    store.append([SAMPLES[:7]])
    stored = store.append(np.split(SAMPLES, [0, 300]))
    store.append([SAMPLES[:7]])
    return stored


def test_slices_match_an_array_from_any_thread(recording):
    def check_slice(bounds):
        start, end = bounds
        assert np.array_equal(recording[start:end], SAMPLES[start:end])
        assert np.array_equal(slice_recording(recording, start, end)[1:], SAMPLES[start:end][1:])

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(check_slice, np.random.default_rng(0).integers(-1200, 1200, (500, 2))))


def test_blocks_and_pickle_preserve_the_samples(recording):
    assert np.array_equal(np.concatenate(list(iter_blocks(recording, 300))), SAMPLES)
    assert np.array_equal(pickle.loads(pickle.dumps(recording)), SAMPLES)


def test_looped_read_wraps_around(recording):
    for start, length in np.random.default_rng(0).integers(0, 2500, (100, 2)):
        expected = SAMPLES.take(np.arange(start, start + length), mode="wrap")
        assert np.array_equal(slice_looped(recording, start, length), expected)
    assert compute_rms(NormalizedNoise(recording).read_looped(500, 1000)) == pytest.approx(1)


def test_full_disk_error_names_the_remedy(monkeypatch):
    def raise_no_space(self, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "write", raise_no_space)
    with pytest.raises(InputError, match=r"No space left on device.*TMPDIR"):
        SampleStore().append([SAMPLES])


def test_memory_does_not_grow_with_recording_length(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_MEMORY_BYTES", 1)
    samples = np.resize(generate_tone(500), 1 << 23)
    write_audio(tmp_path / "data/a/1.wav", samples)
    write_audio(tmp_path / "noise.wav", samples)
    rng = np.random.default_rng(0)
    load_dataset(write_audio(tmp_path / "imports/a/1.wav").parents[1])
    tracemalloc.start()
    try:
        dataset = add_background_noise(
            load_dataset(tmp_path / "data"), tmp_path / "noise.wav"
        ).resample_audio(4000)
        bank = NoiseBank(4000, dataset.noises, rng)
        assert all(compute_rms(bank.sample_segment(4000, rng)) > 0.1 for _ in range(10))
        assert len(make_negatives(dataset, 5, rng)) == 5
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < samples.nbytes / 2


def test_noise_counts_towards_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "MAX_SAMPLES", 20 * RATE)
    write_audio(tmp_path / "data/a/1.wav", generate_tone(500, 5))
    dataset = load_dataset(tmp_path / "data")
    [noise] = add_background_noise(dataset, write_audio(tmp_path / "short.wav")).noises
    assert np.array_equal(noise, np.resize(generate_tone(500, 1), 10 * RATE + 1))
    with pytest.raises(InputError, match=r"long\.wav: .* the limit at 8000 Hz"):
        add_background_noise(dataset, write_audio(tmp_path / "long.wav", generate_tone(500, 16)))


def test_files_without_a_header_probe_count_towards_the_limit_and_the_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "PROBED_FILE_COUNT", 1)
    for index, rate in enumerate([16_000, RATE, RATE]):
        write_audio(tmp_path / f"a/{index}.wav", rate=rate)
    assert load_dataset(tmp_path).rate == RATE
    monkeypatch.setattr(recordings, "MAX_SAMPLES", 2 * RATE)
    with pytest.raises(InputError, match=r"2\.wav: .* the limit"):
        load_dataset(tmp_path, rate=RATE)
