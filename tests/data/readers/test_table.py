import csv
import gzip
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshw.data.dataset import load_dataset
from kshw.data.readers.table import parse_table
from kshw.errors import InputError
from tests.data.synthetic import write_audio

CLEAN = "path,start,end,label,speaker\naudio/a.wav,0.25,0.5,x y,ann\naudio/a.wav,,,NA,\n"


def load_table(directory, text, name="t.csv"):
    write_audio(directory / "audio" / "a.wav")
    (directory / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return load_dataset(directory / name)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("0.", "0,"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("path", "Path").replace("label", "LABEL"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        "My recordings, by label and time\n\n" + CLEAN,
        CLEAN.replace("/", "\\"),
        CLEAN.replace("x y", '"x\u00a0y"'),
    ],
)
def test_manifest_variants_give_the_same_examples(tmp_path, text):
    actual = [(e.label, e.speaker, e.start, e.end) for e in load_table(tmp_path, text).examples]
    assert actual == [("x y", "ann", 2000, 4000), ("NA", None, 0, 8000)]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,label\n1.5,-2,x\n3,4e1,y\n",
        "label;speaker;a;b\nx;ann;1,5;-2\ny;bo;3;40\n",
        ",a,b,label\n0,1.5,-2,x\n1,3,40,y\n",
        "s[1],s[0],label\n-2,1.5,x\n40,3,y\n",
    ],
)
def test_feature_table_variants_give_the_same_values(tmp_path, text):
    dataset = load_table(tmp_path, gzip.compress(text.encode()), "t.csv.gz")
    assert dataset.rate is None
    assert dataset.classes == ("x", "y")
    assert dataset.spectra.tolist() == [[1.5, -2], [3, 40]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found no header"),
        ("path,label\n", "no rows"),
        ("path,label,Label\n", "2 columns are named 'label'"),
        ("path,label\naudio/b.wav,x", "line 2: there is no file"),
        ("path,label\nC:\\audio\\a.wav,x", "relative to the table"),
        ("path,label\n\naudio/a.wav", "line 3: its label is empty"),
        ("path,label\naudio/a.wav,x,y", "more cells"),
        ('path,label\naudio/a.wav,"x\naudio/a.wav,y', "check its quotes"),
        ("path,label,start\naudio/a.wav,x,0", "start and end go together"),
        ("path,label,start,end\naudio/a.wav,x,250,500", "outside"),
        ("path;label;start;end\naudio/a.wav;x;0,5;1.000", "one decimal mark"),
        ("name,label\naudio1,x", "no path column"),
        ('path,label,note\naudio/a.wav,x,"a\naudio/a.wav,y\naudio/a.wav,y,b"', "line 2: a quote"),
        ('path\tlabel\naudio/a.wav\t"x\naudio/a.wav\ty', "line 2: .*check its quotes"),
        ("a,label\n1,yes\n2,YES", "differs only in case"),
        ("a,label\n1,yes\n2,yes.", "differs only in width or a period"),
        ("a,label\n1,a\n2,\uff41", "differs only in width or a period"),
        ("a,label,speaker\n1,x,ann\n2,y,Ann", "the speaker 'Ann' differs only in case"),
        ("a,label\n1,x\nNaN,y", "line 3, column a: the value 'NaN' is NaN"),
        ("x10,x2,label\n1,2,a", "x10 comes before x2"),
        ("a,label\n1,x\x1b[0m", "not printable"),
        ('a,label\n"1,234",x', "plain number"),
        ("id,a,label\n" + "".join(f"{row},5,x\n" for row in range(10)), "only numbers the rows"),
        (b"path,label\naudio/a.wav,caf\xe9", "save it as UTF-8"),
    ],
)
def test_invalid_table_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        load_table(tmp_path, text)


def test_truncated_gzip_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        load_table(tmp_path, gzip.compress(CLEAN.encode())[:-12], "t.csv.gz")


def test_row_of_totals_is_rejected(tmp_path):
    with pytest.raises(InputError, match="line 5: it is the total"):
        load_table(tmp_path, "label,a,b\nx,1.5,2\ny,3,-4\nx,0.25,7\nTotal,4.75,5\n")


def parse_paths(text):
    table = parse_table(Path("t.csv"), text.splitlines(keepends=True))
    return [row.cells["path"] for row in table.rows]


@given(st.lists(st.text('ab" ', max_size=4), min_size=1, max_size=6))
def test_unquoted_tsv_keeps_every_row(sentences):
    rows = [f"{index}.wav\t{sentence}\tx\n" for index, sentence in enumerate(sentences)]
    expected = [f"{index}.wav" for index in range(len(sentences))]
    assert parse_paths("path\tsentence\tlabel\n" + "".join(rows)) == expected


@given(st.lists(st.text('ab"\n', max_size=6), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_quoted_cell_may_span_lines(notes, delimiter):
    text, expected = io.StringIO(), [f"{index}.wav" for index in range(len(notes))]
    rows = [(path, note, "x") for path, note in zip(expected, notes, strict=True)]
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows([("path", "note", "label"), *rows])
    assert parse_paths(text.getvalue()) == expected
