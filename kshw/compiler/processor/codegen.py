"""Code generation for the scalar nodes of the graph."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from kshw.compiler.processor.instructions import (
    IMMEDIATE_BITS,
    MAX_LOOP_COUNT,
    MODE_BITS,
    NOP,
    WEIGHT_WORD_BITS,
    Code,
    Control,
    Instruction,
    Opcode,
    build_dot_product,
    build_loop,
    build_right_shift,
)
from kshw.compiler.processor.layout import Layout
from kshw.compiler.processor.program import is_immediate
from kshw.compiler.processor.schedule import NodeChain
from kshw.errors import InputError
from kshw.graph.max_star_table import MaxStarTable
from kshw.graph.nodes import Graph, Node, NodeOperand, Op
from kshw.graph.reciprocal import compute_reciprocal
from kshw.graph.value_range import ValueRange

MAX_UNROLLED_OPERANDS = 64
MAX_REPEATED_WEIGHT = 4
CONSTANT_RADIX = 1 << IMMEDIATE_BITS - 2
"""A constant too large for an immediate is a multiple of this radix plus a remainder."""


class CodeGenerator:
    """Generates node chains in two forms. The unrolled form can be the body of a loop."""

    def __init__(self, graph: Graph, layout: Layout) -> None:
        self.graph = graph
        self.layout = layout
        self.curves = graph.curves
        if len(self.curves) > 1 << MODE_BITS:
            raise InputError(
                f"the folded back end holds {1 << MODE_BITS} log-sum-exp tables, "
                f"but the model needs {len(self.curves)}"
            )

    def generate_compact(self, chain: NodeChain) -> Code:
        """Return the shortest code that leaves the chain's value in the accumulator."""
        return self._generate_chain(chain, unroll=False)

    def load_constant(self, value: int) -> Code:
        return self._generate_sum(
            Node(Op.SUM, (), ValueRange(value, value), value, constant=value), None, False
        )

    def generate_unrolled(self, chain: NodeChain) -> Code | None:
        nodes = [self.graph.nodes[index] for index in chain]
        # A running node reads itself, and has no address until its stage is allocated.
        if any(len(node.operands) > MAX_UNROLLED_OPERANDS or node.is_running for node in nodes):
            return None
        code = self._generate_chain(chain, unroll=True)
        return None if any(instruction.opcode is Opcode.INDEX for instruction in code) else code

    def get_first_address(self, chain: NodeChain) -> int:
        """Return the lowest address that the first node of `chain` reads."""
        node = self.graph.nodes[chain[0]]
        if node.op is Op.INPUT:
            return self.layout.input_addresses[node.constant]
        variable_operands = [
            operand for operand in node.operands if not self.graph.nodes[operand.node].is_constant
        ]
        return min(map(self.layout.get_address, variable_operands), default=0)

    def _generate_chain(self, chain: NodeChain, unroll: bool) -> Code:
        code = self._generate_node(chain[0], None, unroll)
        for previous, index in pairwise(chain):
            code += self._generate_node(index, NodeOperand(previous), unroll)
        return code

    def _generate_node(self, index: int, in_accumulator: NodeOperand | None, unroll: bool) -> Code:
        """`in_accumulator` is the operand that the accumulator already holds."""
        node = self.graph.nodes[index]
        match node.op:
            case Op.INPUT:
                return [Instruction(Opcode.LOAD, self.layout.input_addresses[node.constant])]
            case Op.SUM:
                return self._generate_sum(node, in_accumulator, unroll)
            case Op.DIVIDE:
                return self._generate_division(node, in_accumulator)
            case Op.MIN | Op.MAX:
                return self._generate_min_max(node, in_accumulator, unroll)
            case Op.LOG_SUM:
                return self._generate_log_sum(node)
        condition, *values = (self.layout.get_address(operand) for operand in node.operands)
        if node.op is Op.SELECT:
            selection = [
                Instruction(Opcode.LOAD, values[1]),
                Instruction(Opcode.LOAD_IF, values[0]),
            ]
        else:
            own_address = self.layout.get_address(NodeOperand(index))
            reduction = node.op.name.removeprefix("RUNNING_")
            selection = [
                Instruction(Opcode.LOAD, values[0]),
                Instruction(Opcode.LOAD_IF, own_address),
                Instruction(Opcode[reduction], values[0]),
            ]
        return [
            Instruction(Opcode.LOAD_N, 0),
            Instruction(Opcode.SUBTRACT, condition),
            Instruction(Opcode.CONTROL, Control.TEST),
            *selection,
        ]

    def _generate_sum(self, node: Node, in_accumulator: NodeOperand | None, unroll: bool) -> Code:
        weights: Counter[int] = Counter()
        for operand, weight in zip(node.operands, node.weights, strict=True):
            if operand != in_accumulator:
                weights[self.layout.get_address(operand)] += weight
        code = self._accumulate_terms(weights, node.constant, unroll)
        if in_accumulator is not None:
            return code
        # Turning one addition into an initial load avoids clearing the accumulator.
        loads = {Opcode.ADD: Opcode.LOAD, Opcode.ADD_N: Opcode.LOAD_N}
        for position, (instruction, following) in enumerate(pairwise([*code, NOP])):
            if instruction.opcode in loads and following.opcode is not Opcode.NEXT:
                return [code.pop(position)._replace(opcode=loads[instruction.opcode]), *code]
        return [Instruction(Opcode.LOAD_N, 0), *code]

    def _accumulate_terms(self, weights: dict[int, int], constant: int, unroll: bool) -> Code:
        """Add weighted words of state, and a constant of any size."""
        if not is_immediate(constant):
            multiple, constant = divmod(constant, CONSTANT_RADIX)
            weights = {**weights, self.layout.allocate_constant(CONSTANT_RADIX): multiple}
        runs = _split_terms(sorted(weights.items()), self.layout)
        return _add_immediate(constant) + [
            word for run in runs for word in _generate_weighted_sum(run, unroll)
        ]

    def _generate_division(self, node: Node, in_accumulator: NodeOperand | None) -> Code:
        (operand,) = node.operands
        if node.constant.bit_count() == 1:
            load = (
                []
                if in_accumulator
                else [Instruction(Opcode.LOAD, self.layout.get_address(operand))]
            )
            return load + build_right_shift(node.constant.bit_length() - 1)
        # Horner's rule from the low bit: truncating intermediate results gives the same floor.
        multiplier, addend, shift = compute_reciprocal(
            node.constant, self.graph.nodes[operand.node].value_range
        )
        digit_bits = IMMEDIATE_BITS - 1
        bit_indices = [p for p in range(shift) if multiplier >> p & 1 or p % digit_bits == 0]
        code = [Instruction(Opcode.LOAD_N, 0)]
        for bit_index, next_index in pairwise([*bit_indices, shift]):
            if bit_index % digit_bits == 0:
                code += _add_immediate((addend % (1 << shift) >> bit_index) % (1 << digit_bits))
            if multiplier >> bit_index & 1:
                code.append(Instruction(Opcode.ADD, self.layout.get_address(operand)))
            code += build_right_shift(next_index - bit_index)
        code += self._accumulate_terms({}, addend >> shift, unroll=False)
        add_operand = Instruction(Opcode.ADD, self.layout.get_address(operand))
        return code + [add_operand] * (multiplier >> shift)

    def _generate_min_max(
        self, node: Node, in_accumulator: NodeOperand | None, unroll: bool
    ) -> Code:
        opcode = Opcode[node.op.name]
        operands = [operand for operand in node.operands if operand != in_accumulator]
        bounds = [operand for operand in operands if self._is_immediate(operand)][:1]
        code: Code = []
        if bounds and (in_accumulator is None or opcode is Opcode.MAX):
            operands.remove(bounds[0])
            bound = self.graph.nodes[bounds[0].node].constant
            code.append(
                Instruction(Opcode.LOAD_N if in_accumulator is None else Opcode.MAX_N, bound)
            )
        addresses = sorted(map(self.layout.get_address, operands), reverse=True)
        if in_accumulator is None and not code:
            code.append(Instruction(Opcode.LOAD, addresses.pop(0)))
        for base, count in _find_descending_runs(addresses):
            code += build_range_reduction(opcode, base, count, unroll)
        return code

    def _generate_log_sum(self, node: Node) -> Code:
        assert node.curve
        first, *others = map(self.layout.get_address, node.operands)
        cycles = 3 + MaxStarTable(node.curve, 1).latency
        code = [Instruction(Opcode.LOAD, first)]
        for base, count in _find_descending_runs(others):
            step = Instruction(Opcode.LOG_SUM, base, cycles)
            code += build_loop(count, [step], mode=self.curves.index(node.curve))
        return code + self._accumulate_terms({}, node.constant, unroll=False)

    def _is_immediate(self, operand: NodeOperand) -> bool:
        node = self.graph.nodes[operand.node]
        return node.is_constant and is_immediate(node.constant)


