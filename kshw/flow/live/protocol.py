"""The host side of the serial protocol: request encoders and a packet decoder."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kshw.golden.results import Report, Steps
from kshw.hdl.chip.words import ANSWER, MODE, STATUS, VERDICT
from kshw.spec import protocol
from kshw.spec.decoder import REPORT_BITS
from kshw.spec.protocol import Mark, Reply, Request, Word

MAX_WORD_BYTES = 12
MAX_PACKET_WORDS = 1 << 20
SEQUENCE_MODULUS = 1 << STATUS["sequence"].width


@dataclass(frozen=True)
class Packet:
    """A packet from the chip that passed its CRC check.

    `label` is the class index, -1 for an undecided step, or None if the packet has no VERDICT.
    `sequence` counts the steps since the last restart, including this one, modulo 128. `overruns`
    counts the samples dropped since then, and saturates at 64. `answer` is the (address, byte) of a
    query. `crc_error` is set if the chip received a corrupt packet.
    """

    margins: tuple[int, ...]
    label: int | None
    event_start: bool
    samples: tuple[int, ...]
    answer: tuple[int, int] | None
    sequence: int
    overruns: int
    halted: bool
    crc_error: bool
    reports: tuple[int, ...] = ()


def to_steps(packets: Sequence[Packet]) -> Steps:
    """Convert packets that each hold one complete step."""
    columns = zip(
        *((packet.margins, packet.label, packet.event_start) for packet in packets), strict=True
    )
    margins, labels, event_starts = map(np.array, columns)
    reports = (Report(step, value) for step, p in enumerate(packets) for value in p.reports)
    return Steps(margins, labels, event_starts, tuple(reports))


def encode_packet(
    words: Iterable[Word], spacing: int = 0, length: int = protocol.WORD_BYTES
) -> bytes:
    """Encode `words` and their CHECK word, each as `length` bytes padded to `spacing` bytes."""
    packed = protocol.pack_packet(words, length * protocol.PAYLOAD_BITS)
    padding = bytes([protocol.PADDING]) * (spacing - length)
    return b"".join(_encode_word(word, length) + padding for word in packed)


def encode_mode(*, serial_audio: bool = False, monitor: bool = False) -> bytes:
    """Restart the core in a mode. A leading empty packet terminates any incomplete packet."""
    mode = MODE.const({"serial_audio": serial_audio, "monitor": monitor})
    return encode_packet([]) + encode_packet([(Request.MODE, mode.as_bits())])


def encode_samples(samples: ArrayLike, baud: int, sample_rate: float) -> bytes:
    """Encode samples, padded so that at most `sample_rate` of them are transmitted per second."""
    words = [(Request.SAMPLE, sample) for sample in np.asarray(samples).tolist()]
    return encode_packet(words, spacing=math.ceil(baud / protocol.BITS_PER_BYTE / sample_rate))


def encode_serial_audio(samples: ArrayLike, baud: int, sample_rate: float) -> bytes:
    """Restart the core, and stream `samples` to it instead of the microphone's."""
    return encode_mode(serial_audio=True) + encode_samples(samples, baud, sample_rate)


def encode_query(addresses: Iterable[int]) -> bytes:
    """Request descriptor bytes. The padding keeps each query valid until the chip answers it."""
    words = [(Request.QUERY, address) for address in addresses]
    return encode_packet(words, spacing=4 * MAX_WORD_BYTES)


class PacketReader:
    """Decodes packets from a byte stream that may start mid-packet and contain errors.

    An error discards its packet and, if it corrupts the packet boundary, the next one too.
    `rejected_count` counts the discarded packets.
    """

    def __init__(self) -> None:
        self.rejected_count = 0
        self._word = self._bits = 0
        self._words: list[tuple[int, int]] = []

    def push(self, received: bytes) -> list[Packet]:
        """Return the packets that the bytes `received` complete."""
        packets = []
        for word, bits in self._assemble_words(received):
            self._words.append((word, bits))
            if _split_word(word, bits)[0] == Reply.CHECK or len(self._words) > MAX_PACKET_WORDS:
                if packet := _decode_packet(self._words):
                    packets.append(packet)
                else:
                    self.rejected_count += 1
                self._words = []
        return packets

    def _assemble_words(self, received: bytes) -> Iterator[tuple[int, int]]:
        for byte in received:
            payload, mark = divmod(byte, 1 << protocol.MARK_BITS)
            if mark in (Mark.MORE, Mark.LAST):
                self._word |= payload << self._bits
                self._bits += protocol.PAYLOAD_BITS
                if mark == Mark.LAST or self._bits == MAX_WORD_BYTES * protocol.PAYLOAD_BITS:
                    yield self._word, self._bits
                    self._word = self._bits = 0


def _decode_packet(words: Sequence[tuple[int, int]]) -> Packet | None:
    *body, (check, bits) = words
    if bits < protocol.REQUEST_BITS or any(length != bits for _, length in body):
        return None
    crc = protocol.compute_crc([word for word, _ in body], bits)
    if check != Reply.CHECK | crc << protocol.TAG_BITS:
        return None

    values: dict[int, list[int]] = {tag: [] for tag in range(1 << protocol.TAG_BITS)}
    for word, _ in body:
        tag, value = _split_word(word, bits)
        values[tag].append(value)
    if len(values[Reply.STATUS]) != 1:
        return None
    status = STATUS.from_bits(values[Reply.STATUS][0] % (1 << STATUS.size))
    label, event_start, answer = None, False, None
    for value in values[Reply.VERDICT]:
        verdict = VERDICT.from_bits(value % (1 << VERDICT.size))
        label, event_start = verdict.class_number - 1, bool(verdict.event_start)
    for value in values[Reply.ANSWER]:
        fields = ANSWER.from_bits(value % (1 << ANSWER.size))
        answer = fields.address, fields.byte
    return Packet(
        margins=tuple(values[Reply.MARGIN]),
        label=label,
        event_start=event_start,
        samples=tuple(values[Reply.SAMPLE]),
        answer=answer,
        sequence=status.sequence,
        overruns=status.overruns,
        halted=bool(status.halted),
        crc_error=bool(status.crc_error),
        reports=tuple(value % (1 << REPORT_BITS) for value in values[Reply.PHRASE]),
    )


def _split_word(word: int, bits: int) -> Word:
    signed_word = word - (word >> bits - 1 << bits)
    return word % (1 << protocol.TAG_BITS), signed_word >> protocol.TAG_BITS


def _encode_word(word: int, length: int) -> bytes:
    marks = [Mark.MORE] * (length - 1) + [Mark.LAST]
    return bytes(
        (word >> index * protocol.PAYLOAD_BITS << protocol.MARK_BITS | mark) & 0xFF
        for index, mark in enumerate(marks)
    )
