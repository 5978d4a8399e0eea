"""The loop-level interface through which an operation describes itself to the processor."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kshw.graph.value_range import ValueRange

type Addresses = NDArray[np.int64]
"""The state memory address of each element of a tensor."""

IMMEDIATE_RANGE = ValueRange(-2048, 2047)
"""The constants that fit in one instruction."""
MAX_LOOP_STRIDE = 3
"""The largest address increment per iteration with which a loop can read."""


class Action(Enum):
    """An accumulator instruction. The first three also accept an immediate operand."""

    LOAD = auto()
    ADD = auto()
    MAX = auto()
    MIN = auto()
    SUBTRACT = auto()
    STORE = auto()
    SHIFT_RIGHT = auto()
    NOP = auto()
    LOOKUP = auto()


class Table(NamedTuple):
    """LOOKUP's operand: `acc = values[acc - start]`. The values are within `IMMEDIATE_RANGE`."""

    values: tuple[int, ...]
    start: int = 0


type Statement = tuple[Action, int | Addresses | Table]


class LoopEmitter(Protocol):
    """Generates code whose length depends on addresses and bit widths, never on values."""

    def emit_loop(self, body: Sequence[Statement]) -> None:
        """Run `body` once per lane. Every address array holds one address per lane."""

    def emit_initialization(self, body: Sequence[Statement]) -> None:
        """As `emit_loop`, but only in the pass on silence that follows a reset."""

    def reserve_range(self, value_range: ValueRange) -> None:
        """Make the words of state wide enough for intermediate values in `value_range`."""

    def emit_reduction(self, action: Action, addresses: Addresses) -> None:
        """Reduce the words at `addresses` with `action`, into the accumulator."""

    def emit_constant(self, value: int, bit_width: int) -> None:
        """Load a two's complement constant of `bit_width` bits."""

    def emit_dot(self, addresses: Addresses, weights: NDArray[np.int64], bit_width: int) -> None:
        """Add the dot product of the addressed words and `weights` to the accumulator."""

    def allocate_buffer(self, shape: tuple[int, ...], value_range: ValueRange) -> Addresses:
        """Reserve scratch memory for a tensor."""

    def emit_delay_line(self, length: int, value_range: ValueRange) -> Addresses:
        """Push the accumulator into a new delay line, and return its addresses, newest first."""


def build_reduction(
    action: Action, operands: Iterable[Addresses], output: Addresses
) -> list[Statement]:
    """Return the loop body that reduces `operands` elementwise with `action` into `output`."""
    first, *others = operands
    return [(Action.LOAD, first), *((action, other) for other in others), (Action.STORE, output)]


def emit_lane_indices(emitter: LoopEmitter, output: Addresses) -> None:
    """Write 0, 1, ... to `output`, from where a loop can look up one constant per lane."""
    emitter.reserve_range(ValueRange(0, output.size))
    emitter.emit_constant(-1, 1)
    emitter.emit_loop([(Action.ADD, 1), (Action.STORE, output)])
