"""The processor's instruction set.

A word is a 4-bit opcode above an operand. `x` is the word of state at `operand + index`, and `n`
is the operand as a signed number. `index` is 0 outside loops. The STRIDED_OPCODES read at
`operand + index * (mode + 1)` instead. An instruction takes two cycles, except DOT, LOG_SUM and
SHIFT, which take more.
"""

from collections.abc import Sequence
from enum import IntEnum, IntFlag
from itertools import pairwise
from typing import NamedTuple

OPCODE_BITS = 4
IMMEDIATE_BITS = 12
INDEX_BITS = 8
MODE_BITS = 4
WEIGHT_WORD_BITS = 16

MAX_LOOP_COUNT = 1 << INDEX_BITS
MAX_SHIFT = 1 << MODE_BITS
MAX_TABLE_WORDS = 1 << IMMEDIATE_BITS


class Opcode(IntEnum):
    INDEX = 0  # index, mode = the operand's low and high bits
    NEXT = 1  # if index > 0: index -= 1, and jump to the operand
    JUMP = 2  # if acc < 0: jump; the instruction before it must not modify acc
    CONTROL = 3  # see Control
    LOAD = 4  # acc = x
    ADD = 5  # acc += x
    MAX = 6  # acc = max(acc, x)
    STORE = 7  # x = acc
    LOAD_IF = 8  # if flag: acc = x
    SUBTRACT = 9  # acc -= x
    MIN = 10  # acc = min(acc, x)
    LOG_SUM = 11  # one max* step with the curve number `mode`
    LOAD_N = 12  # acc = n
    ADD_N = 13  # acc += n
    MAX_N = 14  # acc = max(acc, n)
    DOT = 15  # acc += weight * x as index runs down to 0; weights of `mode + 1` bits follow


STRIDED_OPCODES = (Opcode.LOAD, Opcode.ADD, Opcode.MAX, Opcode.LOAD_IF, Opcode.SUBTRACT, Opcode.MIN)


class Control(IntFlag):
    """CONTROL's operand, above a count in the low bits. With no flag it does nothing."""

    SHIFT = 1 << 4  # acc >>= count + 1
    TEST = 1 << 5  # flag = acc < 0
    INPUT = 1 << 6  # acc = the frame's next element
    OUTPUT = 1 << 7  # send acc
    LAST = 1 << 8  # and mark it as the step's last
    LOOKUP = 1 << 9  # acc = table[acc]; the instruction before it must leave acc alone
    NETWORK = 1 << 10  # INPUT and OUTPUT use the network unit instead
    POLL = 1 << 11  # the JUMP that follows tests the Status in the low bits instead of acc


class Status(IntFlag):
    NO_FRAME = 1 << 0
    NO_RESULT = 1 << 1
    NETWORK_BUSY = 1 << 2


class Instruction(NamedTuple):
    """One word. A jump's operand is relative to its own address until the program is encoded."""

    opcode: Opcode | None
    """None for a word of weights."""
    operand: int = 0
    cycles: int = 2
    """Total cycles in one execution of the enclosing code, over all loop iterations."""

    @property
    def is_indexed(self) -> bool:
        return self.opcode is not None and Opcode.LOAD <= self.opcode <= Opcode.LOG_SUM


Code = list[Instruction]

NOP = Instruction(Opcode.CONTROL)


def build_index_instruction(count: int, mode: int = 0) -> Instruction:
    return Instruction(Opcode.INDEX, mode << INDEX_BITS | count - 1)


def build_loop(count: int, body: Code, mode: int = 0) -> Code:
    """Run `body` with each index from `count - 1` down to 0."""
    code: Code = []
    for low in reversed(range(0, count, MAX_LOOP_COUNT)):
        iteration_count = min(count - low, MAX_LOOP_COUNT)
        offsets = (low * (mode + 1 if i.opcode in STRIDED_OPCODES else i.is_indexed) for i in body)
        relocated = [
            i._replace(operand=i.operand + offset) for i, offset in zip(body, offsets, strict=True)
        ]
        if iteration_count == 1:
            needs_mode = any(i.opcode is Opcode.LOG_SUM for i in body)
            code += [build_index_instruction(1, mode)] * needs_mode + relocated
        else:
            relocated.append(Instruction(Opcode.NEXT, -len(body)))
            code += [
                build_index_instruction(iteration_count, mode),
                *scale_cycles(relocated, iteration_count),
            ]
    return code


def scale_cycles(code: Code, factor: int) -> Code:
    return [instruction._replace(cycles=instruction.cycles * factor) for instruction in code]


def skip_if_negative(body: Code) -> Code:
    """Skip `body` if acc is negative."""
    return [NOP, Instruction(Opcode.JUMP, len(body) + 1), *body]


def build_right_shift(bits: int) -> Code:
    counts = (min(remaining, MAX_SHIFT) for remaining in range(bits, 0, -MAX_SHIFT))
    return [Instruction(Opcode.CONTROL, Control.SHIFT | count - 1, count + 1) for count in counts]


def build_dot_product(address: int, weights: Sequence[int], bits: int) -> Code:
    """Add the dot product of `weights` and the words that start at `address` to acc."""
    digits = "".join(format(weight % (1 << bits), f"0{bits}b") for weight in weights)
    # The last weight is used first, low bit first.
    ends = range(len(digits), 0, -WEIGHT_WORD_BITS)
    words = [int(digits[max(end - WEIGHT_WORD_BITS, 0) : end], 2) for end in ends]
    return [
        build_index_instruction(len(weights), bits - 1),
        Instruction(Opcode.DOT, address, len(weights) * (bits + 1) + 2),
        *(Instruction(None, word, 0) for word in words),
    ]


def count_cycles(code: Code, has_multiplier: bool) -> int:
    """Count the cycles of `code`. A weight takes `bits + 1` cycles, or two with a multiplier."""
    total = sum(instruction.cycles for instruction in code)
    for previous, instruction in pairwise(code):
        if has_multiplier and instruction.opcode is Opcode.DOT:
            mode, index = divmod(previous.operand, MAX_LOOP_COUNT)
            total -= mode * (index + 1)
    return total


def encode_program(code: Code, operand_bits: int) -> tuple[int, ...]:
    def encode_word(position: int, instruction: Instruction) -> int:
        opcode, operand, _ = instruction
        if opcode is None:
            return operand
        if opcode in (Opcode.NEXT, Opcode.JUMP):
            operand += position
        return opcode << operand_bits | operand % (1 << operand_bits)

    return tuple(encode_word(*item) for item in enumerate(code))
