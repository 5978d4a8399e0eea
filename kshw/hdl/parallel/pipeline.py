"""Fully pipelined graphs and networks, with a throughput of one vector per cycle."""

from amaranth.hdl import Cat, Module, ShapeLike, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.parallel.circuits import compile_graph
from kshw.compiler.parallel.gates import Circuit, Kind
from kshw.compiler.parallel.polarity import Polarity
from kshw.graph.nodes import Graph
from kshw.hdl.parallel.gates import GateArray
from kshw.spec.family import Family, FamilyLike, get_family


class CircuitPipeline(wiring.Component):
    """`circuit` as a stream pipeline: one transfer per cycle, with a latency of `latency` cycles.

    The payload of `i` is the array of inputs. The payload of `o` is the concatenated outputs, in
    fields of equal width. Backpressure stalls all stages at once.
    """

    def __init__(self, circuit: Circuit, i: data.ArrayLayout, o: ShapeLike, family: Family) -> None:
        self._circuit, self._family = circuit.balance_pipeline(), family
        self.latency = circuit.latency
        super().__init__({"i": In(stream.Signature(i)), "o": Out(stream.Signature(o))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        circuit = self._circuit
        inputs = circuit.find_gates(Kind.INPUT)
        gates = GateArray(circuit, Polarity(circuit, non_inverted=inputs), self._family)

        stage_valid = Signal(self.latency)
        valid = Cat(self.i.valid, stage_valid)
        advance = self.i.ready
        m.d.comb += [self.o.valid.eq(valid[-1]), advance.eq(self.o.ready | ~self.o.valid)]
        with m.If(advance):
            m.d.sync += stage_valid.eq(valid)

        for gate_id in inputs:
            m.d.comb += gates.assign_gate(gate_id, self.i.payload[circuit.gates[gate_id].constant])
        gates.add_logic(m, advance, frame_end=lambda stage: advance & valid[stage])
        payload = Value.cast(self.o.payload)
        for output_index, gate_id in enumerate(circuit.outputs):
            output_field = payload.word_select(output_index, len(payload) // len(circuit.outputs))
            m.d.comb += output_field.eq(gates[gate_id])
        return m


class Pipeline(CircuitPipeline):
    """Evaluates `graph` with one frame per transfer on `i`, and all outputs per transfer on `o`.

    Both are arrays of signed integers in units of `graph.source.step`, bit-exact with the golden
    model. Each level of a comparator or adder tree takes one cycle. A log-sum-exp takes two or
    three cycles, and one table in block RAM, for each argument after the first. Uses no DSP.
    """

    def __init__(self, graph: Graph, family: FamilyLike = None) -> None:
        frame = data.ArrayLayout(signed(graph.source.value_range.bits), graph.source.size)
        margins = data.ArrayLayout(signed(graph.output_range.bits), len(graph.outputs))
        super().__init__(compile_graph(graph, streamed=False), frame, margins, get_family(family))
