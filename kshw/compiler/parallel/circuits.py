"""Compilation of graphs and comparator networks to parallel circuits."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from kshw.algebra.networks import Network
from kshw.compiler.parallel.gate_builder import GateBuilder
from kshw.compiler.parallel.gates import Circuit, Gate, Kind, add_guard_bits
from kshw.errors import InputError
from kshw.graph.nodes import Graph, Node, NodeOperand, Op
from kshw.graph.reciprocal import compute_reciprocal
from kshw.graph.value_range import ValueRange

MAX_DELAY = 64
MAX_OPERANDS = 50_000


def check_parallel_support(graph: Graph) -> str | None:
    """The reason that the parallel back end does not support `graph`, or None."""
    if graph.period > 1:
        return "the parallel back end updates on every frame, so it cannot build every()"
    if any(node.is_running for node in graph.nodes):
        return "the parallel back end cannot build running_min() or running_max()"
    if max(graph.history) > MAX_DELAY:
        return f"the parallel back end delays a value by at most {MAX_DELAY} frames"
    if sum(len(node.operands) for node in graph.nodes) > MAX_OPERANDS:
        return f"the parallel back end supports at most {MAX_OPERANDS} operator arguments in total"
    return None


def compile_graph(graph: Graph, streamed: bool) -> Circuit:
    """The circuit for `graph`. With `streamed` input, reductions over bins become RANGE gates."""
    if reason := check_parallel_support(graph):
        raise InputError(reason)
    decomposer = _GraphDecomposer(graph, streamed)
    return decomposer.builder.build_circuit(
        [decomposer.materialize_operand(NodeOperand(output)) for output in graph.outputs]
    )


def compile_network(network: Network, value_range: ValueRange) -> Circuit:
    """The gates for `network` on values in `value_range`, with one output for each of its ranks."""
    builder = GateBuilder()
    wires = [
        builder.add_gate(Gate(Kind.INPUT, value_range, constant=k)) for k in range(network.inputs)
    ]
    for pair, halves in zip(network.comparators, network.used_outputs, strict=True):
        operands = [wires[wire] for wire in pair]
        for wire, kind, is_used in zip(pair, (Kind.MIN, Kind.MAX), halves, strict=True):
            if is_used:
                wires[wire] = builder.add_min_max(kind, operands)
    return builder.build_circuit(wires[rank] for rank in network.ranks)


class _OffsetGate(NamedTuple):
    """A gate plus a deferred constant. Sums fold their operands' offsets at no cost."""

    gate: int
    offset: int = 0


