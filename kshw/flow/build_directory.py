"""The files of a build: bitstream, Verilog, report.json, and the log of a failed build."""

import json
from pathlib import Path
from typing import Any

from kshw.errors import InputError
from kshw.files import OutputKind, make_prefix_kind
from kshw.flow.output_directory import check_outputs, write_outputs
from kshw.flow.tools.families import TOOLCHAINS

DEFAULT_BUILD_DIRECTORY = Path("rtl_out")
REPORT_NAME = "report.json"
VERILOG_NAME = "kshw.v"
FAILURE_LOG_NAME = "kshw-failed.log"
GENERATOR = "kshw build"
VERILOG_HEADER = f"// Written by {GENERATOR}, and replaced by the next one."
FAILURE_LOG_HEADER = f"Tool logs of a failed {GENERATOR}."

_DESCRIPTION = f"from {GENERATOR}"
_BITSTREAM_FILE = OutputKind(
    _DESCRIPTION, lambda path: read_report(path.parent).get("bitstream") == path.name
)
_KINDS = {
    REPORT_NAME: OutputKind(_DESCRIPTION, lambda path: bool(read_report(path.parent))),
    VERILOG_NAME: make_prefix_kind(_DESCRIPTION, VERILOG_HEADER),
    FAILURE_LOG_NAME: make_prefix_kind(_DESCRIPTION, FAILURE_LOG_HEADER),
} | {toolchain.bitstream: _BITSTREAM_FILE for toolchain in TOOLCHAINS.values()}


def check_build_directory(directory: Path, bitstream_name: str) -> None:
    """Raise `InputError` if a build would replace a file that no build wrote."""
    names = REPORT_NAME, VERILOG_NAME, FAILURE_LOG_NAME, bitstream_name
    check_outputs(directory, {name: _KINDS[name] for name in names})


def save_build(directory: Path, report: dict[str, Any], verilog: str, bitstream: bytes) -> None:
    """Atomically replace the previous build, and delete the log of a failed one."""
    report_text = json.dumps({"generator": GENERATOR, **report}, indent=2, ensure_ascii=False)
    contents: dict[str, str | bytes] = {
        REPORT_NAME: report_text + "\n",
        VERILOG_NAME: f"{VERILOG_HEADER}\n{verilog}",
        report["bitstream"]: bitstream,
    }
    write_outputs(directory, contents, _KINDS)


def save_failure_log(directory: Path, log: str) -> Path:
    """Write the log of a failed build, without touching the previous build; return its path."""
    contents = {FAILURE_LOG_NAME: f"{FAILURE_LOG_HEADER}\n{log}"}
    write_outputs(directory, contents, {FAILURE_LOG_NAME: _KINDS[FAILURE_LOG_NAME]})
    return directory / FAILURE_LOG_NAME


def read_report(directory: Path) -> dict[str, Any]:
    """The content of report.json. Hold `lock_directory` to read other files consistently."""
    try:
        report = json.loads((directory / REPORT_NAME).read_bytes())
    except OSError, ValueError:
        report = None
    if not isinstance(report, dict) or report.get("generator") != GENERATOR:
        raise InputError(f"{directory} contains no build; run {GENERATOR} first")
    return report
