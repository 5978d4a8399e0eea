"""Learning vector quantisation (LVQ): discriminative training of codebooks.

`scores` has shape (steps, codebooks), as in `kshw.learn.templates.alignment`.
"""

import numpy as np
from numba import njit
from scipy.special import softmax

from kshw.learn.templates.alignment import align_clips
from kshw.learn.templates.distortions import Vectors
from kshw.learn.templates.training_data import Indices, StepTable

RELATIVE_TEMPERATURE = 0.2
"""The softmax temperature, as a fraction of the median absolute margin."""
UPDATE_DAMPING = 5
"""The total absolute gradient at which a codeword's update is halved."""
OUTLIER_PROBABILITY = 0.05
"""Examples with a lower target probability are down-weighted as possibly mislabelled."""
MIN_GRADIENT = 1e-3


@njit(cache=True)
def find_best_codewords(codeword_scores: Vectors, boundaries: Indices) -> tuple[Vectors, Indices]:
    """Each codebook's maximum score and its column, both of shape (steps, codebooks).

    `boundaries` holds each codebook's first column in `codeword_scores`, then the column count.
    """
    scores = np.empty((len(codeword_scores), len(boundaries) - 1))
    best_codewords = np.empty(scores.shape, np.intp)
    for step, row in enumerate(codeword_scores):
        for codebook in range(len(boundaries) - 1):
            index, max_score = boundaries[codebook], row[boundaries[codebook]]
            for column in range(boundaries[codebook] + 1, boundaries[codebook + 1]):
                index = column if row[column] > max_score else index
                max_score = max(max_score, row[column])
            scores[step, codebook], best_codewords[step, codebook] = max_score, index
    return scores, best_codewords


def compute_word_gradients(steps: StepTable, scores: Vectors, class_count: int) -> Vectors:
    """The objective's gradient with respect to `scores`, through each clip's best paths."""
    totals, paths = align_clips(scores, steps.boundaries, class_count)
    path_gradients = np.repeat(
        compute_score_gradients(totals, steps.targets), np.diff(steps.boundaries), axis=0
    )
    flat_indices = paths + scores.shape[1] * np.arange(len(scores))[:, None]
    gradients = np.bincount(flat_indices.ravel(), path_gradients.ravel(), scores.size)
    return np.asarray(gradients, np.float64).reshape(scores.shape)


def compute_score_gradients(scores: Vectors, targets: Indices) -> Vectors:
    """The gradient of `ln(p + OUTLIER_PROBABILITY)`, for the softmax target probability p."""
    is_target = np.eye(scores.shape[1], dtype=bool)[targets]
    margins = scores[is_target] - np.where(is_target, -np.inf, scores).max(axis=1)
    probabilities = softmax(
        scores / (RELATIVE_TEMPERATURE * np.median(np.abs(margins)) or 1), axis=1
    )
    weights = probabilities[is_target] / (probabilities[is_target] + OUTLIER_PROBABILITY)
    return (is_target - probabilities) * weights[:, None]


@njit(cache=True)
def compute_codeword_updates(
    features: Vectors, codewords: Vectors, best_codewords: Indices, gradients: Vectors
) -> Vectors:
    """Updates (codewords, dimensions) towards features with positive gradient, away from others.

    `best_codewords` of shape (steps, codebooks) indexes the codeword behind each gradient.
    """
    total = np.zeros(codewords.shape)
    normalizers = np.full((len(codewords), 1), float(UPDATE_DAMPING))
    for step, codebook in np.ndindex(gradients.shape):
        weight, index = gradients[step, codebook], best_codewords[step, codebook]
        if abs(weight) > MIN_GRADIENT:
            normalizers[index, 0] += abs(weight)
            for axis in range(features.shape[1]):
                total[index, axis] += weight * (features[step, axis] - codewords[index, axis])
    return total / normalizers
