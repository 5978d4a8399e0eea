"""Decoded recordings in a temporary file, so that memory use does not grow with a dataset."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kshw.data.audio import Samples
from kshw.data.decoding import BLOCK_FRAMES
from kshw.errors import InputError

MAX_MEMORY_BYTES = 1 << 24
"""A store moves from memory to disk at this size."""

SAMPLE_BYTES = 2


class SampleStore:
    """An append-only, unlinked temporary file of int16 samples. Any thread may read it.

    It is read by copying, because the touched pages of a memory map would count as resident memory.
    """

    def __init__(self) -> None:
        self.sample_count = 0
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES, buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(
        self, blocks: Iterable[Samples], path: Path | None = None, source_rate: int | None = None
    ) -> StoredRecording:
        """Store `blocks` as one recording. One thread at a time may append."""
        offset = self.sample_count
        for block in blocks:
            self._write_block(block)
        return StoredRecording(self, offset, self.sample_count - offset, path, source_rate)

    def read(self, offset: int, sample_count: int) -> Samples:
        samples = np.empty(sample_count, np.int16)
        remaining = samples.view(np.uint8).data
        with self._lock:
            self._file.seek(offset * SAMPLE_BYTES)
            while remaining and (size := self._file.readinto(remaining)):
                remaining = remaining[size:]
        if remaining:
            raise EOFError(f"the sample store ends before sample {offset + sample_count}")
        return samples

    def _write_block(self, block: Samples) -> None:
        remaining = np.ascontiguousarray(block).view(np.uint8).data
        try:
            with self._lock:
                self._file.seek(self.sample_count * SAMPLE_BYTES)
                while remaining:
                    remaining = remaining[self._file.write(remaining) :]
        except OSError as error:
            raise InputError(
                f"cannot store decoded audio in {tempfile.gettempdir()}: {error.strerror}; "
                "free some space there, or set TMPDIR to a larger disk"
            ) from error
        self.sample_count += len(block)


@dataclass(frozen=True, eq=False, slots=True)
class StoredRecording:
    """Mono int16 samples in a `SampleStore`. Slicing and `np.asarray` read them into an array."""

    store: SampleStore
    offset: int
    sample_count: int
    path: Path | None = None
    """The file that was decoded, if this is all of it."""
    source_rate: int | None = None
    """The sample rate of that file, in Hz."""
    is_converted: bool = True
    """False if the file was neither downmixed nor resampled."""

    dtype: ClassVar = np.dtype(np.int16)

    def __len__(self) -> int:
        return self.sample_count

    def __getitem__(self, key: slice) -> Samples:
        start, stop, step = key.indices(self.sample_count)
        if step != 1:
            raise IndexError(f"a stored recording is sliced with step 1, got {step}")
        return self.store.read(self.offset + start, max(stop - start, 0))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the samples, since another process cannot open the store."""
        return np.asarray, (self[:],)


type Recording = NDArray | StoredRecording


def slice_recording(recording: Recording, start: int, end: int) -> Recording:
    """A view of `recording[start:end]` that reads no samples."""
    if isinstance(recording, np.ndarray):
        return recording[start:end]
    start, end, _ = slice(start, end).indices(len(recording))
    if end - start == len(recording):
        return recording
    return StoredRecording(recording.store, recording.offset + start, max(end - start, 0))


def iter_blocks(recording: Recording, block_size: int = BLOCK_FRAMES) -> Iterator[NDArray]:
    """Yield consecutive slices of at most `block_size` samples."""
    for start in range(0, len(recording), block_size):
        yield recording[start : start + block_size]
