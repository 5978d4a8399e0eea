"""Monitor mode, in which the chip streams its microphone's samples to the host."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kshw.data.audio import FULL_SCALE
from kshw.errors import InputError
from kshw.flow.live.connection import SerialConnection
from kshw.hdl.chip.description import Descriptor
from kshw.spec.protocol import BITS_PER_BYTE, count_word_bytes

CLIPPING_THRESHOLD = 0.99
STARTUP_SECONDS = 1.0
"""An upper bound on microphone start-up, during which the chip sends only query answers."""
MAX_MONITOR_UTILIZATION = 0.7
"""The fraction of the UART's bandwidth that samples can use without overruns or late results."""


class Level(NamedTuple):
    """The peak level in dBFS after DC removal, and a warning about the signal, or ""."""

    peak_db: float
    warning: str


def measure_level(samples: ArrayLike) -> Level:
    """Measure a block of 16-bit samples."""
    signal = np.asarray(samples) / FULL_SCALE
    if not (peak := np.abs(signal - signal.mean()).max()):
        state = "stuck at a constant value" if signal.any() else "silent"
        return Level(-math.inf, f"the microphone is {state}; check its part (--mic) and wiring")
    is_clipping = np.abs(signal).max() > CLIPPING_THRESHOLD
    return Level(20 * math.log10(peak), "the microphone is clipping" if is_clipping else "")


def can_monitor(connection: SerialConnection, descriptor: Descriptor) -> bool:
    """Whether the baud rate is high enough to stream the microphone's samples."""
    word_bits = count_word_bytes(descriptor.margin_bits) * BITS_PER_BYTE
    return descriptor.frontend.sample_rate * word_bits <= MAX_MONITOR_UTILIZATION * connection.baud


def require_microphone(connection: SerialConnection, descriptor: Descriptor) -> None:
    if not descriptor.has_microphone:
        raise InputError(f"the chip on {connection.name} was built with --mic none")
