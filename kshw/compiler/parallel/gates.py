"""The parallel back end's IR: a circuit of registered two-input gates."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from kshw.graph.max_star import MaxStarCurve
from kshw.graph.max_star_table import MaxStarTable
from kshw.graph.value_range import ValueRange


class Kind(Enum):
    """What a gate computes from its operands `x`."""

    INPUT = auto()  # element `constant` of the frame
    RANGE_MIN = auto()  # RANGE gates reduce the streamed elements `bins`
    RANGE_MAX = auto()
    RANGE_SUM = auto()  # plus `constant`
    RANGE_LOG_SUM = auto()  # without its guard bits or its offset
    CONSTANT = auto()
    SHIFT = auto()  # x[0] * 2**constant, rounded down; wiring only
    DELAY = auto()  # x[0] delayed by one frame, with initial value `constant`
    COPY = auto()  # x[0] delayed by one cycle
    ADD = auto()
    SUBTRACT = auto()
    MIN = auto()
    MAX = auto()
    SELECT = auto()  # x[1] if x[0] > 0 else x[2]
    LOG_ADD = auto()  # one max* step of `kshw.graph.max_star`; x[0] is the accumulator

    __hash__ = object.__hash__


COMPARISONS = (Kind.MIN, Kind.MAX)
_REGISTERED = (Kind.COPY, Kind.ADD, Kind.SUBTRACT, Kind.SELECT, *COMPARISONS)


class Gate(NamedTuple):
    """One operation on the gates with IDs `operands`. `value_range` bounds its result."""

    kind: Kind
    value_range: ValueRange
    operands: tuple[int, ...] = ()
    constant: int = 0
    bins: tuple[int, ...] = ()
    curve: MaxStarCurve | None = None

    @property
    def latency(self) -> int:
        if self.kind is Kind.LOG_ADD:
            assert self.curve
            return 1 + make_log_add_table(self.curve, self.value_range).latency
        return int(self.kind in _REGISTERED)

    def compute_stage(self, stages: Sequence[int]) -> int:
        """This gate's pipeline stage, in cycles after the inputs, given earlier `stages`."""
        return max((stages[x] for x in self.operands), default=0) + self.latency


def get_register_width(value_range: ValueRange) -> int:
    """The register width in bits. It includes a sign bit only if the range has negative values."""
    return value_range.bits if value_range.low < 0 else value_range.high.bit_length()


def add_guard_bits(value_range: ValueRange, curve: MaxStarCurve) -> ValueRange:
    """The accumulator range, with guard bits, whose integer part is `value_range`."""
    return ValueRange(
        value_range.low << curve.guard_bits, (value_range.high + 1 << curve.guard_bits) - 1
    )


def make_log_add_table(curve: MaxStarCurve, accumulator_range: ValueRange) -> MaxStarTable:
    """The correction table for any difference of two values in `accumulator_range`."""
    max_difference = (accumulator_range.high >> curve.guard_bits) - (
        accumulator_range.low >> curve.guard_bits
    )
    return MaxStarTable(curve, max(1, max_difference.bit_length()))


def _count_trailing_zeros(gate: Gate) -> int:
    if gate.kind is Kind.CONSTANT:
        return max((gate.constant & -gate.constant).bit_length() - 1, 0)
    return max(gate.constant, 0) if gate.kind is Kind.SHIFT else 0


@dataclass(frozen=True)
class Circuit:
    """Gates in topological order. A gate's ID is its index in `gates`."""

    gates: tuple[Gate, ...]
    outputs: tuple[int, ...]

    @cached_property
    def stages(self) -> tuple[int, ...]:
        stages: list[int] = []
        for gate in self.gates:
            stages.append(gate.compute_stage(stages))
        return tuple(stages)

    @property
    def latency(self) -> int:
        return max(self.stages[output] for output in self.outputs)

    @cached_property
    def comparators(self) -> dict[frozenset[int], list[int]]:
        """For each pair of operands that is compared, its MIN gate, its MAX gate or both."""
        pairs: dict[frozenset[int], list[int]] = {}
        for gate_id in self.find_gates(*COMPARISONS):
            pairs.setdefault(frozenset(self.gates[gate_id].operands), []).append(gate_id)
        return pairs

    def find_gates(self, *kinds: Kind) -> list[int]:
        return [gate_id for gate_id, gate in enumerate(self.gates) if gate.kind in kinds]

    def is_constant(self, gate_id: int) -> bool:
        return self.gates[gate_id].kind is Kind.CONSTANT

    def count_passthrough_bits(self, gate_id: int) -> int:
        """The low bits of a sum or difference that are copied unchanged from one operand."""
        gate = self.gates[gate_id]
        if gate.kind not in (Kind.ADD, Kind.SUBTRACT):
            return 0
        addends = gate.operands if gate.kind is Kind.ADD else gate.operands[1:]
        return min(
            max(_count_trailing_zeros(self.gates[x]) for x in addends),
            get_register_width(gate.value_range) - 1,
        )

    def balance_pipeline(self) -> Circuit:
        """Insert COPY gates so that each gate's operands, and all outputs, share a stage."""
        gates: list[Gate] = []
        copies: list[list[int]] = []

        def delay_to_stage(gate_id: int, stage: int) -> int:
            lag = 0 if self.is_constant(gate_id) else stage - self.stages[gate_id]
            chain = copies[gate_id]
            while len(chain) <= lag:
                gates.append(Gate(Kind.COPY, self.gates[gate_id].value_range, (chain[-1],)))
                chain.append(len(gates) - 1)
            return chain[lag]

        for gate, stage in zip(self.gates, self.stages, strict=True):
            operands = tuple(delay_to_stage(x, stage - gate.latency) for x in gate.operands)
            gates.append(gate._replace(operands=operands))
            copies.append([len(gates) - 1])
        latency = self.latency
        outputs = tuple(delay_to_stage(output, latency) for output in self.outputs)
        return Circuit(tuple(gates), outputs)
