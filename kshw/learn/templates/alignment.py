"""Viterbi alignment of clips to the left-to-right states of each word.

`scores` has shape (steps, codebooks) and holds each codebook's best codeword score. The background
is the last codebook, and the hypothesis after the last class.
"""

import numpy as np
from numba import njit

from kshw.learn.templates.distortions import Vectors
from kshw.learn.templates.training_data import BACKGROUND, Indices, StepTable


def realign_steps(steps: StepTable, scores: Vectors, class_count: int) -> Indices:
    """Each step's codebook index under forced alignment to its clip's class."""
    _, paths = align_clips(scores, steps.boundaries, class_count)
    targets = np.repeat(steps.targets, np.diff(steps.boundaries))
    codebook_indices = paths[np.arange(len(paths)), targets]
    return np.where(codebook_indices == scores.shape[1] - 1, BACKGROUND, codebook_indices)


@njit(cache=True)
def align_clips(scores: Vectors, boundaries: Indices, class_count: int) -> tuple[Vectors, Indices]:
    """Best path totals (clips, hypotheses), and their codebook indices (steps, hypotheses)."""
    background = scores.shape[1] - 1
    totals = np.empty((len(boundaries) - 1, class_count + 1))
    paths = np.full((len(scores), class_count + 1), background)
    state_columns = np.full(background // class_count + 2, background)
    for clip in range(len(boundaries) - 1):
        start, end = boundaries[clip], boundaries[clip + 1]
        totals[clip, class_count] = scores[start:end, background].sum()
        for target in range(class_count):
            state_columns[1:-1] = np.arange(target, background, class_count)
            totals[clip, target] = find_best_path(
                scores[start:end], state_columns, paths[start:end, target]
            )
    return totals, paths


@njit(cache=True)
def find_best_path(scores: Vectors, state_columns: Indices, path: Indices) -> float:
    """The Viterbi score through `state_columns`, whose first and last states are optional.

    `path` receives the column at each step.
    """
    step_count, state_count = len(scores), len(state_columns)
    totals = np.full((step_count, state_count), -np.inf)
    totals[0, 0], totals[0, 1] = scores[0, state_columns[0]], scores[0, state_columns[1]]
    for step in range(1, step_count):
        for state in range(state_count):
            predecessor_total = max(totals[step - 1, state], totals[step - 1, max(state - 1, 0)])
            totals[step, state] = predecessor_total + scores[step, state_columns[state]]
    state = state_count - 1 if totals[-1, -1] > totals[-1, -2] else state_count - 2
    total = totals[-1, state]
    for step in range(step_count - 1, -1, -1):
        path[step] = state_columns[state]
        if step and state and totals[step - 1, state - 1] > totals[step - 1, state]:
            state -= 1
    return total
