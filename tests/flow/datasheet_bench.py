"""Cycle-accurate measurement of an exported design in Icarus, through its AXI4-Stream ports."""

import re
import subprocess
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Shape
from amaranth.lib.wiring import In

from kshw.flow.export import export

# Transfer `index` is offered from cycle `schedule[index]` on. Outputs are always ready.
TESTBENCH = """`timescale 1ns / 1ps
module testbench;
  reg aclk = 0;
  always #5 aclk = !aclk;
  integer cycle = 0, index = 0;
  reg [31:0] schedule [0:{count}];
  reg [{input_width}:0] inputs [0:{count}];
  initial begin $readmemh("schedule.hex", schedule); $readmemh("inputs.hex", inputs); end
  {declarations}
  assign aresetn = cycle != 0 && cycle != {reset_cycle};
  assign s_axis_tvalid = aresetn && index < {count} && cycle >= schedule[index];
  assign {{s_axis_tlast, s_axis_tdata}} = s_axis_tvalid ? inputs[index] : 1 << {input_width};
  kshw dut ({connections});
  always @(posedge aclk) begin
    cycle <= cycle + 1;
    if (s_axis_tvalid && s_axis_tready) index <= index + 1;
    {monitors}
    if (cycle == {cycle_count}) $finish;
  end
endmodule
"""
MONITOR = (
    "if (aresetn && {0}_tvalid && {0}_tready) "
    '$display("{0} %0d %0d %0d %0d", cycle, {0}_tdata, {0}_tlast, {0}_tuser);'
)


class PortTrace(NamedTuple):
    """One row for each transfer. `data` has shape (transfers, lanes)."""

    cycles: np.ndarray
    data: np.ndarray
    last: np.ndarray
    user: np.ndarray


class ExportedDesign:
    """Packs and unpacks `tdata` by the data sheet's port table, not by the design's own layout."""

    def __init__(self, design, directory):
        export(design, directory)
        self.directory, self.top = directory, design.top
        self.members = design.top.signature.members
        self.datasheet = " ".join((directory / "kshw.md").read_text().split())
        self.formats = {}
        row_pattern = r"\| `(\w+)` \| AXI4-Stream (in|out) \| (\d+) bits \| ([^|]+)\|"
        for port, direction, width, packing in re.findall(row_pattern, self.datasheet):
            lane_count, lane_width = re.match(r"(?:(\d+) numbers of )?(\d+) bits", packing).groups(
                1
            )
            member = self.members[f"{port}_tdata"]
            assert (member.flow == In) == (direction == "in")
            assert int(width) == int(lane_count) * int(lane_width) == Shape.cast(member.shape).width
            self.formats[port] = int(lane_count), int(lane_width), "two's complement" in packing

    def read_figure(self, template):
        """The number in the data sheet at the position of `{}` in `template`."""
        pattern = re.escape(template).replace(r"\{\}", r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)")
        figure = re.search(pattern, self.datasheet)[1]
        return int(figure) if figure.lstrip("-").isdigit() else float(figure)

    def simulate(self, inputs, cycle_count, schedule=0, last=False, reset_cycle=0):
        """Offer each row of `inputs` at its `schedule` cycle; return a trace for each port."""
        lane_count, lane_width, _ = self.formats["s_axis"]
        rows = np.reshape(inputs, (-1, lane_count)).tolist()
        words = [
            sum(value % 2**lane_width << lane * lane_width for lane, value in enumerate(row))
            | int(is_last) << lane_count * lane_width
            for row, is_last in zip(rows, np.broadcast_to(last, len(rows)), strict=True)
        ]
        for name, values in ("inputs", words), ("schedule", np.broadcast_to(schedule, len(rows))):
            (self.directory / f"{name}.hex").write_text("".join(f"{x:x}\n" for x in (*values, 0)))
        testbench = TESTBENCH.format(
            count=len(rows),
            input_width=lane_count * lane_width,
            declarations="\n".join(self._declare_wires()),
            connections=", ".join(f".{name}({name})" for name in self.members),
            monitors="\n".join(map(MONITOR.format, self.formats)),
            reset_cycle=reset_cycle,
            cycle_count=int(cycle_count),
        )
        (self.directory / "testbench.v").write_text(testbench)
        sources = ["testbench.v", "kshw.v", *self.directory.glob("models/*.v")]
        subprocess.run(["iverilog", "-o", "testbench", *sources], cwd=self.directory, check=True)
        log = subprocess.check_output(["vvp", "testbench"], cwd=self.directory, text=True)
        return {port: self._parse_trace(port, log) for port in self.formats}

    def _declare_wires(self):
        for name, member in self.members.items():
            is_driven = name in ("aresetn", "s_axis_tvalid", "s_axis_tdata", "s_axis_tlast")
            tie = "" if is_driven or member.flow != In else f" = {int(name.endswith('_tready'))}"
            if name != "aclk":
                yield f"wire [{Shape.cast(member.shape).width - 1}:0] {name}{tie};"
        for port in self.formats:
            for name, value in (f"{port}_tready", 1), (f"{port}_tuser", 0):
                if name not in self.members:
                    yield f"wire {name} = {value};"

    def _parse_trace(self, port, log):
        lane_count, width, is_signed = self.formats[port]
        rows = [list(map(int, line.split())) for line in re.findall(rf"(?m)^{port} (.*)", log)]
        data = [[row[1] >> k * width & 2**width - 1 for k in range(lane_count)] for row in rows]
        data = np.array(data, np.int64).reshape(-1, lane_count)
        cycles, last, user = (np.array([row[k] for row in rows], np.int64) for k in (0, 2, 3))
        return PortTrace(cycles, data - is_signed * (data >> width - 1 << width), last == 1, user)
