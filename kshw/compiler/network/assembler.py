"""Assembly of kernels into rows of the weight memory, with an exact cycle count."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kshw.compiler.network.configuration import MAX_ROWS, count_row_words
from kshw.compiler.network.instructions import (
    MAX_ITERATIONS,
    MAX_RUN_LENGTH,
    READ_OFFSET_BITS,
    RUN_OFFSET_BITS,
    WORD_BITS,
    WRITE_OFFSET_BITS,
    Command,
    encode_command,
)
from kshw.compiler.network.requantization import Scaling, encode_record
from kshw.errors import InputError
from kshw.tensor.operation import IntArray
from kshw.tensor.quantized import INT8

SCRATCH_ADDRESS = 0
"""The activation byte that receives unused results."""
NOP = 0


class Kernel(NamedTuple):
    """Weighted sums with their requantisation, repeated at many positions.

    `inputs` has the shape `(positions, groups, terms)`, `outputs` has `(positions, channels)`, and
    `weights` has `(channels, terms)`. Channel `c` reads group `c // (channels / groups)`. Inputs
    and outputs are element indices during lowering, and addresses after allocation. Weights may
    exceed int8.
    """

    inputs: IntArray
    outputs: IntArray
    weights: IntArray
    bias: IntArray
    scalings: Sequence[Scaling]


class Loop(NamedTuple):
    iteration_count: int
    read_step: int
    write_step: int


class Assembler:
    """Appends rows to `words`, tracks both pointers, and adds the rows' run time to `cycles`."""

    def __init__(self, lanes: int) -> None:
        self.words: list[int] = []
        self.cycles = 0
        self.read_pointer = self.write_pointer = 0
        self._lanes, self._row_words = lanes, count_row_words(lanes)

    @property
    def row_count(self) -> int:
        return len(self.words) // self._row_words

    def emit_words(self, *words: int) -> None:
        """Emit one row per word."""
        for word in words:
            self.words += [word % (1 << WORD_BITS), *[0] * (self._row_words - 1)]
        self.cycles += len(words)
        if self.row_count > MAX_ROWS:
            raise InputError(
                f"the int8 layers need more than the weight memory's limit of "
                f"{2 * MAX_ROWS * self._row_words} bytes"
            )

    def emit_jump(self, row: int) -> None:
        self.emit_words(encode_command(Command.LOOP, 1), encode_command(Command.NEXT), row, NOP)

    def move_pointers(self, read_address: int, write_address: int) -> None:
        self.emit_words(*self._encode_moves(read_address, write_address))

    def emit_transfers(self, addresses: IntArray, sends: bool) -> None:
        """Receive one byte at each of the flat `addresses`, or send it from there."""

        def emit_transfer() -> None:
            # One cycle completes a preceding record's write, and one reads the byte to send.
            self.emit_words(NOP, NOP, encode_command(Command.TRANSFER, select=sends))

        unused = np.zeros_like(addresses)
        reads, writes = (addresses, unused) if sends else (unused, addresses)
        for index, loops in _find_loops(reads[:, None], writes[:, None]):
            self.move_pointers(int(reads[index]), int(writes[index]))
            self._emit_loops(loops, emit_transfer)

    def emit_kernel(self, kernel: Kernel) -> None:
        gains, offsets = np.array([(each.gain, each.bias) for each in kernel.scalings]).T
        kernel = kernel._replace(
            weights=kernel.weights * gains[:, None], bias=kernel.bias * gains + offsets
        )
        channel_count = len(kernel.weights)
        # Spare lanes repeat the last channel.
        channels = np.arange(channel_count + -channel_count % self._lanes).clip(
            0, channel_count - 1
        )
        lane_groups = channels.reshape(-1, self._lanes)
        scratch = [SCRATCH_ADDRESS] * self._lanes
        self._emit_records([Scaling()] * self._lanes, scratch, kernel.bias[lane_groups[0]])
        reads = kernel.inputs.reshape(len(kernel.inputs), -1)
        for index, loops in _find_loops(
            reads if reads.size else kernel.outputs * 0, kernel.outputs
        ):
            first_read = int(reads[index].min()) if reads.size else self.read_pointer
            self.move_pointers(first_read, int(kernel.outputs[index, 0]))
            self._emit_loops(loops, partial(self._emit_position, kernel, index, lane_groups))

    def _emit_position(self, kernel: Kernel, index: int, lane_groups: IntArray) -> None:
        channels_per_group = len(kernel.weights) // kernel.inputs.shape[1]
        for channels, next_channels in zip(lane_groups, np.roll(lane_groups, -1, 0), strict=True):
            terms = kernel.inputs[index, channels // channels_per_group]
            addresses, rows = np.unique(terms, return_inverse=True)
            weights = np.zeros((len(addresses), self._lanes), np.int64)
            np.add.at(weights, (rows, np.arange(self._lanes)[:, None]), kernel.weights[channels])
            while len(addresses):
                int8_weights = weights.clip(*INT8)
                self._emit_runs(addresses, int8_weights)
                weights -= int8_weights
                has_remainder = weights.any(axis=1)
                addresses, weights = addresses[has_remainder], weights[has_remainder]
            scalings = [kernel.scalings[channel] for channel in channels]
            targets = kernel.outputs[index, channels].tolist()
            self._emit_records(scalings, targets, kernel.bias[next_channels])

    def _emit_runs(self, addresses: IntArray, weights: IntArray) -> None:
        bounds = [0, *(np.flatnonzero(np.diff(addresses) != 1) + 1).tolist(), len(addresses)]
        for first, stop in pairwise(bounds):
            for start in range(first, stop, MAX_RUN_LENGTH):
                self._emit_run(int(addresses[start]), weights[start:stop][:MAX_RUN_LENGTH])

    def _emit_run(self, address: int, weights: IntArray) -> None:
        limit = 1 << RUN_OFFSET_BITS - 1
        if not -limit <= address - self.read_pointer < limit:
            self.move_pointers(address, self.write_pointer)
        offset = (address - self.read_pointer) % (2 * limit)
        self.emit_words(encode_command(Command.RUN, len(weights) - 1 << RUN_OFFSET_BITS | offset))
        packed = weights.astype(np.int8).tobytes() + bytes(weights.size % 2)
        self.words += np.frombuffer(packed, "<u2").tolist()
        self.cycles += len(weights)
        self.read_pointer = address + len(weights)

    def _emit_records(
        self, scalings: Sequence[Scaling], addresses: Sequence[int], next_bias: IntArray
    ) -> None:
        self.emit_words(encode_command(Command.REQUANTIZE))
        # The fetch stalls once while the lanes drain, and once in each record.
        self.cycles += 1 + self._lanes
        for lane, (scaling, address) in enumerate(zip(scalings, addresses, strict=True)):
            offset, has_next = address - self.write_pointer, lane < self._lanes - 1
            self.emit_words(*encode_record(scaling, offset, has_next, int(next_bias[lane])))
            self.write_pointer = address

    def _emit_loops(self, loops: Sequence[Loop], emit_body: Callable[[], None]) -> None:
        """`loops` lists the outermost loop first."""
        if not loops:
            emit_body()
            return
        (iteration_count, read_step, write_step), level = loops[0], len(loops) - 1
        self.emit_words(encode_command(Command.LOOP, iteration_count - 1, level))
        first_row, start_cycles = self.row_count, self.cycles
        targets = self.read_pointer + read_step, self.write_pointer + write_step
        self._emit_loops(loops[1:], emit_body)
        *moves, delay_slot = self._encode_moves(*targets) or [NOP]
        self.emit_words(*moves, encode_command(Command.NEXT, select=level), first_row, delay_slot)
        self.cycles += (iteration_count - 1) * (self.cycles - start_cycles)
        self.read_pointer += (iteration_count - 1) * read_step
        self.write_pointer += (iteration_count - 1) * write_step

    def _encode_moves(self, read_address: int, write_address: int) -> list[int]:
        words = []
        for command, bits, distance in (
            (Command.MOVE_READ, READ_OFFSET_BITS, read_address - self.read_pointer),
            (Command.MOVE_WRITE, WRITE_OFFSET_BITS, write_address - self.write_pointer),
        ):
            while distance:
                offset = max(-(1 << bits - 1), min(distance, (1 << bits - 1) - 1))
                words.append(encode_command(command, offset % (1 << bits)))
                distance -= offset
        self.read_pointer, self.write_pointer = read_address, write_address
        return words


def _find_loops(reads: IntArray, writes: IntArray) -> Iterator[tuple[int, list[Loop]]]:
    """Cover the positions with nests of up to two loops. Yield each nest's first position too.

    `reads` and `writes` have the shape `(positions, addresses)`.
    """
    read_steps, write_steps = np.diff(reads, axis=0), np.diff(writes, axis=0)
    is_translation = (read_steps == read_steps[:, :1]).all(axis=1)
    is_translation &= (write_steps == write_steps[:, :1]).all(axis=1)
    steps = [
        (read_step, write_step) if is_valid else None
        for read_step, write_step, is_valid in zip(
            read_steps[:, 0].tolist(), write_steps[:, 0].tolist(), is_translation, strict=True
        )
    ]
    start = 0
    while start < len(reads):
        loops: list[Loop] = []
        size = 1
        for _ in range(2):
            count = _count_repetitions(steps, start, size)
            if count > 1:
                read_step, write_step = (
                    int(addresses[start + size, 0] - addresses[start, 0])
                    for addresses in (reads, writes)
                )
                loops.insert(0, Loop(count, read_step, write_step))
            size *= count
        yield start, loops
        start += size


def _count_repetitions(steps: Sequence[tuple[int, int] | None], start: int, size: int) -> int:
    """Count the evenly spaced copies of the `size` positions from `start`."""
    first = steps[start : start + size]
    if len(first) < size or None in first:
        return 1
    pattern, count, index = [first[-1], *first[:-1]], 1, start + size - 1
    while count < MAX_ITERATIONS and steps[index : index + size] == pattern:
        count, index = count + 1, index + size
    return count
