"""The evolved first layer of the KS word network: sparse ternary kernels over time and bands.

A kernel adds and subtracts neighbouring bands at a few delays, and so detects an onset, a ridge or
a moving formant. It is followed by max pooling over three positions and two frames, and a ReLU.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.learn.evolution import evolve_genome
from kshw.learn.neural.architecture import MAX_ACTIVATION, declare_relu
from kshw.learn.neural.clips import BAND_COUNT, Levels
from kshw.learn.neural.normalization import DYNAMIC_RANGE
from kshw.learn.neural.sampler import Batch
from kshw.tensor import BandMaxPool, Conv2d, Operation, TimeMaxPool

KERNEL_SIZE = 5
"""In bands, and in frames."""
MAX_TERM_COUNT = 10
BAND_POOL_SIZE, TIME_POOL_SIZE = 3, 2
POSITION_COUNT = BAND_COUNT - KERNEL_SIZE + 1
OUTPUTS_PER_KERNEL = POSITION_COUNT // BAND_POOL_SIZE
DIVISOR = 4
INPUT_MEAN = DYNAMIC_RANGE - 144
"""The typical input within a word. The bias makes a kernel's response to it 0."""

EDGE_PROBABILITY = 0.7
EDGE_DIRECTIONS = (1, 0), (0, 1)
"""Along time, and along the bands."""

SEGMENT_COUNT, SAMPLES_PER_SEGMENT = 3, 4
"""The fitness averages a word's activations in three segments, so that their order counts."""
RESIDUAL_RIDGE, FITNESS_RIDGE = 0.3, 0.02


class Term(NamedTuple):
    delay: int
    band: int
    sign: int


@dataclass(frozen=True)
class SparseKernel:
    terms: tuple[Term, ...]

    @staticmethod
    def from_terms(terms: Sequence[Term]) -> SparseKernel:
        """Of the terms with the same delay and band, the last one is kept."""
        unique = {term[:2]: term for term in terms}
        return SparseKernel(tuple(sorted(list(unique.values())[-MAX_TERM_COUNT:])))

    def mutate(self, rng: np.random.Generator) -> SparseKernel:
        """With a difference added, a term added, a term removed, or a term moved."""
        terms, choice = list(self.terms), rng.random()
        if choice < 0.3:
            return self.from_terms([*terms, _sample_term(rng, 1), _sample_term(rng, -1)])
        if choice < 0.5:
            return self.from_terms([*terms, _sample_term(rng, int(rng.choice([-1, 1])))])
        removed = terms.pop(rng.integers(len(terms)))
        if choice < 0.6 and terms:
            return self.from_terms(terms)
        delay, band = np.clip(removed[:2] + rng.integers(-1, 2, 2), 0, KERNEL_SIZE - 1).tolist()
        return self.from_terms([*terms, Term(delay, band, removed.sign)])

    def cross_over(self, other: SparseKernel, rng: np.random.Generator) -> SparseKernel:
        """One-point crossover: this kernel's lower bands and the other's upper ones."""
        point = rng.integers(1, KERNEL_SIZE)
        lower = [term for term in self.terms if term.band < point]
        upper = [term for term in other.terms if term.band >= point]
        return self.from_terms(lower + upper or self.terms)

    @property
    def canonical_terms(self) -> tuple[Term, ...]:
        """Equal for kernels that differ only by a shift along the bands."""
        min_band = min(term.band for term in self.terms)
        return tuple(term._replace(band=term.band - min_band) for term in self.terms)

    @cached_property
    def table(self) -> NDArray[np.int64]:
        """The terms, padded with zeros to the shape (MAX_TERM_COUNT, 3)."""
        return np.array([*self.terms, *[(0, 0, 0)] * (MAX_TERM_COUNT - len(self.terms))])


def sample_kernel(rng: np.random.Generator) -> SparseKernel:
    """A few scattered terms, or an edge detector: a short line minus a shifted copy of it."""
    if rng.random() >= EDGE_PROBABILITY:
        signs = (1, -1, 1, -1)[: rng.integers(1, 5)]
        return SparseKernel.from_terms([_sample_term(rng, sign) for sign in signs])
    line = np.outer(range(rng.integers(1, 4)), EDGE_DIRECTIONS[rng.integers(len(EDGE_DIRECTIONS))])
    offsets = np.concatenate([line, line + rng.integers(-2, 3, 2)])
    offsets -= offsets.min(axis=0)
    offsets[:, 1] += rng.integers(KERNEL_SIZE - offsets[:, 1].max())
    rows = np.column_stack([offsets, np.repeat([1, -1], len(line))])
    return SparseKernel.from_terms([Term(*row) for row in rows.tolist()])


def create_kernel_layers(kernels: Sequence[SparseKernel]) -> dict[str, Operation]:
    """The layers from `x` to `relu1`."""
    weights = np.zeros((len(kernels), 1, KERNEL_SIZE, KERNEL_SIZE), int)
    for index, kernel in enumerate(kernels):
        for delay, band, sign in kernel.terms:
            weights[index, 0, delay, band] = sign
    bias = -INPUT_MEAN * weights.sum(axis=(1, 2, 3))
    return {
        "conv1": Conv2d("x", weights, bias, 1, max_nonzero=int(np.count_nonzero(weights))),
        "band_pool": BandMaxPool("conv1", BAND_POOL_SIZE, BAND_POOL_SIZE),
        "pool1": TimeMaxPool("band_pool", TIME_POOL_SIZE, TIME_POOL_SIZE),
        "relu1": declare_relu("pool1", DIVISOR),
    }


