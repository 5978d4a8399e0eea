import numpy as np
import pytest

from kshw.data.dataset import load_dataset
from kshw.errors import InputError
from tests.data.readers.layouts import load_labels, load_skipped_files, load_speakers, make_tree
from tests.data.synthetic import generate_silence, generate_tone, write_audio

INTERVALS = "0.1\t0.4\tyes\n0.5\t0.9\tno\n"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("bus/1 car/1 train/1", "bus car train"),
        ("invalid/1 valid/1", "invalid valid"),
        ("steam_train/1 toy_train/1", "steam_train toy_train"),
        ("class1/1 class2/1 parts/1 days/1", "class1 class2 days parts"),
        ("no/ann/1 yes/ann/1", "no yes"),
        ("no/ann/1 yes/bo/1", "no yes"),
        ("no/day1/1 no/day2/1 yes/day1/1 yes/day2/1", "no no yes yes"),
        ("no/train/1 no/test/1 yes/train/1 yes/test/1", "no no yes yes"),
        ("no/1 no/a/1 no/b/1 yes/a/1 yes/b/1", "no no no yes yes"),
        ("fold1/no/1 fold1/yes/1 fold2/yes/1 _hum/a/1", "_hum no yes yes"),
        ("siteA/day1/no/1 siteB/day1/no/1 siteB/day1/yes/1", "no no yes"),
    ],
)
def test_class_directories_are_identified(tmp_path, names, expected):
    assert load_labels(make_tree(tmp_path, names)) == expected


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("", {}, "found no labelled audio"),
        ("a/1 b/.hidden", {}, "b: this class is empty"),
        ("a/1", {"classes": ["b"]}, "'b' is empty"),
        ("a/1 2", {}, r"2\.wav: it has no label"),
        ("train/a/1 test/a/1", {}, "splits 'test', 'train'; pass one"),
        ("Train/1 VAL/1", {}, "splits 'Train', 'VAL'"),
        ("x/training_set/a/1 x/dev-clean/a/1", {}, "x: it contains the splits"),
        ("audio_train/1 audio_test/1", {}, "contains the splits"),
        ("train/a/1 train/b/1", {}, "'train' looks like a split"),
        ("a/1 b/1 test/a/1", {}, "'test' looks like a split"),
        ("a/1 b/1 validation/1", {}, "'validation' looks like a split"),
        ("fold1/1 fold2/1", {}, "'fold1', 'fold2' look like folds"),
        ("2024-05-01/1 2024-05-02/1", {}, "look like folds"),
        ("spk1/a/1 spk2/b/1", {}, "look like folds"),
        ("ann/no/1 ann/yes/1 bo/no/1", {}, "'ann', 'bo' or their subdirectories 'no', 'yes'"),
        ("words/no/1 words/yes/1", {}, "--label-depth 1 or --label-depth 2"),
        ("a/1", {"label_depth": 0}, "at least 1, got 0"),
        ("a/1", {"label_depth": 2}, r"1\.wav: it has no label"),
        ("a/1", {"audio_directory": "."}, "--audio-dir needs a table"),
        ("a/1", {"speaker_pattern": "(x)"}, r"1\.wav: the speaker pattern"),
        ("a/1", {"speaker_pattern": "("}, "not a valid regular expression"),
        ("a/1", {"speaker_pattern": "1"}, "needs parentheses"),
    ],
)
def test_invalid_or_ambiguous_layout_is_rejected(tmp_path, names, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(make_tree(tmp_path, names), **options)


def test_label_depth_resolves_nested_directories(tmp_path):
    make_tree(tmp_path, "ann/no/1 ann/yes/1 bo/no/1", {"bo/no/1.txt": INTERVALS})
    assert load_labels(tmp_path, label_depth=1) == "ann ann bo"
    assert load_labels(tmp_path, label_depth=2) == "no yes no"
    assert load_speakers(tmp_path, label_depth=2) == ["ann", "ann", "bo"]
    assert list(load_skipped_files(tmp_path, label_depth=2)) == ["bo/no/1.txt"]


@pytest.mark.parametrize(
    ("names", "pattern", "expected"),
    [
        ("a/0a7c2a8d_nohash_0 b/0a7c2a8d_nohash_1 b/1b88bf70_nohash_0", None, "0a7c2a8d 1b88bf70"),
        ("a/0_theo_1 b/1_theo_1 b/1_lucas_1", None, "theo lucas"),
        ("a/theo_1 b/theo_1 b/lucas_1 _noise/tap", None, "theo lucas"),
        ("a/a_1 a/a_2 b/b_1", None, ""),
        ("a/take_1 b/take_1", None, ""),
        ("a/1-ann b/1-bo", r"-(\w+)", "ann bo"),
        ("spk1/a/1 spk1/b/1 spk2/a/1", None, "spk1 spk2"),
        ("a/spk1/1 a/spk2/1 b/spk1/1", None, "spk1 spk2"),
        ("fold1/a/1 fold1/b/1 fold2/a/1", None, ""),
    ],
)
def test_speakers_come_from_file_and_directory_names(tmp_path, names, pattern, expected):
    speakers = load_speakers(make_tree(tmp_path, names), speaker_pattern=pattern)
    assert set(speakers) - {None} == set(expected.split())


@pytest.mark.parametrize("suffix", [".lab", ".txt", ".wav.txt"])
def test_transcripts_label_clips_and_directories_are_speakers(tmp_path, suffix):
    texts = {f"ann/1{suffix}": "yes\n", f"ann/2{suffix}": "\ufeffno.\r\n", f"bo/1{suffix}": "7"}
    make_tree(tmp_path, "ann/1 ann/2 bo/1", texts)
    assert load_labels(tmp_path) == "yes no 7"
    assert load_speakers(tmp_path) == ["ann", "ann", "bo"]


def test_transcripts_in_a_parallel_tree_are_matched(tmp_path):
    make_tree(tmp_path, "wav/p1/a wav/p2/a", {"txt/p1/a.txt": "yes", "txt/p2/a.txt": "no"})
    assert (load_labels(tmp_path), load_speakers(tmp_path)) == ("yes no", ["p1", "p2"])


def test_transcripts_in_class_directories_give_no_speakers(tmp_path):
    make_tree(tmp_path, "no/1 yes/1", {"no/1.lab": "no", "yes/1.lab": "yes"})
    assert load_speakers(tmp_path) == [None, None]


@pytest.mark.parametrize("text", ["low high", "1 2"])
def test_multi_word_transcript_is_segmented(tmp_path, text):
    write_audio(
        tmp_path / "a.wav",
        np.concatenate([generate_tone(500), generate_silence(0.4), generate_tone(900)]),
    )
    dataset = load_dataset(make_tree(tmp_path, texts={"a.lab": text}))
    assert dataset.transcripts[0].words == tuple(text.split())
    assert [example.label for example in dataset.examples] == text.split()


@pytest.mark.parametrize(
    ("names", "texts", "expected"),
    [
        ("aa/1 iy/1 uw/1", {"iy/1.txt": ""}, "aa iy uw"),
        ("aa/1 iy/1", {"aa/1.txt": "0\t1\taa", "iy/1.txt": " \n"}, "aa iy"),
        ("north/1 _hum/1", {"north/1.txt": INTERVALS}, "yes no _hum"),
        ("north/1 yes/1", {"north/1.txt": INTERVALS}, "yes no yes"),
        ("north/1 south/1", {"north/1.txt": INTERVALS, "south/1.txt": ""}, "yes no"),
        ("north/REC", {"north/rec.txt": "yes"}, "yes"),
        ("a/1 b/1", {"log.txt": "2024-05-01 10:30 recorded a"}, "a b"),
        ("audio/1", {"labels/1.txt": INTERVALS}, "yes no"),
        (
            "a/1 b/1",
            {"a/1.json": "{}", "README.txt": "Takes\n1 2 3 4.5\n", "a/x.txt": b"\xff"},
            "a b",
        ),
    ],
)
def test_partly_labelled_tree_with_one_reading(tmp_path, names, texts, expected):
    assert load_labels(make_tree(tmp_path, names, texts)) == expected


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"north/1.txt": INTERVALS}, r"south.1\.wav: it has no label file"),
        ({"north/1.lab": "yes"}, r"south.1\.wav: it has no label file"),
        ({"north/1.txt": "", "south/1.txt": ""}, r"every label file is empty: .*1\.txt"),
        ({"north/Label Track.txt": INTERVALS}, "Track.txt: this label file matches no audio"),
        ({"north/1.eaf": "<x/>"}, r"1\.eaf: unsupported label format"),
        ({"north/1.csv": "onset,offset,label\n0,1,x"}, r"1\.csv: unsupported label format"),
        ({"north/1.txt": INTERVALS, "north/1.lab": "0 0.5 x"}, "both label the same recording"),
        ({"north/1.lab": "Yes", "south/1.lab": "yes"}, "'yes' differs only in case from 'Yes'"),
        ({"north/1.txt": b"caf\xe9", "south/1.txt": "x"}, "save it as UTF-8"),
        ({"north/memo.m4a": "text"}, r"memo\.m4a: "),
    ],
)
def test_conflicting_label_files_are_rejected(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        load_dataset(make_tree(tmp_path, "north/1 south/1", texts))


def test_single_letter_labels_may_differ_in_case(tmp_path):
    assert load_labels(make_tree(tmp_path, "1 2", {"1.lab": "e", "2.lab": "E"})) == "e E"


def test_every_unused_file_is_reported(tmp_path):
    texts = {"a.txt": INTERVALS, "a.lab": "yes no", "b.txt": "", "c.lab": "x", "x/notes.md": ""}
    assert load_skipped_files(make_tree(tmp_path, "a b .c", texts)) == {
        ".c.wav": "hidden or system file",
        "a.lab": "a.txt takes precedence",
        "b.wav": "b.txt contains no labels",
        "c.lab": "a label file that matches no audio file",
        "x/notes.md": "not audio, and not used as a label file",
    }


def test_symbolic_links_are_followed_once(tmp_path):
    make_tree(tmp_path, "data/low/a data/high/a more/b")
    (tmp_path / "data/low/more").symlink_to(tmp_path / "more")
    (tmp_path / "more/loop").symlink_to(tmp_path / "more")
    assert load_labels(tmp_path / "data") == "high low low"


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("text", "a {}\nb {}\n"),
        ("north/north.trans.txt", "a.wav {}\nb.wav {}\n"),
        ("manifest.jsonl", '{{"audio": "a.wav", "label": "{}"}}\n{{"label": "{}"}}'),
        ("north/a.json", '{{"Class": "{}"}}'),
    ],
)
def test_labels_in_an_unsupported_format_must_agree_with_directories(tmp_path, name, template):
    make_tree(tmp_path, "north/a south/b", {name: template.format("north", "south")})
    assert load_labels(tmp_path) == "north south"
    make_tree(tmp_path, texts={name: template.format("yes", "no")})
    with pytest.raises(InputError, match=r"\('yes'\) in an unsupported format"):
        load_dataset(tmp_path)
