"""Runs a cocotb testbench from `kshw.sim` on Icarus Verilog.

cocotb's Python runner is not used, because it lets the caller's environment (WAVES, GUI,
SIM_CMD_PREFIX, COCOTB_* and others) override its arguments.
"""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cocotb_tools import config
from find_libpython import find_libpython

from kshw.errors import CheckError, InputError
from kshw.flow.tools.toolchain import get_yosys_data_directory
from kshw.processes import run_process
from kshw.sim.job import JOB_FILE, RESULT_FILE
from kshw.sim.paths import SOURCE_DIRECTORY

CELL_MODELS = get_yosys_data_directory() / "ice40" / "cells_sim.v"
COCOTB_VARIABLE_PREFIXES = ("COCOTB_", "GPI_", "PYGPI_", "COVERAGE", "RANDOM_SEED", "GUI")
"""Environment variables that cocotb reads inside the simulator. They are not inherited."""


class Icarus:
    """Compiles `verilog` in `directory` with the testbench `kshw/sim/NAME.v` and `NAME.py`.

    `parameters` override the Verilog parameters of the testbench.
    """

    def __init__(
        self, name: str, verilog: str, parameters: Mapping[str, int], directory: Path
    ) -> None:
        if not (shutil.which("iverilog") and shutil.which("vvp")):
            raise InputError(
                "Icarus Verilog is not installed "
                "(apt install iverilog, or brew install icarus-verilog)"
            )
        self._directory, self._environment = directory, _create_environment(name)
        (directory / "design.v").write_text(verilog, encoding="utf-8")
        options = ["-g2005", "-DNO_ICE40_DEFAULT_ASSIGNMENTS", "-s", name, "-o", "sim.vvp"]
        options += (f"-P{name}.{key}={value}" for key, value in parameters.items())
        status, log = self._run_command(
            ["iverilog", *options, CELL_MODELS, "design.v", SOURCE_DIRECTORY / f"{name}.v"]
        )
        if status:
            raise CheckError(f"Icarus failed to compile the design: {log}")

    def run_job(self, job: Any) -> Any:
        """Simulate from time zero with the JSON-serializable `job`, and return the result."""
        result_path = self._directory / RESULT_FILE
        result_path.unlink(missing_ok=True)
        (self._directory / JOB_FILE).write_text(json.dumps(job))
        _, log = self._run_command(
            ["vvp", "-n", "-m", config.lib_entry("vpi", "icarus"), "sim.vvp"]
        )
        # vvp exits with 0 after a failed cocotb test. Only a completed test writes a result.
        if not result_path.exists():
            raise CheckError(f"the simulation did not finish: {log}")
        return json.loads(result_path.read_text())

    def _run_command(self, command: Sequence[str | Path]) -> tuple[int, str]:
        process = run_process(command, self._directory, environment=self._environment)
        return process.returncode, process.stdout + process.stderr


def _create_environment(testbench_name: str) -> dict[str, str]:
    libpython = os.environ.get("LIBPYTHON_LOC") or find_libpython()
    if not libpython:
        raise InputError("cocotb cannot find the libpython shared library; set LIBPYTHON_LOC")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(COCOTB_VARIABLE_PREFIXES)
    }
    return inherited | {
        "PATH": os.pathsep.join([*os.get_exec_path(), str(config.libs_dir)]),
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYGPI_PYTHON_BIN": sys.executable,
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "COCOTB_TOPLEVEL": testbench_name,
        "COCOTB_TEST_MODULES": f"kshw.sim.{testbench_name}",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
    }
