"""The Viterbi decoder of `kshw.spec.decoder`, bit-exact with `kshw.golden.decoder`."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.counters import has_reached
from kshw.hdl.memories import create_block_ram
from kshw.hdl.segmenter import CLASS_COST, Segmenter, make_symbol_layout
from kshw.spec.decoder import (
    CODE_BITS,
    METRIC_BITS,
    REPORT_BITS,
    SKIPPED,
    TRACEBACK_DEPTH,
    Automaton,
)

METRIC = data.StructLayout({"cost": METRIC_BITS, "reachable": 1})


class ViterbiDecoder(wiring.Component):
    """Sweeps the arcs for each symbol on `i`, at four cycles per arc, and sends reports on `o`.

    `class_cost` must be the symbol's entry for the `class_number` of the previous cycle. A symbol
    that starts a traceback is accepted only after its last report.
    """

    def __init__(self, automaton: Automaton) -> None:
        self._automaton = automaton
        super().__init__(
            {
                "i": In(stream.Signature(make_symbol_layout(automaton.segmenter_spec))),
                "class_number": Out(range(automaton.segmenter_spec.class_count + 1)),
                "class_cost": In(CLASS_COST),
                "o": Out(stream.Signature(REPORT_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, automaton, symbol = Module(), self._automaton, self.i.payload
        arc_count = len(automaton.arcs)
        address = Signal(range(arc_count))
        is_last_arc = has_reached(address, arc_count - 1)
        # The symbol buffer is two banks. `index` counts from the start of `oldest_bank`.
        index, oldest_bank = Signal(range(TRACEBACK_DEPTH)), Signal(reset_less=True)
        slot = Cat(index[:-1], index[-1] ^ oldest_bank)

        layout = data.StructLayout(automaton.field_bits)
        table = [layout.const(arc._asdict()) for arc in automaton.arcs]
        m.submodules.arcs = arcs = create_block_ram(layout, arc_count, table)
        m.submodules.metrics = metrics = create_block_ram(METRIC, arc_count)
        m.submodules.lengths = lengths = create_block_ram(len(symbol.length), TRACEBACK_DEPTH)
        m.submodules.decisions = decisions = create_block_ram(2, automaton.decision_pair_count)
        arc_read = arcs.read_port()
        metric_read, metric_write = metrics.read_port(), metrics.write_port()
        decision_write, decision_read = decisions.write_port(), decisions.read_port()
        length_write, length_read = lengths.write_port(), lengths.read_port()
        arc, source = arc_read.data, metric_read.data

        best, normalizing = Signal(METRIC), Signal(reset_less=True)
        # The source of an epsilon arc has been normalized earlier in the same sweep.
        source_cost = Cat(source.cost[:-1], source.cost[-1] & ~(normalizing & arc.consumes))
        weight = arc.weight ^ Mux(symbol.is_long, arc.long_weight_mask, 0)
        total = source_cost + (weight + Mux(arc.consumes, self.class_cost.cost, 0))
        is_allowed = self.class_cost.is_candidate | ~arc.starts_sound.any()
        is_reachable = source.reachable & ~total[METRIC_BITS] & is_allowed
        is_better = is_reachable & (~best.reachable | (total[:METRIC_BITS] < best.cost))
        is_selected = arc.is_first | is_better
        decision, previous_decision = Signal(reset_less=True), Signal(reset_less=True)
        is_tentative = index[-1] & ~symbol.is_final
        m.d.comb += [
            arc_read.addr.eq(address),
            metric_read.addr.eq(arc.source),
            self.class_number.eq(arc.class_number),
            metric_write.addr.eq(address),
            metric_write.data.eq(best),
            decision_write.addr.eq(Cat(slot, address[1:])),
            decision_write.data.eq(Cat(Mux(address[0], previous_decision, decision), decision)),
            decision_read.addr.eq(decision_write.addr),
            length_write.addr.eq(slot),
            length_write.data.eq(symbol.length),
            length_read.addr.eq(slot),
            self.o.payload.eq(Mux(is_tentative, SKIPPED, arc.code) | length_read.data << CODE_BITS),
        ]

        # Both counters go up in a sweep and down in a traceback, with one adder each.
        tracing, is_continued = Signal(), Signal()
        increment = Mux(tracing, -1, 1)
        next_index = (index + increment)[: len(index)]
        crosses_bank = next_index[-1] ^ index[-1]
        with m.FSM():
            with m.State("clear"):
                # `has_reached` also holds for some later addresses, which no arc starts from.
                is_start = has_reached(address, automaton.start_address)
                m.d.comb += [metric_write.en.eq(1), metric_write.data.reachable.eq(is_start)]
                m.d.sync += address.eq(address + increment)
                with m.If(is_last_arc):
                    m.d.sync += address.eq(0)
                    m.next = "read_arc"
            with m.State("read_arc"), m.If(self.i.valid):
                m.next = "read_metric"
            with m.State("read_metric"):
                m.next = "compare"
            with m.State("compare"):
                # Forcing the last arc makes the final traceback begin at the start state.
                m.d.sync += [
                    decision.eq(is_selected | is_last_arc & symbol.is_final),
                    previous_decision.eq(decision),
                ]
                with m.If(is_selected):
                    m.d.sync += [best.cost.eq(total), best.reachable.eq(is_reachable)]
                m.next = "write"
            with m.State("write"):
                m.d.comb += [port.en.eq(1) for port in (metric_write, decision_write, length_write)]
                m.next = "read_arc"
                with m.If(is_last_arc):
                    m.d.sync += normalizing.eq(best.cost[-1])
                with m.If(~is_last_arc):
                    m.d.sync += address.eq(address + increment)
                with m.Elif(symbol.is_final | index[-1] & crosses_bank):
                    m.d.sync += tracing.eq(1)
                    m.next = "read_decision"
                with m.Else():
                    m.d.comb += self.i.ready.eq(1)
                    m.d.sync += index.eq(next_index)
            with m.State("read_decision"):
                m.next = "trace_back"
            with m.State("trace_back"):
                was_selected = decision_read.data.bit_select(address[0], 1)
                m.d.comb += self.o.valid.eq(was_selected & arc.consumes)
                with m.If(~self.o.valid | self.o.ready):
                    m.d.sync += address.eq(Mux(was_selected, arc.source, address + increment))
                    m.next = "read_decision"
                    with m.If(self.o.valid):
                        m.d.sync += index.eq(next_index)
                        with m.If(crosses_bank):
                            m.next = "end_bank"
            with m.State("end_bank"):
                is_done = index[-1]  # It has wrapped around.
                m.d.comb += [
                    self.o.valid.eq(~symbol.is_final | is_continued & is_done),
                    self.o.payload.eq(address[1:][:CODE_BITS]),
                ]
                with m.If(~self.o.valid | self.o.ready):
                    m.next = "read_decision"
                    with m.If(is_done):
                        m.d.comb += self.i.ready.eq(1)
                        m.d.sync += [
                            index[:-1].eq(0),
                            index[-1].eq(~symbol.is_final),
                            oldest_bank.eq(~oldest_bank),
                            is_continued.eq(~symbol.is_final),
                            tracing.eq(0),
                            best.cost.eq(0),
                        ]
                        m.next = "read_arc"
                        with m.If(symbol.is_final):
                            m.next = "clear"
        with m.If(self.i.ready):
            m.d.sync += address.eq(0)
        return m


def make_output_layout(result: data.StructLayout) -> data.StructLayout:
    """A result or, with `report` set, a report in the `margin` field."""
    margin = signed(max(result["margin"].width, REPORT_BITS))
    return data.StructLayout({**result.members, "margin": margin, "report": 1})


class PhraseDecoder(wiring.Component):
    """The segmenter and the Viterbi decoder. Each result on `i` is forwarded, unbuffered, once the
    segmenter has accepted it, so the reports of a step precede its last margin on `o`."""

    def __init__(self, automaton: Automaton, result: data.StructLayout) -> None:
        self._segmenter = Segmenter(automaton.segmenter_spec, result)
        self._decoder = ViterbiDecoder(automaton)
        super().__init__(
            {
                "i": In(stream.Signature(result)),
                "o": Out(stream.Signature(make_output_layout(result))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.segmenter = segmenter = self._segmenter
        m.submodules.decoder = decoder = self._decoder
        wiring.connect(m, segmenter.o, decoder.i)
        result, output, forwarding = self.i.payload, self.o.payload, Signal()
        m.d.comb += [
            segmenter.class_number.eq(decoder.class_number),
            decoder.class_cost.eq(segmenter.class_cost),
            segmenter.i.payload.eq(result),
            segmenter.i.valid.eq(self.i.valid & ~forwarding),
            output.margin.eq(Mux(forwarding, result.margin, decoder.o.payload)),
            output.last.eq(result.last & forwarding),
            output.winner.eq(result.winner),
            output.fired.eq(result.fired),
            output.report.eq(~forwarding),
            self.o.valid.eq(forwarding | decoder.o.valid),
            decoder.o.ready.eq(self.o.ready),
            self.i.ready.eq(forwarding & self.o.ready),
        ]
        m.d.sync += forwarding.eq(Mux(forwarding, ~self.o.ready, segmenter.i.ready))
        return m
