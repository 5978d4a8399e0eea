"""Registers and logic for a circuit's gates."""

from collections.abc import Callable

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value

from kshw.compiler.parallel.gates import (
    COMPARISONS,
    Circuit,
    Kind,
    get_register_width,
    make_log_add_table,
)
from kshw.compiler.parallel.polarity import Polarity
from kshw.graph.value_range import ValueRange
from kshw.hdl.comparator import Selection, compare_and_select
from kshw.hdl.parallel.log_add import add_log_sum_step
from kshw.spec.family import Family


def get_shape(value_range: ValueRange) -> Shape:
    return Shape(get_register_width(value_range), signed=value_range.low < 0)


class GateArray:
    """`gates[gate_id]` is a gate's value. The caller drives the INPUT and RANGE gates."""

    def __init__(self, circuit: Circuit, polarity: Polarity, family: Family) -> None:
        self.circuit, self.polarity, self.family = circuit, polarity, family
        self._registers = [self._make_signal(gate_id) for gate_id in range(len(circuit.gates))]

    def __getitem__(self, gate_id: int) -> Value:
        gate = self.circuit.gates[gate_id]
        if gate.kind is Kind.CONSTANT:
            return Const(gate.constant)
        return (
            ~self._registers[gate_id]
            if self.polarity.is_inverted(gate_id)
            else self._registers[gate_id]
        )

    def assign_gate(self, gate_id: int, value: Value | int) -> object:
        """The statement that assigns `value` to a gate, in that gate's polarity."""
        return self._registers[gate_id].eq(self._encode_value(gate_id, value))

    def get_selection(self, gate_id: int) -> Selection:
        greater = self.circuit.gates[gate_id].kind in (Kind.MAX, Kind.RANGE_MAX)
        return Selection(greater, self.polarity.is_inverted(gate_id))

    def add_logic(self, m: Module, enable: Value | None, frame_end: Callable[[int], Value]) -> None:
        """Add the logic of all gates that have operands.

        With `enable` the gates form a pipeline; without, the inputs must be stable until the
        outputs settle. `frame_end(stage)` is high in the last cycle in which that stage holds a
        frame.
        """
        updates = []
        for gate_id, gate in enumerate(self.circuit.gates):
            if gate.kind is Kind.SHIFT:
                m.d.comb += self.assign_gate(
                    gate_id, self[gate.operands[0]].shift_left(gate.constant)
                )
            elif gate.kind is Kind.DELAY:
                with m.If(frame_end(self.circuit.stages[gate_id])):
                    m.d.sync += self.assign_gate(gate_id, self[gate.operands[0]])
            elif enable is None and (
                passthrough_bits := self.circuit.count_passthrough_bits(gate_id)
            ):
                # The inputs are stable, so bits that bypass the adder need no register.
                total = self._encode_value(gate_id, self._compute_value(m, gate_id, enable))
                upper = Signal(len(total) - passthrough_bits, reset_less=True)
                m.d.comb += self._registers[gate_id].eq(Cat(total[:passthrough_bits], upper))
                updates.append(upper.eq(total[passthrough_bits:]))
            elif gate.operands and gate.kind not in COMPARISONS:
                updates.append(self.assign_gate(gate_id, self._compute_value(m, gate_id, enable)))
        for pair in self.circuit.comparators.values():
            a, b = self.polarity.order_operands(*self.circuit.gates[pair[0]].operands)
            results = compare_and_select(
                m, self[a], self[b], [*map(self.get_selection, pair)], self.family
            )
            updates += map(self.assign_gate, pair, results, strict=True)
        with m.If(1 if enable is None else enable):
            m.d.sync += updates

    def _encode_value(self, gate_id: int, value: Value | int) -> Value:
        resized = _resize_value(Value.cast(value), len(self._registers[gate_id]))
        return ~resized if self.polarity.is_inverted(gate_id) else resized

    def _compute_value(self, m: Module, gate_id: int, enable: Value | None) -> Value:
        gate = self.circuit.gates[gate_id]
        x = [self[operand] for operand in gate.operands]
        match gate.kind:
            case Kind.ADD:
                return x[0] + x[1]
            case Kind.SUBTRACT:
                return x[0] - x[1]
            case Kind.SELECT:
                # Testing the sign and for zero needs no carry chain, as `> 0` would.
                is_negative = x[0][-1] if x[0].shape().signed else 0
                return Mux(is_negative | ~x[0].any(), x[2], x[1])
            case Kind.LOG_ADD:
                assert gate.curve
                return add_log_sum_step(
                    m, x[0], x[1], make_log_add_table(gate.curve, gate.value_range), enable
                )
        return x[0]

    def _make_signal(self, gate_id: int) -> Signal:
        gate = self.circuit.gates[gate_id]
        shape, name = get_shape(gate.value_range), f"{gate.kind.name.lower()}_{gate_id}"
        if gate.kind is not Kind.DELAY:
            return Signal(shape, name=name, reset_less=True)
        initial_value = ~gate.constant if self.polarity.is_inverted(gate_id) else gate.constant
        return Signal(shape, name=name, init=Const(initial_value, shape).value)


def _resize_value(value: Value, bits: int) -> Value:
    """`value`, truncated or extended to exactly `bits`."""
    return (value | Const(0, bits))[:bits]
