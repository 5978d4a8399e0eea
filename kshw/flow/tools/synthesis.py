"""Synthesis with Yosys."""

from pathlib import Path

from kshw.flow.tools.families import TOOLCHAINS
from kshw.flow.tools.toolchain import make_temporary_directory, run_yosys
from kshw.flow.tools.verilog import TOP
from kshw.spec.family import Family

NETLIST_JSON = "netlist.json"


def run_synthesis(verilog: str, family: Family, directory: Path, *post_commands: str) -> None:
    """Write the netlist of module `kshw` to `directory` for nextpnr, then run `post_commands`.

    A portable design is synthesised for the iCE40.
    """
    (directory / "design.v").write_text(verilog, "utf-8")
    script = [
        "read_verilog design.v",
        f"{TOOLCHAINS[family].synth_command} -top {TOP} -json {NETLIST_JSON}",
        *post_commands,
    ]
    run_yosys(script, directory)


def to_netlist(verilog: str, family: Family) -> str:
    """The gate-level Verilog netlist of module `kshw`, with the same ports."""
    with make_temporary_directory() as directory:
        # With single-bit nets, a simulator does not re-evaluate a whole bus when one bit changes.
        run_synthesis(verilog, family, directory, "splitnets", "write_verilog -noattr netlist.v")
        return (directory / "netlist.v").read_text("utf-8")
