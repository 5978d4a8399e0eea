"""The instruction set of the network unit, which executes the weight memory one row per cycle.

A row is one 16-bit word, or two with four lanes. Commands and their parameters are in the first
word. The unit has a read pointer and a write pointer into the activation memory, which only move
by signed offsets, and two loop counters.

    1ccc cccd dddd dddd   RUN: move the read pointer by d, then multiply-accumulate c + 1 bytes by
                          the weights that follow, one int8 per lane and byte
    01dd dddd dddd dddd   MOVE_READ
    001d dddd dddd dddd   MOVE_WRITE
    0001 0000 0000 0000   REQUANTIZE: one record per lane follows
    0000 100s cccc cccc   LOOP: set counter s to c
    0000 010s 0000 0000   NEXT: if counter s > 0, decrement it and jump to the address in the next
                          row. The row after the address is a delay slot
    0000 001s 0000 0000   TRANSFER: receive a byte at the write pointer or, with s, send the byte at
                          the read pointer, which must be stable for one idle cycle before
"""

from enum import IntEnum

WORD_BITS = 16
RUN_OFFSET_BITS = 9
RUN_COUNT_BITS = 6
READ_OFFSET_BITS = 14
WRITE_OFFSET_BITS = 13
LOOP_COUNT_BITS = 8
LOOP_LEVELS = 2

MAX_RUN_LENGTH = 1 << RUN_COUNT_BITS
MAX_ITERATIONS = 1 << LOOP_COUNT_BITS

FRACTION_BITS = 46
"""The fraction bits of the requantiser's multiplier, which has three signed 16-bit digits."""
CONSTANT_FACTOR_BITS = 13
"""A record's two rounding words are multiplied by `-2**13`."""
ACCUMULATOR_OFFSET = 1 << WORD_BITS - 1
"""Added to each bias. With its MSB inverted, an accumulator's low half is then a signed digit."""
ACCUMULATOR_LIMIT = 1 << 29
"""The bound on an accumulator's magnitude, below which no partial sum of the requantiser wraps."""


class Command(IntEnum):
    """The index of the highest set bit of a command word. The word 0 does nothing."""

    RUN = 15
    MOVE_READ = 14
    MOVE_WRITE = 13
    REQUANTIZE = 12
    LOOP = 11
    NEXT = 10
    TRANSFER = 9


SELECT_BIT = 8


def encode_command(command: Command, operand: int = 0, select: int = 0) -> int:
    return 1 << command | select << SELECT_BIT | operand
