"""A bank of weighted filters on log magnitudes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.graph.frontend import STEPS_PER_OCTAVE
from kshw.graph.value_range import ValueRange
from kshw.tensor.arithmetic import make_log_sum_table
from kshw.tensor.loops import (
    IMMEDIATE_RANGE,
    Action,
    Addresses,
    LoopEmitter,
    Table,
    emit_lane_indices,
)
from kshw.tensor.operation import IntArray, check_array, check_integer, get_comparison_range
from kshw.tensor.ops.filter_bank import BandOperation

BAND_STEPS_PER_OCTAVE = 2 * STEPS_PER_OCTAVE
OFFSET_RANGE = ValueRange(-1024, 1023)
RESET = IMMEDIATE_RANGE.low
"""The increment that attenuates the previous band's total by 32 octaves."""
MAX_INPUT_BITS = 24
MAX_RUN_LENGTH = 128
"""Limits the scratch memory. Each further run takes about 30 words of program."""


class _Run(NamedTuple):
    """Disjoint bands that one loop sums, and for each bin the increment of the running total."""

    bands: list[int]
    bins: IntArray
    increments: IntArray


@dataclass(frozen=True, eq=False)
class LogFilterBank(BandOperation):
    """Band `i` is `log(sum((weight * magnitude) ** exponent)) / exponent` over `ranges[i]`.

    This is the KS-algebra's A_1 or A_2 with an offset for each bin. The input has 32 LSB per
    octave. The output has 64, as do `offsets`: the logarithms of the weights, band after band.

    The sum follows Horner's rule: the running total is relative to the latest bin's weight.
    """

    kind: ClassVar = "log_filter_bank"
    has_scalar_form: ClassVar = False

    offsets: IntArray
    exponent: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer(self, "exponent", high=2)
        check_array(self, "offsets", ["weights"], OFFSET_RANGE)
        if len(self.offsets) != (weight_count := np.diff(self.ranges).sum()):
            raise InputError(
                f"offsets has {len(self.offsets)} values, but ranges cover {weight_count} bins"
            )

    def check_input_ranges(self, ranges: Sequence[ValueRange]) -> None:
        if ranges[0].bits > MAX_INPUT_BITS:
            raise InputError(f"the input has {ranges[0].bits} bits; the limit is {MAX_INPUT_BITS}")

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        outputs = self.evaluate_block([self._build_extreme_frames(ranges[0])[:, None]])
        return ValueRange(int(outputs.min()), int(outputs.max()))

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        columns = _transpose_frames(self._build_extreme_frames(ranges[0]))
        high = max(int(self._sum_run(columns, run).max()) for run in self._runs)
        low = min(2 * ranges[0].low, RESET) + RESET
        return get_comparison_range(ValueRange(low, high + 2 * IMMEDIATE_RANGE.high))

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        columns = _transpose_frames(windows[0])
        totals = np.empty((len(windows[0]), len(self.ranges)), np.int64)
        for run in self._runs:
            totals[:, run.bands] = self._sum_run(columns, run)[self._get_last_lanes(run)].T
        totals += [offsets[-1] for offsets in self._band_offsets]
        return totals

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        lane_count = max(len(run.bins) for run in self._runs)
        scratch_range = self.infer_accumulator_range(ranges)
        totals = emitter.allocate_buffer((lane_count + 1,), scratch_range)
        excesses = emitter.allocate_buffer((lane_count,), scratch_range)
        emitter.emit_loop([(Action.LOAD, RESET), (Action.STORE, totals[:1])])
        for run in self._runs:
            term, excess = windows[0].ravel()[run.bins], excesses[: len(run.bins)]
            previous, total = totals[: len(run.bins)], totals[1 : len(run.bins) + 1]
            emit_lane_indices(emitter, total)
            emitter.emit_loop(
                [
                    (Action.LOAD, total),
                    (Action.LOOKUP, Table(tuple(run.increments.tolist()))),
                    (Action.ADD, previous),
                    *[(Action.SUBTRACT, term)] * 2,
                    (Action.STORE, total),
                    (Action.MAX, 0),
                    (Action.STORE, excess),
                    # -|difference| = difference - 2 max(difference, 0)
                    (Action.LOAD, total),
                    *[(Action.SUBTRACT, excess)] * 2,
                    (Action.MAX, self._corrections.start),
                    (Action.LOOKUP, self._corrections),
                    (Action.ADD, excess),
                    *[(Action.ADD, term)] * 2,
                    (Action.STORE, total),
                ]
            )
            for band, lane in zip(run.bands, self._get_last_lanes(run), strict=True):
                emitter.emit_loop(
                    [
                        (Action.LOAD, total[[lane]]),
                        (Action.ADD, self._band_offsets[band][-1]),
                        (Action.STORE, output[[band]]),
                    ]
                )

    @property
    def _corrections(self) -> Table:
        return make_log_sum_table(BAND_STEPS_PER_OCTAVE // self.exponent)

    @cached_property
    def _band_offsets(self) -> list[list[int]]:
        boundaries = np.diff(self.ranges).cumsum()[:-1]
        return [offsets.tolist() for offsets in np.split(self.offsets, boundaries)]

    @cached_property
    def _runs(self) -> list[_Run]:
        """Assign each band to the first run that ends before it and has capacity for it."""
        ranges = np.asarray(self.ranges).tolist()
        groups: list[list[int]] = []
        for band, (start, stop) in enumerate(ranges):
            for group in groups:
                if ranges[group[-1]][1] <= start and stop - ranges[group[0]][0] <= MAX_RUN_LENGTH:
                    group.append(band)
                    break
            else:
                groups.append([band])
        runs = []
        for group in groups:
            bins = np.arange(ranges[group[0]][0], ranges[group[-1]][1])
            increments = np.full(len(bins), RESET)
            for band in group:
                start, stop = ranges[band] - bins[0]
                increments[start + 1 : stop] = -np.diff(self._band_offsets[band])
            runs.append(_Run(group, bins, increments))
        return runs

    def _get_last_lanes(self, run: _Run) -> IntArray:
        lanes: IntArray = np.asarray(self.ranges)[run.bands, 1] - 1 - run.bins[0]
        return lanes

    def _sum_run(self, columns: NDArray[np.int32], run: _Run) -> NDArray[np.int32]:
        from kshw.tensor.log_domain import sum_bands

        return sum_bands(
            columns, run.bins, run.increments, RESET, np.array(self._corrections.values)
        )

    def _build_extreme_frames(self, input_range: ValueRange) -> IntArray:
        """Every total is monotonic in every bin, so these two frames give its bounds."""
        return np.array([np.full(np.max(self.ranges), bound) for bound in input_range])


def _transpose_frames(frames: IntArray) -> NDArray[np.int32]:
    return frames.reshape(len(frames), -1).T.astype(np.int32, order="C")
