"""Conversion of Amaranth components to Verilog-2005."""

import re
from itertools import batched

from amaranth.back import rtlil
from amaranth.lib import wiring

from kshw.flow.tools.toolchain import make_temporary_directory, run_yosys

TOP = "kshw"
TOP_ATTRIBUTE = r"\(\* top = +1 +\*\)"
MAX_INITIAL_STATEMENTS = 4096
SPLIT_INITIAL_STATEMENTS = 64


def to_verilog(component: wiring.Component, name: str = TOP) -> str:
    """The text of module `name` and its submodules, whose names all start with `name`.

    Its ports are `clk`, `rst` (synchronous, active high) and the component's members, with `__`
    between the parts of a path: `i__payload`, `i__valid`, `i__ready`.
    """
    with make_temporary_directory() as directory:
        (directory / "design.il").write_text(
            rtlil.convert(component, name, emit_src=False), "utf-8"
        )
        run_yosys(
            [
                "read_rtlil design.il",
                # Continuous assignments only: Icarus leaves `always @*` outputs X at time zero.
                "proc -norom",
                "memory_collect",
                "opt_clean",
                "write_verilog design.v",
            ],
            directory,
        )
        verilog = (directory / "design.v").read_text("utf-8")
    return _move_top_module_last(_split_initial_blocks(verilog))


def _split_initial_blocks(verilog: str) -> str:
    """Yosys takes quadratic time to read one `initial` block, and a weight memory's is long."""

    def split_block(match: re.Match[str]) -> str:
        lines = match[1].splitlines(keepends=True)
        if len(lines) <= MAX_INITIAL_STATEMENTS:
            return match[0]
        chunks = batched(lines, SPLIT_INITIAL_STATEMENTS, strict=False)
        return "".join(f"  initial begin\n{''.join(chunk)}  end\n" for chunk in chunks)

    return re.sub(r"(?s)  initial begin\n(.*?)  end\n", split_block, verilog)


def _move_top_module_last(verilog: str) -> str:
    """Yosys re-elaborates a module that precedes its submodules, which can crash for the top."""
    modules = re.findall(r"(?ms).*?^endmodule\n", verilog)
    return "".join(sorted(modules, key=lambda module: bool(re.search(TOP_ATTRIBUTE, module))))
