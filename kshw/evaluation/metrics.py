"""The results of an evaluation, and the metrics that derive from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kshw.data.examples import Example
from kshw.evaluation.intervals import Interval, compute_proportion_interval, compute_rate_interval

REJECT = -1
"""The target of a negative example: one whose label is not a class of the model."""


@dataclass(frozen=True, eq=False)
class Classification:
    """Top-1 classification of each example in isolation, regardless of the threshold."""

    classes: tuple[str, ...]
    examples: tuple[Example, ...]
    scores: NDArray[np.float64]
    """Shape (examples, classes), in units of `s`: a word model's peak margin, else the mean."""
    clusters: NDArray[np.intp]
    """Per example: the confidence intervals treat examples with one index as correlated."""

    @cached_property
    def targets(self) -> NDArray[np.intp]:
        """The class index of each example, or `REJECT`."""
        indices = {name: index for index, name in enumerate(self.classes)}
        return np.array([indices.get(example.label, REJECT) for example in self.examples], np.intp)

    @property
    def is_positive(self) -> NDArray[np.bool_]:
        return self.targets != REJECT

    @property
    def predictions(self) -> NDArray[np.intp]:
        """The top-1 prediction of each example: the first class with the highest score."""
        return self.scores.argmax(axis=1)

    @property
    def confusion(self) -> NDArray[np.int64]:
        """Counts by true class (rows) and predicted class (columns)."""
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(counts, (self.targets[self.is_positive], self.predictions[self.is_positive]), 1)
        return counts

    @property
    def total(self) -> int:
        """The number of positive examples."""
        return int(self.is_positive.sum())

    @property
    def correct(self) -> int:
        return int(self.confusion.trace())

    @property
    def has_accuracy(self) -> bool:
        """False without positive examples, and for a one-class model, which has no choice."""
        return self.total > 0 and len(self.classes) > 1

    @property
    def accuracy(self) -> float:
        """Top-1 accuracy on the positive examples, or NaN unless `has_accuracy`."""
        return self.correct / self.total if self.has_accuracy else math.nan

    @property
    def interval(self) -> Interval:
        """The 95% interval of `accuracy`; (0, 1) unless `has_accuracy`."""
        if not self.has_accuracy:
            return 0.0, 1.0
        is_correct = (self.predictions == self.targets)[self.is_positive]
        return compute_proportion_interval(is_correct, self.clusters[self.is_positive])


@dataclass(frozen=True, eq=False)
class Evaluation(Classification):
    """Adds the detection events of whole recordings, as `match_events` categorizes them."""

    fired: NDArray[np.bool_]
    """Shape (examples, classes): whether an event of the class is attributed to the example."""
    false_accept_counts: NDArray[np.int64]
    """Per example. The count of a recording is stored at its first example."""
    negative_seconds: NDArray[np.float64]
    """Audio outside positive labels, stored like `false_accept_counts`. 0 for feature vectors."""
    repeats: int
    substitutions: int
    word_errors: int | None
    """The edit distance between events and transcripts, or None if there are no transcripts."""
    words: int | None

    @property
    def is_hit(self) -> NDArray[np.bool_]:
        """Per positive example: whether an event of its class matched it."""
        return self.fired[self.is_positive, self.targets[self.is_positive]]

    @property
    def misses(self) -> int:
        return int((~self.is_hit).sum())

    @property
    def recall(self) -> float:
        """The fraction of positive examples that were hit, or NaN if there are none."""
        return (self.total - self.misses) / self.total if self.total else math.nan

    @property
    def recall_interval(self) -> Interval:
        return compute_proportion_interval(self.is_hit, self.clusters[self.is_positive])

    @property
    def rejects(self) -> int:
        """The number of negative examples."""
        return len(self.examples) - self.total

    @property
    def false_triggers(self) -> int:
        """The number of negative examples with at least one event."""
        return int(self.fired[~self.is_positive].any(axis=1).sum())

    @property
    def false_accepts(self) -> int:
        """The number of events on no positive label."""
        return int(self.false_accept_counts.sum())

    @property
    def negative_hours(self) -> float:
        return float(self.negative_seconds.sum()) / 3600

    @property
    def false_accepts_per_hour(self) -> float:
        """NaN if there is no negative audio."""
        return self.false_accepts / self.negative_hours if self.negative_hours else math.nan

    @property
    def false_accepts_per_hour_interval(self) -> Interval:
        if not self.negative_hours:
            return 0.0, math.inf
        hours = self.negative_seconds / 3600
        return compute_rate_interval(self.false_accept_counts, hours, self.clusters)


def concatenate_evaluations(folds: Sequence[Evaluation]) -> Evaluation:
    """Pool cross-validation folds. They must have the same classes and share no cluster."""
    offsets = np.cumsum([0, *(fold.clusters.max() + 1 for fold in folds)])
    word_count = sum(fold.words or 0 for fold in folds)
    return Evaluation(
        classes=folds[0].classes,
        examples=tuple(example for fold in folds for example in fold.examples),
        scores=np.concatenate([fold.scores for fold in folds]),
        clusters=np.concatenate([fold.clusters + offsets[i] for i, fold in enumerate(folds)]),
        fired=np.concatenate([fold.fired for fold in folds]),
        false_accept_counts=np.concatenate([fold.false_accept_counts for fold in folds]),
        negative_seconds=np.concatenate([fold.negative_seconds for fold in folds]),
        repeats=sum(fold.repeats for fold in folds),
        substitutions=sum(fold.substitutions for fold in folds),
        word_errors=sum(fold.word_errors or 0 for fold in folds) if word_count else None,
        words=word_count or None,
    )


def describe_metrics(result: Evaluation) -> dict[str, str]:
    """The name and text of each metric that applies, for `eval`, `report` and `train`."""
    rows = {}
    if result.has_accuracy:
        rows["accuracy"] = (
            f"{result.accuracy:.1%}: {result.correct} of {result.total} forced choices "
            f"{format_interval(result.interval)}"
        )
    if result.total:
        rows["recall"] = (
            f"{result.recall:.1%}: {result.total - result.misses} of {result.total} detected "
            f"{format_interval(result.recall_interval)}"
        )
    if result.negative_hours:
        low, high = map(format_rate, result.false_accepts_per_hour_interval)
        rows["false accepts"] = (
            f"{result.false_accepts} in {format_duration(3600 * result.negative_hours)} of "
            f"negative audio: {format_rate(result.false_accepts_per_hour)} per hour "
            f"(95% interval {low} to {high})"
        )
    elif result.rejects:
        rows["false accepts"] = f"{result.false_accepts} on {result.rejects} negative examples"
    else:
        rows["false accepts"] = "not measured: the data has no negatives"
    if result.substitutions or result.repeats:
        rows["extra events"] = (
            f"{result.substitutions} of a wrong class and {result.repeats} repeated, "
            "on positive examples"
        )
    if result.words is not None:
        rows["word errors"] = f"{result.word_errors} in {result.words} words"
    return rows


def format_interval(interval: Interval) -> str:
    return f"(95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def format_rate(per_hour: float) -> str:
    return f"{per_hour:.0f}" if per_hour >= 10 else f"{per_hour:.2g}"


def format_duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 60 else f"{seconds:.3g} s"
