import numpy as np
import pytest

from kshw.data import recordings
from kshw.data.dataset import load_dataset
from kshw.errors import InputError
from tests.data.synthetic import RATE, generate_silence, generate_tone, write_audio


def get_labels(dataset):
    return [example.label for example in dataset.examples]


def write_clips(root, *names):
    for name in names:
        write_audio(root / name)
    return root


def test_class_directories_ignore_unrelated_files(tmp_path):
    write_clips(tmp_path, "yes/a.wav", "yes/more/b.FLAC", "cafe\u0301 <b>/a.wav", "_hum/a.wav")
    for name in ("yes/.DS_Store", "yes/._a.wav", "yes/Thumbs.db", "README.txt", "__MACOSX/x"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("unrelated")
    dataset = load_dataset(tmp_path)
    assert dataset.classes == ("caf\u00e9 <b>", "yes")
    assert dataset.reject_classes == ("_hum",)
    assert dataset.targets.tolist() == [2, 0, 1, 1]
    assert np.array_equal(dataset.examples[0].samples, generate_tone(500, 1))


def test_unselected_classes_become_negatives(tmp_path):
    dataset = load_dataset(
        write_clips(tmp_path, "a/1.wav", "b/1.wav", "c/1.wav"), classes=["c", "a"]
    )
    assert dataset.classes == ("c", "a")
    assert get_labels(dataset) == ["a", "_b", "c"]


def test_rate_defaults_to_the_most_common(tmp_path):
    write_audio(write_clips(tmp_path, "a/1.wav", "b/1.wav") / "a/0.wav", rate=16000)
    dataset = load_dataset(tmp_path)
    assert [len(example.samples) for example in dataset.examples] == [4000, 8000, 8000]
    direct, later = load_dataset(tmp_path, rate=4000), dataset.resample_audio(4000)
    assert np.array_equal(direct.examples[1].samples, later.examples[1].samples)


def test_intervals_share_their_recording_and_follow_resampling(tmp_path):
    write_audio(tmp_path / "a.wav")
    (tmp_path / "a.txt").write_text("0.1\t0.2\tx\n0.5\t1.004\ty\n")
    first, second = load_dataset(tmp_path).resample_audio(16000).examples
    assert (first.start, first.end, second.start, second.end) == (1600, 3200, 8000, 16000)
    assert first.recording is second.recording


def test_long_negatives_are_background_noise(tmp_path):
    write_audio(
        write_clips(tmp_path, "a/1.wav", "_other/1.wav") / "_room/1.wav", generate_silence(11)
    )
    assert [len(noise) for noise in load_dataset(tmp_path).noises] == [11 * RATE]


def test_transcripts_are_segmented_into_words(tmp_path):
    gap = generate_silence(0.3)
    write_audio(
        tmp_path / "a.wav",
        np.concatenate([gap, generate_tone(500), gap, generate_tone(900, 0.4, 300), gap]),
    )
    (tmp_path / "t.csv").write_text("path,transcript\na.wav,  low  high\n")
    dataset = load_dataset(tmp_path / "t.csv")
    assert dataset.transcripts[0].words == ("low", "high")
    actual = [(example.label, example.start, example.end) for example in dataset.examples]
    assert actual == [("low", 2400, 4000), ("high", 6400, 9600)]


def test_transcript_with_more_words_than_segments_is_refused(tmp_path):
    write_audio(tmp_path / "a.wav", generate_silence(1))
    (tmp_path / "t.csv").write_text("path,transcript\na.wav,one two\n")
    with pytest.raises(InputError, match=r"t\.csv line 2: the transcript has 2 words"):
        load_dataset(tmp_path / "t.csv")


def test_single_class_is_refused(tmp_path):
    with pytest.raises(InputError, match="one class only, 'a'"):
        load_dataset(write_clips(tmp_path, "a/1.wav")).require_two_classes()
    load_dataset(write_clips(tmp_path, "_b/1.wav")).require_two_classes()


def test_short_and_empty_clips_are_refused(tmp_path):
    write_audio(tmp_path / "a/1.wav", generate_tone(500, 0.01))
    with pytest.raises(InputError, match=r"1\.wav: at 10\.0 ms, the clip is shorter than a frame"):
        load_dataset(tmp_path).require_frames(256)
    write_audio(tmp_path / "a/2.wav", generate_silence(0))
    with pytest.raises(InputError, match=r"2\.wav: the file holds no samples"):
        load_dataset(tmp_path)


def test_dataset_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "MAX_SAMPLES", RATE)
    with pytest.raises(InputError, match="the limit"):
        load_dataset(write_clips(tmp_path, "a/1.wav", "b/1.wav"))


def test_real_transcripts_align_to_plausible_durations(real_data):
    dataset = load_dataset(real_data / "kaldi-yesno" / "train.csv")
    seconds = np.array([len(example.samples) for example in dataset.examples]) / dataset.rate
    assert len(seconds) == 248
    assert 0.2 < seconds.min() < seconds.max() < 1
