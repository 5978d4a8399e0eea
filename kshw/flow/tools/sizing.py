"""Resource and fmax measurement of a standalone core on the iCE40."""

import json
import re
from pathlib import Path
from typing import Any

from amaranth.hdl import Cat, ClockSignal, Instance, Module, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.flow.tools.synthesis import NETLIST_JSON, run_synthesis
from kshw.flow.tools.toolchain import make_temporary_directory, run_tool
from kshw.flow.tools.verilog import TOP, to_verilog
from kshw.spec.family import PORTABLE, Family
from kshw.spec.resources import ResourceEstimate

DUT_MODULE = "measured"


def measure_size(core: wiring.Component | str, family: Family = PORTABLE) -> ResourceEstimate:
    """Logic cells, DSPs and block RAMs after packing. `core` is a component or its Verilog."""
    with make_temporary_directory() as directory:
        run_synthesis(core if isinstance(core, str) else to_verilog(core), family, directory)
        report = _run_nextpnr(family, directory, "--pack-only")
    used = {kind: count["used"] for kind, count in report["utilization"].items()}
    return ResourceEstimate(used["ICESTORM_LC"], used.get("ICESTORM_DSP", 0), used["ICESTORM_RAM"])


def measure_fmax(
    core: wiring.Component, family: Family = PORTABLE, verilog: str | None = None
) -> float:
    """Register-to-register fmax of `core`, in MHz. Paths inside a DSP are not timed.

    Pass `verilog` to reuse an earlier conversion of `core`.
    """
    dut_verilog = re.sub(rf"\b{TOP}\b", DUT_MODULE, verilog or to_verilog(core))
    with make_temporary_directory() as directory:
        run_synthesis(dut_verilog + to_verilog(_TimingHarness(core)), family, directory)
        report = _run_nextpnr(family, directory, "--seed", "1", "--timing-allow-fail")
    return min(clock["achieved"] for clock in report["fmax"].values())


def _run_nextpnr(family: Family, directory: Path, *options: str) -> dict[str, Any]:
    device = "--up5k --package sg48" if family.has_dsp else "--hx1k --package tq144"
    file_options = ["--json", NETLIST_JSON, "--report", "report.json"]
    run_tool("nextpnr-ice40", [*device.split(), *file_options, *options], directory)
    return json.loads((directory / "report.json").read_text("utf-8"))


class _TimingHarness(wiring.Component):
    """Registers every port of the core, and reduces them to one input pin and one output pin."""

    def __init__(self, core: wiring.Component) -> None:
        members = core.signature.members.flatten()
        self._ports = {"__".join(path): member for path, member in members if member.is_port}
        self._clock = "aclk" if self._ports.pop("aclk", None) else "clk"
        if self._clock == "clk":
            self._ports["rst"] = In(1)
        super().__init__({"serial_in": In(1), "serial_out": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        wires = [
            ("i" if port.flow == In else "o", name, Signal(Shape.cast(port.shape), name=name))
            for name, port in self._ports.items()
        ]
        m.submodules.core = Instance(DUT_MODULE, ("i", self._clock, ClockSignal()), *wires)
        inputs, outputs = (
            Cat(wire for direction, _, wire in wires if direction == selected) for selected in "io"
        )

        input_register = Signal(len(inputs), reset_less=True)
        output_register = Signal(len(outputs), reset_less=True)
        xor_chain = Signal(len(outputs), reset_less=True)
        m.d.sync += [
            input_register.eq(Cat(self.serial_in, input_register)),
            output_register.eq(outputs),
            xor_chain.eq(output_register ^ (xor_chain << 1)),
        ]
        m.d.comb += [inputs.eq(input_register), self.serial_out.eq(xor_chain[-1])]
        return m
