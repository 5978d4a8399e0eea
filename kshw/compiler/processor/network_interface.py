"""The processor's side of an int8 network: transfers, and the stages that depend on its result."""

from collections.abc import Sequence

from kshw.compiler.processor.instructions import (
    Code,
    Control,
    Instruction,
    Opcode,
    Status,
    build_loop,
    build_right_shift,
)
from kshw.compiler.processor.schedule import Stage
from kshw.errors import InputError
from kshw.graph.nodes import Graph, Op
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import Addresses
from kshw.tensor.network import QuantizedNetwork
from kshw.tensor.passes.partition import Partition
from kshw.tensor.quantized import INT8


class NetworkInterface:
    """`network` is the node `index` of `graph`.

    The network unit runs concurrently, so the nodes that depend on it run whenever its result is
    ready, possibly several frames later. They cannot read the frames' other nodes.
    """

    def __init__(self, graph: Graph, index: int, network: QuantizedNetwork) -> None:
        self.index, self.network, self.node = index, network, graph.nodes[index]
        input_range = graph.nodes[self.node.operands[0].node].value_range
        self.has_wide_input = ValueRange.from_ranges([input_range, INT8]) != INT8
        self._dependents = {index}
        readers = [set(graph.outputs)]
        for later_index, node in enumerate(graph.nodes):
            operands = {operand.node for operand in node.operands}
            if operands & self._dependents:
                self._dependents.add(later_index)
                readers.append(operands)
        for node in (graph.nodes[each] for each in set().union(*readers) - self._dependents):
            if node.operands or node.op is Op.INPUT:
                raise InputError("in hardware, the scores may read s only through the int8 layers")

    def split_stages(self, stages: Sequence[Stage]) -> tuple[list[Stage], list[Stage]]:
        """Return the stages that run on each frame, and those that run on each result."""
        parts: tuple[list[Stage], list[Stage]] = [], []
        for stage in stages:
            for is_dependent, part in enumerate(parts):
                chains = [c for c in stage.chains if (c[-1] in self._dependents) == is_dependent]
                part += [stage._replace(chains=chains)] if chains else []
        return parts

    def build_send(self, window: Addresses) -> Code:
        """Send the input's delay line, which is in the unit's order from its highest address."""
        load = Instruction(Opcode.LOAD, int(window.min()))
        send = Instruction(Opcode.CONTROL, Control.OUTPUT | Control.NETWORK)
        if not self.has_wide_input:
            return build_loop(window.size, [load, send])
        low_byte = [load, Instruction(Opcode.ADD_N, -INT8.low), send]
        return build_loop(window.size, [*low_byte, load, *build_right_shift(INT8.bits), send])


def find_network(partition: Partition) -> NetworkInterface | None:
    for index, node in enumerate(partition.graph.nodes):
        operation = partition.tensors[node.constant].operation if node.op is Op.TENSOR else None
        if isinstance(operation, QuantizedNetwork):
            return NetworkInterface(partition.graph, index, operation)
    return None


def build_receive(output: Addresses) -> Code:
    receive = Instruction(Opcode.CONTROL, Control.INPUT | Control.NETWORK)
    return build_loop(output.size, [receive, Instruction(Opcode.STORE, int(output.min()))])


def build_initial_result(output: Addresses) -> Code:
    store = build_loop(output.size, [Instruction(Opcode.STORE, int(output.min()))])
    return [Instruction(Opcode.LOAD_N, INT8.low), *store]


def build_poll(status: Status, offset: int) -> Code:
    """If `status` holds, jump by `offset` from the end of this code."""
    return [
        Instruction(Opcode.CONTROL, Control.POLL | status),
        Instruction(Opcode.JUMP, offset + 1),
    ]
