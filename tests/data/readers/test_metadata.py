import json

import pytest

from kshw.data.dataset import load_dataset
from kshw.errors import InputError
from kshw.report.evaluation import SCORE_COLUMNS
from tests.data.readers.layouts import (
    load_intervals,
    load_labels,
    load_skipped_files,
    load_speakers,
    make_tree,
)

ESC_50 = "filename,fold,target,category,src_file\na.wav,1,0,dog,7\nb.wav,2,1,rain,8\n"
URBAN_SOUND = (
    "slice_file_name,fsID,start,end,salience,fold,classID,class\n"
    "a.wav,7,0.25,0.5,1,1,3,dog\na.wav,8,58.5,62.5,1,2,8,siren\n"
)


@pytest.mark.parametrize("data", ["meta/esc50.csv", ".", "audio"])
def test_esc_50(tmp_path, monkeypatch, data):
    monkeypatch.chdir(make_tree(tmp_path, "audio/a audio/b", {"meta/esc50.csv": ESC_50}))
    assert load_labels(data) == "dog rain"
    assert load_labels(data, columns={"label": "Target"}) == "0 1"


@pytest.mark.parametrize("data", ["metadata/u.csv", "."])
def test_urban_sound_times_refer_to_the_source_recording(tmp_path, data):
    make_tree(tmp_path, "audio/fold1/a audio/fold2/a", {"metadata/u.csv": URBAN_SOUND})
    assert load_intervals(tmp_path / data) == [("dog", 0, 8000), ("siren", 0, 8000)]


def test_table_above_fold_directories_labels_them(tmp_path):
    make_tree(tmp_path, "audio/fold1/a audio/fold2/b audio/fold2/c", {"metadata/e.csv": ESC_50})
    assert load_labels(tmp_path / "audio") == "dog rain"
    assert "not listed in" in load_skipped_files(tmp_path / "audio")["fold2/c.wav"]


def test_common_voice(tmp_path):
    table = 'client_id\tpath\tsentence\tup_votes\nc1\ta.wav\t"yes\t2\nc2\tb.wav\tno."\t2\n'
    make_tree(tmp_path, "clips/a clips/b", {"train.tsv": table, "test.tsv": table})
    transcripts = load_dataset(tmp_path / "train.tsv", align=False).transcripts
    assert [(each.speaker, each.words) for each in transcripts] == [
        ("c1", ("yes",)),
        ("c2", ("no",)),
    ]
    with pytest.raises(InputError, match=r"test\.tsv', .*train\.tsv'; pass one"):
        load_dataset(tmp_path)


def test_options_select_columns_and_audio_directory(tmp_path):
    text = "Survey\nId,Bird,Who,From,To\na,wren,ann,0.25,0.5\n"
    table = make_tree(tmp_path, "x/a y/a", {"t.csv": text}) / "t.csv"
    columns = {"path": "id", "label": "bird", "speaker": "who", "start": "from", "end": "to"}
    options = {"columns": columns, "audio_directory": tmp_path / "y"}
    assert load_intervals(table, **options) == [("wren", 2000, 4000)]
    assert load_speakers(table, **options) == ["ann"]
    with pytest.raises(InputError, match=r"line 3: the path matches 2 files.*--audio-dir"):
        load_dataset(table, columns=columns)


def test_empty_column_name_disables_times(tmp_path):
    make_tree(tmp_path, "a", {"t.csv": "path,label,start,end\na.wav,x,30,31\n"})
    assert load_intervals(tmp_path / "t.csv", columns={"start": ""}) == [("x", 0, 8000)]


def test_headerless_table_has_numbered_columns(tmp_path):
    make_tree(tmp_path, "a b", {"t.csv": "a.wav,x\nb.wav,y\n"})
    assert load_labels(tmp_path / "t.csv", columns={"label": "2"}) == "x y"


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("file,bird\na.wav,x", {}, "one of 'file', 'bird' with --column label=NAME"),
        ("file,class,species\na.wav,x,y", {}, "'class', 'species' could be the label"),
        ("file,class,sentence\na.wav,x,y", {}, "'class', 'sentence' could be the label"),
        ("in,out,label\na.wav,a.wav,x", {}, "'in', 'out' could be the path"),
        ("file,bird\na.wav,x", {"label": "kind"}, "label=kind matches no column"),
        ("file,bird\na.wav,x", {"class": "bird"}, "must be one of path, label"),
    ],
)
def test_ambiguous_columns_are_rejected(tmp_path, text, columns, message):
    with pytest.raises(InputError, match=message):
        load_dataset(make_tree(tmp_path, "a", {"t.csv": text}) / "t.csv", columns=columns)


