"""Decoders for the host's request words."""

from amaranth.hdl import Array, Const, Module, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.processor.program import ProcessorConfig
from kshw.hdl.chip.strobe import StreamAdapter, create_strobe_signature
from kshw.hdl.chip.words import ANSWER, MODE, REQUEST
from kshw.hdl.write_ports import create_write_ports, split_image_writes
from kshw.spec.detector import MAX_HOLD_STEPS
from kshw.spec.protocol import Request


def _match_tag(requests: wiring.PureInterface, tag: Request) -> Value:
    return requests.strobe & (requests.data.tag == tag)


class CommandDecoder(wiring.Component):
    """Holds the mode register, forwards samples, and answers a QUERY with a `descriptor` byte.

    A CHECK word without `crc_ok` sets `crc_error`. A MODE word clears it, and pulses `restart`.
    """

    def __init__(self, descriptor: bytes) -> None:
        self._descriptor = descriptor
        super().__init__(
            {
                "i": In(create_strobe_signature(REQUEST)),
                "crc_ok": In(1),
                "mode": Out(MODE),
                "restart": Out(1),
                "crc_error": Out(1),
                "samples": Out(create_strobe_signature(signed(16))),
                "answers": Out(stream.Signature(ANSWER)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        value = self.i.data.value
        m.d.comb += self.restart.eq(_match_tag(self.i, Request.MODE))
        with m.If(self.restart):
            m.d.sync += [self.mode.eq(value), self.crc_error.eq(0)]
        with m.If(_match_tag(self.i, Request.CHECK) & ~self.crc_ok):
            m.d.sync += self.crc_error.eq(1)

        m.d.comb += [
            self.samples.data.eq(value),
            self.samples.strobe.eq(_match_tag(self.i, Request.SAMPLE)),
            self.samples.invalidate.eq(self.i.invalidate),
        ]

        m.submodules.answers = answers = StreamAdapter(ANSWER)
        answer = answers.i.data
        m.d.comb += [
            answer.address.eq(value),
            answer.byte.eq(Array(Const(byte, 8) for byte in self._descriptor)[answer.address]),
            answers.i.strobe.eq(_match_tag(self.i, Request.QUERY)),
            answers.i.invalidate.eq(self.i.invalidate),
        ]
        wiring.connect(m, answers.o, wiring.flipped(self.answers))
        return m


class ProgramLoader(wiring.Component):
    """Writes a new program and hold time, and keeps the core `halted` until their CRC passes.

    Only the CHECK word of the LOAD packet itself can clear `halted`. After a CRC error or a
    truncated packet, the core stays halted until a later load succeeds.

    With a weight memory, the weights follow a program that is padded to the program memory's depth,
    and a LENGTH word with their count must precede the CHECK. `is_final_word` is high for a CHECK
    word and for a wrong LENGTH, one of which ends any flash contents. With `starts_halted`, the
    core does not run before the first load.
    """

    def __init__(
        self, config: ProcessorConfig, hold_steps: int, starts_halted: bool = False
    ) -> None:
        self._config = config
        super().__init__(
            {
                "i": In(create_strobe_signature(REQUEST)),
                "crc_ok": In(1),
                "halted": Out(1, init=starts_halted),
                "is_final_word": Out(1),
                "hold": Out(range(MAX_HOLD_STEPS + 1), init=hold_steps),
                **create_write_ports(config),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, config, value = Module(), self._config, self.i.data.value
        loading, rewind = Signal(), _match_tag(self.i, Request.LOAD)
        write = loading & _match_tag(self.i, Request.PROGRAM)
        address = Signal(range(max(config.program_words, config.weight_words + 1)))
        m.d.comb += [self.load.addr.eq(address), self.load.data.eq(value), self.load.en.eq(write)]
        with m.If(write):
            m.d.sync += address.eq(address + 1)
        with m.If(rewind):
            m.d.sync += address.eq(0)

        image_ok = self.crc_ok
        if config.weight_words:
            in_weights = split_image_writes(m, self, config, address, write, rewind)
            length_ok, is_length = Signal(), self.i.data.tag == Request.LENGTH
            length_matches = is_length & in_weights & (value[: len(address)] == address)
            with m.If(self.i.strobe):
                m.d.sync += length_ok.eq(length_matches)
            m.d.comb += self.is_final_word.eq(
                (self.i.data.tag == Request.CHECK) | is_length & ~length_matches
            )
            image_ok &= length_ok

        with m.If(loading & _match_tag(self.i, Request.HOLD)):
            m.d.sync += self.hold.eq(value)
        with m.If(loading & _match_tag(self.i, Request.CHECK)):
            m.d.sync += [loading.eq(0), self.halted.eq(~image_ok)]
        with m.If(rewind):
            m.d.sync += [loading.eq(1), self.halted.eq(1)]
        return m
