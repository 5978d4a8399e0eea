"""Band-difference features, whose bin ranges and operators are found by evolution.

`max(s[4:14]) - A(1, s[16:40])` is one; model files list them under `contrast`. For words, the
second range may be delayed by a few frames, and the feature is max-pooled over the word's duration.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Operator = Literal["mean", "max", "min", "A"]
OPERATORS: tuple[Operator, ...] = ("mean", "max", "min", "A")
NARROW_BAND_COUNT, BROAD_BAND_COUNT = 48, 8
LINEAR_FRACTION = 0.08
"""Band spacing is about linear in this lowest fraction of the spectrum, and logarithmic above."""


class BinRange(NamedTuple):
    operator: Operator
    low: int
    high: int

    def __str__(self) -> str:
        if self.high - self.low == 1:
            return f"s[{self.low}]"
        alpha = "1, " if self.operator == "A" else ""
        return f"{self.operator}({alpha}s[{self.low}:{self.high}])"


class Spectra:
    """Frames in LSB, stored bin-major for fast reductions, with each example's frames adjacent."""

    def __init__(
        self, frames: NDArray[np.integer], step: float, frames_per_example: int = 1
    ) -> None:
        self.frames_per_example, self.size = frames_per_example, frames.shape[1]
        self._bins = np.ascontiguousarray(frames.T, np.float32)
        self._step = np.float32(step)
        self._peaks = self._bins.max(axis=0)
        self._exponentials = np.exp(np.maximum((self._bins - self._peaks) * self._step, -80))

    def reduce_range(self, bins: BinRange) -> NDArray[np.float32]:
        if bins.operator == "A":
            means = self._exponentials[bins.low : bins.high].mean(axis=0)
            return (np.log(means) / self._step + self._peaks).astype(np.float32, copy=False)
        return getattr(np, bins.operator)(self._bins[bins.low : bins.high], axis=0)


class SearchSpace(NamedTuple):
    """The allowed features. Unless `invariant`, a feature may be a single range."""

    size: int
    operators: tuple[Operator, ...]
    max_delay: int
    invariant: bool


@dataclass(frozen=True)
class BandDifference:
    space: SearchSpace
    plus: BinRange
    minus: BinRange | None
    delay: int = 0

    @staticmethod
    def sample_random(space: SearchSpace, rng: np.random.Generator) -> BandDifference:
        is_single_range = not space.invariant and rng.random() < 0.5
        minus = None if is_single_range else _sample_range(space, rng)
        delay = int(rng.integers(space.max_delay + 1))
        return BandDifference(space, _sample_range(space, rng), minus, delay)

    def mutate(self, rng: np.random.Generator) -> BandDifference:
        choice = rng.random()
        if choice < 0.2 and self.space.max_delay:
            delay = np.clip(self.delay + rng.integers(-3, 4), 0, self.space.max_delay)
            return replace(self, delay=int(delay))
        if choice < 0.6 and self.minus:
            return replace(self, minus=_mutate_range(self.minus, self.space, rng))
        return replace(self, plus=_mutate_range(self.plus, self.space, rng))

    def cross_over(self, other: BandDifference, rng: np.random.Generator) -> BandDifference:
        first, second = (self, other) if rng.random() < 0.5 else (other, self)
        return replace(second, plus=first.plus)

    def compute_values(self, spectra: Spectra) -> NDArray[np.float32]:
        """One value per example, in LSB. The first `max_delay` frames are only context."""
        start, stop = self.space.max_delay, spectra.frames_per_example
        values = spectra.reduce_range(self.plus).reshape(-1, stop)[:, start:]
        if self.minus:
            subtrahend = spectra.reduce_range(self.minus).reshape(-1, stop)
            values = values - subtrahend[:, start - self.delay : stop - self.delay]
        return values.max(axis=1)

    def __str__(self) -> str:
        if not self.minus:
            return str(self.plus)
        return f"{self.plus} - {f'delay({self.delay}, {self.minus})' if self.delay else self.minus}"


def make_filter_bank(space: SearchSpace) -> list[BandDifference]:
    """The maxima of overlapping narrow bands, and the max-minus-mean of a few broad bands.

    For volume invariance, the former are taken relative to the mean of the whole spectrum.
    """
    reference = BinRange("mean", 0, space.size) if space.invariant else None
    narrow = _make_band_edges(space.size, NARROW_BAND_COUNT + 1)
    broad = _make_band_edges(space.size, BROAD_BAND_COUNT)
    levels = [
        BandDifference(space, BinRange("max", *band), reference)
        for band in zip(narrow, narrow[2:], strict=False)
    ]
    bands = ((low, high) for low, high in pairwise(broad) if high > low + 1)
    return levels + [
        BandDifference(space, BinRange("max", *band), BinRange("mean", *band)) for band in bands
    ]


def _make_band_edges(size: int, bands: int) -> list[int]:
    """The edges of at most `bands` bands, whose widths increase with frequency."""
    break_bin = LINEAR_FRACTION * size
    edges = np.rint(np.geomspace(break_bin, break_bin + size, bands + 1) - break_bin)
    return np.unique(edges).astype(int).tolist()


def _sample_range(space: SearchSpace, rng: np.random.Generator) -> BinRange:
    """Sample a range, favouring narrow widths and low bins, where spectral detail is finest."""
    width = int((space.size + 1) ** rng.random())
    low = int((space.size - width + 1) * rng.random() ** 1.5)
    return BinRange(space.operators[rng.integers(len(space.operators))], low, low + width)


def _mutate_range(bins: BinRange, space: SearchSpace, rng: np.random.Generator) -> BinRange:
    choice = rng.random()
    if choice < 0.1:
        return _sample_range(space, rng)
    if choice < 0.25:
        return bins._replace(operator=space.operators[rng.integers(len(space.operators))])
    shifts = np.rint(rng.normal(0, 1 + (bins.high - bins.low) / 6, 2))
    low = int(np.clip(bins.low + shifts[0], 0, space.size - 1))
    return BinRange(bins.operator, low, int(np.clip(bins.high + shifts[1], low + 1, space.size)))
