"""Allocation of the processor's state memory."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from kshw.graph.nodes import Graph, NodeOperand, Op


class Bank(NamedTuple):
    """A delay line: `lane_count` adjacent values, followed by `history` older copies."""

    base: int
    lane_count: int
    history: int


class Layout:
    """Allocates addresses. The frame comes first, in reverse order, since loops count down."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.size = 0
        self.constants: dict[int, int] = {}
        self._bases: list[int] = []
        self._locations: dict[int, tuple[int, int]] = {}
        support = [node.constant for node in graph.nodes if node.op is Op.INPUT]
        self.input_range = range(min(support), max(support) + 1) if support else range(0)
        self.input_addresses = dict(
            zip(reversed(self.input_range), self.allocate(len(self.input_range)), strict=True)
        )

    def allocate(self, words: int) -> range:
        self._bases.append(self.size)
        self.size += words
        return range(self.size - words, self.size)

    def allocate_bank(self, nodes: Sequence[int], history: int) -> Bank:
        bank = Bank(self.allocate(len(nodes) * (history + 1)).start, len(nodes), history)
        self._locations |= {
            node: (bank.base + lane, bank.lane_count) for lane, node in enumerate(nodes)
        }
        return bank

    def assign_address(self, node: int, address: int, stride: int) -> None:
        """Record that `node`, `k` updates ago, is stored at `address + k * stride`."""
        self._locations[node] = address, stride

    def allocate_constant(self, value: int) -> int:
        """Return the address of a word that the program initialises to `value`."""
        if value not in self.constants:
            self.constants[value] = self.allocate(1).start
        return self.constants[value]

    def get_address(self, operand: NodeOperand) -> int:
        if operand.node in self._locations:
            newest, stride = self._locations[operand.node]
            return newest + operand.delay * stride
        node = self.graph.nodes[operand.node]
        return (
            self.input_addresses[node.constant]
            if node.op is Op.INPUT
            else self.allocate_constant(node.constant)
        )

    def get_bank_index(self, address: int) -> int:
        return bisect_right(self._bases, address)