class _GraphDecomposer:
    """Decomposes a graph's n-ary nodes into two-input gates."""

    def __init__(self, graph: Graph, streamed: bool) -> None:
        self.builder = GateBuilder()
        self._graph, self._streamed = graph, streamed
        self._values: dict[int, _OffsetGate] = {}
        for index, node in enumerate(graph.nodes):
            if node.op is not Op.INPUT:
                self._values[index] = self._decompose_node(node)

    def materialize_operand(self, operand: NodeOperand) -> int:
        gate, offset = self._resolve_operand(operand)
        return self.builder.add_sum([(gate, 1)], offset) if offset else gate

    def _add_input(self, index: int) -> int:
        """Created lazily: a bin that only RANGE gates read needs no register."""
        return self.builder.add_gate(
            Gate(Kind.INPUT, self._graph.source.value_range, constant=index)
        )

    def _resolve_operand(self, operand: NodeOperand) -> _OffsetGate:
        node = self._graph.nodes[operand.node]
        if node.op is Op.INPUT:
            gate, offset = self._add_input(node.constant), 0
        else:
            gate, offset = self._values[operand.node]
        value_range = self.builder.gates[gate].value_range
        for _ in range(operand.delay):
            gate = self.builder.add_gate(
                Gate(Kind.DELAY, value_range, (gate,), node.initial_value - offset)
            )
        return _OffsetGate(gate, offset)

    def _decompose_node(self, node: Node) -> _OffsetGate:
        match node.op:
            case Op.SUM:
                return self._decompose_sum(node)
            case Op.DIVIDE:
                return self._decompose_divide(node)
            case Op.MIN | Op.MAX:
                return self._decompose_min_max(node)
            case Op.LOG_SUM:
                return self._decompose_log_sum(node)
        operands = tuple(map(self.materialize_operand, node.operands))
        return _OffsetGate(self.builder.add_gate(Gate(Kind.SELECT, node.value_range, operands)))

    def _get_bin_index(self, operand: NodeOperand) -> int | None:
        """The bin index of `operand` if it is an undelayed input, else None."""
        node = self._graph.nodes[operand.node]
        return node.constant if node.op is Op.INPUT and not operand.delay else None

    def _partition_bins(
        self, operands: Sequence[NodeOperand]
    ) -> tuple[tuple[int, ...], Sequence[NodeOperand]]:
        """Split `operands` into input bins, if there are at least two, and the other operands."""
        bins = sorted({k for k in map(self._get_bin_index, operands) if k is not None})
        if len(bins) < 2:
            return (), operands
        return tuple(bins), [
            operand for operand in operands if self._get_bin_index(operand) is None
        ]

    def _reduce_aligned_blocks(
        self, bins: Sequence[int], combine: Callable[[list[int]], int]
    ) -> list[int]:
        """Reduce `bins` in aligned power-of-two blocks, which other ranges can share."""
        blocks, level = [], {k: self._add_input(k) for k in bins}
        while level:
            blocks += [gate for k, gate in level.items() if k ^ 1 not in level]
            pairs = (k for k in level if k % 2 and k - 1 in level)
            level = {k // 2: combine([level[k - 1], level[k]]) for k in pairs}
        return blocks

    def _decompose_min_max(self, node: Node) -> _OffsetGate:
        combine = partial(self.builder.add_min_max, Kind[node.op.name])
        bins, others = self._partition_bins(node.operands)
        operands = [self.materialize_operand(operand) for operand in others]
        if bins and self._streamed:
            kind = Kind.RANGE_MIN if node.op is Op.MIN else Kind.RANGE_MAX
            operands.append(
                self.builder.add_gate(Gate(kind, self._graph.source.value_range, bins=bins))
            )
        else:
            operands += self._reduce_aligned_blocks(bins, combine)
        return _OffsetGate(combine(operands))

    def _decompose_sum(self, node: Node) -> _OffsetGate:
        if not node.operands:
            return _OffsetGate(self.builder.add_constant(node.constant))
        by_weight = defaultdict(list)
        for operand, weight in zip(node.operands, node.weights, strict=True):
            by_weight[weight].append(operand)
        weighted, offset = [], node.constant
        for weight, operands in by_weight.items():
            bins, others = self._partition_bins(operands)
            for value in map(self._resolve_operand, others):
                weighted.append((value.gate, weight))
                offset += value.offset * weight
            if bins and self._streamed:
                # An accumulator's initial value costs no logic.
                initial_value = node.constant if weight == 1 else 0
                value_range = ValueRange(
                    *(initial_value + bound * len(bins) for bound in self._graph.source.value_range)
                )
                total = self.builder.add_gate(
                    Gate(Kind.RANGE_SUM, value_range, constant=initial_value, bins=bins)
                )
                weighted.append((total, weight))
                offset -= initial_value
            else:
                blocks = self._reduce_aligned_blocks(
                    bins, lambda pair: self.builder.add_sum((x, 1) for x in pair)
                )
                weighted += [(block, weight) for block in blocks]
        return _OffsetGate(self.builder.add_sum(weighted), offset)

    def _decompose_divide(self, node: Node) -> _OffsetGate:
        (operand,) = node.operands
        gate, offset = self._resolve_operand(operand)
        multiplier, addend, shift = compute_reciprocal(
            node.constant, self._graph.nodes[operand.node].value_range
        )
        integer_part, fraction = divmod(offset * multiplier + addend, 1 << shift)
        product = self.builder.add_sum([(gate, multiplier)], fraction)
        value_range = ValueRange(
            node.value_range.low - integer_part, node.value_range.high - integer_part
        )
        return _OffsetGate(
            self.builder.add_gate(Gate(Kind.SHIFT, value_range, (product,), -shift)), integer_part
        )

    def _decompose_log_sum(self, node: Node) -> _OffsetGate:
        curve = node.curve
        assert curve
        # The total starts at an argument and moves monotonically towards the result.
        result = ValueRange(
            node.value_range.low - node.constant, node.value_range.high - node.constant
        )
        value_range = ValueRange.from_ranges(
            [result, *(self._graph.nodes[operand.node].value_range for operand in node.operands)]
        )
        bins, _ = self._partition_bins(node.operands)
        if self._streamed and tuple(map(self._get_bin_index, node.operands)) == bins:
            total = self.builder.add_gate(
                Gate(Kind.RANGE_LOG_SUM, value_range, bins=bins, curve=curve)
            )
            return _OffsetGate(total, node.constant)
        first, *others = map(self.materialize_operand, node.operands)
        total = self.builder.add_shift(first, curve.guard_bits)
        for x in others:
            step = Gate(Kind.LOG_ADD, add_guard_bits(value_range, curve), (total, x), curve=curve)
            total = self.builder.add_gate(step)
        return _OffsetGate(self.builder.add_shift(total, -curve.guard_bits), node.constant)
