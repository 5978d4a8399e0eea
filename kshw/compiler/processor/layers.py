"""Direct code generation for tensor operations. No instruction count depends on a weight."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from kshw.compiler.processor.codegen import CONSTANT_RADIX, build_range_reduction
from kshw.compiler.processor.instructions import (
    IMMEDIATE_BITS,
    MAX_LOOP_COUNT,
    MAX_TABLE_WORDS,
    NOP,
    Code,
    Control,
    Instruction,
    Opcode,
    build_dot_product,
    build_loop,
    build_right_shift,
)
from kshw.compiler.processor.layout import Bank, Layout
from kshw.compiler.processor.network_interface import build_receive
from kshw.errors import InputError
from kshw.graph.nodes import Op
from kshw.graph.value_range import ValueRange
from kshw.tensor.graph import BINS
from kshw.tensor.loops import IMMEDIATE_RANGE, MAX_LOOP_STRIDE, Action, Addresses, Statement, Table
from kshw.tensor.network import QuantizedNetwork
from kshw.tensor.operation import IntArray, Shape
from kshw.tensor.passes.partition import Partition

_IMMEDIATE_OPCODES = {
    Action.LOAD: Opcode.LOAD_N,
    Action.ADD: Opcode.ADD_N,
    Action.MAX: Opcode.MAX_N,
}


class LayerEmitter:
    """The `LoopEmitter` for the TENSOR nodes of `partition`.

    Like the frame, a tensor is stored last element first, since loops count down.
    `run_during_initialization` makes code conditional on the pass that follows a reset.
    `table` holds the values of every `Table` so far.
    """

    def __init__(
        self,
        partition: Partition,
        layout: Layout,
        run_during_initialization: Callable[[Code], Code],
    ) -> None:
        self.table: list[int] = []
        self._table_addresses: dict[tuple[int, ...], int] = {}
        self._run_during_initialization = run_during_initialization
        self.partition = partition
        self.layout = layout
        self.stored_ranges: list[ValueRange] = []
        self.accumulator_ranges: list[ValueRange] = []
        self._addresses: dict[int, Addresses] = {}
        self._elements: dict[int, list[int]] = {}
        self._segments: list[tuple[Bank, Code]] = []
        self._code: Code = []
        for index, node in enumerate(partition.graph.nodes):
            if node.op is Op.ELEMENT:
                self._elements.setdefault(node.operands[0].node, []).append(index)

    def emit_tensor(self, index: int) -> list[tuple[Bank, Code]]:
        """Return the code of node `index` in segments, each with the bank that it completes."""
        graph = self.partition.graph
        node = graph.nodes[index]
        name, tensor_type, operation = self.partition.tensors[node.constant]
        elements = self._elements.get(index, [])
        history = max(graph.history[node_index] for node_index in [index, *elements])
        sources = self._get_frame_addresses() if name == BINS else None
        if sources is not None and not history:
            self._addresses[index] = sources[None]
            return []

        bank, addresses = self._allocate_bank(tensor_type.shape, history, tensor_type.value_range)
        self._addresses[index], self._segments, self._code = addresses, [], []
        if isinstance(operation, QuantizedNetwork):
            self._code = build_receive(addresses[0])
        elif operation:
            windows = [
                self._addresses[operand.node][operation.buffered_delays]
                for operand in node.operands
            ]
            ranges = [graph.nodes[operand.node].value_range for operand in node.operands]
            self.accumulator_ranges.append(operation.infer_accumulator_range(ranges))
            operation.emit_code(self, windows, ranges, addresses[0])
        else:
            if sources is None:
                sources = np.array(list(map(self.layout.get_address, node.operands)))
                targets = addresses[0]
            else:
                input_range = self.layout.input_range
                sources, targets = sources[input_range], addresses[0][input_range]
            self.emit_loop([(Action.LOAD, sources), (Action.STORE, targets)])
        for element in elements:
            address = int(addresses[0].flat[graph.nodes[element].constant])
            self.layout.assign_address(element, address, bank.lane_count)
        return [*self._segments, (bank, self._code)]

    def get_addresses(self, index: int) -> Addresses:
        """Return the delay line of the emitted TENSOR node `index`, newest first."""
        return self._addresses[index]

    def emit_loop(self, body: Sequence[Statement]) -> None:
        vectors = {
            position: operand.ravel()
            for position, (_, operand) in enumerate(body)
            if isinstance(operand, np.ndarray)
        }
        addresses = np.array(list(vectors.values()))
        is_store = np.array([body[position][0] is Action.STORE for position in vectors])
        for start, stop, stride in _split_lanes(addresses, is_store):
            lanes = [stop - 1] if stride else range(start, stop)
            for lane in lanes:
                operands = dict(zip(vectors, addresses[:, lane].tolist(), strict=True))
                code = [
                    instruction
                    for position, statement in enumerate(body)
                    for instruction in self._encode_statement(statement, operands.get(position))
                ]
                self._code += build_loop(stop - start, code, stride - 1) if stride else code

    def emit_initialization(self, body: Sequence[Statement]) -> None:
        start = len(self._code)
        self.emit_loop(body)
        self._code[start:] = self._run_during_initialization(self._code[start:])

    def reserve_range(self, value_range: ValueRange) -> None:
        self.stored_ranges.append(value_range)

    def emit_reduction(self, action: Action, addresses: Addresses) -> None:
        *others, highest = np.sort(addresses, axis=None).tolist()
        self._code.append(Instruction(Opcode.LOAD, highest))
        for run in _split_consecutive(np.array(others, np.int64)):
            self._code += build_range_reduction(Opcode[action.name], others[run.start], len(run))

    def emit_constant(self, value: int, bit_width: int) -> None:
        if bit_width <= IMMEDIATE_BITS:
            self._code.append(Instruction(Opcode.LOAD_N, value))
            return
        multiple, remainder = divmod(value, CONSTANT_RADIX)
        multiple_bits = bit_width - (CONSTANT_RADIX.bit_length() - 1)
        self._code.append(Instruction(Opcode.LOAD_N, remainder))
        self._code += build_dot_product(
            self.layout.allocate_constant(CONSTANT_RADIX), [multiple], multiple_bits
        )

    def emit_dot(self, addresses: Addresses, weights: IntArray, bit_width: int) -> None:
        order = np.argsort(addresses, axis=None)
        addresses, weights = addresses.ravel()[order], weights.ravel()[order]
        for run in _split_consecutive(addresses):
            for start in run[::MAX_LOOP_COUNT]:
                chunk = weights[start : min(start + MAX_LOOP_COUNT, run.stop)]
                self._code += build_dot_product(int(addresses[start]), chunk.tolist(), bit_width)

    def allocate_buffer(self, shape: Shape, value_range: ValueRange) -> Addresses:
        return self._allocate_bank(shape, 0, value_range)[1].reshape(shape)

    def emit_delay_line(self, length: int, value_range: ValueRange) -> Addresses:
        bank, addresses = self._allocate_bank((1,), length - 1, value_range)
        self._segments.append((bank, [*self._code, Instruction(Opcode.STORE, bank.base)]))
        self._code = []
        return addresses

    def _allocate_bank(
        self, shape: Shape, history: int, value_range: ValueRange
    ) -> tuple[Bank, Addresses]:
        """The addresses have the shape `(history + 1, *shape)`."""
        self.stored_ranges.append(value_range)
        size = math.prod(shape)
        words = self.layout.allocate(size * (history + 1))
        addresses = np.arange(words.start, words.stop).reshape(-1, size)[:, ::-1]
        return Bank(words.start, size, history), addresses.reshape(-1, *shape)

    def _get_frame_addresses(self) -> Addresses:
        """Bins that the program does not keep get addresses too, which no layer reads."""
        return self.layout.input_range.stop - 1 - np.arange(self.partition.graph.source.size)

    def _encode_statement(self, statement: Statement, address: int | None) -> Code:
        action, operand = statement
        if isinstance(operand, Table):
            return self._encode_lookup(operand)
        if address is not None:
            return [Instruction(Opcode[action.name], address)]
        if action is Action.SHIFT_RIGHT:
            return build_right_shift(int(operand))
        if action is Action.NOP:
            return [NOP]
        return [Instruction(_IMMEDIATE_OPCODES[action], int(operand))]

    def _encode_lookup(self, table: Table) -> Code:
        """The ROM ignores the high bits of the accumulator, so the offset may wrap."""
        if table.values not in self._table_addresses:
            self._table_addresses[table.values] = len(self.table)
            self.table += table.values
        if len(self.table) > MAX_TABLE_WORDS:
            raise InputError(f"the layers' lookup tables exceed {MAX_TABLE_WORDS} entries")
        self.accumulator_ranges.append(IMMEDIATE_RANGE)
        offset, low = self._table_addresses[table.values] - table.start, IMMEDIATE_RANGE.low
        return [
            Instruction(Opcode.ADD_N, (offset - low) % MAX_TABLE_WORDS + low),
            NOP,
            Instruction(Opcode.CONTROL, Control.LOOKUP),
        ]


def _split_lanes(addresses: Addresses, is_store: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Yield `(start, stop, read stride)` for each run of lanes. A stride of 0 means no loop.

    `addresses` has the shape `(statements, lanes)`. In a loop, all reads share one stride, and all
    writes have the stride 1.
    """
    lane_count = addresses.shape[1]
    if lane_count == 1:
        yield 0, 1, 0
        return
    decrements = -np.diff(addresses)
    reads = decrements if is_store.all() else decrements[~is_store]
    is_regular = (reads == reads[0]).all(axis=0) & (decrements[is_store] == 1).all(axis=0)
    is_regular &= (reads[0] >= 1) & (reads[0] <= MAX_LOOP_STRIDE)
    strides = [*(reads[0] * is_regular).tolist(), 0]
    start = 0
    while start < lane_count:
        stride, stop = strides[start], start + 1
        while stride and strides[stop - 1] == stride:
            stop += 1
        yield start, stop, stride
        start = stop


def _split_consecutive(addresses: Addresses) -> list[range]:
    """Return the index ranges of `addresses` in which they increase by one."""
    bounds = [0, *(np.flatnonzero(np.diff(addresses) != 1) + 1).tolist(), len(addresses)]
    return [range(start, stop) for start, stop in pairwise(bounds) if start < stop]
