"""Instruction scheduling for the processor: node chains and stages."""

from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from kshw.graph.nodes import Graph, Node, NodeOperand, Op

MAX_STORED_BITS = 16
"""A wider value stays in the accumulator if it can, so that the state stays narrow."""
MIN_LOOP_COUNT = 3

NodeChain = tuple[int, ...]
"""Fused nodes, each of which finds its predecessor in the accumulator. Only the last is stored."""


class Stage(NamedTuple):
    """Mutually independent chains, whose results are stored adjacently."""

    period: int
    chains: list[NodeChain]
    history: int


def schedule_stages(graph: Graph) -> list[Stage]:
    """Order stages by period, then as late as possible (ALAP), which keeps a layer together."""
    chained_operands = _find_chains(graph)
    unstored = set(chained_operands.values())
    alap_levels = [0] * len(graph.nodes)
    groups: dict[tuple[int, int, bool, int], list[NodeChain]] = defaultdict(list)
    for index in reversed(range(len(graph.nodes))):
        node = graph.nodes[index]
        for operand in node.operands:
            alap_levels[operand.node] = max(
                alap_levels[operand.node], alap_levels[index] + (operand.node not in unstored)
            )
        needs_code = node.op is not Op.ELEMENT and (node.operands or is_delayed_input(graph, index))
        if index in unstored or not needs_code:
            continue
        chain = [index]
        while chain[-1] in chained_operands:
            chain.append(chained_operands[chain[-1]])
        # Each tensor is a stage of its own.
        tensor = index if node.op is Op.TENSOR else -1
        key = node.period, -alap_levels[index], graph.history[index] > 0, tensor
        groups[key].append(tuple(chain[::-1]))
    return [
        Stage(period, chains[::-1], max(graph.history[chain[-1]] for chain in chains))
        for (period, *_), chains in sorted(groups.items())
    ]


def is_delayed_input(graph: Graph, index: int) -> bool:
    """Whether node `index` is an input that is copied into a delay line and read from there."""
    return graph.nodes[index].op is Op.INPUT and graph.history[index] > 0


def _find_chains(graph: Graph) -> dict[int, int]:
    """Map each node that can be fused to the operand that it finds in the accumulator."""
    nodes = graph.nodes
    use_counts = Counter(
        [*graph.outputs, *(operand.node for node in nodes for operand in node.operands)]
    )
    signature_counts = Counter(map(_get_signature, nodes))

    @lru_cache(maxsize=1)
    def count_operand_signatures(index: int) -> Counter[tuple[object, ...]]:
        return Counter(_get_signature(nodes[operand.node]) for operand in nodes[index].operands)

    def can_chain(operand: NodeOperand, index: int) -> bool:
        node, reader = nodes[operand.node], nodes[index]
        if use_counts[operand.node] > 1 or operand.delay or node.period != reader.period:
            return False
        # An irregular node would keep its regular reader out of a loop.
        is_irregular = node.op is Op.LOG_SUM or len({operand.node for operand in node.operands}) > 2
        # Fusing one of several similar nodes would leave a gap in their loop.
        has_sibling = count_operand_signatures(index)[_get_signature(node)] > 1
        reader_can_loop = signature_counts[_get_signature(reader)] > MIN_LOOP_COUNT
        prevents_loop = reader_can_loop and (is_irregular or has_sibling)
        is_beneficial = node.value_range.bits > MAX_STORED_BITS or not prevents_loop
        is_computed = bool(node.operands) and node.op is not Op.ELEMENT
        return is_computed and not node.is_running and is_beneficial

    chained_operands = {}
    for index, node in enumerate(nodes):
        candidates = [
            operand.node for operand in _get_chainable_operands(node) if can_chain(operand, index)
        ]
        if candidates:
            chained_operands[index] = max(
                candidates, key=lambda candidate: (nodes[candidate].value_range.bits, candidate)
            )
    return chained_operands


def _get_chainable_operands(node: Node) -> tuple[NodeOperand, ...]:
    match node.op:
        case Op.SUM:
            terms = zip(node.operands, node.weights, strict=True)
            return tuple(operand for operand, weight in terms if weight == 1)
        case Op.MIN | Op.MAX:
            return node.operands
        case Op.DIVIDE if node.constant.bit_count() == 1:
            return node.operands
    return ()


def _get_signature(node: Node) -> tuple[object, ...]:
    return node.op, node.period, tuple(sorted(node.weights)), node.constant, len(node.operands)
