"""Construction of comparator and adder trees, with common subexpression elimination."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kshw.compiler.parallel.gates import Circuit, Gate, Kind
from kshw.graph.value_range import ValueRange


class _Term(NamedTuple):
    """`sign * gate << shift`. The sort order pairs early terms, then terms of similar shift."""

    stage: int
    shift: int
    sign: int
    gate: int


class GateBuilder:
    """Builds a circuit. Each `add_` method returns the ID of the gate that holds its result."""

    def __init__(self) -> None:
        self.gates: list[Gate] = []
        self._stages: list[int] = []
        self._gate_ids: dict[Gate, int] = {}
        self._comparisons: dict[tuple[Kind, int], dict[int, int]] = defaultdict(dict)

    def build_circuit(self, outputs: Iterable[int]) -> Circuit:
        return Circuit(tuple(self.gates), tuple(outputs))

    def add_gate(self, gate: Gate) -> int:
        gate_id = self._gate_ids.setdefault(gate, len(self.gates))
        if gate_id == len(self.gates):
            self.gates.append(gate)
            self._stages.append(gate.compute_stage(self._stages))
        return gate_id

    def add_constant(self, value: int) -> int:
        return self.add_gate(Gate(Kind.CONSTANT, ValueRange(value, value), constant=value))

    def add_shift(self, x: int, left_shift: int) -> int:
        if not left_shift:
            return x
        value_range = ValueRange(
            *(
                bound << left_shift if left_shift > 0 else bound >> -left_shift
                for bound in self.gates[x].value_range
            )
        )
        return self.add_gate(Gate(Kind.SHIFT, value_range, (x,), left_shift))

    def add_min_max(self, kind: Kind, operands: Iterable[int]) -> int:
        """An n-ary MIN or MAX, as a minimum-depth tree that reuses existing subtrees."""
        select_bound = min if kind is Kind.MIN else max
        heap = sorted((self._stages[x], x) for x in self._reuse_subtrees(kind, list(operands)))
        while len(heap) > 1:
            (_, a), (_, b) = heapq.heappop(heap), heapq.heappop(heap)
            value_range = ValueRange(
                *map(
                    select_bound, self.gates[a].value_range, self.gates[b].value_range, strict=True
                )
            )
            gate_id = self.add_gate(Gate(kind, value_range, (a, b)))
            self._comparisons[kind, max(a, b)][min(a, b)] = gate_id
            heapq.heappush(heap, (self._stages[gate_id], gate_id))
        return heap[0][1]

    def _reuse_subtrees(self, kind: Kind, operands: list[int]) -> list[int]:
        """Replace operands by existing gates that cover them, largest cover first.

        Covers may overlap, because min and max are idempotent.
        """
        if len(operands) <= 2:
            return operands
        covers = {x: frozenset([x]) for x in operands}
        pending = sorted(covers)
        while pending:
            later = heapq.heappop(pending)
            for earlier, gate in self._comparisons[kind, later].items():
                if earlier in covers and gate not in covers:
                    covers[gate] = covers[earlier] | covers[later]
                    heapq.heappush(pending, gate)
        selected, uncovered = [], set(operands)
        for gate in sorted(covers, key=lambda gate: -len(covers[gate])):
            if 2 * len(covers[gate] & uncovered) > len(covers[gate]):
                selected.append(gate)
                uncovered -= covers[gate]
        return selected

    def add_sum(self, weighted: Iterable[tuple[int, int]], constant: int = 0) -> int:
        """`constant` plus each gate times its weight, from shifts, adders and subtractors."""
        heap = sorted(
            _Term(self._stages[x], shift, sign, x)
            for x, weight in weighted
            for shift, sign in _to_signed_digits(weight)
        )
        if not heap:
            return self.add_constant(constant)
        while len(heap) > 1:
            heapq.heappush(heap, self._combine_terms(heapq.heappop(heap), heapq.heappop(heap)))
        (total,) = heap
        if constant or total.sign < 0:
            total = self._combine_terms(total, _Term(0, 0, 1, self.add_constant(constant)))
        return self.add_shift(total.gate, total.shift)

    def _combine_terms(self, a: _Term, b: _Term) -> _Term:
        if a.sign < b.sign:
            a, b = b, a
        shift = min(a.shift, b.shift)
        operands = self.add_shift(a.gate, a.shift - shift), self.add_shift(b.gate, b.shift - shift)
        x, y = (self.gates[operand].value_range for operand in operands)
        if a.sign == b.sign:
            gate = self.add_gate(
                Gate(Kind.ADD, ValueRange(x.low + y.low, x.high + y.high), operands)
            )
        else:
            gate = self.add_gate(
                Gate(Kind.SUBTRACT, ValueRange(x.low - y.high, x.high - y.low), operands)
            )
        return _Term(self._stages[gate], shift, a.sign, gate)


def _to_signed_digits(weight: int) -> Sequence[tuple[int, int]]:
    """A minimal signed-digit form: `(shift, sign)` pairs whose `sign << shift` sum to `weight`."""
    magnitude, sign = abs(weight), 1 if weight > 0 else -1
    # The non-adjacent form has its digits where a number and its triple differ.
    half = magnitude >> 1
    differing = half ^ (magnitude + half)
    plus, minus = (magnitude + half) & differing, half & differing
    if differing.bit_count() == magnitude.bit_count():
        plus, minus = magnitude, 0
    return [
        (shift, sign if plus >> shift & 1 else -sign)
        for shift in range(plus.bit_length())
        if (plus | minus) >> shift & 1
    ]
