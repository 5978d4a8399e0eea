"""Compilation of a graph to a program for the processor.

The program reads a frame, runs one section per period, and repeats. If the graph has state, an
initialisation pass comes first: it computes every node once on silence and fills the delay lines
with the results. That takes far fewer words than storing each node's initial value.

With an int8 network, the program polls between frames, and runs the sections that depend on the
network whenever its result is ready.
"""

from dataclasses import replace
from itertools import groupby
from weakref import WeakKeyDictionary

from kshw.compiler.network.configuration import LANE_COUNTS
from kshw.compiler.processor.codegen import CONSTANT_RADIX, CodeGenerator
from kshw.compiler.processor.configuration import infer_processor_config
from kshw.compiler.processor.instructions import (
    NOP,
    Code,
    Control,
    Instruction,
    Opcode,
    Status,
    build_loop,
    count_cycles,
    encode_program,
    scale_cycles,
    skip_if_negative,
)
from kshw.compiler.processor.layers import LayerEmitter
from kshw.compiler.processor.layout import Bank, Layout
from kshw.compiler.processor.loops import generate_stage
from kshw.compiler.processor.network_interface import (
    NetworkInterface,
    build_initial_result,
    build_poll,
    find_network,
)
from kshw.compiler.processor.program import Program, TensorCost
from kshw.compiler.processor.schedule import Stage, schedule_stages
from kshw.compiler.resources.frontend import estimate_frontend_resources
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.nodes import Graph, NodeOperand, Op
from kshw.tensor.passes.partition import Partition
from kshw.tensor.passes.scalarize import LayeredGraph

MAX_SERIAL_CYCLES_PER_SECOND = 6_000_000
"""Half the cycles of the slowest board. A model that needs more gets a multiplier if that helps."""
MIN_MULTIPLIER_SPEEDUP = 1.1


_programs: WeakKeyDictionary[Graph, dict[int, Program]] = WeakKeyDictionary()


def compile_program(graph: Graph, lanes: int = 1) -> Program:
    """Compile `graph` once; the program is cached for as long as the graph exists.

    `lanes` is the number of multiply-accumulate lanes for the graph's int8 layers, if it has any.
    """
    if lanes not in LANE_COUNTS:
        raise InputError(f"lanes must be one of {', '.join(map(str, LANE_COUNTS))}, got {lanes}")
    programs = _programs.setdefault(graph, {})
    if lanes not in programs:
        programs[lanes] = compile_partition(
            graph.partition if isinstance(graph, LayeredGraph) else Partition(graph), lanes
        )
    return programs[lanes]


def compile_partition(partition: Partition, lanes: int = 1) -> Program:
    compiler = _Compiler(partition)
    program, interface = compiler.compile(), compiler.interface
    if not interface:
        return program
    from kshw.compiler.network.compiler import compile_network

    network = compile_network(
        interface.network, lanes, interface.node.period, interface.has_wide_input
    )
    return replace(program, config=replace(program.config, network=network.config), network=network)


