"""The multicycle frame schedule of `ParallelBackend`, shared by its HDL and cost model."""

from dataclasses import dataclass, field
from functools import lru_cache

from kshw.compiler.parallel.circuits import compile_graph
from kshw.compiler.parallel.gates import Circuit, Kind, add_guard_bits, make_log_add_table
from kshw.compiler.parallel.polarity import Polarity
from kshw.graph.max_star import MaxStarCurve
from kshw.graph.max_star_table import MaxStarTable
from kshw.graph.nodes import Graph
from kshw.graph.value_range import ValueRange


@dataclass
class LogSumUnit:
    """One accumulator and correction table, time-multiplexed over the RANGE_LOG_SUM `gates`.

    `value_range` bounds their results, without guard bits.
    """

    curve: MaxStarCurve
    value_range: ValueRange
    gates: list[int] = field(default_factory=list)

    @property
    def identity(self) -> int:
        """The initial total: so far from all arguments that the first correction is zero."""
        table_extent = len(self.curve.knots) << self.curve.stride_bits
        return (
            self.value_range.low - table_extent
            if self.curve.is_max
            else self.value_range.high + table_extent
        )

    @property
    def accumulator_range(self) -> ValueRange:
        return add_guard_bits(
            ValueRange.from_ranges([self.value_range, ValueRange(self.identity, self.identity)]),
            self.curve,
        )

    @property
    def table(self) -> MaxStarTable:
        return make_log_add_table(self.curve, self.accumulator_range)


class MulticycleSchedule:
    """Registers capture the streamed bins and reductions, then hold while the gates settle."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.circuit = compile_graph(graph, streamed=True)
        self.polarity = Polarity(self.circuit, non_inverted=self.circuit.find_gates(Kind.RANGE_SUM))
        self.units = _allocate_units(self.circuit)
        # A unit reads its table, adds, and then outputs a finished total.
        self.cycles_per_bin = max((unit.table.latency + 2 for unit in self.units), default=1)
        # One counter counts bins, then settling cycles, then outputs.
        self.max_count = max(graph.source.size, self.circuit.latency, len(graph.outputs))
        self.cycles = (
            1 + graph.source.size * self.cycles_per_bin + self.circuit.latency + len(graph.outputs)
        )


@lru_cache(maxsize=4)
def compile_schedule(graph: Graph) -> MulticycleSchedule:
    """Return the schedule of `graph`. The most recent ones are cached."""
    return MulticycleSchedule(graph)


def _allocate_units(circuit: Circuit) -> list[LogSumUnit]:
    """Allocate the minimum number of units. Only disjoint ranges with equal curves share one."""
    gates = circuit.gates
    units: list[LogSumUnit] = []
    for gate_id in sorted(
        circuit.find_gates(Kind.RANGE_LOG_SUM), key=lambda gate_id: gates[gate_id].bins
    ):
        gate = gates[gate_id]
        assert gate.curve
        available_units = (
            unit
            for unit in units
            if gates[unit.gates[-1]].bins[-1] < gate.bins[0] and unit.curve == gate.curve
        )
        unit = next(available_units, None)
        if unit is None:
            units.append(unit := LogSumUnit(gate.curve, gate.value_range))
        unit.value_range = ValueRange.from_ranges([unit.value_range, gate.value_range])
        unit.gates.append(gate_id)
    return units
