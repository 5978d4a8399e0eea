"""The test set that `train` withholds from every method, and the final model's results on it."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.duplicates import find_duplicates
from kshw.data.examples import REJECT_PREFIX, Example
from kshw.data.split import (
    MIN_GROUP_COUNT,
    encode_keys,
    group_indices_by_recording,
    list_groupings,
    merge_groupings,
    partition_dataset,
    select_groups,
)
from kshw.errors import InputError
from kshw.evaluation.metrics import describe_metrics, format_duration
from kshw.learn.scoring import evaluate
from kshw.learn.subword_segments import split_words
from kshw.model import Model

TEST_FRACTION = 0.1
MIN_POSITIVE_COUNT = 300
"""A tenth of this, all correct, gives a 95% interval of 89% to 100%."""
MIN_ONE_CLASS_SECONDS = 600
"""One-class data, as for anomaly detection, also qualifies by its duration."""
TEST_SIZE_RANGE = (200, 1000)
"""The test set is capped at `LARGE_DATA_FRACTION` of the positives, clipped to this range.
At 90% accuracy these sizes give intervals of about 4 and 2 points either way."""
LARGE_DATA_FRACTION = 0.02
MAX_CLASS_FRACTION = 0.25
MIN_TEST_SPEAKER_COUNT = 5
"""Fewer test speakers do not estimate the variance between speakers."""
LONG_EXAMPLE_SECONDS = 20
BLOCK_LENGTH = 8
"""With few recordings, runs of this many consecutive intervals are held out together."""


class Holdout(NamedTuple):
    """`unit` is what the parts never share: "speaker", "recording", "segment" or "example"."""

    train: Dataset
    test: Dataset
    unit: str
    clusters: NDArray[np.intp]
    """For each test example, the index of the group with which it was held out."""


def select_holdout(dataset: Dataset, seed: int) -> Holdout | None:
    """Withhold about a tenth of the data, or return None if that is too little to be informative.

    Copies of a clip count once, and stay on one side. Long negative recordings contribute their
    last tenth, unless there are enough of them to withhold whole ones.
    """
    has_long_audio = _count_one_class_seconds(dataset) >= MIN_ONE_CLASS_SECONDS
    is_positive = np.array([not example.is_negative for example in dataset.examples])
    if is_positive.sum() < MIN_POSITIVE_COUNT and not has_long_audio:
        return None
    duplicates = find_duplicates(dataset)
    if len(set(duplicates[is_positive])) < MIN_POSITIVE_COUNT and not has_long_audio:
        return None
    # A separate stream, so that the draw is independent of a method's own validation split.
    rng = np.random.default_rng([seed, 1])
    long_indices = _find_long_examples(dataset)
    is_eligible = ~np.isin(duplicates, duplicates[long_indices])
    inseparable = _group_inseparable(dataset)
    for unit, keys in _list_units(dataset):
        groups = merge_groupings(keys, duplicates, inseparable)
        is_test = _select_test_examples(dataset, groups, is_eligible, unit, rng)
        class_sizes = np.bincount(dataset.targets[is_positive & is_eligible])
        required = np.flatnonzero(class_sizes >= 1 / TEST_FRACTION)
        if set(dataset.targets[is_test]) >= set(required):
            break
    examples, tails = list(dataset.examples), []
    for index in long_indices:
        example = examples[index]
        if not is_test[groups == groups[index]].any() and not (
            unit == "speaker" and example.speaker
        ):
            cut = example.end - round(TEST_FRACTION * example.sample_count)
            examples[index] = replace(example, end=cut)
            tails.append((replace(example, start=cut), groups[index]))
    if not (is_test & is_positive).any() and not (has_long_audio and tails):
        return None
    train, test = partition_dataset(
        replace(dataset, examples=(*examples, *(tail for tail, _ in tails))),
        np.append(is_test, np.ones(len(tails), bool)),
    )
    clusters = encode_keys([*groups[is_test], *(group for _, group in tails)])
    return Holdout(train, test, unit if is_test.any() else "segment", clusters)


def _count_one_class_seconds(dataset: Dataset) -> float:
    """The duration of audio that has a single label throughout; 0 for any other data."""
    if not dataset.rate or len(dataset.classes + dataset.reject_classes) > 1:
        return 0
    return sum(example.sample_count for example in dataset.examples) / dataset.rate


def _find_long_examples(dataset: Dataset) -> list[int]:
    """The long negative or one-class recordings, if they are too few to withhold whole ones."""
    if not dataset.rate:
        return []
    is_one_class = _count_one_class_seconds(dataset) > 0
    indices = [
        index
        for index, example in enumerate(dataset.examples)
        if (example.is_negative or is_one_class)
        and not example.is_interval
        and example.sample_count > LONG_EXAMPLE_SECONDS * dataset.rate
    ]
    return indices if len(indices) < MIN_GROUP_COUNT else []


def _group_inseparable(dataset: Dataset) -> list[int]:
    """A key per example, shared by overlapping intervals and by the words of one transcript."""
    keys = list(range(len(dataset.examples)))
    transcribed = {id(transcript.samples) for transcript in dataset.transcripts}
    for indices in group_indices_by_recording(dataset):
        key, end = indices[0], 0
        for index in indices:
            example = dataset.examples[index]
            if example.start >= end and id(example.recording) not in transcribed:
                key = index
            keys[index], end = key, max(end, example.end)
    return keys


def _list_units(dataset: Dataset) -> Iterator[tuple[str, list[Hashable]]]:
    """The units to hold out by, most independent first, each with a group key per example."""
    positives = [example for example in dataset.examples if not example.is_negative]
    yield from list_groupings(dataset, positives).items()
    keys: list[Hashable] = list(range(len(dataset.examples)))
    recordings = group_indices_by_recording(dataset)
    for indices in recordings:
        for position, index in enumerate(indices):
            keys[index] = indices[position - position % BLOCK_LENGTH]
    yield "example" if len(recordings) == len(keys) else "segment", keys


def _select_test_examples(
    dataset: Dataset,
    groups: NDArray[np.intp],
    is_eligible: NDArray[np.bool_],
    unit: str,
    rng: np.random.Generator,
) -> NDArray[np.bool_]:
    """Draw groups with positives up to the test size, then a tenth of the negative-only groups."""
    targets = dataset.targets
    is_positive = targets < len(dataset.classes)
    limits = (MAX_CLASS_FRACTION * np.bincount(targets)).astype(np.intp)
    positive_count = int(is_positive.sum())
    max_size = float(np.clip(LARGE_DATA_FRACTION * positive_count, *TEST_SIZE_RANGE))
    test_size = min(TEST_FRACTION * positive_count, max_size)
    positives = is_positive & is_eligible
    if unit == "speaker":
        positives &= [example.speaker is not None for example in dataset.examples]
    negatives = is_eligible & ~np.isin(groups, groups[is_positive])
    selected = []
    for pool, size in ((positives, test_size), (negatives, TEST_FRACTION * negatives.sum())):
        fraction, pool_groups = float(size) / max(int(pool.sum()), 1), encode_keys(groups[pool])
        is_selected = select_groups(targets[pool], pool_groups, fraction, limits, rng)
        selected += groups[pool][is_selected].tolist()
    return np.isin(groups, selected)


def split_holdout_words(holdout: Holdout, part_count: int) -> Holdout:
    """Apply `split_words` to both parts. The parts of a word stay in its cluster."""
    repeats = [1 if example.is_negative else part_count for example in holdout.test.examples]
    train, test = (split_words(part, part_count) for part in (holdout.train, holdout.test))
    return Holdout(train, test, holdout.unit, np.repeat(holdout.clusters, repeats))


def describe_missing_holdout(dataset: Dataset) -> str:
    """Why `select_holdout` returned None, and how much data it needs."""
    count = sum(not example.is_negative for example in dataset.examples)
    required = f"{MIN_POSITIVE_COUNT} distinct examples of the classes"
    if _count_one_class_seconds(dataset):
        required += f" or {format_duration(MIN_ONE_CLASS_SECONDS)} of audio"
    available = f"this data has {count}"
    if count >= MIN_POSITIVE_COUNT:
        available += ", but too many are copies of each other or overlap"
    return (
        "Accuracy was not measured: there is too little data to tell, so all of it was used for "
        f"training. A held-out test needs {required}; {available}. "
        "To measure this model, run kshw eval on new recordings."
    )


def describe_holdout_results(model: Model, holdout: Holdout) -> str:
    """Evaluate `model` on the test set, and state the metrics and what they generalize to."""
    test = holdout.test
    if not set(test.classes) & set(model.classes):
        # An anomaly detector: the class that it was trained on is its negative.
        negatives = (replace(each, label=REJECT_PREFIX + each.label) for each in test.examples)
        test = replace(test, examples=tuple(negatives), classes=())
    try:
        result = evaluate(model, test)
    except InputError as error:
        return f"Accuracy was not measured: the held-out examples cannot be evaluated ({error})."
    result = replace(result, clusters=holdout.clusters)
    heading = (
        f"Test of the final model on {result.total} positive and {result.rejects} negative "
        f"examples, held out by {holdout.unit}:"
    )
    rows = [f"  {name:<13}  {text}" for name, text in describe_metrics(result).items()]
    lines = [heading, *rows, _describe_speaker_coverage(holdout)]
    tested = {example.label for example in test.examples}
    if untested := [name for name in test.classes if name not in tested]:
        lines.append(f"Too few examples to test these classes: {', '.join(map(repr, untested))}.")
    return "\n".join(lines)


def _describe_speaker_coverage(holdout: Holdout) -> str:
    def count_speakers(examples: tuple[Example, ...]) -> int:
        return len({example.speaker for example in examples if not example.is_negative} - {None})

    test_count = count_speakers(holdout.test.examples)
    if holdout.unit == "speaker" and test_count >= MIN_TEST_SPEAKER_COUNT:
        return f"The {test_count} test speakers are not in the training data."
    if holdout.unit == "speaker":
        reason = f"the test set has only {test_count}, and {MIN_TEST_SPEAKER_COUNT} are needed"
    elif count := count_speakers(holdout.train.examples):
        reason = f"the test set shares the training data's speakers ({count})"
    else:
        reason = "the data does not identify speakers"
    return f"This says nothing about new speakers or recording conditions: {reason}."
