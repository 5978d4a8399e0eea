"""Register polarity assignment: which registers store their value inverted.

A carry chain can only add, so to subtract or compare it needs one operand inverted. An inverter in
front of the chain takes a cell per bit, while one in front of a register takes none.
"""

from collections.abc import Iterable

from kshw.compiler.parallel.gates import COMPARISONS, Circuit, Kind


class Polarity:
    """Gives each register the polarity required by the first carry chain that reads it.

    The gates in `non_inverted` are fixed. `inverters` lists the gates required in both polarities.
    """

    def __init__(self, circuit: Circuit, non_inverted: Iterable[int]) -> None:
        self._circuit = circuit
        self._inverted = dict.fromkeys(non_inverted, False)
        self.inverters: set[int] = set()
        for gate in circuit.gates:
            if gate.kind in COMPARISONS:
                self._request_polarities(self.order_operands(*gate.operands), (False, True))
            elif gate.kind in (Kind.SUBTRACT, Kind.LOG_ADD):
                self._request_polarities(gate.operands, (False, True))
            elif gate.kind is Kind.ADD:
                self._request_polarities(gate.operands, (False, False))

    def is_inverted(self, gate_id: int) -> bool:
        return self._inverted.get(gate_id, False)

    def order_operands(self, a: int, b: int) -> tuple[int, int]:
        """A comparator's operands, with the one that is cheaper to invert second."""
        first, second = (self._inverted.get(self._get_source_register(x)) for x in (a, b))
        return (b, a) if first != second and (first is True or second is False) else (a, b)

    def _request_polarities(self, operands: Iterable[int], polarities: Iterable[bool]) -> None:
        for gate_id, inverted in zip(
            map(self._get_source_register, operands), polarities, strict=True
        ):
            is_satisfied = self._inverted.setdefault(gate_id, inverted) == inverted
            if not is_satisfied and not self._circuit.is_constant(gate_id):
                self.inverters.add(gate_id)

    def _get_source_register(self, gate_id: int) -> int:
        while self._circuit.gates[gate_id].kind is Kind.SHIFT:
            (gate_id,) = self._circuit.gates[gate_id].operands
        return gate_id
