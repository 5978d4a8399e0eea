"""The training loss: cross-entropy over bags of output steps (multiple-instance learning).

Logits are log odds against the background class. A batch is cut into segments, each with one
target. A segment has a negative bag for each class and one positive bag, and the odds of a bag are
the sum of those of its logits. For words a segment is a clip, so the network chooses the step at
which it fires. For frame classification a segment is one step, which gives plain cross-entropy.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numba import njit
from numpy.typing import NDArray

LABEL_SMOOTHING = 0.02
MAX_LOGIT = 30
MAX_LATENCY_STEPS = 2
"""A word's positive bag runs from its middle to this many steps after its end."""
MAX_RELEASE_STEPS = 6
"""Up to this many steps after a word's end, its class's logit is in no bag."""
IGNORED = np.iinfo(np.int32).max


class Labels(NamedTuple):
    bag_ids: NDArray[np.int32]
    """Shape (steps, classes): `segment * (classes + 1) + k`, where k is the class for a negative
    bag and `classes` for the positive bag; or `IGNORED`."""
    targets: NDArray[np.int32]
    """Shape (segments,): a class index, or any greater value for background."""


class LossConfig(NamedTuple):
    peak_steps: int
    """The expected width of a peak. A bag's odds are divided by it, to estimate the peak's."""
    detection_weight: float
    """The weight of each bag's binary cross-entropy, beside the softmax cross-entropy."""


WORD_LOSS, FRAME_LOSS = LossConfig(3, 0.3), LossConfig(1, 0)


def compute_loss(logits: jax.Array, labels: Labels, config: LossConfig) -> jax.Array:
    """The loss summed over the segments, for `logits` of shape (steps, classes)."""
    segment_count, class_count = len(labels.targets), logits.shape[1]
    bounded = logits + jax.lax.stop_gradient(logits.clip(-MAX_LOGIT, MAX_LOGIT) - logits)
    odds = jax.ops.segment_sum(
        jnp.exp(bounded).ravel() / config.peak_steps,
        labels.bag_ids.ravel(),
        segment_count * (class_count + 1),
    ).reshape(segment_count, -1)
    is_target = labels.targets[:, None] == jnp.arange(class_count)
    probabilities = jnp.column_stack(
        [~is_target * (LABEL_SMOOTHING / class_count), is_target.any(1) * (1 - LABEL_SMOOTHING)]
    )
    # An empty bag has odds 0, and contributes nothing.
    log_likelihood = (probabilities * jnp.log(jnp.where(odds > 0, odds, 1))).sum()
    classification = jnp.log1p(odds.sum(axis=1)).sum() - log_likelihood
    detection = jnp.log1p(odds).sum() - log_likelihood
    return classification + config.detection_weight * detection


@njit(cache=True, nogil=True)
def assign_word_bags(
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    targets: NDArray[np.int32],
    step_count: int,
    class_count: int,
) -> NDArray[np.int32]:
    """`Labels.bag_ids` for words that start and end at these steps. Time is circular."""
    bag_ids = np.empty((step_count, class_count), np.int32)
    segment = 0
    for step in range(step_count):
        while segment + 1 < len(starts) and starts[segment + 1] <= step:
            segment += 1
        for column in range(class_count):
            bag_ids[step, column] = segment * (class_count + 1) + column
    for word in np.flatnonzero(targets < class_count):
        release_steps = MAX_RELEASE_STEPS
        # A logit that stayed high into a word of the same class would merge their events.
        if word + 1 < len(starts) and targets[word + 1] == targets[word]:
            release_steps = min(starts[word + 1] - ends[word], release_steps)
        for step in range((starts[word] + ends[word]) // 2, ends[word] + release_steps + 1):
            is_positive = step <= ends[word] + MAX_LATENCY_STEPS
            bag_id = word * (class_count + 1) + class_count if is_positive else IGNORED
            bag_ids[step % step_count, targets[word]] = bag_id
    return bag_ids


def assign_frame_bags(targets: NDArray[np.int32], class_count: int) -> NDArray[np.int32]:
    """`Labels.bag_ids` with one segment for each step."""
    columns = np.arange(class_count)
    offsets = np.where(columns == targets[:, None], class_count, columns)
    return (np.arange(len(targets))[:, None] * (class_count + 1) + offsets).astype(np.int32)


def compute_word_error_rate(
    logits: NDArray[np.floating],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    targets: NDArray[np.int32],
) -> float:
    """The top-1 error rate plus the probability that a negative outscores a word (1 - AUC)."""
    # In the first half of a word, the previous word's logit may still be high.
    windows = np.column_stack([(starts + ends) // 2, ends + MAX_LATENCY_STEPS + 1])
    peaks = np.maximum.reduceat(logits, windows.ravel())[::2]
    is_word, scores = targets < logits.shape[1], peaks.max(axis=1)
    error_count = (peaks.argmax(axis=1) != targets)[is_word].sum()
    inversions = (scores[~is_word, None] >= scores[is_word]).sum() / max((~is_word).sum(), 1)
    return float((error_count + inversions) / max(is_word.sum(), 1))
