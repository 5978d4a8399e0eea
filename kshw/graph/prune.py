"""Dead-code elimination, copy propagation and rate inference on the scalar graph."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kshw.graph.nodes import Graph, Node, NodeOperand, Op
from kshw.graph.vector import Source


def prune_graph(source: Source, nodes: Sequence[Node], outputs: Sequence[NodeOperand]) -> Graph:
    """Drop unused nodes and plain copies, and update each node only as often as it is read."""
    output_period = math.lcm(*(nodes[operand.node].period for operand in outputs))
    copies = [
        Node(
            Op.SUM,
            (operand,),
            nodes[operand.node].value_range,
            nodes[operand.node].initial_value,
            output_period,
            weights=(1,),
        )
        for operand in outputs
    ]
    all_nodes = [*nodes, *copies]
    roots = range(len(nodes), len(all_nodes))
    periods = _infer_periods(all_nodes, roots)

    live_nodes: list[Node] = []
    new_indices: dict[int, int] = {}
    for index, period in sorted(periods.items()):
        node = all_nodes[index]
        operands = tuple(
            NodeOperand(new_indices[operand.node], operand.delay) for operand in node.operands
        )
        is_copy = node.weights == (1,) and node.constant == 0 and operands[0].delay == 0
        if is_copy and live_nodes[operands[0].node].period == period:
            new_indices[index] = operands[0].node
        else:
            new_indices[index] = len(live_nodes)
            live_nodes.append(replace(node, operands=operands, period=period))
    return Graph(source, tuple(live_nodes), tuple(new_indices[root] for root in roots))


def _infer_periods(nodes: Sequence[Node], roots: range) -> dict[int, int]:
    """Return the longest valid period of each node that one of `roots` depends on."""
    periods = {root: nodes[root].period for root in roots}
    for index in reversed(range(len(nodes))):
        if index not in periods:
            continue
        if nodes[index].op in (Op.INPUT, Op.TENSOR, Op.ELEMENT) or nodes[index].is_running:
            periods[index] = nodes[index].period
        for operand in nodes[index].operands:
            # A delay counts the node's own updates, so none of them may be left out.
            required_period = nodes[operand.node].period if operand.delay else periods[index]
            periods[operand.node] = math.gcd(periods.get(operand.node, 0), required_period)
    return periods
