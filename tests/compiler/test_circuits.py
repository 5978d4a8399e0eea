import numpy as np
import pytest

from kshw.algebra import parse
from kshw.compiler.parallel.circuits import compile_graph
from kshw.compiler.parallel.gate_builder import GateBuilder
from kshw.compiler.parallel.gates import Gate, Kind
from kshw.compiler.parallel.schedule import MulticycleSchedule
from kshw.graph.frontend import FrontEnd
from kshw.graph.lower import lower_expressions
from kshw.graph.value_range import ValueRange


def lower_formulas(*formulas):
    return lower_expressions([parse(formula) for formula in formulas], FrontEnd())


@pytest.mark.parametrize(("formula", "kind"), [("max({})", Kind.MAX), ("mean({})", Kind.ADD)])
def test_overlapping_ranges_share_subtrees(formula, kind):
    def count_gates(*ranges):
        graph = lower_formulas(*map(formula.format, ranges))
        return len(compile_graph(graph, streamed=False).find_gates(kind))

    # Both contain the aligned blocks s[10:12], s[12:16] and s[16:18], of 1, 3 and 1 gates.
    assert (
        count_gates("s[3:19]", "s[10:26]") <= count_gates("s[3:19]") + count_gates("s[10:26]") - 5
    )


def test_nested_reductions_cost_no_more_than_widest():
    values = [f"s[{k}] - s[{k + 1}]" for k in range(23)]
    graph = lower_formulas(*(f"max({', '.join(values[:count])})" for count in (5, 11, 17, 23)))
    assert len(compile_graph(graph, streamed=True).find_gates(Kind.MAX)) == 22


@pytest.mark.parametrize("seed", range(50))
def test_shared_tree_covers_exactly_its_operands(seed):
    rng, builder = np.random.default_rng(seed), GateBuilder()
    leaves = [builder.add_gate(Gate(Kind.INPUT, ValueRange(0, 9), constant=k)) for k in range(10)]

    def collect_leaves(gate_id, kind):
        gate = builder.gates[gate_id]
        if gate.kind is not kind:
            return {gate_id}
        return set().union(*(collect_leaves(operand, kind) for operand in gate.operands))

    for _ in range(20):
        kind = (Kind.MIN, Kind.MAX)[rng.integers(2)]
        operands = rng.choice(leaves, rng.integers(1, 11), replace=False).tolist()
        before = len(builder.gates)
        assert collect_leaves(builder.add_min_max(kind, operands), kind) == set(operands)
        assert len(builder.gates) - before < len(operands)


def test_tree_has_minimum_depth():
    assert compile_graph(lower_formulas("min(s[3:35])"), streamed=False).latency == 5


def test_min_and_max_share_comparator():
    circuit = compile_graph(lower_formulas("min(s[0], s[1])", "max(s[1], s[0])"), streamed=False)
    assert [len(pair) for pair in circuit.comparators.values()] == [2]


def test_streamed_input_registers_only_unreduced_bins():
    circuit = MulticycleSchedule(
        lower_formulas("max(s[0:100]) - mean(s[50:200]) + 3 * s[7]")
    ).circuit
    assert [circuit.gates[gate_id].constant for gate_id in circuit.find_gates(Kind.INPUT)] == [7]


def test_disjoint_log_sums_share_unit():
    assert (
        len(
            MulticycleSchedule(
                lower_formulas("A(2, s[0:9])", "A(2, s[9:20])", "A(2, s[40:50])")
            ).units
        )
        == 1
    )
    assert (
        len(
            MulticycleSchedule(
                lower_formulas("A(2, s[0:10])", "A(2, s[9:20])", "A(2, s[40:50])")
            ).units
        )
        == 2
    )
