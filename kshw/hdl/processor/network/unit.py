"""The network unit: a sequencer around the weight memory, the lanes and the requantiser."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.network.configuration import NetworkConfig
from kshw.compiler.network.instructions import (
    LOOP_COUNT_BITS,
    LOOP_LEVELS,
    READ_OFFSET_BITS,
    RUN_COUNT_BITS,
    RUN_OFFSET_BITS,
    SELECT_BIT,
    WORD_BITS,
    WRITE_OFFSET_BITS,
    Command,
)
from kshw.hdl.counters import step_or_load
from kshw.hdl.processor.banked_memory import make_write_signature
from kshw.hdl.processor.network.arithmetic import LaneArray, Requantizer
from kshw.hdl.processor.network.memories import ActivationMemory, WeightMemory
from kshw.spec.family import PORTABLE, Family


class NetworkUnit(wiring.Component):
    """Executes `weights`, which `kshw.compiler.network.instructions` describes, from row 0.

    It takes int8 features on `i`, and sends int8 results on `o`. `i.ready` does not depend on
    `i.valid`. It uses `config.lanes + 1` DSPs. `load` writes the weight memory during reset; if
    `family.has_spram`, that memory is undefined until then.
    """

    def __init__(
        self, weights: Sequence[int], config: NetworkConfig, family: Family = PORTABLE
    ) -> None:
        self._weights = WeightMemory(config, weights, family.has_spram)
        self._activations = ActivationMemory(config.activation_bytes, family.has_spram)
        self._lanes, self._requantizer = LaneArray(config.lanes, family), Requantizer(family)
        self._word = self._weights.row[:WORD_BITS]
        self._decoding, self._running = Signal(name="decoding"), Signal(name="running")
        super().__init__(
            {
                "i": In(stream.Signature(signed(8))),
                "o": Out(stream.Signature(signed(8))),
                "load": In(make_write_signature(config.weight_words, WORD_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.weights, m.submodules.activations = self._weights, self._activations
        m.submodules.lanes = lanes = self._lanes
        m.submodules.requantizer = requantizer = self._requantizer
        wiring.connect(m, wiring.flipped(self.load), self._weights.load)
        transferring = self._is_command(Command.TRANSFER)
        m.d.comb += [
            self.i.ready.eq(transferring & ~self._word[SELECT_BIT]),
            self.o.valid.eq(transferring & self._word[SELECT_BIT]),
            self.o.payload.eq(self._activations.read),
            lanes.activation.eq(self._activations.read),
            lanes.accumulate.eq(self._running),
            lanes.bias.eq(self._word),
            lanes.shift.eq(requantizer.shift),
            requantizer.word.eq(self._word),
            requantizer.total.eq(lanes.total),
        ]
        self._build_sequencer(m)
        self._build_pointers(m)
        return m

    def _is_command(self, command: Command) -> Value:
        """The flags below MOVE_WRITE are one-hot, so they need not test each other."""
        higher_bits = self._word[max(command + 1, Command.MOVE_WRITE) :]
        return self._decoding & self._word[command] & (higher_bits == 0)

    def _build_sequencer(self, m: Module) -> None:
        word, running = self._word, self._running
        starts_run, starts_jump = self._is_command(Command.RUN), self._is_command(Command.NEXT)
        starts_records = self._is_command(Command.REQUANTIZE)
        remaining = Signal(RUN_COUNT_BITS, reset_less=True)
        # After reset, the first row is fetched like the row after a jump address.
        reading_address, jumping = Signal(init=1), Signal()
        ends_run = running & (remaining == 0)
        continues = self._decoding & ~(starts_run | starts_jump | starts_records)
        m.d.sync += [
            remaining.eq(step_or_load(remaining, -1, running, word[RUN_OFFSET_BITS:])),
            running.eq(starts_run | running & ~ends_run),
            self._requantizer.start.eq(starts_records),
            reading_address.eq(starts_jump),
            jumping.eq(starts_jump & self._build_loop_counters(m)),
            self._decoding.eq(continues | ends_run | reading_address | self._requantizer.done),
        ]

        is_stalled = self.i.ready & ~self.i.valid | self.o.valid & ~self.o.ready
        is_stalled |= self._requantizer.stall
        weights = self._weights.row
        if len(self._lanes.weights) < len(weights):
            uses_high_byte = Signal(reset_less=True)
            m.d.sync += uses_high_byte.eq(running & ~uses_high_byte)
            is_stalled |= running & ~ends_run & ~uses_high_byte
            weights = weights.word_select(uses_high_byte, 8)
        row_address = Signal.like(self._weights.address)
        m.d.comb += [
            self._lanes.weights.eq(weights),
            self._weights.address.eq(row_address),
            self._weights.en.eq(~is_stalled),
        ]
        with m.If(~is_stalled):
            m.d.sync += row_address.eq(step_or_load(row_address, +1, ~jumping, word))

    def _build_loop_counters(self, m: Module) -> Value:
        """Return whether the selected counter is above 0. A counter wraps as its loop ends."""
        is_next = self._word[Command.NEXT]
        is_updated = self._is_command(Command.LOOP) | self._is_command(Command.NEXT)
        level, is_positive = self._word[SELECT_BIT], []
        for index in range(LOOP_LEVELS):
            counter = Signal(LOOP_COUNT_BITS, reset_less=True, name=f"counter{index}")
            with m.If(is_updated & (level == index)):
                m.d.sync += counter.eq(step_or_load(counter, -1, is_next, self._word))
            is_positive.append(counter.any())
        return Cat(is_positive).bit_select(level, 1)

    def _build_pointers(self, m: Module) -> None:
        word, memory, requantizer = self._word, self._activations, self._requantizer
        read_pointer = Signal.like(memory.address, name="read_pointer")
        write_pointer = Signal.like(memory.address, name="write_pointer")
        read_offset = Mux(
            word[Command.RUN],
            word[:RUN_OFFSET_BITS].as_signed(),
            word[:READ_OFFSET_BITS].as_signed(),
        )
        with m.If(self._running | self._decoding & word[Command.MOVE_READ :].any()):
            m.d.sync += read_pointer.eq(read_pointer + Mux(self._running, 1, read_offset))
        write_offset = Mux(requantizer.move, word, word[:WRITE_OFFSET_BITS].as_signed())
        with m.If(requantizer.move | self._is_command(Command.MOVE_WRITE)):
            m.d.sync += write_pointer.eq(write_pointer + write_offset)
        # While it waits for a feature, the unit writes the same byte repeatedly.
        m.d.comb += [
            memory.write.eq(requantizer.write | self.i.ready),
            memory.address.eq(Mux(memory.write, write_pointer, read_pointer)),
            memory.data.eq(Mux(requantizer.write, requantizer.result, self.i.payload)),
        ]