def _add_immediate(constant: int) -> Code:
    return [Instruction(Opcode.ADD_N, constant)] if constant else []


def build_range_reduction(opcode: Opcode, base: int, count: int, unroll: bool = False) -> Code:
    """Apply `opcode` to consecutive words."""
    looped = build_loop(count, [Instruction(opcode, base)])
    if unroll or count <= len(looped):
        return [Instruction(opcode, base + offset) for offset in range(count)]
    return looped


def _find_descending_runs(addresses: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield the lowest address and the length of each run of descending consecutive addresses."""
    for _, run in groupby(enumerate(addresses), key=sum):
        members = [address for _, address in run]
        yield members[-1], len(members)


Terms = list[tuple[int, int]]
"""Addresses in ascending order, each with its weight."""


def _split_terms(terms: Terms, layout: Layout) -> Iterator[Terms]:
    """Split at bank boundaries, and where zero weights would cost more than a new DOT."""
    run: Terms = []
    bits = 1
    for address, weight in terms:
        if run and (
            (address - run[-1][0] - 1) * bits > 3 * WEIGHT_WORD_BITS
            or address - run[0][0] >= MAX_LOOP_COUNT
            or layout.get_bank_index(address) != layout.get_bank_index(run[0][0])
        ):
            yield run
            run, bits = [], 1
        run.append((address, weight))
        bits = max(bits, abs(weight).bit_length() + 1)
    if run:
        yield run


def _generate_weighted_sum(run: Terms, unroll: bool) -> Code:
    """Return the shorter of repeated additions and a dot product."""
    base, length = run[0][0], run[-1][0] - run[0][0] + 1
    weights = dict(run)
    weight_range = ValueRange(min(weights.values()), max(weights.values()))
    if weight_range in ((1, 1), (-1, -1)) and length == len(run):
        return build_range_reduction(
            Opcode.ADD if weight_range.low > 0 else Opcode.SUBTRACT, base, length, unroll
        )
    if weight_range.bits > 1 << MODE_BITS:
        raise InputError(
            f"the folded back end takes weights of up to {1 << MODE_BITS} bits, "
            f"got {weight_range.bits}"
        )
    dense = build_dot_product(
        base, [weights.get(base + i, 0) for i in range(length)], weight_range.bits
    )
    if max(map(abs, weight_range)) > MAX_REPEATED_WEIGHT:
        return dense
    # A saving of a word or two does not justify the cycles of a dot product.
    if not unroll and len(dense) + 2 < sum(map(abs, weights.values())):
        return dense
    return [
        Instruction(Opcode.ADD if weight > 0 else Opcode.SUBTRACT, address)
        for address, weight in run
        for _ in range(abs(weight))
    ]
