"""The time-multiplexed processor: one accumulator datapath with its program in block RAM."""

from typing import NamedTuple

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.processor.instructions import (
    IMMEDIATE_BITS,
    INDEX_BITS,
    MODE_BITS,
    OPCODE_BITS,
    STRIDED_OPCODES,
    WEIGHT_WORD_BITS,
    Control,
    Opcode,
)
from kshw.compiler.processor.program import ProcessorConfig, Program
from kshw.hdl.counters import increment_count, step_or_load
from kshw.hdl.memories import create_block_ram
from kshw.hdl.processor.accumulator import Accumulator
from kshw.hdl.processor.banked_memory import BankedMemory, make_write_signature
from kshw.hdl.processor.corrections import build_correction_lookup
from kshw.hdl.processor.dot import WeightMultiplier
from kshw.hdl.processor.network.unit import NetworkUnit
from kshw.hdl.processor.state_memory import StateMemory
from kshw.hdl.streams import make_framed_signature
from kshw.spec.family import PORTABLE, Family


class _Transfers(NamedTuple):
    """The stream that the current instruction selects, as the sequencer sees it."""

    input_ready: Value
    input_valid: Value
    input_data: Value
    output_stalled: Value
    jump_condition: Value


class ProcessorBackend(wiring.Component):
    """Runs `program`, whose instructions `kshw.compiler.processor.instructions` describes.

    It takes one element of a frame per transfer, and sends one margin per class and step, all in
    the source's LSB. A frame takes at most `program.cycles` cycles, excluding stalls. It uses a DSP
    only if `config.has_multiplier`. `config` may be larger than the program needs; `load` then
    writes another program, while the component is held in reset.

    An instruction spends one cycle addressing the state and fetching the next word, and one or
    more passing its operand to the accumulator, which executes during the next address cycle.
    Jumps and the index take effect as their word is issued, so they cost no further cycle. An INPUT
    stalls in its first cycle, and then becomes a LOAD_N of the received element. A LOOKUP
    becomes a LOAD_N of the table's word in the same way.

    With `config.network`, it contains a `NetworkUnit`, whose weight memory `load_weights` writes. A
    step's margins then follow its last frame by an inference, during which it takes further frames.
    """

    def __init__(
        self, program: Program, family: Family = PORTABLE, config: ProcessorConfig | None = None
    ) -> None:
        self.program = program
        self.config = config = config or program.config
        self.family, self.uses_spram = family, config.uses_spram(family)
        self._network = config.network and NetworkUnit(program.weights, config.network, family)
        ports = {
            "i": In(make_framed_signature(signed(config.input_bits))),
            "o": Out(make_framed_signature(signed(config.output_bits))),
            "load": In(make_write_signature(config.program_words, config.instruction_bits)),
        }
        if self._network:
            ports["load_weights"] = self._network.signature.members["load"]
        super().__init__(ports)
        self._opcode = Signal(Opcode, name="opcode")
        operand_bits = max(config.operand_bits, config.input_bits)
        self._operand = Signal(operand_bits, reset_less=True, name="operand")
        self._fetching = Signal(name="fetching")
        self._index = Signal(INDEX_BITS, name="index")
        self._mode = Signal(MODE_BITS, reset_less=True, name="mode")
        self._executing = Signal(name="executing")
        self._starting = Signal(reset_less=True, name="starting")
        self._count = Signal(MODE_BITS, reset_less=True, name="count")
        self._done = Signal(name="done")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.accumulator = accumulator = Accumulator(
            config.accumulator_bits, config.guard_bits
        )
        m.submodules.state = state = StateMemory(
            config.state_words, config.word_bits, self.uses_spram
        )
        m.d.comb += [
            state.data.eq(accumulator.value),
            state.write.eq(self._executing & self._matches_opcode(Opcode.STORE)),
            self.o.payload.data.eq(accumulator.value),
            self.o.payload.last.eq(self._get_control_bit(Control.LAST)),
        ]
        m.submodules.program = program = BankedMemory(
            config.program_words, len(self.load.data), self.program.words
        )
        wiring.connect(m, wiring.flipped(self.load), program.write)
        m.d.comb += state.address.eq(self._build_address(m, program.data[-OPCODE_BITS:]))
        transfers = self._build_transfers(m, accumulator.value)
        self._build_sequencer(m, program, transfers)
        self._build_datapath_control(m, accumulator, state.read, transfers.output_stalled)
        if config.table:
            self._build_lookup(m, accumulator.value)
        if config.has_multiplier:
            self._build_parallel_multiplier(m, program, accumulator, state.read)
        else:
            self._build_serial_multiplier(m, program, accumulator)
        return m

    def _matches_opcode(self, *opcodes: Opcode) -> Value:
        config = self.config
        is_supported = {
            Opcode.DOT: config.has_dot,
            Opcode.LOAD_IF: config.has_select,
            Opcode.LOG_SUM: bool(config.curves),
        }
        return self._opcode.matches(
            *(opcode for opcode in opcodes if is_supported.get(opcode, True))
        )

    def _get_control_bit(self, control: Control) -> Value:
        return self._operand[control.bit_length() - 1]

    def _is_control(self, control: Control) -> Value:
        is_supported = {
            Control.SHIFT: self.config.has_shift,
            Control.TEST: self.config.has_select,
        }
        return (
            self._matches_opcode(Opcode.CONTROL)
            & self._get_control_bit(control)
            & is_supported.get(control, True)
        )

    def _build_transfers(self, m: Module, value: Value) -> _Transfers:
        """Connect INPUT, OUTPUT and POLL. `value` is the accumulator."""
        reads = self._is_control(Control.INPUT)
        writes = self._executing & self._is_control(Control.OUTPUT)
        if not (network := self._network):
            m.d.comb += [self.i.ready.eq(reads), self.o.valid.eq(writes)]
            output_stalled = self.o.valid & ~self.o.ready
            return _Transfers(
                self.i.ready, self.i.valid, self.i.payload.data, output_stalled, value[-1]
            )
        m.submodules.network = network
        wiring.connect(m, wiring.flipped(self.load_weights), network.load)
        is_network = self._get_control_bit(Control.NETWORK)
        m.d.comb += [
            self.i.ready.eq(reads & ~is_network),
            self.o.valid.eq(writes & ~is_network),
            network.o.ready.eq(reads & is_network),
            network.i.valid.eq(writes & is_network),
            network.i.payload.eq(value),
        ]
        status = ~Cat(self.i.valid, network.o.valid, network.i.ready)
        return _Transfers(
            reads,
            Mux(is_network, network.o.valid, self.i.valid),
            Mux(is_network, network.o.payload, self.i.payload.data),
            writes & ~Mux(is_network, network.i.ready, self.o.ready),
            Mux(self._is_control(Control.POLL), (status & self._operand).any(), value[-1]),
        )

    def _build_address(self, m: Module, next_opcode: Value) -> Value:
        """The operand, plus the index times 1, 2 or 3."""
        if not self.config.has_stride:
            return self._operand + self._index
        # Selects that come from registers let each multiplexer share its adder's cell.
        omits_single_index, adds_double_index = Signal(reset_less=True), Signal(reset_less=True)
        with m.If(self._executing):
            strided = next_opcode.matches(*STRIDED_OPCODES) & ~self._matches_opcode(Opcode.DOT)
            m.d.sync += [
                omits_single_index.eq(strided & self._mode[0]),
                adds_double_index.eq(strided & self._mode[:2].any()),
            ]
        partial_address = Mux(omits_single_index, self._operand, self._operand + self._index)[
            : len(self._operand)
        ]
        return Mux(adds_double_index, partial_address + (self._index << 1), partial_address)

    def _build_sequencer(self, m: Module, program: BankedMemory, transfers: _Transfers) -> None:
        """Fetch and issue instructions. A DOT is issued again for each of its weights."""
        opcode, operand = program.data[-OPCODE_BITS:], program.data[:-OPCODE_BITS]
        program_counter, in_dot = Signal.like(program.addr), self._matches_opcode(Opcode.DOT)
        finishing, index_nonzero = self._executing & self._done, self._index.any()
        issue = finishing & ~in_dot
        input_stalled = transfers.input_ready & ~transfers.input_valid
        m.d.comb += [
            program.addr.eq(program_counter),
            self._fetching.eq(~self._executing & ~input_stalled),
        ]
        m.d.sync += [
            self._executing.eq(~finishing & ~input_stalled),
            self._count.eq(Mux(self._executing, increment_count(self._count), 0)),
        ]

        looping = issue & (opcode == Opcode.NEXT) & index_nonzero
        with m.If(
            program.en | looping | issue & (opcode == Opcode.JUMP) & transfers.jump_condition
        ):
            m.d.sync += program_counter.eq(step_or_load(program_counter, +1, program.en, operand))

        sets_index = issue & (opcode == Opcode.INDEX)
        with m.If(sets_index):
            m.d.sync += self._mode.eq(operand[INDEX_BITS:])
        with m.If(sets_index | looping | finishing & in_dot & index_nonzero):
            m.d.sync += self._index.eq(step_or_load(self._index, -1, ~sets_index, operand))

        with m.If(issue):
            m.d.sync += [self._opcode.eq(opcode), self._operand.eq(operand.as_signed())]
        with m.Elif(transfers.input_ready & transfers.input_valid):
            m.d.sync += [self._opcode.eq(Opcode.LOAD_N), self._operand.eq(transfers.input_data)]
        with m.Elif(finishing & ~index_nonzero):
            # An INDEX does nothing once issued, so it fills the fetch slot after a DOT.
            m.d.sync += self._opcode.eq(Opcode.INDEX)

    def _build_lookup(self, m: Module, address: Value) -> None:
        """The ROM is read on every cycle, so its word is ready when a LOOKUP is issued."""
        table = self.config.table
        m.submodules.table = rom = create_block_ram(signed(IMMEDIATE_BITS), len(table), table)
        reader = rom.read_port()
        m.d.comb += reader.addr.eq(address)
        with m.If(self._is_control(Control.LOOKUP)):
            m.d.sync += [self._opcode.eq(Opcode.LOAD_N), self._operand.eq(reader.data)]

    def _build_datapath_control(
        self, m: Module, accumulator: Accumulator, word: Value, output_stalled: Value
    ) -> None:
        """Choose the accumulator's operand and action, and drive `_done`."""
        guard_bits, action, done = self.config.guard_bits, accumulator.action, self._done
        starting, flag = self._starting, Signal(reset_less=True)
        m.d.sync += starting.eq(~self._executing)
        with m.If(self._executing & self._is_control(Control.TEST)):
            m.d.sync += flag.eq(accumulator.value[-1])

        in_log_sum = self._matches_opcode(Opcode.LOG_SUM)
        correction, is_max, log_sum_cycles = build_correction_lookup(
            m, self.config, self._mode, accumulator.result
        )
        with m.If(in_log_sum):
            m.d.comb += done.eq(self._count == log_sum_cycles)
        with m.Elif(self._is_control(Control.SHIFT)):
            m.d.comb += done.eq(self._count == self._operand[:MODE_BITS])
        with m.Else():
            m.d.comb += done.eq(~output_stalled)

        immediate = self._operand.as_signed()
        with m.If(in_log_sum & ~starting):
            m.d.comb += accumulator.operand.eq(correction)
        with m.Elif(self._matches_opcode(Opcode.LOAD_N, Opcode.ADD_N, Opcode.MAX_N)):
            m.d.comb += accumulator.operand.eq(immediate << guard_bits)
        with m.Else():
            m.d.comb += accumulator.operand.eq(word << guard_bits)

        adds = self._matches_opcode(Opcode.ADD, Opcode.ADD_N)
        loads = (
            self._matches_opcode(Opcode.LOAD, Opcode.LOAD_N)
            | self._matches_opcode(Opcode.LOAD_IF) & flag
        )
        m.d.comb += [
            action.subtract.eq(~(adds | in_log_sum & done & is_max)),
            action.select_min.eq(self._matches_opcode(Opcode.MIN) | in_log_sum & ~is_max),
        ]
        with m.If(self._executing):
            sums = adds | self._matches_opcode(Opcode.SUBTRACT)
            compares = self._matches_opcode(Opcode.MIN, Opcode.MAX, Opcode.MAX_N)
            m.d.comb += [
                action.add.eq(sums | in_log_sum & done),
                action.load.eq(loads),
                action.compare.eq(compares | in_log_sum & starting),
                action.halve.eq(self._is_control(Control.SHIFT)),
            ]

    def _build_serial_multiplier(
        self, m: Module, program: BankedMemory, accumulator: Accumulator
    ) -> None:
        """A DOT that doubles its operand on each cycle, and adds it where the weight has a 1."""
        bit_index = Signal(range(WEIGHT_WORD_BITS), reset_less=True)
        in_dot, resuming, index_nonzero = (
            self._matches_opcode(Opcode.DOT),
            Signal(),
            self._index.any(),
        )
        guard_bits, action, done = self.config.guard_bits, accumulator.action, self._done
        needs_weight_word = self._executing & in_dot & bit_index.all() & (index_nonzero | ~done)
        m.d.comb += program.en.eq(self._fetching & ~resuming | needs_weight_word)
        m.d.sync += resuming.eq(in_dot & index_nonzero & self._executing)
        with m.If(self._executing):
            m.d.sync += bit_index.eq(Mux(in_dot, increment_count(bit_index), 0))
        with m.If(in_dot):
            m.d.comb += [
                done.eq(self._count == self._mode),
                action.subtract.eq(done),  # a weight's last bit is its sign
                action.add.eq(self._executing & program.data.bit_select(bit_index, 1)),
            ]
            with m.If(~self._starting):
                m.d.comb += accumulator.operand.eq(
                    accumulator.registered_operand[guard_bits:] << guard_bits + 1
                )

    def _build_parallel_multiplier(
        self, m: Module, program: BankedMemory, accumulator: Accumulator, word: Value
    ) -> None:
        """A DOT that adds each product one slot late, and the last in the filler slot."""
        m.submodules.multiplier = multiplier = WeightMultiplier(len(word), self.family)
        in_dot, product_valid = self._matches_opcode(Opcode.DOT), Signal()
        m.d.comb += [
            multiplier.mode.eq(self._mode),
            multiplier.word.eq(program.data),
            multiplier.value.eq(word),
            multiplier.next.eq(~self._executing),
            multiplier.restart.eq(~in_dot),
            program.en.eq(self._fetching & (multiplier.fetch | ~in_dot)),
        ]
        with m.If(self._executing):
            m.d.sync += product_valid.eq(in_dot)
        with m.If(product_valid):
            m.d.comb += [
                accumulator.operand.eq(multiplier.product << self.config.guard_bits),
                accumulator.action.subtract.eq(0),
                accumulator.action.add.eq(self._executing),
            ]
