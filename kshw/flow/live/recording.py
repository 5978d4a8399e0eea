"""Records labelled examples through a board's microphone."""

import io
import os
import wave
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kshw.errors import CheckError, InputError
from kshw.files import NEW_FILE, check_output, write_output
from kshw.flow.live.connection import MAX_ATTEMPTS, SerialConnection
from kshw.flow.live.monitor import STARTUP_SECONDS, can_monitor, measure_level, require_microphone
from kshw.hdl.chip.description import Descriptor

RESERVED_PATH_CHARACTERS = frozenset('/\\:*?"<>|')


def record_clip(
    connection: SerialConnection, descriptor: Descriptor, seconds: float
) -> NDArray[np.int16]:
    """Return `seconds` of contiguous samples. A transmission error restarts the recording."""
    require_microphone(connection, descriptor)
    sample_rate = descriptor.frontend.sample_rate
    if not can_monitor(connection, descriptor):
        raise InputError(f"{connection.baud} baud is too slow for audio at {sample_rate} Hz")
    sample_count = round(seconds * sample_rate)
    for _ in range(MAX_ATTEMPTS):
        if connection.restart_core(monitor=True).halted:
            raise CheckError(f"{connection.name}: halted by a failed load; load a model first")
        rejected_count, samples = connection.rejected_count, list[int]()
        for packet in connection.read_packets(STARTUP_SECONDS):
            samples += packet.samples
            if packet.overruns or connection.rejected_count != rejected_count:
                break
            if len(samples) >= sample_count:
                connection.restart_core()
                clip = np.array(samples[:sample_count], np.int16)
                if clip.min() == clip.max():
                    raise CheckError(f"{connection.name}: {measure_level(clip).warning}")
                return clip
    raise CheckError(f"{connection.name}: samples were lost in all {MAX_ATTEMPTS} attempts")


def get_class_directory(dataset_directory: Path, label: str) -> Path:
    """Return the directory for `label`'s examples. Raises `InputError` if it cannot be written."""
    is_portable = label.isprintable() and RESERVED_PATH_CHARACTERS.isdisjoint(label)
    if not (label and is_portable and label == label.strip(". ")):
        raise InputError(f"label {label!r} is not a valid directory name")
    directory = dataset_directory / label
    check_output(_find_unused_path(directory), NEW_FILE)
    return directory


def save_example(directory: Path, samples: NDArray[np.int16], sample_rate: int) -> Path:
    """Write the first numbered WAV file that does not exist yet, and return its path."""
    path = _find_unused_path(directory)
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, samples.itemsize, sample_rate, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())
    write_output(path, content.getvalue(), NEW_FILE)
    return path


def _find_unused_path(directory: Path) -> Path:
    paths = (directory / f"{number:04}.wav" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))
