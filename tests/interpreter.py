"""An instruction-level simulator of the processor, much faster to start than RTL."""

import numpy as np

from kshw.compiler.processor.instructions import STRIDED_OPCODES, Control, Opcode


def wrap_signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def run_program(program, elements):
    """Yield the outputs. The state starts as random values, and every value wraps at its width."""
    config, words, elements = program.config, program.words, iter(elements)
    bits, guard_bits = config.accumulator_bits, config.guard_bits
    state = np.random.default_rng(0).integers(-99, 99, config.state_words).tolist()
    pc = index = mode = acc = fraction = flag = 0
    while True:
        opcode, operand = divmod(words[pc], 1 << config.operand_bits)
        pc += 1
        address = (operand + index * (mode + 1 if opcode in STRIDED_OPCODES else 1)) % len(state)
        x = wrap_signed(operand, 12) if opcode >= Opcode.LOAD_N else state[address]
        is_less = wrap_signed(acc - x, bits) < 0
        match Opcode(opcode).name.removesuffix("_N"):
            case "INDEX":
                mode, index = divmod(operand, 256)
            case "NEXT" if index:
                pc, index = operand, index - 1
            case "JUMP" if acc < 0:
                pc = operand
            case "CONTROL" if operand & Control.SHIFT:
                acc >>= operand % 16 + 1
            case "CONTROL" if operand & Control.TEST:
                flag = acc < 0
            case "CONTROL" if operand & Control.OUTPUT:
                yield wrap_signed(acc, config.output_bits)
            case "CONTROL" if operand & Control.INPUT:
                if (acc := next(elements, None)) is None:
                    return
            case "CONTROL" if operand & Control.LOOKUP:
                acc = config.table[acc % 4096]
            case "LOAD":
                acc, fraction = x, 0
            case "LOAD_IF" if flag:
                acc = x
            case "ADD":
                acc += x
            case "SUBTRACT":
                acc -= x
            case "MAX" if is_less:
                acc = x
            case "MIN" if not is_less:
                acc = x
            case "STORE":
                state[address] = wrap_signed(acc, config.word_bits)
            case "LOG_SUM":
                curve, difference = config.curves[mode], wrap_signed(acc - x, bits)
                total = (
                    x << guard_bits if is_less == curve.is_max else (acc << guard_bits) + fraction
                )
                correction = curve(max(difference, ~difference)) << guard_bits - curve.guard_bits
                acc, fraction = divmod(total + correction * (2 * curve.is_max - 1), 1 << guard_bits)
            case "DOT":
                count = -(-(index + 1) * (mode + 1) // 16)
                packed = sum(word << 16 * i for i, word in enumerate(words[pc : pc + count]))
                for i in range(index + 1):
                    acc += (
                        wrap_signed(packed >> i * (mode + 1), mode + 1) * state[operand + index - i]
                    )
                pc, index = pc + count, 0
        acc = wrap_signed(acc, bits)
