import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def edges_path():
    """Path of the 3x3 edge detector model."""
    return Path(__file__).parents[2] / "examples" / "edges.toml"


@pytest.fixture
def run_cli(kshw):
    """Runs a command, asserts exit status 0, and returns its stdout."""

    def run_command(*args):
        status, output, error = kshw(*args)
        assert status == 0, error
        return output

    return run_command


@pytest.fixture
def run_records(run_cli):
    return lambda *args: list(map(json.loads, run_cli("run", *args, "--json").splitlines()))


@pytest.fixture
def save_model(tmp_path):
    def write_model(model):
        model.save(tmp_path / "model.toml")
        return tmp_path / "model.toml"

    return write_model
