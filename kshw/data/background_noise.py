"""Adds background noise recordings to a dataset."""

from dataclasses import replace
from pathlib import Path

from kshw.data.dataset import MIN_NOISE_SECONDS, Dataset
from kshw.data.examples import Example
from kshw.data.noise import slice_looped
from kshw.data.readers.directories import list_audio_files
from kshw.data.recordings import check_sample_count, load_recordings
from kshw.errors import InputError

NOISE_LABEL = "_background"


def add_background_noise(dataset: Dataset, path: Path) -> Dataset:
    """Add the recording at `path`, or those in that directory, as negatives and background noise.

    The noise counts towards the dataset's size limit.
    """
    if dataset.rate is None:
        raise InputError(f"{dataset.path}: noise cannot be added to precomputed features")
    paths = list_audio_files(path) if path.is_dir() else [path]
    if not paths:
        raise InputError(f"{path}: it holds no audio files")
    used_sample_count = sum(map(len, dataset.recordings))
    recordings, rate = load_recordings(paths, dataset.rate, used_sample_count)
    # Only a long recording serves as background noise, so a short one is looped.
    min_length = MIN_NOISE_SECONDS * rate + 1
    noise_sample_count = sum(max(len(each), min_length) for each in recordings.values())
    check_sample_count(used_sample_count + noise_sample_count, rate, f"{path}: ")
    noises = []
    for noise_path, recording in recordings.items():
        if len(recording) < min_length:
            recording = recording.store.append([slice_looped(recording, 0, min_length)])
        noises.append(Example.from_recording(NOISE_LABEL, recording, str(noise_path)))
    return replace(dataset, examples=(*dataset.examples, *noises))