class _Compiler:
    def __init__(self, partition: Partition) -> None:
        self.graph = graph = partition.graph
        self.layout = Layout(graph)
        self.generator = CodeGenerator(graph, self.layout)
        self.emitter = LayerEmitter(partition, self.layout, self._run_during_initialization)
        self.stages = schedule_stages(graph)
        layers = [tensor.operation for tensor in partition.tensors if tensor.operation]
        self.interface = find_network(partition)
        self.has_state = (
            bool(self.interface)
            or any(graph.history)
            or any(node.is_running for node in graph.nodes)
            or any(layer.delays[-1] or layer.is_recursive for layer in layers)
        )
        self.tensors = partition.tensors
        self.tensor_code: dict[str, Code] = {}
        # -1 once initialisation has finished, and 0 before.
        self.ready_flag = self.layout.allocate(self.has_state).start
        self.setup: Code = []
        self.counters: dict[int, int] = {}
        # Each section's code with its period, for the mean cycle count.
        self.sections: list[tuple[int, Code]] = []

    def compile(self) -> Program:
        input_code = self._read_frame()
        if self.interface:
            body = input_code + self._generate_network_body(self.interface)
        else:
            sections = self._generate_sections(self.stages, sends_outputs=True)
            body = input_code + self._join_sections(sections)
        # The word before a jump must not modify the accumulator.
        filler = Instruction(Opcode.STORE, self.ready_flag) if self.has_state else NOP
        body += [Instruction(Opcode.LOAD_N, -1), filler, Instruction(Opcode.JUMP, -len(body) - 2)]
        code = self._generate_prologue(skipped_words=len(input_code)) + body

        def count_mean_cycles(has_multiplier: bool) -> float:
            skipped = (
                count_cycles(part, has_multiplier) * (1 - 1 / p) for p, part in self.sections
            )
            return count_cycles(body, has_multiplier) - sum(skipped)

        has_multiplier = self._needs_multiplier(count_mean_cycles(False), count_mean_cycles(True))
        stored = [chain[-1] for stage in self.stages for chain in stage.chains]
        config = infer_processor_config(
            self.graph,
            code,
            self.layout,
            [
                *(self.graph.nodes[index].value_range for index in stored),
                *self.emitter.stored_ranges,
            ],
            self.emitter.accumulator_ranges,
            has_multiplier,
            tuple(self.emitter.table),
        )
        words = encode_program(code, config.operand_bits)
        cycles = count_cycles(body, has_multiplier)
        tensor_costs = tuple(
            TensorCost(name, len(part), count_cycles(part, has_multiplier))
            for name, part in self.tensor_code.items()
        )
        mean_cycles = count_mean_cycles(has_multiplier)
        return Program(words, config, self.layout.size, cycles, mean_cycles, tensor_costs)

    def _needs_multiplier(self, serial_cycles: float, multiplier_cycles: float) -> bool:
        source = self.graph.source
        if (
            not isinstance(source, FrontEnd)
            or serial_cycles < MIN_MULTIPLIER_SPEEDUP * multiplier_cycles
        ):
            return False
        cycles_per_second = (
            estimate_frontend_resources(source).cycles + serial_cycles
        ) / source.hop_seconds
        return cycles_per_second > MAX_SERIAL_CYCLES_PER_SECOND

    def _generate_prologue(self, skipped_words: int) -> Code:
        code = self.setup
        if self.has_state:
            code += [
                Instruction(Opcode.LOAD_N, 0),
                Instruction(Opcode.STORE, self.ready_flag),
            ]
            code += self.generator.load_constant(self.graph.source.value_range.low)
            code += build_loop(len(self.layout.input_range), [Instruction(Opcode.STORE, 0)])
            code += [
                Instruction(Opcode.LOAD_N, -1),
                NOP,
                Instruction(Opcode.JUMP, skipped_words + 1),
            ]
        loads = {
            value: self.generator.load_constant(value) for value in list(self.layout.constants)
        }
        # The radix comes first, since larger constants are computed from it.
        if CONSTANT_RADIX in self.layout.constants:
            loads = {CONSTANT_RADIX: self.generator.load_constant(CONSTANT_RADIX)} | loads
        return [
            instruction
            for value, load in loads.items()
            for instruction in [*load, Instruction(Opcode.STORE, self.layout.constants[value])]
        ] + code

    def _read_frame(self) -> Code:
        input_range = self.layout.input_range
        read_input = Instruction(Opcode.CONTROL, Control.INPUT)
        return (
            build_loop(input_range.start, [read_input])
            + build_loop(len(input_range), [read_input, Instruction(Opcode.STORE, 0)])
            + build_loop(self.graph.source.size - input_range.stop, [read_input])
        )

    def _generate_network_body(self, interface: NetworkInterface) -> Code:
        """Process a frame, and then poll until the next can be processed without a stall."""
        frame_stages, result_stages = interface.split_stages(self.stages)
        period, (operand,) = interface.node.period, interface.node.operands
        sections = self._generate_sections(frame_stages, sends_outputs=False)
        send = interface.build_send(self.emitter.get_addresses(operand.node)[: operand.delay + 1])
        sections[period] = sections.get(period, []) + self._run_after_initialization(send)
        frame_code = self._join_sections(sections)
        # A frame that sends must wait for the unit, which may in turn wait to deliver a result.
        counter = self.counters.get(period)

        sections = self._generate_sections(result_stages, sends_outputs=True)
        self.setup += build_initial_result(self.emitter.get_addresses(interface.index)[0])
        result_code = self._join_sections(sections, base_period=period)
        code = self._run_after_initialization(build_poll(Status.NO_RESULT, len(result_code)))
        code += [*result_code, Instruction(Opcode.LOAD_N, -1)]
        code.append(Instruction(Opcode.STORE, self.ready_flag))
        if counter is not None:
            code += [Instruction(Opcode.ADD, counter), Instruction(Opcode.ADD_N, 2)]
            code += [NOP, Instruction(Opcode.JUMP, 3)]
        for status in (Status.NETWORK_BUSY, Status.NO_FRAME):
            code += build_poll(status, -len(code) - 2)
        return frame_code + code

    def _generate_sections(self, stages: list[Stage], sends_outputs: bool) -> dict[int, Code]:
        """Return the code for each period, in ascending order of period."""
        by_period = {p: list(group) for p, group in groupby(stages, lambda stage: stage.period)}
        sections = {period: self._generate_section(group) for period, group in by_period.items()}
        if sends_outputs:
            output_code = self._run_after_initialization(self._send_outputs())
            sections[self.graph.period] = sections.get(self.graph.period, []) + output_code
        return sections

    def _join_sections(self, sections: dict[int, Code], base_period: int = 1) -> Code:
        """The result is to be run once every `base_period` frames."""
        self.sections += sections.items()
        return [
            word
            for period, code in sections.items()
            for word in self._run_periodically(period // base_period, code)
        ]

    def _generate_section(self, stages: list[Stage]) -> Code:
        shifts: Code = []
        code: Code = []
        for stage in stages:
            stage_shifts, stage_code = self._generate_stage(stage)
            shifts += stage_shifts
            code += stage_code
        return self._run_after_initialization(shifts) + code

    def _generate_stage(self, stage: Stage) -> tuple[Code, Code]:
        """Return the code that shifts the stage's delay lines, and the code that computes it."""
        first = stage.chains[0][0]
        node = self.graph.nodes[first]
        if node.op is Op.TENSOR:
            segments = self.emitter.emit_tensor(first)
        else:
            segments = [generate_stage(stage, self.generator)]
        shifts: Code = []
        code: Code = []
        for bank, segment in segments:
            is_network = self.interface and first == self.interface.index
            code += self._run_after_initialization(segment) if is_network else segment
            if bank.history:
                shifts += _shift_delay_line(bank)
                code += self._run_during_initialization(_fill_delay_line(bank))
        if node.op is Op.TENSOR:
            self.tensor_code[self.tensors[node.constant].name] = shifts + code
        for *_, index in stage.chains:
            if self.graph.nodes[index].is_running:
                self.setup += self.generator.load_constant(self.graph.nodes[index].initial_value)
                self.setup.append(
                    Instruction(Opcode.STORE, self.layout.get_address(NodeOperand(index)))
                )
        return shifts, code

    def _send_outputs(self) -> Code:
        code: Code = []
        for position, output in enumerate(self.graph.outputs, 1):
            last = Control.LAST if position == len(self.graph.outputs) else 0
            code.append(Instruction(Opcode.LOAD, self.layout.get_address(NodeOperand(output))))
            code.append(Instruction(Opcode.CONTROL, Control.OUTPUT | last))
        return code

    def _run_periodically(self, period: int, code: Code) -> Code:
        """Run `code` when a frame counter reaches 0. Initialisation counts as the first frame."""
        if period == 1:
            return code
        counter = self.counters[period] = self.layout.allocate(1).start
        store = Instruction(Opcode.STORE, counter)
        self.setup += [
            *self.generator.load_constant(-1 if self.has_state else -period),
            store,
        ]
        count = [Instruction(Opcode.LOAD, counter), Instruction(Opcode.ADD_N, 1), store]
        return count + skip_if_negative([*self.generator.load_constant(-period), store, *code])

    def _run_during_initialization(self, code: Code) -> Code:
        return [
            Instruction(Opcode.LOAD, self.ready_flag),
            *skip_if_negative(scale_cycles(code, 0)),
        ]

    def _run_after_initialization(self, code: Code) -> Code:
        if not (self.has_state and code):
            return code
        test = [Instruction(Opcode.LOAD_N, -1), Instruction(Opcode.SUBTRACT, self.ready_flag)]
        return test + skip_if_negative(code)


def _build_copy(source: int, target: int, words: int) -> Code:
    return build_loop(words, [Instruction(Opcode.LOAD, source), Instruction(Opcode.STORE, target)])


def _shift_delay_line(bank: Bank) -> Code:
    return _build_copy(bank.base, bank.base + bank.lane_count, bank.lane_count * bank.history)


def _fill_delay_line(bank: Bank) -> Code:
    """Copy the newest values to the oldest, from where a descending loop propagates them."""
    base, lane_count, history = bank
    to_oldest = _build_copy(base, base + lane_count * history, lane_count)
    return to_oldest + _build_copy(
        base + 2 * lane_count, base + lane_count, lane_count * (history - 1)
    )
