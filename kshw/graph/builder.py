"""Node construction with range inference, constant folding and hash-consing."""

from collections.abc import Iterable, Mapping, Sequence

from kshw.errors import InputError
from kshw.graph.max_star import ERROR_BOUND, fit_max_star_curve
from kshw.graph.nodes import Node, NodeOperand, Op
from kshw.graph.value_range import ValueRange
from kshw.graph.vector import Source

MAX_NODES = 100_000
MAX_BITS = 48


class Builder:
    """Collects nodes. Each `add_` method returns an operand with exactly the requested period."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.nodes: list[Node] = []
        self._indices: dict[Node, int] = {}

    def __getitem__(self, operand: NodeOperand) -> Node:
        return self.nodes[operand.node]

    def add_input(self, index: int) -> NodeOperand:
        value_range = self.source.value_range
        return self.add_node(Node(Op.INPUT, (), value_range, value_range.low, constant=index))

    def is_input(self, operand: NodeOperand) -> bool:
        return self[operand].op is Op.INPUT and not operand.delay

    def add_sum(self, terms: Mapping[NodeOperand, int], constant: int, period: int) -> NodeOperand:
        variable_terms = {}
        for operand, weight in sorted(terms.items()):
            low, high = self[operand].value_range
            if low == high:
                constant += weight * low
            elif weight:
                variable_terms[operand] = weight
        if list(variable_terms.values()) == [1] and constant == 0:
            (operand,) = variable_terms
            if self[operand].period == period:
                return operand
        low = high = initial_value = constant
        for operand, weight in variable_terms.items():
            node = self[operand]
            low += weight * (node.value_range.low if weight > 0 else node.value_range.high)
            high += weight * (node.value_range.high if weight > 0 else node.value_range.low)
            initial_value += weight * node.initial_value
        weights = tuple(variable_terms.values())
        return self.add_node(
            Node(
                Op.SUM,
                tuple(variable_terms),
                ValueRange(low, high),
                initial_value,
                period,
                constant,
                weights,
            )
        )

    def add_sample(self, operand: NodeOperand, period: int) -> NodeOperand:
        return self.add_sum({operand: 1}, 0, period)

    def add_division(self, operand: NodeOperand, divisor: int) -> NodeOperand:
        node = self[operand]
        if divisor == 1:
            return operand
        value_range = ValueRange(node.value_range.low // divisor, node.value_range.high // divisor)
        return self.add_node(
            Node(
                Op.DIVIDE,
                (operand,),
                value_range,
                node.initial_value // divisor,
                node.period,
                divisor,
            )
        )

    def add_min_max(self, op: Op, operands: Iterable[NodeOperand], period: int) -> NodeOperand:
        """MIN or MAX, without the operands that can never be selected."""
        reduce = max if op is Op.MAX else min
        nodes = {operand: self.nodes[operand.node] for operand in operands}
        lows, highs = zip(*(node.value_range for node in nodes.values()), strict=True)
        value_range = ValueRange(reduce(lows), reduce(highs))
        # One operand guarantees the inner bound; any other matters only if it can exceed it.
        inner_bound, outer_bound = (0, 1) if op is Op.MAX else (1, 0)
        dominant = next(
            operand
            for operand, node in nodes.items()
            if node.value_range[inner_bound] == value_range[inner_bound]
        )
        candidates = {
            operand
            for operand, node in nodes.items()
            if reduce(node.value_range[outer_bound], value_range[inner_bound])
            != value_range[inner_bound]
        }
        selected = tuple(sorted(self._apply_absorption(op, candidates | {dominant})))
        if len(selected) == 1:
            return self.add_sample(selected[0], period)
        initial_value = reduce(nodes[operand].initial_value for operand in selected)
        return self.add_node(Node(op, selected, value_range, initial_value, period))

    def _apply_absorption(self, op: Op, operands: set[NodeOperand]) -> set[NodeOperand]:
        """`max(a, min(a, b))` is `a`, and `max(a, max(a, b))` is `max(a, b)`; and their duals."""
        remaining = set(operands)
        for operand in sorted(operands):
            node = self[operand]
            if operand in remaining and not operand.delay and node.op in (Op.MIN, Op.MAX):
                if node.op is op:
                    remaining.difference_update(node.operands)
                elif not remaining.isdisjoint(node.operands):
                    remaining.remove(operand)
        return remaining

    def add_log_sum(
        self, alpha: float, operands: Sequence[NodeOperand], operand_range: ValueRange, period: int
    ) -> NodeOperand:
        """A_alpha, with `alpha` per LSB, of operands within `operand_range`."""
        low, high = operand_range
        curve = fit_max_star_curve(alpha, len(operands), high - low)
        offset = curve.compute_offset(alpha, len(operands))
        initial_value = (
            curve.compute_log_sum([self[operand].initial_value for operand in operands]) + offset
        )
        value_range = ValueRange(low - ERROR_BOUND, high + ERROR_BOUND)
        return self.add_node(
            Node(
                Op.LOG_SUM, tuple(operands), value_range, initial_value, period, offset, curve=curve
            )
        )

    def add_select(self, operands: Sequence[NodeOperand], period: int) -> NodeOperand:
        condition, if_positive, otherwise = operands
        low, high = self[condition].value_range
        if low > 0 or high <= 0 or if_positive == otherwise:
            return self.add_sample(if_positive if low > 0 else otherwise, period)
        initial_operand = if_positive if self[condition].initial_value > 0 else otherwise
        initial_value = self[initial_operand].initial_value
        return self.add_node(
            Node(
                Op.SELECT,
                tuple(operands),
                self.get_covering_range(operands[1:]),
                initial_value,
                period,
            )
        )

    def add_running(self, op: Op, gate: NodeOperand, x: NodeOperand, period: int) -> NodeOperand:
        return self.add_node(
            Node(op, (gate, x), self[x].value_range, self[x].initial_value, period)
        )

    def get_covering_range(self, operands: Iterable[NodeOperand]) -> ValueRange:
        return ValueRange.from_ranges(self[operand].value_range for operand in operands)

    def add_node(self, node: Node) -> NodeOperand:
        if node.value_range.low == node.value_range.high and node.operands:
            return self.add_sum({}, node.initial_value, node.period)
        check_bit_width(node.value_range)
        index = self._indices.setdefault(node, len(self.nodes))
        if index == MAX_NODES:
            raise InputError(f"the model exceeds the limit of {MAX_NODES} nodes")
        if index == len(self.nodes):
            self.nodes.append(node)
        return NodeOperand(index)


def check_bit_width(value_range: ValueRange) -> None:
    if value_range.bits > MAX_BITS:
        raise InputError(
            f"a value in the model needs {value_range.bits} bits; the limit is {MAX_BITS} bits"
        )
