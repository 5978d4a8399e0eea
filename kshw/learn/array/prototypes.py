"""Supervised training of the array's prototypes: k-means, then learning vector quantisation."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from kshw.learn.settings import Progress
from kshw.learn.templates.codebooks import fit_k_means
from kshw.spec.adaptive_array import MAX_CELL_DISTANCE, TOLERANCE

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

INITIALIZATION_STEPS = 3000
CALIBRATION_STEPS = 5000
EPOCH_COUNT = 20
INITIAL_LEARNING_RATE = 0.3
LVQ_WINDOW = 32
CENTRING_WEIGHT = 0.2
"""Keeps a prototype near the median of its region, the fixed point of unsupervised adaptation."""
REJECTION_QUANTILE, REJECTION_HEADROOM = 0.995, 1.25


class Prototypes(NamedTuple):
    rows: Ints
    """Of shape (groups, depth, columns)."""
    rejection_distance: int
    margin_per_nat: float
    """The margin difference that corresponds to a likelihood ratio of e."""


def fit_prototypes(
    values: Ints,
    groups: Ints,
    depth: int,
    update_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Prototypes:
    """Fit `depth` rows for each distinct value of `groups`, in ascending order of group."""
    _, group_indices, counts = np.unique(groups, return_inverse=True, return_counts=True)
    steps = values.astype(np.float64)
    subsets = (
        rng.permutation(steps[group_indices == k])[:INITIALIZATION_STEPS]
        for k in range(len(counts))
    )
    rows = np.array([fit_k_means(subset, depth, rng) for subset in subsets])

    # Square-root balancing, so that a large background group does not dominate.
    weights = counts[group_indices] ** -0.5
    weights /= weights.sum()
    for epoch in range(EPOCH_COUNT):
        progress.update("Training the array", epoch / EPOCH_COUNT)
        sample = rng.choice(len(steps), -(-update_count // EPOCH_COUNT), p=weights)
        learning_rate = INITIAL_LEARNING_RATE * (1 - epoch / EPOCH_COUNT)
        _run_lvq(rows, steps[sample], group_indices[sample], learning_rate)
    rows = np.rint([_sort_by_similarity(group) for group in rows])

    sample = rng.choice(len(steps), CALIBRATION_STEPS, p=weights)
    group_distances = np.array(
        [_compute_distances(rows, step).min(axis=1) for step in steps[sample]]
    )
    target_entries = np.arange(len(sample)), group_indices[sample]
    quantile = np.quantile(group_distances[target_entries], REJECTION_QUANTILE)
    per_column = REJECTION_HEADROOM * quantile / values.shape[1]
    rejection_distance = np.clip(per_column, TOLERANCE, MAX_CELL_DISTANCE) * values.shape[1]
    fitted = minimize_scalar(
        lambda scale: -log_softmax(-group_distances / scale, axis=1)[target_entries].mean(),
        bounds=(1, rejection_distance),
    )
    return Prototypes(rows.astype(np.int64), int(rejection_distance), float(fitted.x))


def _sort_by_similarity(rows: Floats) -> Floats:
    """Make similar rows adjacent, because adaptation also repairs the winner's neighbours."""
    if len(rows) < 3:
        return rows
    return rows[leaves_list(linkage(rows, "average", "cityblock", optimal_ordering=True))]


@njit(cache=True, nogil=True)
def _run_lvq(rows: Floats, steps: Floats, group_indices: Ints, learning_rate: float) -> None:
    """Attract the nearest correct row; repel the nearest incorrect one within LVQ_WINDOW."""
    depth = rows.shape[1]
    for index, target in enumerate(group_indices):
        step = steps[index]
        distances = _compute_distances(rows, step)
        nearest_correct = rows[target, distances[target].argmin()]
        correct_distance = distances[target].min()
        distances[target] = np.inf
        group, row = divmod(distances.argmin(), depth)
        is_close = abs(distances[group, row] - correct_distance) < LVQ_WINDOW
        nearest_correct += (
            learning_rate * (CENTRING_WEIGHT + is_close) * np.sign(step - nearest_correct)
        )
        if is_close:
            errors = step - rows[group, row]
            rows[group, row] -= (
                learning_rate * np.sign(errors) * (np.abs(errors) < MAX_CELL_DISTANCE)
            )


@njit(cache=True, nogil=True)
def _compute_distances(rows: Floats, step: Floats) -> Floats:
    totals = np.zeros(rows.shape[:2])
    for group, row in np.ndindex(totals.shape):
        for column, level in enumerate(step):
            totals[group, row] += min(abs(level - rows[group, row, column]), MAX_CELL_DISTANCE)
    return totals
