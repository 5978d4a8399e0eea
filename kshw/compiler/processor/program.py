"""The processor's configuration, and compiled programs."""

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

from kshw.compiler.network.configuration import NetworkConfig, NetworkProgram
from kshw.compiler.processor.banks import estimate_memory_resources
from kshw.compiler.processor.instructions import IMMEDIATE_BITS, OPCODE_BITS
from kshw.graph.max_star import MaxStarCurve
from kshw.graph.value_range import ValueRange
from kshw.spec.family import PORTABLE, SPRAM_BITS, SPRAM_COUNT, SPRAM_WORDS, Family

LARGE_PROGRAM_WORDS = 2048


@dataclass(frozen=True)
class ProcessorConfig:
    """The processor's synthesis-time configuration. Memory sizes are in words."""

    input_bits: int
    output_bits: int
    word_bits: int
    accumulator_bits: int
    program_words: int
    state_words: int
    has_dot: bool
    has_multiplier: bool
    has_shift: bool
    has_select: bool
    has_stride: bool
    curves: tuple[MaxStarCurve, ...]
    table: tuple[int, ...] = field(default=(), repr=False)
    """The ROM that LOOKUP reads: signed words of `IMMEDIATE_BITS` bits."""
    network: NetworkConfig | None = None

    @property
    def lanes(self) -> int:
        return self.network.lanes if self.network else 0

    @property
    def weight_words(self) -> int:
        """The capacity of the weight memory in 16-bit words, or 0 without one."""
        return self.network.weight_words if self.network else 0

    @property
    def activation_bytes(self) -> int:
        return self.network.activation_bytes if self.network else 0

    @property
    def operand_bits(self) -> int:
        return max(IMMEDIATE_BITS, (max(self.program_words, self.state_words) - 1).bit_length())

    @property
    def instruction_bits(self) -> int:
        return OPCODE_BITS + self.operand_bits

    @property
    def guard_bits(self) -> int:
        """The accumulator's fraction bits, which only LOG_SUM fills."""
        return max((curve.guard_bits for curve in self.curves), default=0)

    def with_spare_capacity(self, family: Family = PORTABLE) -> ProcessorConfig:
        """Return this configuration with spare capacity for the trainers' default programs.

        With a network unit, the spare capacity is for other int8 layers on the same front end.
        """
        if self.network:
            return replace(self, network=self.network.with_spare_capacity(family))
        word_bits = max(self.word_bits, 16)
        return replace(
            self,
            output_bits=max(self.output_bits, 16),
            word_bits=word_bits,
            accumulator_bits=max(self.accumulator_bits, word_bits + 1),
            program_words=max(self.program_words, 2048),
            state_words=max(self.state_words, 4096),
            has_dot=True,
            has_shift=True,
            has_stride=True,
        )

    def check_compatibility(self, program: Program) -> str | None:
        """Return the reason that this processor cannot run `program`, or None."""
        required = program.config
        if required.network and required.lanes != self.lanes:
            return f"it needs {required.lanes} int8 lanes, and the chip has {self.lanes}"
        for name, get_size in _SIZES.items():
            if get_size(required) > get_size(self):
                return f"it needs {get_size(required)} {name}, and the chip has {get_size(self)}"
        for name, unit in _UNITS.items():
            if getattr(required, name) and not getattr(self, name):
                return f"it needs the unit for {unit}, which the chip lacks"
        if required.curves != self.curves[: len(required.curves)]:
            return "it needs a log-sum-exp table that the chip lacks"
        if required.table not in ((), self.table):
            return "it needs lookup tables that the chip lacks"
        if required.operand_bits != self.operand_bits:
            return "the chip was built for a much larger model, with wider instructions"
        return None

    def loads_weights(self, family: Family) -> bool:
        """Whether the weights are in SPRAM, which has no initial contents."""
        return bool(self.network) and family.has_spram

    def uses_spram(self, family: Family) -> bool:
        """State needs no initial contents, so it can use the UP5K's SPRAM to save block RAM."""
        free_count = SPRAM_COUNT - (self.network.spram_count if self.network else 0)
        fits = self.state_words <= SPRAM_WORDS and self.word_bits <= SPRAM_BITS * free_count
        is_large = estimate_memory_resources(self.state_words, self.word_bits).block_ram > 2
        return family.has_spram and fits and (is_large or self.program_words > LARGE_PROGRAM_WORDS)


_SIZES = {
    "program words": attrgetter("program_words"),
    "state words": attrgetter("state_words"),
    "weight words": attrgetter("weight_words"),
    "activation bytes": attrgetter("activation_bytes"),
    "input bits": attrgetter("input_bits"),
    "output bits": attrgetter("output_bits"),
    "word bits": attrgetter("word_bits"),
    "accumulator bits": attrgetter("accumulator_bits"),
}
_UNITS = {
    "has_dot": "weighted sums",
    "has_multiplier": "fast weighted sums",
    "has_shift": "division",
    "has_select": "select and gates",
    "has_stride": "strided loops",
}


class TensorCost(NamedTuple):
    """A tensor's part of the program, its delay line included. `cycles` is per update."""

    name: str
    word_count: int
    cycles: int


@dataclass(frozen=True)
class Program:
    """Instructions and weights, with the smallest configuration that runs them."""

    words: tuple[int, ...]
    config: ProcessorConfig
    state_words: int
    cycles: int
    """Busy cycles in the worst-case frame."""
    mean_cycles: float
    tensor_costs: tuple[TensorCost, ...] = ()
    network: NetworkProgram | None = None
    """It runs concurrently, so `cycles` and `mean_cycles` exclude it."""

    @property
    def weights(self) -> tuple[int, ...]:
        """The contents of the weight memory, as unsigned 16-bit words."""
        return self.network.words if self.network else ()

    @property
    def weight_bytes(self) -> int:
        return 2 * len(self.weights)

    @property
    def model_bytes(self) -> int:
        """Program, weights and tables."""
        bits = len(self.words) * self.config.instruction_bits
        bits += len(self.config.table) * IMMEDIATE_BITS
        return (
            -(-(bits + sum(curve.table_bits for curve in self.config.curves)) // 8)
            + self.weight_bytes
        )

    @property
    def state_bytes(self) -> int:
        return -(-self.state_words * self.config.word_bits // 8) + self.config.activation_bytes


def is_immediate(value: int) -> bool:
    return ValueRange(value, value).bits <= IMMEDIATE_BITS
