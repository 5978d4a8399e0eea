import pytest

from kshw.data.dataset import load_dataset
from kshw.errors import InputError
from tests.data.readers.layouts import load_intervals, load_labels, load_skipped_files, make_tree

NAME = "rec.Table.1.selections.txt"
EXPECTED = [("yes", 800, 2000), ("no", 4000, 6000)]


def make_table(columns, *rows):
    """Each row has a selection number, two times and a cell for each of `columns`."""
    lines = [f"Selection,Begin Time (s),End Time (s),Low Freq (Hz),{columns}"]
    lines += [",".join([*row.split(",")[:3], "100", *row.split(",")[3:]]) for row in rows]
    return "\n".join(lines).replace(",", "\t") + "\n"


TABLE = make_table("Annotation", "1,0.1,0.25,yes", "2,0.5,0.75,no")


@pytest.mark.parametrize(
    "name",
    [NAME, "rec.txt", "rec.selections.txt", "rec.BirdNET.selection.table.txt", f"../t/{NAME}"],
)
def test_table_is_matched_to_its_recording(tmp_path, name):
    make_tree(tmp_path, "site1/rec", {f"site1/{name}": TABLE})
    assert load_intervals(tmp_path) == EXPECTED


@pytest.mark.parametrize("data", ["rec.wav", NAME])
def test_recording_or_table_as_data(tmp_path, data):
    assert load_intervals(make_tree(tmp_path, "rec other", {NAME: TABLE}) / data) == EXPECTED


def test_views_and_repeated_tables_give_one_example_per_selection(tmp_path):
    rows = ["1,0.1,0.25,Waveform 1,", "1,0.1,0.25,Spectrogram 1,yes"]
    rows += ["2,0.5,0.75,Waveform 1,no", "2,0.5,0.75,Spectrogram 1,no"]
    make_tree(tmp_path, "rec", {NAME: make_table("View,Annotation", *rows)})
    assert load_intervals(tmp_path / NAME) == EXPECTED
    make_tree(tmp_path, texts={NAME.replace("1", "2"): TABLE})
    assert load_intervals(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("column", "prefix"), [("Begin File", ""), ("Begin Path", "C:\\field\\audio\\")]
)
def test_multi_file_table_uses_file_offsets(tmp_path, column, prefix):
    rows = f"1,0.1,0.25,{prefix}a.wav,0.1,yes", f"2,1.5,1.75,{prefix}b.wav,0.5,no"
    table = make_table(f"{column},File Offset (s),Species", *rows)
    make_tree(tmp_path, "audio/a audio/b", {"survey.txt": table})
    assert load_intervals(tmp_path) == load_intervals(tmp_path / "survey.txt") == EXPECTED
    first, second = load_dataset(tmp_path).examples
    assert first.recording is not second.recording


def test_annotation_column_is_selected(tmp_path):
    make_tree(tmp_path, "rec", {NAME: make_table("Bird,Notes", "1,0.1,0.25,wren,faint")})
    assert load_labels(tmp_path) == "wren"
    assert load_labels(tmp_path, columns={"label": "Notes"}) == "faint"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("2,0.5,0.75,rec.wav,rec.wav,", "empty annotation"),
        ("2,0.5,0.5,rec.wav,rec.wav,no", "point selection"),
        ("2,0.5,1.5,rec.wav,next.wav,no", "spans two audio files"),
    ],
)
def test_unusable_selection_is_reported(tmp_path, row, reason):
    table = make_table("Begin File,End File,Annotation", "1,0.1,0.25,rec.wav,rec.wav,yes", row)
    assert load_labels(make_tree(tmp_path, "rec", {NAME: table})) == "yes"
    assert reason in load_skipped_files(tmp_path)[NAME]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (make_table("Species,Call Type", "1,0,1,wren,song"), "'species', 'call type' could be"),
        (make_table("Bird,Quality", "1,0,1,wren,good"), "--column label=NAME"),
        (make_table("View", "1,0,1,Spectrogram 1"), "--column label=NAME"),
        (make_table("Annotation", "1,0,1,a", "1,0,1,b"), "views differ: 'a', 'b'"),
        (make_table("Begin File,Tag", "1,0,1,a.wav,x", "2,1,2,b.wav,x"), "no column 'File Offset"),
        (make_table("File Offset (s),Tag", "1,5,6,0,x"), "add the measurement Begin File"),
        (TABLE.replace("End Time", "Delta Time"), "needs the column 'end time"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        load_dataset(make_tree(tmp_path, "rec", {NAME: table}))
