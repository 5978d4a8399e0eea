"""Placement of tensors in buffers, and of buffers in the activation memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kshw.compiler.network.assembler import SCRATCH_ADDRESS
from kshw.compiler.network.configuration import LANE_COUNTS
from kshw.tensor.operation import IntArray, Shape

UNPLACED = -1


@dataclass(eq=False)
class Buffer:
    """`elements` are its bytes in address order. Any `fill_value` is written once, after reset.

    Buffers with a `fill_value` share memory only if they have the same `sharing_key`.
    """

    elements: IntArray
    fill_value: int | None = None
    sharing_key: object = None
    base: int = 0


class Allocator:
    """A tensor is an array of element indices, so slices, reshapes and concatenations are free.

    A tensor has no location until a reader asks for one, so its writer uses the reader's layout.
    """

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self._tensors: list[IntArray] = []
        self._tensor_indices = np.empty(0, np.int64)
        self._buffer_indices = np.empty(0, np.int64)
        self._offsets = np.empty(0, np.int64)

    def create_tensor(self, shape: Shape) -> IntArray:
        start, size = len(self._offsets), math.prod(shape)
        self._tensor_indices = np.append(self._tensor_indices, np.full(size, len(self._tensors)))
        self._buffer_indices = np.append(self._buffer_indices, np.full(size, UNPLACED))
        self._offsets = np.append(self._offsets, np.zeros(size, np.int64))
        self._tensors.append(np.arange(start, start + size))
        return self._tensors[-1].reshape(shape)

    def create_buffer(
        self, shape: Shape, axes: Shape, fill_value: int | None = None, sharing_key: object = None
    ) -> IntArray:
        """Return a tensor in a new buffer. `axes` lists its axes from the outermost in memory."""
        size = math.prod(shape)
        # Copies and fills write whole groups of lanes, so they may overrun a filled buffer.
        spare_size = 0 if fill_value is None else max(LANE_COUNTS) + -size % max(LANE_COUNTS)
        elements = self.create_tensor((size + spare_size,))
        self._buffer_indices[elements] = len(self.buffers)
        self._offsets[elements] = np.arange(len(elements))
        self.buffers.append(Buffer(elements, fill_value, sharing_key))
        return elements[:size].reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))

    def can_place(self, tensor: IntArray) -> bool:
        """Whether `tensor` consists of whole tensors that have no location, each element once."""
        sources = np.unique(self._tensor_indices[tensor])
        size = sum(len(self._tensors[index]) for index in sources)
        is_unplaced = (self._buffer_indices[tensor] == UNPLACED).all()
        return bool(is_unplaced and size == tensor.size == len(np.unique(tensor)))

    def place_tensor(self, tensor: IntArray, target: IntArray) -> None:
        """Give each element of `tensor` the location of that element of `target`."""
        self._buffer_indices[tensor] = self._buffer_indices[target]
        self._offsets[tensor] = self._offsets[target]

    def allocate_buffers(self, accesses: Sequence[Sequence[IntArray]]) -> int:
        """Assign addresses, and return the bytes used. `accesses` lists each step's tensors."""
        for tensor in list(self._tensors):
            if self._buffer_indices[tensor[0]] == UNPLACED:
                self.place_tensor(tensor, self.create_buffer(tensor.shape, (0,)))
        lifetimes: dict[int, range] = {}
        for step, tensors in enumerate(accesses):
            for tensor in tensors:
                for index in np.unique(self._buffer_indices[tensor]).tolist():
                    lifetimes[index] = range(lifetimes.get(index, [step])[0], step + 1)
        allocated: list[tuple[Buffer, range]] = []
        by_size = sorted(enumerate(self.buffers), key=lambda item: -len(item[1].elements))
        for index, buffer in sorted(by_size, key=lambda item: item[1].fill_value is None):
            lifetime = lifetimes.get(index, range(0))
            conflicts = [
                other
                for other, other_lifetime in allocated
                if not _can_share(buffer, other)
                or max(lifetime.start, other_lifetime.start)
                < min(lifetime.stop, other_lifetime.stop)
            ]
            buffer.base = _find_first_gap(conflicts, len(buffer.elements))
            allocated.append((buffer, lifetime))
        return max(buffer.base + len(buffer.elements) for buffer in self.buffers)

    def get_addresses(self, tensor: IntArray) -> IntArray:
        bases = np.array([buffer.base for buffer in self.buffers])
        addresses: IntArray = bases[self._buffer_indices[tensor]] + self._offsets[tensor]
        return addresses


def _can_share(buffer: Buffer, other: Buffer) -> bool:
    """Filled buffers are allocated first, without gaps, so two that overlap have the same base."""
    if buffer.fill_value is None and other.fill_value is None:
        return True
    return buffer.sharing_key is not None and buffer.sharing_key == other.sharing_key


def _find_first_gap(buffers: Sequence[Buffer], size: int) -> int:
    base = SCRATCH_ADDRESS + 1
    for buffer in sorted(buffers, key=lambda buffer: buffer.base):
        if base + size <= buffer.base:
            break
        base = max(base, buffer.base + len(buffer.elements))
    return base
