"""The program image of a loadable AXI core, and the hardware that checks it."""

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import crc, wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.processor.program import ProcessorConfig
from kshw.hdl.counters import has_reached
from kshw.hdl.write_ports import create_write_ports, split_image_writes

TRAILER_WORD_COUNT = 2
CRC = crc.catalog.CRC16_ARC
"""At one word per cycle, its polynomial takes fewer LUTs than the serial protocol's."""


@dataclass(frozen=True)
class ImageFormat:
    """An image is the program, its word count, and a CRC-16 of both.

    `word_bits` is the instruction width, at least 16, and `max_words` the depth of the program
    memory. The CRC's initial value is the low half of `machine_id`, so an image that was exported
    for another core fails the check too.

    If the core has a weight memory of `weight_words`, the program is padded to `max_words`, the
    weights follow it, and the count is that of the weights, modulo 2**`word_bits`.
    """

    word_bits: int
    max_words: int
    machine_id: int
    weight_words: int = 0

    @property
    def initial_crc(self) -> int:
        return self.machine_id % (1 << CRC.crc_width)

    def compute_crc(self, words: Sequence[int]) -> int:
        return CRC(self.word_bits).compute([words[0] ^ self.initial_crc, *words[1:]])

    def encode_image(self, program: Sequence[int]) -> tuple[int, ...]:
        count = len(program) - (self.max_words if self.weight_words else 0)
        words = (*program, count % (1 << self.word_bits))
        return (*words, self.compute_crc(words))


def _update_crc(state: Value, word: Value) -> Value:
    """The CRC after `word`. Dense rows of the XOR matrix share one parity tree, which makes this
    smaller than `amaranth.lib.crc.Processor`."""
    combined = state ^ word
    columns = [CRC(len(word)).compute([1 << index]) for index in range(len(word))]
    parity, bits = combined.xor(), []
    for row in range(len(state)):
        taps = [bool(column >> row & 1) for column in columns]
        is_dense = 2 * sum(taps) > len(taps)
        terms = Cat(bit for bit, tap in zip(combined, taps, strict=True) if tap != is_dense)
        bits.append(terms.xor() ^ parity if is_dense else terms.xor())
    return Cat(bits)


class ProgramLoader(wiring.Component):
    """Writes an image to the program memory at one word per cycle, and checks it.

    Ports:
        data, write: the next word and its strobe. Assert `write` only while `ready`.
        ready: low once the image is longer than any valid one.
        rewind: ends the image, and returns to address 0.
        image_ok: the words since the last `rewind` are a complete image.
        program_invalid: set by `write`, and cleared by a `rewind` while `image_ok`. Like the
            program memory, it is unaffected by reset.
            It starts high with `starts_invalid`.
        load, load_weights: the write ports of the program memory and of any weight memory.
    """

    def __init__(
        self, image_format: ImageFormat, config: ProcessorConfig, starts_invalid: bool = False
    ) -> None:
        self._format, self._config, self._starts_invalid = image_format, config, starts_invalid
        super().__init__(
            {
                "data": In(image_format.word_bits),
                **dict.fromkeys(("write", "rewind"), In(1)),
                **dict.fromkeys(("ready", "image_ok", "program_invalid"), Out(1)),
                **create_write_ports(config),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, max_words = Module(), self._format.max_words
        # One word past the longest image is accepted, so that it fails the check.
        max_address = (self._format.weight_words or max_words) + TRAILER_WORD_COUNT + 1
        address = Signal(range(max(max_address + 1, max_words)))
        count_matches = Signal(TRAILER_WORD_COUNT)
        program_invalid = Signal(init=self._starts_invalid, reset_less=True)
        checksum = Signal(CRC.crc_width, init=self._format.initial_crc)

        m.d.comb += [
            self.load.addr.eq(address),
            self.load.data.eq(self.data),
            self.load.en.eq(self.write & ~has_reached(address, max_words)),
            self.ready.eq(~has_reached(address, max_address)),
            self.image_ok.eq((checksum == 0) & count_matches[-1] & self.ready),
            self.program_invalid.eq(program_invalid),
        ]
        with m.If(self.write):
            m.d.sync += [
                address.eq(address + 1),
                checksum.eq(_update_crc(checksum, self.data)),
                count_matches.eq(
                    Cat(self.data[: len(address)] == address[: len(self.data)], count_matches)
                ),
                program_invalid.eq(1),
            ]
        with m.If(self.rewind):
            m.d.sync += [address.eq(0), checksum.eq(checksum.init), count_matches.eq(0)]
            with m.If(self.image_ok):
                m.d.sync += program_invalid.eq(0)
        if self._format.weight_words:
            in_weights = split_image_writes(m, self, self._config, address, self.write, self.rewind)
            with m.If(~in_weights):
                m.d.comb += self.ready.eq(1)
                m.d.sync += count_matches.eq(0)
        return m
