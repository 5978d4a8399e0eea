"""The front end's configuration, shared by the golden model and the hardware."""

import math
from dataclasses import dataclass

from kshw.errors import InputError
from kshw.graph.value_range import ValueRange

STEPS_PER_OCTAVE = 32
STEP = math.log(2) / STEPS_PER_OCTAVE
"""The value of one LSB of a log magnitude, in nats (0.188 dB)."""

FLOOR_LOG2 = -16
FFT_SIZES = (64, 128, 256, 512, 1024)
MIN_WINDOW_SIZE = 16
SAMPLE_RATES = range(1_000, 48_001)


@dataclass(frozen=True)
class FrontEnd:
    """Log-spectrogram parameters. `fft_size` and `hop` are in samples, `sample_rate` in Hz.

    A frame has `size` log magnitudes, in units of `step` nats. The Hann window covers the central
    `window_size` of its `fft_size` samples, or all of them if that is None.
    """

    sample_rate: int = 16_000
    fft_size: int = 512
    hop: int = 256
    window_size: int | None = None

    def __post_init__(self) -> None:
        if self.sample_rate not in SAMPLE_RATES:
            raise InputError(
                f"sample_rate must be from {SAMPLE_RATES[0]} to {SAMPLE_RATES[-1]} Hz, "
                f"got {self.sample_rate}"
            )
        if self.fft_size not in FFT_SIZES:
            raise InputError(f"fft_size must be one of {FFT_SIZES}, got {self.fft_size}")
        if not 1 <= self.hop <= self.fft_size:
            raise InputError(f"hop must be from 1 to fft_size ({self.fft_size}), got {self.hop}")
        if self.window_size == self.fft_size:
            object.__setattr__(self, "window_size", None)
        if self.window_size not in (None, *range(MIN_WINDOW_SIZE, self.fft_size, 2)):
            raise InputError(
                f"window_size must be even and from {MIN_WINDOW_SIZE} to fft_size "
                f"({self.fft_size}), got {self.window_size}"
            )

    @property
    def size(self) -> int:
        return self.fft_size // 2 + 1

    @property
    def step(self) -> float:
        return STEP

    @property
    def value_range(self) -> ValueRange:
        """The value range of a bin. Silence gives `value_range.low`."""
        max_log2 = self.fft_size.bit_length()
        return ValueRange(FLOOR_LOG2 * STEPS_PER_OCTAVE, max_log2 * STEPS_PER_OCTAVE)

    @property
    def bin_hz(self) -> float:
        return self.sample_rate / self.fft_size

    @property
    def hop_seconds(self) -> float:
        return self.hop / self.sample_rate
