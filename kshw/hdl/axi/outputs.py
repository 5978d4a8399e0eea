"""The output streams of the AXI core, and the halt sequence that keeps them within the protocol."""

from amaranth.hdl import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.streams import make_framed_signature


class OutputPorts(wiring.Component):
    """Splits the core's results into a packet of margins for each step, and events.

    A pending event stalls the margins of the next step. A transfer stays valid and unchanged until
    its handshake, and every packet gets its `last`, whenever a halt or a program load comes.

    Ports, if `can_halt`:
        halt: start no further packet, and request a reset once the current one is complete.
        draining: high from `halt` until the core has been reset and the outputs are idle, even if
            `halt` has fallen by then. The parent must accept no input meanwhile.
        reset_request, core_in_reset: the parent registers the first to make the second.

    Port, if `can_abort`, which adds an output register and one cycle of latency:
        abort: while `draining`, reset the core now, since its program is being overwritten. An
            incomplete packet then ends with `abort_margin`, the most negative value.
    """

    def __init__(
        self, result: data.StructLayout, event: data.StructLayout, can_halt: bool, can_abort: bool
    ) -> None:
        self._can_halt, self._can_abort = can_halt, can_abort
        self.abort_margin: int = -1 << result["margin"].width - 1
        super().__init__(
            {
                "i": In(stream.Signature(result)),
                "margins": Out(make_framed_signature(result["margin"].shape)),
                "events": Out(stream.Signature(event)),
                **dict.fromkeys(("halt", "abort", "core_in_reset"), In(1)),
                **dict.fromkeys(("draining", "reset_request"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, result, events = Module(), self.i.payload, self.events
        in_packet, draining = Signal(), Signal(init=self._can_halt)
        is_enabled = ~events.valid & (~draining | in_packet & ~self.core_in_reset)
        margins = self._add_output_register(m) if self._can_abort else self.margins
        m.d.comb += [
            margins.payload.data.eq(result.margin),
            margins.payload.last.eq(result.last),
            margins.valid.eq(self.i.valid & is_enabled),
            self.i.ready.eq(margins.ready & is_enabled),
        ]
        if self._can_abort:
            with m.If(self.core_in_reset):
                m.d.comb += [
                    margins.payload.data.eq(self.abort_margin),
                    margins.payload.last.eq(1),
                    margins.valid.eq(in_packet),
                ]

        event = Signal(events.payload.shape(), init={"step": -1 % (1 << len(events.payload.step))})
        m.d.comb += events.payload.eq(event)
        with m.If(self.i.valid & self.i.ready & result.last):
            m.d.sync += [
                event.step.eq(event.step + 1),
                event.label.eq(result.winner - 1),
                events.valid.eq(result.fired),
            ]
        with m.Elif(events.ready):
            m.d.sync += events.valid.eq(0)

        if self._can_halt:
            is_drained = self.core_in_reset & ~in_packet & ~events.valid
            m.d.sync += draining.eq(self.halt | draining & ~is_drained)
            with m.If(margins.valid):
                m.d.sync += in_packet.eq(~(margins.ready & margins.payload.last))
            with m.If(is_drained):
                m.d.sync += event.eq(event.as_value().init)
            m.d.comb += [
                self.draining.eq(draining),
                self.reset_request.eq(draining & (~in_packet | self.abort | self.core_in_reset)),
            ]
        return m

    def _add_output_register(self, m: Module) -> stream.Interface:
        """Returns the register's input. It takes two cycles per transfer, as the core does."""
        upstream = self.margins.signature.create(path=("upstream",))
        payload = Signal.like(self.margins.payload, reset_less=True)
        m.d.comb += [upstream.ready.eq(~self.margins.valid), self.margins.payload.eq(payload)]
        with m.If(upstream.ready):
            m.d.sync += [self.margins.valid.eq(upstream.valid), payload.eq(upstream.payload)]
        with m.Elif(self.margins.ready):
            m.d.sync += self.margins.valid.eq(0)
        return upstream
