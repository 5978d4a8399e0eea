"""Capture and reduction of the bins of a streamed frame."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from amaranth.hdl import Const, Module, Mux, Signal, Value

from kshw.compiler.parallel.gates import Kind
from kshw.compiler.parallel.schedule import LogSumUnit
from kshw.hdl.comparator import compare_and_select
from kshw.hdl.parallel.gates import GateArray, get_shape
from kshw.hdl.parallel.log_add import add_log_sum_step


@dataclass(frozen=True)
class BinStream:
    """The current bin and its control strobes."""

    value: Value
    index: Value
    clear: Value  # before the first bin of a frame
    correction_valid: Value  # the correction tables' outputs for this bin are valid
    transfer: Value  # the bin's last cycle

    def matches_bins(self, bins: Collection[int]) -> Value:
        return _decode_membership(self.index, set(bins))


def capture_bins(m: Module, gates: GateArray, bin_stream: BinStream) -> None:
    """Drive the INPUT gates."""
    bins = {
        gates.circuit.gates[gate_id].constant: gate_id
        for gate_id in gates.circuit.find_gates(Kind.INPUT)
    }
    with m.If(bin_stream.transfer & bin_stream.matches_bins(bins)):
        _shift_in(m, gates, [bins[k] for k in sorted(bins)], bin_stream.value)


def reduce_ranges(m: Module, gates: GateArray, bin_stream: BinStream) -> None:
    """Drive the RANGE_MIN, RANGE_MAX and RANGE_SUM gates, each of which is its own accumulator."""
    for gate_id in gates.circuit.find_gates(Kind.RANGE_MIN, Kind.RANGE_MAX, Kind.RANGE_SUM):
        gate, accumulator = gates.circuit.gates[gate_id], gates[gate_id]
        if gate.kind is Kind.RANGE_SUM:
            initial_value, updated = gate.constant, accumulator + bin_stream.value
        else:
            selection = gates.get_selection(gate_id)
            a, b = (
                (bin_stream.value, accumulator)
                if selection.inverted
                else (accumulator, bin_stream.value)
            )
            initial_value = gate.value_range.low if selection.greater else gate.value_range.high
            (updated,) = compare_and_select(m, a, b, [selection], gates.family)
        with m.If(bin_stream.clear):
            m.d.sync += gates.assign_gate(gate_id, initial_value)
        with m.Elif(bin_stream.transfer & bin_stream.matches_bins(gate.bins)):
            m.d.sync += gates.assign_gate(gate_id, updated)


def reduce_log_sums(m: Module, gates: GateArray, bin_stream: BinStream, unit: LogSumUnit) -> None:
    """Drive the RANGE_LOG_SUM gates of one unit."""
    ranges = [gates.circuit.gates[gate_id].bins for gate_id in unit.gates]
    total = Signal(get_shape(unit.accumulator_range), reset_less=True)
    updated = add_log_sum_step(m, total, bin_stream.value, unit.table)
    finished = bin_stream.transfer & bin_stream.matches_bins([bins[-1] for bins in ranges])
    with m.If(bin_stream.clear | finished):
        m.d.sync += total.eq(unit.identity << unit.curve.guard_bits)
    with m.Elif(
        bin_stream.correction_valid & bin_stream.matches_bins([k for bins in ranges for k in bins])
    ):
        m.d.sync += total.eq(updated)
    with m.If(finished):
        _shift_in(m, gates, unit.gates, total >> unit.curve.guard_bits)


def _shift_in(m: Module, gates: GateArray, gate_ids: Sequence[int], value: Value) -> None:
    """Shift `value` into the last of `gate_ids`. A shift register needs no address decoder."""
    for gate_id in reversed(gate_ids):
        m.d.sync += gates.assign_gate(gate_id, value)
        value = gates[gate_id]


def _decode_membership(index: Value, members: set[int]) -> Value:
    if len(members) in (0, 1 << len(index)):
        return Const(bool(members))
    half = 1 << len(index) - 1
    upper, lower = {k - half for k in members if k >= half}, {k for k in members if k < half}
    return Mux(
        index[-1], _decode_membership(index[:-1], upper), _decode_membership(index[:-1], lower)
    )
