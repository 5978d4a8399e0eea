"""The description of another tool's front end, and its floating-point reference."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.frontend.tables import SAMPLE_BITS
from kshw.importers import micro_features

type FloatArray = NDArray[np.float64]

MAX_BANDS = 127
MEL_BREAK_HZ = 700
CHOICES = {
    "window": ("hann", "hamming"),
    "spectrum": ("magnitude", "power"),
    "compression": ("log", "micro"),
    "dct": ("tensorflow", "orthonormal"),
}


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    """A mel spectrogram or MFCCs, of samples in [-1, 1). Sizes and `hop` are in samples.

    `band_count` triangular filters of height 1, evenly spaced on the HTK mel scale, sum the
    `spectrum` to `energy`. With `compression` "log", a band is `ln(energy + epsilon)`; with "micro"
    it is TFLite Micro's noise-reduced and gain-controlled feature. If `coefficient_count` is not 0,
    a DCT-II follows. A feature is `clip(gain * value + bias, low, high)`.

    If `peak_ratio` is not 0, the reference divides each clip by its largest sample. A stream
    estimates that sample as `peak_ratio` times the largest band magnitude in the network's input.
    """

    sample_rate: int = 16_000
    fft_size: int = 512
    window_size: int | None = None
    hop: int = 160
    window: str = "hann"
    preemphasis: float = 0.0
    band_count: int = 40
    low_hz: float = 0.0
    high_hz: float | None = None
    spectrum: str = "power"
    compression: str = "log"
    epsilon: float = 1e-6
    coefficient_count: int = 0
    dct: str = "tensorflow"
    peak_ratio: float = 0.0
    gain: float = 1.0
    bias: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        nyquist_hz = self.frontend.sample_rate / 2
        for name, choices in CHOICES.items():
            if (choice := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be {' or '.join(choices)}, got {choice!r:.30}")
        for name, low, high in (
            ("preemphasis", 0, 1),
            ("band_count", 1, MAX_BANDS),
            ("coefficient_count", 0, self.band_count),
            ("low_hz", 0, nyquist_hz),
            ("high_hz", self.low_hz + 1, nyquist_hz),
            ("epsilon", 1e-30, 1e3),
            ("peak_ratio", 0, 1e3),
            ("gain", 1e-6, 1e6),
            ("bias", -1e6, 1e6),
            ("low", -math.inf, 1e6),
            ("high", max(self.low, -1e6), math.inf),
        ):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"{name} must be in [{low:g}, {high:g}], got {value}")
        if self.compression == "micro" and (
            self.spectrum != "power" or self.coefficient_count or self.peak_ratio
        ):
            raise InputError(
                'compression "micro" requires spectrum "power", '
                "and neither coefficient_count nor peak_ratio"
            )
        if not (has_bins := self.compute_mel_weights().any(axis=1)).all():
            raise InputError(
                f"band {has_bins.argmin()} covers no bin; lower band_count or raise fft_size"
            )

    @property
    def frontend(self) -> FrontEnd:
        return FrontEnd(self.sample_rate, self.fft_size, self.hop, self.window_size)

    @property
    def feature_count(self) -> int:
        return self.coefficient_count or self.band_count

    @property
    def exponent(self) -> int:
        """The power of the magnitudes that the filters sum."""
        return 2 if self.spectrum == "power" else 1

    def compute_window(self) -> FloatArray:
        """The periodic Hann window or the symmetric Hamming window."""
        size = self.window_size or self.fft_size
        return np.hanning(size + 1)[:-1] if self.window == "hann" else np.hamming(size)

    def compute_mel_weights(self) -> FloatArray:
        """Return float[bands, bins]."""
        limits_hz = np.array([self.low_hz, self.high_hz or self.sample_rate / 2])
        low, high = np.log1p(limits_hz / MEL_BREAK_HZ)
        edges, spacing = np.linspace(low, high, self.band_count + 2, retstep=True)
        mels = np.log1p(np.fft.rfftfreq(self.fft_size, 1 / self.sample_rate) / MEL_BREAK_HZ)
        weights: FloatArray = 1 - np.abs(mels - edges[1:-1, None]) / spacing
        return weights.round(9).clip(0, None)

    def compute_projection(self) -> FloatArray:
        """Return the DCT-II, or the identity without `coefficient_count`, as [features, bands]."""
        if not self.coefficient_count:
            return np.eye(self.band_count)
        angles = np.pi * (np.arange(self.band_count) + 0.5) / self.band_count
        matrix = np.cos(np.outer(np.arange(self.coefficient_count), angles))
        if self.dct == "orthonormal":
            matrix[0] /= math.sqrt(2)
        return matrix * math.sqrt(2 / self.band_count)

    def scale_features(self, values: FloatArray) -> FloatArray:
        return np.clip(self.gain * values + self.bias, self.low, self.high)


def compute_features(spec: FeatureSpec, samples: NDArray[np.int16]) -> FloatArray:
    """Return the reference features of one clip, as float[frames, features]."""
    window = spec.compute_window()
    if len(samples) < len(window):
        return np.empty((0, spec.feature_count))
    signal = samples / (max(int(samples.max()), 1) if spec.peak_ratio else 2 ** (SAMPLE_BITS - 1))
    signal[1:] -= spec.preemphasis * signal[:-1]
    frames = sliding_window_view(signal, len(window))[:: spec.hop]
    magnitudes = np.abs(np.fft.rfft(frames * window, spec.fft_size))
    energies = magnitudes**spec.exponent @ spec.compute_mel_weights().T
    if spec.compression == "micro":
        return spec.scale_features(micro_features.compress_bands(np.sqrt(energies)))
    return spec.scale_features(np.log(energies + spec.epsilon) @ spec.compute_projection().T)
