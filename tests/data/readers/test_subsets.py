import pytest

from kshw.data.dataset import load_dataset
from kshw.errors import InputError
from tests.data.readers.layouts import load_labels, make_tree

TABLE = "path,label,{}\nyes/a.wav,yes,train\nno/b.wav,no,Train\nno/c.wav,no,test\n"


@pytest.mark.parametrize("column", ["split", "Set", "partition"])
@pytest.mark.parametrize("data", ["t.csv", "."])
def test_table_of_several_splits_needs_a_selection(tmp_path, column, data):
    make_tree(tmp_path, "yes/a no/b no/c", {"t.csv": TABLE.format(column)})
    with pytest.raises(InputError, match=r"splits 'test', 'train'.*--subset"):
        load_dataset(tmp_path / data)
    assert load_labels(tmp_path / data, columns={"split": ""}).count("no") == 2
    assert load_labels(tmp_path / "t.csv", subset="train") == "yes no"
    assert load_labels(tmp_path / "t.csv", subset="TEST") == "no"


def test_table_above_one_split_directory_is_accepted(tmp_path):
    table = "path,label,split\na/1.wav,yes,train\na/2.wav,no,train\nb/3.wav,no,test\n"
    make_tree(tmp_path, "a/1 a/2 b/3", {"t.csv": table})
    assert load_labels(tmp_path / "a") == "yes no"


def test_numbered_folds_are_splits_only_if_selected(tmp_path):
    make_tree(tmp_path, "a b", {"t.csv": "path,label,fold\na.wav,yes,1\nb.wav,no,2\n"})
    assert load_labels(tmp_path / "t.csv") == "yes no"
    assert load_labels(tmp_path / "t.csv", columns={"split": "fold"}, subset="2") == "no"


def test_split_column_is_not_a_feature(tmp_path):
    make_tree(tmp_path, texts={"t.csv": "label,x1,x2,split\na,1,2,train\nb,3,5,test\n"})
    assert load_dataset(tmp_path / "t.csv", subset="test").spectra.tolist() == [[3, 5]]


@pytest.mark.parametrize(
    ("data", "columns", "message"),
    [
        ("t.csv", {}, "one of 'Train', 'test', 'train', got 'dev'"),
        ("t.csv", {"split": ""}, "--column split=NAME"),
        (".", {}, "needs a CSV or TSV table"),
    ],
)
def test_subset_is_never_ignored(tmp_path, data, columns, message):
    make_tree(tmp_path, "yes/a no/b no/c", {"t.csv": TABLE.format("split")})
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / data, columns=columns, subset="dev")


@pytest.mark.parametrize(
    "table",
    [
        "path,label\ntrain/a.wav,yes\ntest/b.wav,no\n",
        "path,label,purpose\ntrain/a.wav,yes,train\ntest/b.wav,no,test\n",
    ],
)
def test_splits_are_found_in_paths_and_in_other_columns(tmp_path, table):
    make_tree(tmp_path, "train/a test/b", {"t.csv": table})
    with pytest.raises(InputError, match="splits 'test', 'train'"):
        load_dataset(tmp_path / "t.csv")
    assert load_labels(tmp_path / "t.csv", subset="test") == "no"
    assert load_labels(tmp_path / "t.csv", columns={"split": ""}) == "yes no"
