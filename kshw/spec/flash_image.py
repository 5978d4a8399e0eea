"""The layout of the SPI flash of an iCE40UP5K whose weight memory has no initial contents.

The bitstream is at address 0, and the boot image at `BOOT_IMAGE_ADDRESS`. The boot image is the
serial protocol's load packet (see `kshw.spec.protocol.create_load_words`) without the UART's
framing: 3 bytes a word, LSB first in the order in which SPI shifts bits out.
"""

import math
from collections.abc import Iterable
from enum import IntEnum

from kshw.spec.protocol import REQUEST_BITS, Word, pack_packet

BOOT_IMAGE_ADDRESS = 0x20000
"""The first 64 KB erase block after the UP5K's bitstream of 104,090 bytes."""
ERASED_BYTE = b"\xff"

CLOCKS_PER_FLASH_BIT = 2
CLOCKS_PER_FLASH_WORD = REQUEST_BITS * CLOCKS_PER_FLASH_BIT
WAKE_UP_SECONDS = 40e-6
"""The delay after RELEASE_POWER_DOWN. The W25Q needs 3 us, and low-power parts up to 35 us."""


class FlashCommand(IntEnum):
    READ = 0x03
    RELEASE_POWER_DOWN = 0xAB
    POWER_DOWN = 0xB9


def encode_boot_image(load_words: Iterable[Word]) -> bytes:
    """Return the bytes of `load_words` and their CHECK word."""
    return b"".join(
        int(f"{word:0{REQUEST_BITS}b}"[::-1], 2).to_bytes(REQUEST_BITS // 8)
        for word in pack_packet(load_words)
    )


def count_boot_cycles(boot_image: bytes, clock_hz: int) -> int:
    """Return an upper bound on the cycles from power-up until the flash is powered down again."""
    overhead_cycles = math.ceil(2 * WAKE_UP_SECONDS * clock_hz) + 8 * CLOCKS_PER_FLASH_WORD
    return overhead_cycles + 8 * len(boot_image) * CLOCKS_PER_FLASH_BIT


def join_flash_image(bitstream: bytes, boot_image: bytes) -> bytes:
    """Return the flash contents from address 0. Without a `boot_image`, that is `bitstream`."""
    if not boot_image:
        return bitstream
    return bitstream.ljust(BOOT_IMAGE_ADDRESS, ERASED_BYTE) + boot_image
