"""An exponential moving average of magnitudes that are held as logarithms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.arithmetic import make_log_sum_table
from kshw.tensor.loops import (
    IMMEDIATE_RANGE,
    Action,
    Addresses,
    LoopEmitter,
    Statement,
    Table,
    emit_lane_indices,
)
from kshw.tensor.operation import BlockFunction, IntArray, Shape, UnaryOperation, check_array
from kshw.tensor.ops.log_filter_bank import BAND_STEPS_PER_OCTAVE

FRACTION_BITS = 4
STATE_STEPS_PER_OCTAVE = BAND_STEPS_PER_OCTAVE << FRACTION_BITS
INDEX_SHIFT = 6
GAIN_RANGE = ValueRange(-512, 0)
DECAY_RANGE = ValueRange(IMMEDIATE_RANGE.low, -1)


@dataclass(frozen=True, eq=False)
class LogMovingAverage(UnaryOperation):
    """`average = decay * average + gain * magnitude` for each element, on logarithms.

    The input, the output and `gains` have 64 LSB per octave; the state and `decays` have 1,024.
    The state is initialised to the input for silence, and is then updated once with that input.
    """

    kind: ClassVar = "log_moving_average"
    has_scalar_form: ClassVar = False
    is_recursive: ClassVar = True

    gains: IntArray
    decays: IntArray

    def __post_init__(self) -> None:
        check_array(self, "gains", ["elements"], GAIN_RANGE)
        check_array(self, "decays", ["elements"], DECAY_RANGE)

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        if not shapes[0] == self.gains.shape == self.decays.shape:
            raise InputError(
                f"gains and decays must have the input's shape {list(shapes[0])}, "
                f"got {len(self.gains)} and {len(self.decays)} values"
            )
        return shapes[0]

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        low, high = self._infer_state_range(ranges[0])
        return ValueRange(low >> FRACTION_BITS, high >> FRACTION_BITS)

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        low, high = self._infer_state_range(ranges[0])
        return ValueRange(min(low, low - high), max(high, high - low))

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return np.concatenate([self._update_state(x[0] << FRACTION_BITS, x) for x in windows[0]])

    def create_block_function(self, initial_inputs: Sequence[IntArray]) -> BlockFunction:
        state = np.asarray(initial_inputs[0], np.int64) << FRACTION_BITS
        self._update_state(state, initial_inputs[0][None])
        return lambda windows: self._update_state(state, windows[0][:, 0])

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        source, state_range = windows[0][0], self._infer_state_range(ranges[0])
        state, term = (emitter.allocate_buffer(output.shape, state_range) for _ in range(2))
        emitter.emit_initialization([(Action.LOAD, source), *_build_scaled_store(state)])
        emit_lane_indices(emitter, output)
        emitter.emit_loop(
            [
                (Action.LOAD, output),
                (Action.LOOKUP, Table(tuple(self.gains.tolist()))),
                (Action.ADD, source),
                *_build_scaled_store(term),
                (Action.LOAD, output),
                (Action.LOOKUP, Table(tuple(self.decays.tolist()))),
                (Action.ADD, state),
                (Action.STORE, output),
                (Action.MAX, term),
                (Action.STORE, state),
                # -|a - b| = a + b - 2 max(a, b)
                (Action.LOAD, output),
                (Action.ADD, term),
                *[(Action.SUBTRACT, state)] * 2,
                (Action.SHIFT_RIGHT, INDEX_SHIFT),
                (Action.MAX, self._corrections.start),
                (Action.LOOKUP, self._corrections),
                (Action.ADD, state),
                (Action.STORE, state),
                (Action.SHIFT_RIGHT, FRACTION_BITS),
                (Action.STORE, output),
            ]
        )

    @property
    def _corrections(self) -> Table:
        return make_log_sum_table(STATE_STEPS_PER_OCTAVE, INDEX_SHIFT)

    def _infer_state_range(self, input_range: ValueRange) -> ValueRange:
        """Covers the decayed state too. It can rise only while a correction exceeds the decay."""
        gains, corrections = self.gains << FRACTION_BITS, np.array(self._corrections.values)
        rising_gaps = (corrections > -self.decays[:, None]).sum(axis=1) << INDEX_SHIFT
        excess = max((gains + rising_gaps).max() + corrections[-1], 0)
        low, high = (bound << FRACTION_BITS for bound in input_range)
        return ValueRange(low + int((gains + self.decays).min()), high + int(excess))

    def _update_state(self, state: IntArray, inputs: IntArray) -> IntArray:
        from kshw.tensor.log_domain import accumulate_with_decay

        terms, corrections = (
            inputs + self.gains << FRACTION_BITS,
            np.array(self._corrections.values),
        )
        history = accumulate_with_decay(terms, state, self.decays, INDEX_SHIFT, corrections)
        return history >> FRACTION_BITS


def _build_scaled_store(target: Addresses) -> list[Statement]:
    """Store the accumulator times `2**FRACTION_BITS`, by repeated doubling."""
    return [(Action.STORE, target), *[(Action.ADD, target), (Action.STORE, target)] * FRACTION_BITS]
