"""Standalone sorter and median cores for unsigned integers."""

from collections.abc import Iterable

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from kshw.algebra.networks import Network, selection_networks, sorting_network
from kshw.compiler.parallel.circuits import compile_network
from kshw.compiler.parallel.gates import Circuit, Kind
from kshw.compiler.resources.parallel import estimate_network_cells
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.hdl.comparator import compare_serially
from kshw.hdl.parallel.pipeline import CircuitPipeline
from kshw.spec.family import PORTABLE, Family, FamilyLike, get_family

INPUT_COUNT_RANGE = range(2, 129)
BIT_WIDTH_RANGE = range(1, 65)


class Sorter(CircuitPipeline):
    """Sorts an array of `inputs` unsigned `bits`-bit integers per cycle, in ascending order.

    Each network layer takes one of the `latency` cycles. A comparator takes `3 * bits + 1` cells,
    or `2 * bits + 1` with an iCE40 `family`; a wire that bypasses a layer takes `bits`.
    """

    def __init__(self, inputs: int, bits: int, family: FamilyLike = None) -> None:
        vector, family = make_vector_layout(inputs, bits), get_family(family)
        super().__init__(
            _compile_smallest(_list_sorting_networks(inputs), bits, family), vector, vector, family
        )


class Median(CircuitPipeline):
    """Outputs the median of an array of `inputs` unsigned `bits`-bit integers per cycle.

    For an even count it is the lower median. Timing and cost are as in `Sorter`; a comparator with
    only one used output takes `bits` fewer cells.
    """

    def __init__(self, inputs: int, bits: int, family: FamilyLike = None) -> None:
        vector, family = make_vector_layout(inputs, bits), get_family(family)
        networks = selection_networks(inputs, (inputs - 1) // 2)
        super().__init__(_compile_smallest(networks, bits, family), vector, bits, family)


class SerialSorter(wiring.Component):
    """Bit-serial sorter of `inputs` unsigned integers of any width, MSB first, one bit per cycle.

    Bit k of `i` belongs to word k, and `i_last` marks the LSB. `o` and `o_last` follow after
    `latency` cycles, with the minimum as word 0. A comparator takes four cells, with one LUT
    between registers. There is no backpressure and no reset: to idle or to abort a word, assert
    `i_last`.
    """

    def __init__(self, inputs: int) -> None:
        make_vector_layout(inputs, bits=1)
        self._circuit = _compile_smallest(
            _list_sorting_networks(inputs), 1, PORTABLE
        ).balance_pipeline()
        self.latency = self._circuit.latency
        super().__init__({"i": In(inputs), "i_last": In(1), "o": Out(inputs), "o_last": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        circuit = self._circuit
        last_delay_line = Signal(self.latency, reset_less=True)
        last = Cat(self.i_last, last_delay_line)
        m.d.sync += last_delay_line.eq(last)

        bits = [
            Signal(name=f"bit_{gate_id}", reset_less=True) for gate_id in range(len(circuit.gates))
        ]
        for gate_id in circuit.find_gates(Kind.INPUT):
            m.d.comb += bits[gate_id].eq(self.i[circuit.gates[gate_id].constant])
        for gate_id in circuit.find_gates(Kind.COPY):
            m.d.sync += bits[gate_id].eq(bits[circuit.gates[gate_id].operands[0]])
        for (a, b), pair in circuit.comparators.items():
            minimum, maximum = compare_serially(m, bits[a], bits[b], last[circuit.stages[a]])
            for gate_id in pair:
                is_min = circuit.gates[gate_id].kind is Kind.MIN
                m.d.sync += bits[gate_id].eq(minimum if is_min else maximum)
        m.d.comb += [
            self.o.eq(Cat(bits[gate_id] for gate_id in circuit.outputs)),
            self.o_last.eq(last[-1]),
        ]
        return m


def make_vector_layout(inputs: int, bits: int) -> data.ArrayLayout:
    """The layout of `inputs` unsigned words of `bits` bits. Raises InputError past the limits."""
    for name, value, allowed in (
        ("inputs", inputs, INPUT_COUNT_RANGE),
        ("bits", bits, BIT_WIDTH_RANGE),
    ):
        if value not in allowed:
            raise InputError(f"{name} must be from {allowed[0]} to {allowed[-1]}, got {value}")
    return data.ArrayLayout(bits, inputs)


def _list_sorting_networks(inputs: int) -> list[Network]:
    return [sorting_network(inputs), sorting_network(inputs, shallowest=True)]


def _compile_smallest(networks: Iterable[Network], bits: int, family: Family) -> Circuit:
    """The circuit with the fewest cells, which depends on depth as well as comparator count."""
    circuits = (compile_network(network, ValueRange(0, (1 << bits) - 1)) for network in networks)
    return min(circuits, key=lambda circuit: estimate_network_cells(circuit, family))
