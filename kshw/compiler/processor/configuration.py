"""Inference of the smallest processor configuration that runs a program."""

from collections.abc import Iterable
from itertools import pairwise

from kshw.compiler.processor.banks import select_memory_depth
from kshw.compiler.processor.instructions import (
    IMMEDIATE_BITS,
    INDEX_BITS,
    OPCODE_BITS,
    Code,
    Control,
    Opcode,
)
from kshw.compiler.processor.layout import Layout
from kshw.compiler.processor.program import ProcessorConfig
from kshw.graph.nodes import Graph, Node, Op
from kshw.graph.value_range import ValueRange


def infer_processor_config(
    graph: Graph,
    code: Code,
    layout: Layout,
    stored_ranges: Iterable[ValueRange],
    accumulator_ranges: Iterable[ValueRange],
    has_multiplier: bool,
    table: tuple[int, ...],
) -> ProcessorConfig:
    """`stored_ranges` covers every computed word, and `accumulator_ranges` the layers' sums."""
    constants = [ValueRange(value, value) for value in layout.constants]
    frame_counter = ValueRange(-graph.period, 0)
    word_range = ValueRange.from_ranges(
        [*stored_ranges, *constants, graph.source.value_range, frame_counter]
    )
    node_ranges = (_infer_accumulator_range(graph, node) for node in graph.nodes)
    controls = [word.operand for word in code if word.opcode is Opcode.CONTROL]
    return ProcessorConfig(
        input_bits=graph.source.value_range.bits,
        output_bits=graph.output_range.bits,
        word_bits=word_range.bits,
        accumulator_bits=ValueRange.from_ranges(
            [word_range, *accumulator_ranges, *node_ranges]
        ).bits,
        program_words=select_memory_depth(len(code), OPCODE_BITS + IMMEDIATE_BITS),
        state_words=select_memory_depth(layout.size, word_range.bits),
        has_dot=any(word.opcode is Opcode.DOT for word in code),
        has_multiplier=has_multiplier,
        has_shift=any(operand & Control.SHIFT for operand in controls),
        has_select=any(operand & Control.TEST for operand in controls),
        has_stride=_has_strided_loop(code),
        curves=graph.curves,
        table=table,
    )


def _infer_accumulator_range(graph: Graph, node: Node) -> ValueRange:
    """Partial sums may wrap harmlessly, but nothing that is compared or shifted may."""
    if node.op in (Op.INPUT, Op.SUM, Op.TENSOR, Op.ELEMENT):
        return node.value_range
    low, high = ValueRange.from_ranges(
        graph.nodes[operand.node].value_range for operand in node.operands
    )
    if node.op is Op.DIVIDE:
        if node.constant.bit_count() == 1:
            return ValueRange(low, high)
        return ValueRange(2 * min(low, 0), 2 * max(high, 0) + (1 << IMMEDIATE_BITS))
    error = abs(node.constant) + 4 if node.op is Op.LOG_SUM else 0
    difference = high - low + error
    return ValueRange.from_ranges(
        [
            ValueRange(-difference, difference),
            ValueRange(low - error, high + error),
            ValueRange(-high, -low),
        ]
    )


def _has_strided_loop(code: Code) -> bool:
    return any(
        previous.opcode is Opcode.INDEX
        and previous.operand >> INDEX_BITS
        and first.opcode not in (Opcode.DOT, Opcode.LOG_SUM)
        for previous, first in pairwise(code)
    )
