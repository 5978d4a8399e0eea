import pytest
from praatio import textgrid

from kshw.data.dataset import load_dataset
from kshw.data.readers.text import read_lines
from kshw.data.readers.text_labels import read_intervals
from kshw.data.readers.textgrid import read_textgrid
from kshw.errors import InputError
from tests.data.readers.layouts import load_intervals, load_skipped_files, make_tree
from tests.data.synthetic import write_audio

EXPECTED = [('a "b"', 800, 2000), ("לא", 4000, 6000)]


def write_grid(path, form="long_textgrid", encoding="utf-8", tiers=("words", "phones")):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.PointTier("pitch", [(0.3, "120")], 0, 1))
    entries = {"words": [(0.1, 0.25, 'a "b"'), (0.5, 0.75, "לא")], "phones": [(0, 1, "p")]}
    for name in tiers:
        grid.addTier(textgrid.IntervalTier(name, entries[name], 0, 1))
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")


@pytest.mark.parametrize(
    "text",
    [
        '0.1\t0.25\ta "b"\n0.5\t0.75\tלא',
        '\ufeff0,1\t0,25\ta "b" \r\n\r\n0,5\t0,75\tלא\r\n',
        '0.1\t0.25\ta "b"\n\\\t100.0\t900.0\n0.3\t0.4\t\n0.5 0.75 לא\n',
    ],
)
def test_audacity_labels(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert load_intervals(write_audio(tmp_path / "a.wav")) == load_intervals(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5\t1.5\tx", r"'x' from 0\.5 to 1\.5 s is outside a\.wav, which lasts 1\.000 s"),
        ("-1\t0.5\tx", "outside"),
        ("0.5\t0.4\tx", "must cover an interval"),
        ("0.1\tnan\tx\n0\t1\tx", "NaN"),
        ("0 000,5\t0 000,7\tx", "plain number"),
        ("Microphone: left", "expected an Audacity label"),
        ("0.1,0.2,x", "expected an Audacity label"),
        ("start\tend\tlabel\n0\t1\tx", "expected an Audacity label"),
        ("0\t1\tx\tfaint", "start, end and text, got more"),
    ],
)
def test_invalid_audacity_labels_are_rejected(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=rf"a\.txt line 1: .*{message}"):
        load_dataset(write_audio(tmp_path / "a.wav"))


def test_point_label_is_skipped_and_reported(tmp_path):
    make_tree(tmp_path, "a", {"a.txt": "0.1\t0.25\tx\n0.3\t0.3\tmark\n"})
    assert load_intervals(tmp_path) == [("x", 800, 2000)]
    assert "line 2: 'mark' is a point label" in load_skipped_files(tmp_path)["a.txt"]


@pytest.mark.parametrize(
    "text", ["1000000 2500000 x -31.5 word\n5000000 7500000 3\n", "0.1 0.25 x\n0.5 0.75 3\n"]
)
def test_timed_lab_file_in_htk_units_or_seconds(tmp_path, text):
    make_tree(tmp_path, "a", {"a.lab": text})
    assert load_intervals(tmp_path) == [("x", 800, 2000), ("3", 4000, 6000)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("a.lab", "800 2000 x", "look like samples"), ("a.txt", "0 1 2", "or a transcript")],
)
def test_ambiguous_numbers_are_rejected(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(make_tree(tmp_path, "a", {name: text}))


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_textgrids(tmp_path, form, encoding):
    write_grid(tmp_path / "a.TextGrid", form, encoding)
    (tmp_path / "a.txt").write_text("the transcript")
    assert load_intervals(write_audio(tmp_path / "a.wav"), tier="words") == EXPECTED


def test_tier_is_required_only_with_several_interval_tiers(tmp_path):
    audio_path = write_audio(tmp_path / "a.wav")
    write_grid(tmp_path / "a.TextGrid", tiers=["words"])
    assert load_intervals(audio_path) == EXPECTED
    write_grid(tmp_path / "a.TextGrid")
    with pytest.raises(InputError, match="--tier: 'words', 'phones'"):
        load_dataset(audio_path)
    with pytest.raises(InputError, match="no interval tier 'pitch'"):
        load_dataset(audio_path, tier="pitch")


@pytest.mark.parametrize("content", [b"", b"[]", b"ooBinaryFile\x08TextGrid\xf0\x00", b"item [1]"])
def test_corrupt_textgrid_is_rejected(tmp_path, content):
    (tmp_path / "a.TextGrid").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.TextGrid: "):
        load_dataset(write_audio(tmp_path / "a.wav"))


@pytest.mark.parametrize(
    ("name", "tier"),
    [
        ("bobby_phones_elan.TextGrid", None),
        ("mary.TextGrid", "word"),
        ("mary_longfile.TextGrid", "word"),
        ("spinetail.txt", None),
        ("the_north_wind_and_the_sun.short.utf16.TextGrid", "phonemes"),
    ],
)
def test_real_label_files(real_data, name, tier):
    path = real_data / "formats" / "labels" / name
    if path.suffix == ".txt":
        entries = read_intervals(path, read_lines(path), path).entries
    else:
        entries = read_textgrid(path, path, tier)
    assert len(entries) >= 4
    assert all(entry.label for entry in entries)


SHORT_GRID = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n1\n<exists>\n1\n'
SHORT_GRID += '"IntervalTier"\n"w"\n0\n1\n2\n0\n6.25e-05\n""\n6.25e-05\n1\n"a"'
LONG_GRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 1
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "w"
        xmin = 0
        xmax = 1
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 6.25e-05
            text = ""
        intervals [2]:
            xmin = 6.25e-05
            xmax = 1
            text = "a"
"""


@pytest.mark.parametrize(
    ("text", "truncation_point"), [(SHORT_GRID, '\n1\n"a'), (LONG_GRID, "intervals [2]")]
)
def test_truncated_textgrid_is_rejected(tmp_path, text, truncation_point):
    grid = tmp_path / "a.TextGrid"
    grid.write_text(text.strip(), newline="\r")
    [entry] = read_textgrid(grid, tmp_path / "a.wav")
    assert (entry.start, entry.end, entry.label) == (6.25e-05, 1, "a")
    grid.write_text(text[: text.index(truncation_point)])
    with pytest.raises(InputError, match="has 1 of its 2 intervals"):
        read_textgrid(grid, tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [("csv", "0.1,0.4,yes\n"), ("srt", "1\n00:00:00,100 --> 00:00:00,500\nyes\n")],
)
def test_subtitles_and_headerless_events_do_not_make_directories_classes(tmp_path, suffix, text):
    make_tree(tmp_path, "ann/r bo/r", {f"{name}/r.{suffix}": text for name in ("ann", "bo")})
    with pytest.raises(InputError, match="unsupported label format"):
        load_dataset(tmp_path)
