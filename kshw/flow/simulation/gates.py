"""Translates a netlist into the lookup tables that `kshw/sim/gates.cc` evaluates.

Yosys flattens its own cell models first, so this module has no knowledge of iCE40 primitives.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, chain
from typing import Any

from kshw.errors import CheckError

SCRIPT = (
    "opt -fast -nodffe -nosdff; memory_share -nosat -nowiden; opt_mem",
    "async2sync; techmap; dffunmap; abc -lut 6 -script +strash;if; opt_clean -purge",
)
WORD_BITS = 16
GROUP_SIZE = 64
"""Nodes per word of dirty flags. Gates and registers are each padded to whole groups."""

Bit = int | str
"""A net number, or a constant: "0", "1" or "x"."""


@dataclass(eq=False)
class Node:
    """`outputs` is the table word at offset `table` + `inputs`. Both are LSB first."""

    inputs: Sequence[Bit] = ()
    outputs: Sequence[Bit] = ()
    table: int = 0


@dataclass
class Netlist:
    """`write_ports` has each write port's node, its memory's width and its read port's node."""

    clock: Bit
    tables: list[int] = field(default_factory=lambda: [0, 1])
    gates: list[Node] = field(default_factory=list)
    registers: list[Node] = field(default_factory=list)
    write_ports: list[tuple[Node, int, Node]] = field(default_factory=list)
    _table_offsets: dict[str, int] = field(default_factory=dict)

    def add_cell(self, cell: dict[str, Any]) -> None:
        pins, parameters = cell["connections"], cell["parameters"]
        if cell["type"] == "$lut":
            if parameters["LUT"] not in self._table_offsets:
                self._table_offsets[parameters["LUT"]] = self._add_table(
                    parameters["LUT"], 1, len(pins["A"])
                )
            self.gates.append(Node(pins["A"], pins["Y"], self._table_offsets[parameters["LUT"]]))
        elif cell["type"] == "$_DFF_P_" and pins["C"] == [self.clock]:
            self.registers.append(Node(pins["D"], pins["Q"]))
        elif cell["type"] == "$mem_v2" and set(pins["WR_CLK"]) <= {self.clock}:
            self._add_memory(pins, parameters)
        elif cell["type"] != "$scopeinfo":
            raise CheckError(f"the netlist has a {cell['type']} outside the clk domain")

    def _add_memory(self, pins: dict[str, list[Bit]], parameters: dict[str, str]) -> None:
        width, address_bits = int(parameters["WIDTH"], 2), int(parameters["ABITS"], 2)
        table = self._add_table(parameters["INIT"], width, address_bits)
        has_falling_edge = pins["WR_CLK"] and "0" in parameters["WR_CLK_POLARITY"]
        if len(pins["RD_DATA"]) != width or width > WORD_BITS or has_falling_edge:
            raise CheckError("the netlist has a memory with an unsupported port configuration")
        read_port = Node(pins["RD_ADDR"], pins["RD_DATA"], table)
        self.gates.append(read_port)
        port_fields = ("WR_EN", width), ("WR_DATA", width), ("WR_ADDR", address_bits)
        for port in zip(
            *(_split_bits(pins[name], size) for name, size in port_fields), strict=True
        ):
            self.write_ports.append((Node(list(chain(*port)), (), table), width, read_port))

    def _add_table(self, bits: str, width: int, address_bits: int) -> int:
        start, content = len(self.tables), int(bits.replace("x", "0"), 2)
        self.tables += (
            content >> width * row & (1 << width) - 1 for row in range(1 << address_bits)
        )
        return start


def translate_netlist(yosys_json: str) -> str:
    """Return the C++ constants for `gates.cc`, from module `top` after `SCRIPT`."""
    module = json.loads(yosys_json)["modules"]["top"]
    netlist = Netlist(*module["ports"].pop("clk")["bits"])
    for cell in module["cells"].values():
        netlist.add_cell(cell)
    ports = {
        name: Node(outputs=port["bits"]) if port["direction"] == "input" else Node(port["bits"])
        for name, port in module["ports"].items()
    }
    terminals = [
        Node(outputs=["1"]),
        *ports.values(),
        *(node for node, _, _ in netlist.write_ports),
    ]
    gates = _sort_gates(netlist.gates, netlist.registers, terminals)
    nodes = _pad_to_group(gates) + _pad_to_group(netlist.registers) + terminals
    indices = {node: index for index, node in enumerate(nodes)}

    fanouts = defaultdict(list)
    for index, node in enumerate(nodes):
        for position, bit in enumerate(node.inputs):
            fanouts[bit].append((index, position))
    wires = [fanouts[bit] for node in nodes for bit in node.outputs]
    first_nets = accumulate((len(node.outputs) for node in nodes), initial=0)
    initially_high = {"1"} | {
        bit
        for net in module["netnames"].values()
        for bit, value in zip(net["bits"], net["attributes"].get("init", "")[::-1], strict=False)
        if value == "1"
    }
    initial = [
        (indices[node], 1)
        for node in (*netlist.registers, terminals[0])
        if node.outputs[0] in initially_high
    ]
    write_ports = [
        (indices[node], width, node.table, indices[read_port])
        for node, width, read_port in netlist.write_ports
    ]
    members = (
        f"Port p_{name.replace('_', '__')}{{*this, {indices[node]}, {len(node.outputs)}}};"
        for name, node in ports.items()
    )
    return "\n".join(
        [
            f"const size_t GATES_END = {len(_pad_to_group(gates))};",
            f"const size_t REGISTERS_END = {indices[terminals[0]]};",
            _format_array(
                "Node NODES[]", zip((node.table for node in nodes), first_nets, strict=False)
            ),
            _format_array("uint16_t TABLES[]", netlist.tables),
            _format_array("Wire WIRES[]", chain(*wires)),
            _format_array("uint32_t FIRST_WIRES[]", accumulate(map(len, wires), initial=0)),
            _format_array("std::pair<size_t, uint64_t> INITIAL_VALUES[]", initial),
            _format_array("std::initializer_list<WritePort> WRITE_PORTS", write_ports),
            f"#define PORTS {' '.join(members)}\n",
        ]
    )


def _sort_gates(gates: list[Node], registers: list[Node], terminals: list[Node]) -> list[Node]:
    """Return the live gates in topological order. Each register absorbs its driving gate."""
    drivers = {bit: gate for gate in gates for bit in gate.outputs}
    for register in registers:
        gate = drivers.get(register.inputs[0])
        if gate and len(gate.outputs) == 1:
            register.inputs, register.table = gate.inputs, gate.table
    used_nets = {bit for node in (*gates, *registers, *terminals) for bit in node.inputs}
    dependencies = {
        gate: [drivers[bit] for bit in gate.inputs if bit in drivers]
        for gate in gates
        if used_nets.intersection(gate.outputs)
    }
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError:
        raise CheckError("the netlist has a combinational loop") from None


def _pad_to_group(nodes: list[Node]) -> list[Node]:
    return nodes + [Node() for _ in range(-len(nodes) % GROUP_SIZE)]


def _split_bits(bits: list[Bit], size: int) -> list[list[Bit]]:
    return [bits[start : start + size] for start in range(0, len(bits), size)]


def _format_array(declaration: str, items: Iterable[object]) -> str:
    text = ",".join(map(str, items)).replace("(", "{").replace(")", "}")
    return f"const {declaration} = {{{text}}};"
