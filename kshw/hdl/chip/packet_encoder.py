"""Encodes results, samples and query answers as packets of protocol words."""

from amaranth.hdl import Cat, Const, Module, Signal, Value, ValueLike, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.chip.words import ANSWER, STATUS, create_word_layout
from kshw.spec.protocol import Reply


class PacketEncoder(wiring.Component):
    """A packet is one step's margins and VERDICT (or an ANSWER), then STATUS and CHECK.

    Samples have the highest priority and may be inserted between any two words. There is no
    buffering: an input is consumed when its word is sent. `restart` aborts the current step and
    clears the step and overrun counters, but pending STATUS and CHECK words are still sent.
    `send_status` requests a packet of STATUS and CHECK alone.
    """

    def __init__(self, result_layout: data.StructLayout) -> None:
        self.value_bits = max(result_layout["margin"].width, STATUS.size)
        super().__init__(
            {
                "results": In(stream.Signature(result_layout)),
                "samples": In(stream.Signature(signed(16))),
                "answers": In(stream.Signature(ANSWER)),
                **dict.fromkeys(("overrun", "halted", "crc_error", "restart"), In(1)),
                "send_status": In(1),
                "o": Out(stream.Signature(create_word_layout(self.value_bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        result = self.results.payload
        verdict_pending, status_pending, check_pending = Signal(), Signal(), Signal()

        status = Signal(STATUS)
        sequence, overruns = Signal.like(status.sequence), Signal.like(status.overruns)
        m.d.comb += [
            status.sequence.eq(sequence),
            status.overruns.eq(overruns),
            status.halted.eq(self.halted),
            status.crc_error.eq(self.crc_error),
        ]
        with m.If(self.results.ready & verdict_pending):
            m.d.sync += sequence.eq(sequence + 1)
        # Saturate when the MSB is set, so that the counter never wraps to zero.
        with m.If(self.overrun & ~overruns[-1]):
            m.d.sync += overruns.eq(overruns + 1)

        with m.If(self.send_status & ~check_pending):
            m.d.sync += status_pending.eq(1)

        def send_word(tag: Reply, value: ValueLike, *on_transfer: Value) -> None:
            word = self.o.payload
            m.d.comb += [self.o.valid.eq(1), word.tag.eq(tag), word.value.eq(value)]
            with m.If(self.o.ready):
                m.d.sync += on_transfer

        with m.If(self.samples.valid):
            send_word(Reply.SAMPLE, self.samples.payload)
            m.d.comb += self.samples.ready.eq(self.o.ready)
        with m.Elif(status_pending):
            send_word(Reply.STATUS, status, status_pending.eq(0), check_pending.eq(1))
        with m.Elif(check_pending):
            send_word(Reply.CHECK, Const(0), check_pending.eq(0))
        with m.Elif(verdict_pending):
            verdict = Cat(result.fired, result.winner)
            send_word(Reply.VERDICT, verdict, verdict_pending.eq(0), status_pending.eq(1))
            m.d.comb += self.results.ready.eq(self.o.ready)
        with m.Elif(self.answers.valid):
            send_word(Reply.ANSWER, self.answers.payload, status_pending.eq(1))
            m.d.comb += self.answers.ready.eq(self.o.ready)
        with m.Elif(self.results.valid):
            send_word(Reply.MARGIN, result.margin, verdict_pending.eq(result.last))
            if "report" in result.shape().members:
                with m.If(result.report):
                    m.d.comb += self.o.payload.tag.eq(Reply.PHRASE)
            m.d.comb += self.results.ready.eq(self.o.ready & ~result.last)

        with m.If(self.restart):
            m.d.sync += [verdict_pending.eq(0), sequence.eq(0), overruns.eq(0)]
        return m
