from importlib import import_module

import pytest

from benchmarks import tables
from benchmarks.paths import CHECKOUT

PAGE = "<!-- table: first -->\n\nold\n\n<!-- end -->\n<!-- table: second -->\nold\n<!-- end -->\n"


@pytest.fixture
def page(tmp_path, monkeypatch):
    path = tmp_path / "results.md"
    path.write_text(PAGE, "utf-8")
    monkeypatch.setattr(tables, "RESULTS_PAGE", path)
    return path


def test_publish_table_replaces_only_the_named_table(page):
    tables.publish_table("first", ["A"], [[r"\1"]])
    assert page.read_text("utf-8") == PAGE.replace("old", "| A |\n| --- |\n| \\1 |", 1)


def test_partial_run_prints_without_publishing(page, capsys):
    tables.publish_table("first", ["A"], [[1]], is_partial=True)
    assert page.read_text("utf-8") == PAGE
    assert "| 1 |" in capsys.readouterr().out


def test_missing_marker_raises(page):
    with pytest.raises(LookupError, match="'third'"):
        tables.publish_table("third", ["A"], [])


def test_mean_shows_range_only_if_values_differ():
    assert tables.format_mean([-0.01, 0.01], ".1f") == "0.0"
    text = tables.format_proportion([0.9, 0.8], [(0.85, 0.95), (0.75, 0.85)])
    assert text == "85.0% [80.0% to 90.0%] (80.0 to 90.0)"


@pytest.mark.slow
def test_every_module_imports():
    paths = sorted((CHECKOUT / "benchmarks").glob("[a-z]*.py"))
    assert paths
    assert all(import_module(f"benchmarks.{path.stem}").__doc__ for path in paths)
