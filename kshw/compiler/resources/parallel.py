"""iCE40 resource estimates for the parallel back end, without synthesis."""

from functools import lru_cache

from kshw.compiler.parallel.gates import Circuit, Gate, Kind, get_register_width, make_log_add_table
from kshw.compiler.parallel.polarity import Polarity
from kshw.compiler.parallel.schedule import MulticycleSchedule
from kshw.graph.value_range import ValueRange
from kshw.spec.family import Family
from kshw.spec.resources import ResourceEstimate

# A register bit is one cell. The other coefficients were fitted to nextpnr on 36 random graphs.
CONTROL_CELLS = 6
CELLS_PER_COUNTER_BIT = 2.5
CELLS_PER_BIN_RANGE = 0.6
CELLS_PER_OUTPUT_BIT = 1.25
CELLS_PER_COMPARATOR = 2.5
CELLS_PER_UNIT_BIT = 4.2
CELLS_PER_LOG_ADD_BIT = 2.3
CELLS_PER_INTERPOLATION_BIT = 2.1


@lru_cache(maxsize=4)
def estimate_parallel_resources(schedule: MulticycleSchedule, family: Family) -> ResourceEstimate:
    """The resources of `ParallelBackend`. Cells are estimated; the rest is exact."""
    graph, circuit = schedule.graph, schedule.circuit
    captured_bins = [circuit.gates[gate_id].constant for gate_id in circuit.find_gates(Kind.INPUT)]
    decoded = [captured_bins, *(gate.bins for gate in circuit.gates if gate.bins)]
    bin_range_count = sum(len(set(bins) - {k + 1 for k in bins}) for bins in decoded)
    log_adds = [circuit.gates[gate_id] for gate_id in circuit.find_gates(Kind.LOG_ADD)]
    tables = [unit.table for unit in schedule.units]
    tables += [
        make_log_add_table(log_add.curve, log_add.value_range)
        for log_add in log_adds
        if log_add.curve
    ]
    unused_bits = sum(_estimate_unused_bits(circuit, gate) for gate in log_adds)
    unit_bits = sum(get_register_width(unit.accumulator_range) for unit in schedule.units)
    log_add_bits = sum(get_register_width(gate.value_range) for gate in log_adds)
    interpolation_bits = sum(table.curve.stride_bits * table.decrement_bits for table in tables)
    cells = (
        _estimate_gate_cells(circuit, schedule.polarity, family)
        - sum(map(circuit.count_passthrough_bits, range(len(circuit.gates))))
        - CELLS_PER_LOG_ADD_BIT * unused_bits
        + CONTROL_CELLS
        + CELLS_PER_COUNTER_BIT * schedule.max_count.bit_length()
        + CELLS_PER_BIN_RANGE * bin_range_count
        + CELLS_PER_OUTPUT_BIT * (len(set(circuit.outputs)) - 1) * graph.output_range.bits
        + CELLS_PER_UNIT_BIT * unit_bits
        + CELLS_PER_LOG_ADD_BIT * log_add_bits
        + CELLS_PER_INTERPOLATION_BIT * interpolation_bits
    )
    return ResourceEstimate(
        round(cells), 0, sum(table.block_ram for table in tables), schedule.cycles
    )


def estimate_network_cells(circuit: Circuit, family: Family) -> float:
    """Estimated logic cells of a pipelined comparator network with registered inputs."""
    pipeline = circuit.balance_pipeline()
    return _estimate_gate_cells(
        pipeline, Polarity(pipeline, non_inverted=pipeline.find_gates(Kind.INPUT)), family
    )


def _estimate_unused_bits(circuit: Circuit, log_add: Gate) -> float:
    """The first LOG_ADD has no fraction bits, and a constant argument needs no multiplexer."""
    total, argument = log_add.operands
    is_first = circuit.gates[total].kind is not Kind.LOG_ADD
    guard = log_add.curve.guard_bits if log_add.curve else 0
    return (
        is_first * guard
        + circuit.is_constant(argument) * get_register_width(log_add.value_range) / 4
    )


def _estimate_gate_cells(circuit: Circuit, polarity: Polarity, family: Family) -> float:
    gates = circuit.gates
    registers = [gate.value_range for gate in gates if gate.kind not in (Kind.CONSTANT, Kind.SHIFT)]
    inverters = [gates[gate_id].value_range for gate_id in polarity.inverters]
    carry_chains = [
        ValueRange.from_ranges(gates[x].value_range for x in pair) for pair in circuit.comparators
    ]
    accumulators = circuit.find_gates(Kind.RANGE_MIN, Kind.RANGE_MAX)
    carry_chains += [gates[gate_id].value_range for gate_id in accumulators]
    # Non-inverted accumulators share one inverter on the streamed bin.
    inverters += {gates[x].value_range for x in accumulators if not polarity.is_inverted(x)}
    unpacked = [] if family.has_ice40_cells else carry_chains
    bit_count = sum(map(get_register_width, registers + inverters + unpacked))
    return bit_count + CELLS_PER_COMPARATOR * len(carry_chains)
