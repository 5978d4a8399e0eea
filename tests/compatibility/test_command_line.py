"""Released options and JSON keys. Entries may be added to the stored files, but never removed."""

import json
from pathlib import Path

import pytest
import typer

import kshw.cli
from tests.test_docs import write_examples

OPTIONS = json.loads(Path(__file__).with_name("options.json").read_text("utf-8"))
JSON_KEYS = json.loads(Path(__file__).with_name("json_keys.json").read_text("utf-8"))


def get_options(command_name):
    """Each option string of the command, with its default."""
    command = typer.main.get_command(kshw.cli.make_app(kshw.cli.COMMANDS))
    for name in command_name.split()[1:]:
        command = command.commands[name]
    return {
        string: str(parameter.default)
        for parameter in command.params
        for string in (*parameter.opts, *parameter.secondary_opts)
        if string.startswith("-")
    }


def collect_key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    if isinstance(value, dict):
        paths = {prefix + key for key in value}
        return paths.union(*(collect_key_paths(v, f"{prefix}{k}.") for k, v in value.items()))
    return set()


@pytest.mark.parametrize("command_name", OPTIONS)
def test_released_options_keep_their_names_and_defaults(command_name):
    expected, actual = OPTIONS[command_name], get_options(command_name)
    assert {string: actual.get(string, "removed") for string in expected} == expected


@pytest.mark.parametrize(
    "command_line",
    [pytest.param(line, marks=[pytest.mark.slow] * ("compare" in line)) for line in JSON_KEYS],
)
def test_released_json_keys_are_present(command_line, kshw, tmp_path):
    write_inputs(tmp_path)
    status, output, errors = kshw(*command_line.split(), "--json")
    assert status == 0, errors
    records = [json.loads(line) for line in output.splitlines()]
    assert set(JSON_KEYS[command_line]) - collect_key_paths(records) == set()


def write_inputs(directory):
    write_examples(directory)
    (directory / "glides.toml").write_text(
        'format = 1\n[frontend]\nsample_rate = 8000\nfft_size = 256\n[classifier]\nkind = "Z"\n'
        'f = "max(s[4:30]) - max(s[30:120])"\nclasses = ["down", "up"]\n'
    )
    (directory / "glides.jsgf").write_text("#JSGF V1.0;\ngrammar g;\npublic <s> = (up | down)+;\n")