def apply_kernels(kernels: Sequence[SparseKernel], features: Levels) -> Levels:
    """`create_kernel_layers` for `features` of shape (bands, frames), with circular time.

    The result has the shape (kernels * OUTPUTS_PER_KERNEL, frames / 2).
    """
    tables = np.array([kernel.table for kernel in kernels])
    return _convolve_and_pool(_unfold_time(features), tables)


def evolve_kernels(
    batch: Batch, features: Levels, trial_count: int, rng: np.random.Generator
) -> Iterator[SparseKernel]:
    """An endless sequence of kernels for the batch's `features`, of shape (bands, frames).

    Each is evolved to explain the residual of a ridge regression on the earlier ones.
    """
    unfolded, word_count = _unfold_words(batch, features), len(batch.targets)

    def compute_regressors(kernel: SparseKernel) -> NDArray[np.float32]:
        activations = _convolve_and_pool(unfolded, kernel.table[None])
        segments = activations.reshape(OUTPUTS_PER_KERNEL * SEGMENT_COUNT, -1, word_count)
        sums = segments.sum(axis=1, dtype=np.int16).astype(np.float32)
        return sums - sums.mean(axis=1, keepdims=True)

    def compute_fitness(residual: NDArray[np.float32], kernel: SparseKernel) -> float:
        if kernel.canonical_terms in used_terms:
            return -1
        rows = compute_regressors(kernel)
        gram, covariance = rows @ rows.T, rows @ residual
        gram += (FITNESS_RIDGE * gram.diagonal().mean() + 1) * np.eye(len(gram), dtype=np.float32)
        return float((covariance * np.linalg.solve(gram, covariance)).sum())

    used_terms: set[tuple[Term, ...]] = set()
    one_hot = np.eye(batch.targets.max() + 1, dtype=np.float32)[batch.targets]
    one_hot -= one_hot.mean(axis=0)
    residual, design = one_hot, np.empty((0, word_count), np.float32)
    while True:
        kernel = evolve_genome(sample_kernel, partial(compute_fitness, residual), trial_count, rng)
        yield kernel
        used_terms.add(kernel.canonical_terms)
        rows = compute_regressors(kernel)
        design = np.concatenate([design, rows / (rows.std(axis=1, keepdims=True) + 1)])
        penalty = RESIDUAL_RIDGE * word_count * np.eye(len(design), dtype=np.float32)
        coefficients = np.linalg.solve(design @ design.T + penalty, design @ one_hot)
        residual = one_hot - design.T @ coefficients


def _sample_term(rng: np.random.Generator, sign: int) -> Term:
    return Term(int(rng.integers(KERNEL_SIZE)), int(rng.integers(KERNEL_SIZE)), sign)


def _unfold_words(batch: Batch, features: Levels) -> Levels:
    """`_unfold_time` at evenly spaced steps of each word, ordered by step and then by word."""
    sample_count = SEGMENT_COUNT * SAMPLES_PER_SEGMENT
    fractions = (np.arange(sample_count) + 1) / sample_count
    frames = batch.starts + np.outer(fractions, batch.ends + KERNEL_SIZE // 2 - batch.starts)
    return _unfold_time(features).take((frames // TIME_POOL_SIZE).astype(np.intp).ravel(), axis=2)


@njit(cache=True, nogil=True)
def _unfold_time(features: Levels) -> Levels:
    """Maps (bands, frames) to (delays, bands, steps), so that the inner loops are contiguous."""
    step_count = features.shape[1] // TIME_POOL_SIZE
    unfolded = np.empty((KERNEL_SIZE + TIME_POOL_SIZE - 1, len(features), step_count), np.int16)
    for delay in range(len(unfolded)):
        for band in range(len(features)):
            source, row = features[band], unfolded[delay, band]
            for step in range(min(KERNEL_SIZE, step_count)):
                row[step] = source[(TIME_POOL_SIZE * (step + 1) - 1 - delay) % len(source)]
            for step in range(KERNEL_SIZE, step_count):
                row[np.uint64(step)] = source[np.uint64(TIME_POOL_SIZE * (step + 1) - 1 - delay)]
    return unfolded


@njit(cache=True, nogil=True)
def _convolve_and_pool(unfolded: Levels, tables: NDArray[np.int64]) -> Levels:
    step_count = np.uint64(unfolded.shape[2])
    outputs = np.zeros((len(tables) * OUTPUTS_PER_KERNEL, step_count), np.int16)
    sums = np.empty(step_count, np.int16)
    for kernel, terms in enumerate(tables):
        bias = np.int16(-terms[:, 2].sum() * INPUT_MEAN)
        for position in range(POSITION_COUNT):
            row = outputs[kernel * OUTPUTS_PER_KERNEL + position // BAND_POOL_SIZE]
            for pool_delay in range(TIME_POOL_SIZE):
                for step in range(step_count):
                    sums[step] = bias
                for term in range(len(terms)):
                    values = unfolded[terms[term, 0] + pool_delay, terms[term, 1] + position]
                    if terms[term, 2] > 0:
                        for step in range(step_count):
                            sums[step] += values[step]
                    elif terms[term, 2] < 0:
                        for step in range(step_count):
                            sums[step] -= values[step]
                for step in range(step_count):
                    row[step] = max(row[step], sums[step])
    for row in outputs:
        for step in range(step_count):
            row[step] = min(np.int16(row[step] + DIVISOR // 2) // DIVISOR, MAX_ACTIVATION)
    return outputs
