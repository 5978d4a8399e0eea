"""Codebook design: k-means, LBG, and a combination of the two.

Each algorithm maps `vectors` of shape (count, dimensions) to a codebook (size, dimensions).
"""

from collections.abc import Callable

import numpy as np

from kshw.errors import InputError
from kshw.learn.templates.distortions import SQUARED_EUCLIDEAN, Distortion, Vectors

CONVERGENCE_TOLERANCE = 1e-3
"""Iteration stops when the relative decrease in distortion is below this."""

SPLIT_PERTURBATION = 0.01
SPLIT_FRACTION = 0.25

CodebookDesign = Callable[[Vectors, int, np.random.Generator, Distortion], Vectors]


def fit_k_means(
    vectors: Vectors,
    size: int,
    rng: np.random.Generator,
    distortion: Distortion = SQUARED_EUCLIDEAN,
) -> Vectors:
    """Lloyd's algorithm, initialized with `size` randomly sampled vectors."""
    _validate_codebook_size(vectors, size)
    return _run_lloyd(vectors, rng.choice(vectors, size, replace=False), distortion)


def fit_lbg(
    vectors: Vectors,
    size: int,
    rng: np.random.Generator,
    distortion: Distortion = SQUARED_EUCLIDEAN,
) -> Vectors:
    """Linde-Buzo-Gray: start from the centroid, and double the codebook with perturbed copies."""
    _validate_codebook_size(vectors, size)
    codebook = distortion.centroid(vectors)[None]
    while len(codebook) < size:
        parents = codebook[: size - len(codebook)]
        copies = parents + SPLIT_PERTURBATION * (rng.choice(vectors, len(parents)) - parents)
        codebook = _run_lloyd(vectors, np.concatenate([codebook, copies]), distortion)
    return codebook


def modified_lbg(
    vectors: Vectors,
    size: int,
    rng: np.random.Generator,
    distortion: Distortion = SQUARED_EUCLIDEAN,
) -> Vectors:
    """A deterministic reconstruction of Sonkamble and Doye's modified k-means LBG.

    Each round splits the cells with the highest distortion and runs k-means. Then the least useful
    codeword is relocated to the worst cell, for as long as that reduces the distortion.
    """
    _validate_codebook_size(vectors, size)
    codebook = distortion.centroid(vectors)[None]
    while len(codebook) < size:
        count = min(max(round(SPLIT_FRACTION * len(codebook)), 1), size - len(codebook))
        codebook = _split_worst_cells(vectors, codebook, count, distortion)
    while size > 1:
        reduced = np.delete(
            codebook, _find_least_useful_codeword(vectors, codebook, distortion), axis=0
        )
        relocated = _split_worst_cells(vectors, reduced, 1, distortion)
        before, after = (
            distortion.average(vectors, candidate) for candidate in (codebook, relocated)
        )
        if before - after <= CONVERGENCE_TOLERANCE * abs(before):
            break
        codebook = relocated
    return codebook


DESIGNS: dict[str, CodebookDesign] = {
    "k-means": fit_k_means,
    "lbg": fit_lbg,
    "modified": modified_lbg,
}


def _validate_codebook_size(vectors: Vectors, size: int) -> None:
    if not 1 <= size <= len(vectors):
        raise InputError(f"size must be in [1, {len(vectors)}], the number of vectors, got {size}")


def _run_lloyd(vectors: Vectors, codebook: Vectors, distortion: Distortion) -> Vectors:
    """Lloyd's iteration. A codeword with an empty cell is left unchanged."""
    codebook, previous = codebook.astype(np.float64), np.inf
    while True:
        distortions = distortion.pairwise(vectors, codebook)
        cells = distortions.argmin(axis=1)
        total = distortions[np.arange(len(cells)), cells].sum()
        if not previous - total > CONVERGENCE_TOLERANCE * abs(total):
            return codebook
        previous = total
        for cell in np.unique(cells):
            codebook[cell] = distortion.centroid(vectors[cells == cell])


def _split_worst_cells(
    vectors: Vectors, codebook: Vectors, count: int, distortion: Distortion
) -> Vectors:
    """Split the `count` highest-distortion cells along their principal axes, then run Lloyd."""
    distortions = distortion.pairwise(vectors, codebook)
    cells = distortions.argmin(axis=1)
    totals = np.bincount(cells, distortions.min(axis=1), len(codebook))
    codewords = list(codebook)
    for cell in np.argsort(-totals, kind="stable")[:count]:
        cell_vectors = vectors[cells == cell]
        codewords.append(codebook[cell])
        if len(cell_vectors) and np.ptp(cell_vectors, axis=0).any():
            centred = cell_vectors - cell_vectors.mean(axis=0)
            is_upper_half = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1] > 0
            codewords[cell] = distortion.centroid(cell_vectors[is_upper_half])
            codewords[-1] = distortion.centroid(cell_vectors[~is_upper_half])
    return _run_lloyd(vectors, np.array(codewords), distortion)


def _find_least_useful_codeword(vectors: Vectors, codebook: Vectors, distortion: Distortion) -> int:
    """The index of the codeword whose removal increases the distortion least."""
    distortions = distortion.pairwise(vectors, codebook)
    nearest, second = np.partition(distortions, 1, axis=1)[:, :2].T
    return int(np.bincount(distortions.argmin(axis=1), second - nearest, len(codebook)).argmin())
