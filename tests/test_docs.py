"""Runs the manual's `sh` and `python` blocks, parses its `console` commands, and checks links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import typer

from kshw.cli import COMMANDS, make_app
from kshw.model import parse_model
from tests.data.synthetic import generate_chirp_dataset, generate_silence, write_audio

CHECKOUT = Path(__file__).parents[1]
DOCS = CHECKOUT / "docs"
README = CHECKOUT / "README.md"
PAGES = [README, CHECKOUT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["bash", "-e", "-o", "pipefail"], "python": [sys.executable]}


def get_page_id(page):
    return page.relative_to(CHECKOUT).as_posix()


def read_code_blocks(page, *languages):
    blocks = CODE_BLOCK.findall(page.read_text("utf-8"))
    return [code for language, code in blocks if language in languages]


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def read_links(page):
    """The path and anchor of each relative link."""
    prose = re.sub(r"`.*?`", "", read_prose(page))
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def read_anchors(page):
    """The anchors that GitHub derives from the headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def read_console_commands(page):
    code = "".join(read_code_blocks(page, "console")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|\$ |-m )kshw (.*)", code, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def write_examples(directory):
    """Writes `words/` with the classes up and down, and `sound.wav` with two examples of each."""
    examples = [
        example for example in generate_chirp_dataset(14).examples if example.label != "flat"
    ]
    for index, example in enumerate(examples[4:]):
        write_audio(directory / "words" / example.label / f"{index}.wav", example.samples)
    parts = [part for example in examples[:4] for part in (generate_silence(0.5), example.samples)]
    write_audio(directory / "sound.wav", np.concatenate(parts))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_code_blocks(page, *INTERPRETERS)], ids=get_page_id
)
def test_code_blocks_run(page, tmp_path):
    write_examples(tmp_path)
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    for code in read_code_blocks(page, "toml", "jsgf"):
        if match := re.match(r"(?:#|//) (\S+\.\w+)\n", code):
            (tmp_path / match[1]).write_text(code, "utf-8")
    search_path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    for language, interpreter in INTERPRETERS.items():
        result = subprocess.run(
            [*interpreter, "-c", "".join(read_code_blocks(page, language))],
            cwd=tmp_path,
            env=os.environ | {"PATH": search_path},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def root_command():
    return typer.main.get_command(make_app(COMMANDS))


@pytest.mark.parametrize(
    "args", [args for page in PAGES for args in read_console_commands(page)], ids=" ".join
)
def test_console_command_parses(args, root_command):
    command = root_command
    while hasattr(command, "commands"):
        name, *args = args
        command = command.commands[name]
    assert command.make_context(name, args).args == []


def test_model_examples_parse():
    blocks = [code for page in PAGES for code in read_code_blocks(page, "toml")]
    models = [code for code in blocks if re.search(r"^format = ", code, re.MULTILINE)]
    assert models
    assert all(parse_model(text).classes for text in models)


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_link_targets_and_anchors_exist(page):
    broken_links = [
        (path, anchor)
        for path, anchor in read_links(page)
        if not path.exists() or (anchor and anchor not in read_anchors(path))
    ]
    assert broken_links == []


def test_readme_links_to_every_page():
    linked_paths = {path for path, _ in read_links(README)}
    assert [page for page in DOCS.rglob("*.md") if page.resolve() not in linked_paths] == []


def test_reference_lists_every_command():
    reference = (DOCS / "reference" / "command-line.md").read_text("utf-8")
    assert [name for name in COMMANDS if f"| `{name}" not in reference] == []


def test_result_tables_are_filled_by_benchmarks():
    code = "".join(path.read_text("utf-8") for path in (CHECKOUT / "benchmarks").rglob("*.py"))
    results = (DOCS / "results.md").read_text("utf-8")
    tables = re.findall(r"<!-- table: (\S+) -->(.*?)<!-- end -->", results, re.DOTALL)
    assert tables
    assert [name for name, table in tables if not table.strip() or f'"{name}' not in code] == []
