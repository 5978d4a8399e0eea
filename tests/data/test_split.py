from dataclasses import replace

import numpy as np
import pytest

from kshw.data.examples import Example
from kshw.data.split import partition_dataset, split_dataset
from tests.data.synthetic import create_dataset, generate_silence
from tests.data.test_duplicates import make_clips


def make_speaker_dataset(speaker_count, get_label=lambda speaker, take: "ab"[take % 2]):
    return create_dataset(
        [
            Example.from_recording(
                get_label(speaker, take), generate_silence(0.01), speaker=f"s{speaker}"
            )
            for speaker in range(speaker_count)
            for take in range(10)
        ]
    )


def get_speakers(dataset):
    return {example.speaker for example in dataset.examples}


def test_no_speaker_is_on_both_sides():
    dataset = make_speaker_dataset(20)
    train, validation, by = split_dataset(dataset)
    assert (by, len(train.examples), len(validation.examples)) == ("speaker", 160, 40)
    assert not get_speakers(train) & get_speakers(validation)
    assert split_dataset(dataset).validation.examples == validation.examples
    assert split_dataset(dataset, seed=1).validation.examples != validation.examples


@pytest.mark.parametrize(
    "dataset",
    [make_speaker_dataset(3), make_speaker_dataset(10, lambda speaker, take: str(speaker))],
)
def test_split_is_by_example_if_speakers_are_few_or_equal_classes(dataset):
    train, validation, by = split_dataset(dataset)
    assert by == "example"
    assert len(validation.examples) * 4 == len(train.examples)
    assert set(validation.targets) == set(train.targets)


def test_intervals_stay_with_their_recording():
    recordings = [generate_silence(0.1) for _ in range(10)]
    examples = [Example(label, None, "", each, 0, 9) for each in recordings for label in "ab"]
    train, validation, by = split_dataset(create_dataset(examples))
    assert by == "recording"
    assert not any(a.recording is b.recording for a in train.examples for b in validation.examples)


def test_singleton_classes_and_noise_stay_in_training():
    lengths = [("a", 1), ("b", 1), ("b", 1), ("_room", 11), ("_room", 11)]
    examples = [
        Example.from_recording(label, generate_silence(seconds)) for label, seconds in lengths
    ]
    assert [each.label for each in split_dataset(create_dataset(examples)).validation.examples] == [
        "b"
    ]


@pytest.mark.parametrize("has_speakers", [False, True])
def test_copies_stay_on_one_side(has_speakers):
    examples = [
        Example.from_recording("ab"[index % 2], clip // divisor, str(index))
        for divisor in (1, -2, 5)
        for index, clip in enumerate(make_clips(30))
    ]
    if has_speakers:
        examples = [replace(each, speaker=f"s{index}") for index, each in enumerate(examples)]
    train, validation, _ = split_dataset(create_dataset(examples))
    origins = [{example.origin for example in part.examples} for part in (train, validation)]
    assert (len(origins[1]), origins[0] & origins[1]) == (6, set())


def test_partition_cuts_a_shared_recording():
    recording = np.arange(30_000, dtype=np.int16)
    examples = [Example("a", None, "", recording, at, at + 4000) for at in range(0, 30_000, 6000)]
    train, test = partition_dataset(create_dataset(examples), np.array([0, 0, 1, 1, 0], bool))
    assert [each.samples[[0, -1]].tolist() for each in test.examples] == [
        [12_000, 15_999],
        [18_000, 21_999],
    ]
    assert [each.samples[0] for each in train.examples] == [0, 6000, 24_000]
    samples = np.concatenate([*train.recordings, *test.recordings])
    assert np.array_equal(np.sort(samples), recording)