@pytest.mark.parametrize("location", ["data/t.csv", "t.csv", "meta/t.csv"])
@pytest.mark.parametrize("header", ["file,label\n", "file,bird\n", ""])
def test_table_that_disagrees_with_directory_names_is_rejected(tmp_path, location, header):
    texts = {location: f"{header}a.wav,wren\nb.wav,owl\nc.wav,owl\n"}
    make_tree(tmp_path, "data/north/a data/north/b data/south/c", texts)
    with pytest.raises(InputError, match=r"t\.csv disagrees with the directory names"):
        load_dataset(tmp_path / "data")
    assert load_labels(tmp_path / "data", label_depth=1) == "north north south"


@pytest.mark.parametrize(
    "text",
    [
        "path,label\ndata/no/a.wav,No\ndata/yes/c.wav,yes\n",
        "file,label\na.wav,0\nb.wav,0\nc.wav,1\n",
        "file,speaker,seconds\na.wav,ann,1\nb.wav,bo,1\nc.wav,bo,1\n",
        "path,label\nother/a.wav,x\n",
        ",".join(SCORE_COLUMNS) + "\ndata/no/a.wav,,old\ndata/yes/c.wav,,old\n",
        "item,price\nmicrophone,3\n",
    ],
)
def test_table_that_agrees_or_is_unrelated_keeps_directory_names(tmp_path, text):
    make_tree(
        tmp_path, "data/no/a data/no/b data/yes/c other/a", {"t.csv": text, "data/u.csv": text}
    )
    assert load_labels(tmp_path / "data") == "no no yes"


def test_malformed_table_in_the_directory_is_not_ignored(tmp_path):
    make_tree(tmp_path, "north/a south/b", {"t.csv": 'file,label\na.wav,"x\nb.wav,y\n'})
    with pytest.raises(InputError, match=r"t\.csv line 2: a quote is not closed"):
        load_dataset(tmp_path)


def make_info_labels(*records):
    files = [{"path": path, "category": split, "label": label} for path, split, label in records]
    return json.dumps({"version": 1, "files": files})


YES, NO = ({"type": "label", "label": name} for name in ("yes", "no"))


@pytest.mark.parametrize("at_root", [False, True])
def test_edge_impulse_export(tmp_path, at_root):
    prefix = "training/" if at_root else ""
    labels = {"a": YES, "b": NO, "c": {"type": "unlabeled"}}
    records = [(f"{prefix}{name}.wav", "training", label) for name, label in labels.items()]
    texts = {"training/info.labels": make_info_labels(*records)}
    if at_root:
        texts = {"info.labels": make_info_labels(*records, ("testing/a.wav", "testing", NO))}
    make_tree(tmp_path, "training/a training/b training/c testing/a", texts)
    assert load_labels(tmp_path / "training") == "yes no"
    assert load_skipped_files(tmp_path / "training") == {"c.wav": "unlabeled in info.labels"}
    with pytest.raises(InputError, match="splits 'testing', 'training'"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("rate", [1000, 8000], ids=["milliseconds", "samples"])
def test_edge_impulse_segments(tmp_path, rate):
    segments = [
        {"label": "no", "startIndex": 0, "endIndex": rate // 4 - 1},
        {"label": "yes", "startIndex": rate // 4, "endIndex": rate - 1},
    ]
    text = make_info_labels(("a.wav", "training", {"type": "multi-label", "labels": segments}))
    make_tree(tmp_path, "a", {"info.labels": text})
    assert load_intervals(tmp_path / "info.labels") == [("no", 0, 2000), ("yes", 2000, 8000)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "invalid JSON"),
        ("[1]", "not in Edge Impulse's format"),
        (make_info_labels(("c.wav", "training", YES)), "there is no file"),
        (make_info_labels(("a.cbor", "training", YES)), "export the data as WAV"),
        (
            make_info_labels(("a.wav", "training", YES), ("b.wav", "testing", NO)),
            "mixes the splits",
        ),
    ],
)
def test_invalid_info_labels_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"info\.labels.*{message}"):
        load_dataset(make_tree(tmp_path, "a b", {"info.labels": text}))


@pytest.mark.parametrize("title", ["", "Survey, May\n", "Site,north\nSource,a.wav\n"])
@pytest.mark.parametrize("note", ["a, b", "a; b; c; d", "a|b"])
def test_header_is_found_despite_titles_and_other_delimiters(tmp_path, title, note):
    make_tree(tmp_path, "a", {"t.tsv": f"{title}Note\tName\tClass\n{note}\ta.wav\tx\n"})
    assert load_labels(tmp_path / "t.tsv") == "x"
