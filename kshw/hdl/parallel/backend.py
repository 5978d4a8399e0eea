"""The parallel back end with a streamed input of one bin per transfer."""

from amaranth.hdl import Array, Module, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.parallel.schedule import MulticycleSchedule
from kshw.hdl.parallel.gates import GateArray, get_shape
from kshw.hdl.parallel.ranges import BinStream, capture_bins, reduce_log_sums, reduce_ranges
from kshw.hdl.streams import make_framed_signature
from kshw.spec.family import PORTABLE, Family


class ParallelBackend(wiring.Component):
    """Evaluates `schedule.graph` on frames streamed into `i`, and streams its outputs on `o`.

    Both ports carry signed integers in units of `graph.source.step`, bit-exact with the golden
    model; their widths follow the graph's input and output ranges. Reductions over bins are
    computed on the fly, and other bins are registered only if used. A bin takes one cycle, or three
    to four if any reduction is a log-sum-exp. After the last bin, `i` stalls while the gates settle
    and the outputs are sent, so no balancing registers are needed. Uses no DSP.
    `kshw.compiler.resources.parallel` gives the resources and cycles per frame.
    """

    def __init__(self, schedule: MulticycleSchedule, family: Family = PORTABLE) -> None:
        self._schedule, self._family, graph = schedule, family, schedule.graph
        super().__init__(
            {
                "i": In(make_framed_signature(signed(graph.source.value_range.bits))),
                "o": Out(make_framed_signature(signed(graph.output_range.bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        schedule, circuit = self._schedule, self._schedule.circuit
        count = Signal(range(schedule.max_count))
        phase = Signal(schedule.cycles_per_bin, init=1)
        input_transfer = self.i.valid & self.i.ready
        frame_end = self.o.valid & self.o.ready & self.o.payload.last

        def count_until(is_last: Value, next_state: str) -> None:
            m.d.sync += count.eq(count + 1)
            with m.If(is_last):
                m.d.sync += count.eq(0)
                m.next = next_state

        with m.FSM() as fsm:
            with m.State("clear"):
                m.next = "receive"
            with m.State("receive"):
                m.d.comb += self.i.ready.eq(phase[-1])
                with m.If(self.i.valid):
                    m.d.sync += phase.eq(phase.rotate_left(1))
                with m.If(input_transfer):
                    count_until(self.i.payload.last, "settle" if circuit.latency else "send")
            if circuit.latency:
                with m.State("settle"):
                    count_until(count == circuit.latency - 1, "send")
            with m.State("send"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    count_until(self.o.payload.last, "clear")

        gates = GateArray(circuit, schedule.polarity, self._family)
        value = Signal(get_shape(schedule.graph.source.value_range))
        m.d.comb += value.eq(self.i.payload.data)
        bin_stream = BinStream(
            value, count, fsm.ongoing("clear"), phase.rotate_left(1)[-1], input_transfer
        )
        capture_bins(m, gates, bin_stream)
        reduce_ranges(m, gates, bin_stream)
        for unit in schedule.units:
            reduce_log_sums(m, gates, bin_stream, unit)
        gates.add_logic(m, enable=None, frame_end=lambda stage: frame_end)

        last_index = len(circuit.outputs) - 1
        output_index = count[: last_index.bit_length()]
        m.d.comb += [
            self.o.payload.data.eq(
                Array(gates[gate_id] for gate_id in circuit.outputs)[output_index]
            ),
            self.o.payload.last.eq(output_index == last_index),
        ]
        return m
