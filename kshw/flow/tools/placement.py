"""Place and route, timing and resource checks, and bitstream packing."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kshw.boards import Board
from kshw.boards.constraints import format_constraints
from kshw.errors import CheckError, InputError
from kshw.flow.tools.families import TOOLCHAINS
from kshw.flow.tools.synthesis import NETLIST_JSON
from kshw.flow.tools.toolchain import find_tool, run_tool
from kshw.spec.pin import Pin
from kshw.spec.resources import ResourceEstimate

RESOURCE_NAMES = ("logic cells", "DSPs", "block RAMs")


class Placement(NamedTuple):
    resources: ResourceEstimate
    fmax_mhz: float
    spram_count: int


def require_tools(board: Board) -> None:
    toolchain = TOOLCHAINS[board.family]
    if toolchain.extra and not find_tool(toolchain.nextpnr_command.split()[0]):
        raise InputError(
            f"{board.name} needs the {toolchain.extra} extra: pip install '.[{toolchain.extra}]'"
        )


def check_estimated_fit(board: Board, estimate: ResourceEstimate) -> None:
    """Raise `CheckError` if `estimate` exceeds the board by more than its error can explain."""
    required, available = (
        (resources.cells, resources.dsp, resources.block_ram)
        for resources in (estimate, board.capacity)
    )
    _check_fit(
        board, required, available, TOOLCHAINS[board.family].estimate_margin, "an estimated "
    )


def place_and_route(board: Board, pins: Mapping[str, Pin], directory: Path) -> Placement:
    """Place and route the netlist in `directory`, constrained to `pins` and the board's clock."""
    toolchain = TOOLCHAINS[board.family]
    (directory / "pins.txt").write_text(format_constraints(board, pins), "utf-8")
    # Packing is fast, and distinguishes insufficient resources from a routing failure.
    report = _run_nextpnr(board, directory, "--pack-only")
    _check_fit(
        board,
        _get_resource_counts(board, report, "used"),
        _get_resource_counts(board, report, "available"),
    )
    clock_mhz = board.clock_hz / 1e6
    timing_options = ("--freq", str(clock_mhz), "--timing-allow-fail")
    report = _run_nextpnr(
        board, directory, *timing_options, "--seed", "1", toolchain.output_option, "routed"
    )
    fmax_mhz = min(clock["achieved"] for clock in report["fmax"].values())
    if fmax_mhz < clock_mhz:
        raise CheckError(
            f"the design misses timing on {board.name}: fmax is {fmax_mhz:.1f} MHz, "
            f"and the clock is {clock_mhz:g} MHz"
        )
    resources = ResourceEstimate(*_get_resource_counts(board, report, "used"))
    spram_count = report["utilization"].get("ICESTORM_SPRAM", {}).get("used", 0)
    return Placement(resources, fmax_mhz, spram_count)


def pack_bitstream(board: Board, directory: Path) -> bytes:
    toolchain = TOOLCHAINS[board.family]
    _run_command(toolchain.pack_command, board, directory)
    return (directory / toolchain.bitstream).read_bytes()


def _get_resource_counts(board: Board, report: Mapping[str, Any], column: str) -> list[int]:
    """Cells, DSPs and block RAMs in nextpnr's report; `column` is "used" or "available"."""
    resource_keys = TOOLCHAINS[board.family].resource_keys
    return [report["utilization"].get(key, {}).get(column, 0) for key in resource_keys]


def _check_fit(
    board: Board,
    required: Sequence[int],
    available: Sequence[int],
    margin: float = 1,
    qualifier: str = "",
) -> None:
    """Raise `CheckError` if a `required` count exceeds `margin` times the `available` one."""
    if excess := [
        f"{count} {name} (available: {limit})"
        for name, count, limit in zip(RESOURCE_NAMES, required, available, strict=True)
        if count > margin * limit
    ]:
        raise CheckError(
            f"the design does not fit {board.name}: it needs {qualifier}{' and '.join(excess)}"
        )


def _run_nextpnr(board: Board, directory: Path, *options: str) -> dict[str, Any]:
    file_options = ("--json", NETLIST_JSON, "--report", "placement.json")
    _run_command(
        TOOLCHAINS[board.family].nextpnr_command, board, directory, *file_options, *options
    )
    return json.loads((directory / "placement.json").read_text("utf-8"))


def _run_command(template: str, board: Board, directory: Path, *options: str) -> None:
    device_fields = {
        "device": board.device,
        "package": board.package,
        "selector": board.fpga.selector,
    }
    tool, *arguments = template.format(**device_fields).split()
    run_tool(tool, [*arguments, *options], directory)
