"""The serial protocol's framing and tags, shared by the hardware and the host.

A byte holds a 2-bit mark and 6 bits of a word. A word is a tag and a value. A packet is any number
of words and a CHECK word. Everything is sent LSB first. See docs/reference/serial-protocol.md.
"""

import binascii
from collections.abc import Iterable, Sequence
from enum import IntEnum

BITS_PER_BYTE = 10
"""Including the start and stop bits."""

MARK_BITS = 2
PAYLOAD_BITS = 6
TAG_BITS = 3
WORD_BYTES = 4
"""The minimum word length. If a chip's margins need more bytes, all of its words are longer."""

REQUEST_BITS = WORD_BYTES * PAYLOAD_BITS

PADDING = 0xFF

Word = tuple[int, int]
"""A tag and a value."""


class Mark(IntEnum):
    """Word framing. A byte with either of the other two values is padding."""

    LAST = 0b01
    MORE = 0b10


class Request(IntEnum):
    """The tag of a word from the host."""

    LENGTH = 0
    SAMPLE = 1
    MODE = 2
    QUERY = 3
    LOAD = 4
    PROGRAM = 5
    HOLD = 6
    CHECK = 7


class Reply(IntEnum):
    """The tag of a word from the chip."""

    SAMPLE = 1
    MARGIN = 2
    VERDICT = 3
    ANSWER = 4
    STATUS = 5
    PHRASE = 6
    CHECK = 7


def count_word_bytes(value_bits: int) -> int:
    return max(WORD_BYTES, -(-(TAG_BITS + value_bits) // PAYLOAD_BITS))


def create_load_words(
    image: Sequence[int], hold_steps: int, weight_count: int | None = None
) -> list[Word]:
    """Return a load packet without its CHECK.

    `image` ends with `weight_count` weight words. That is None for a chip without a weight memory.
    """
    words: list[Word] = [(Request.LOAD, 0), (Request.HOLD, hold_steps)]
    words += ((Request.PROGRAM, word) for word in image)
    return words if weight_count is None else [*words, (Request.LENGTH, weight_count)]


def pack_packet(words: Iterable[Word], bits: int = REQUEST_BITS) -> list[int]:
    """Return `words` and their CHECK word as unsigned integers of `bits` bits."""
    packed = [(tag | value << TAG_BITS) % (1 << bits) for tag, value in words]
    return [*packed, Request.CHECK | compute_crc(packed, bits) << TAG_BITS]


def compute_crc(words: Iterable[int], bits: int) -> int:
    """Return `CRC_ALGORITHM` of the words, each followed by a zero bit, and of the CHECK tag."""
    bit_string = "".join(f"{word:0{bits + 1}b}"[::-1] for word in words)
    bit_string += f"{Request.CHECK:0{TAG_BITS}b}"[::-1]
    # crc_hqx is the same CRC, MSB first. Leading zero bits do not change it.
    crc = binascii.crc_hqx(int(bit_string, 2).to_bytes(len(bit_string) // 8 + 1), 0)
    return int(f"{crc:016b}"[::-1], 2)
