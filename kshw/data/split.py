"""Train/validation splits that keep speakers, recordings and copies of a clip on one side."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.duplicates import DisjointSets, find_duplicates
from kshw.data.examples import Example, slice_padded
from kshw.data.storage import slice_recording

MIN_GROUP_COUNT = 8
"""With fewer speakers or recordings, holding one out removes too much training data."""
MIN_SEGMENT_SECONDS = 0.25
"""A shorter segment of a recording is zero-padded, so that it completes an FFT frame."""


class Split(NamedTuple):
    """`unit` is the unit that the two parts never share: "speaker", "recording" or "example"."""

    train: Dataset
    validation: Dataset
    unit: str


def split_dataset(dataset: Dataset, fraction: float = 0.2, seed: int = 0) -> Split:
    """Hold out about `fraction` of the examples, by the largest unit that is feasible.

    Copies of a clip stay on one side. Every class keeps at least half of its examples for training,
    and is in the validation part if that allows it. Background noise stays in the training part.
    """
    unit, is_held_out = _select_validation(dataset, fraction, np.random.default_rng(seed))
    train, validation = (dataset.subset(np.flatnonzero(m)) for m in (~is_held_out, is_held_out))
    return Split(train, validation, unit)


def split_for_tuning(dataset: Dataset, seed: int) -> Split:
    """`split_dataset`, but validating on the training part if no positive can be held out."""
    split = split_dataset(dataset, seed=seed)
    has_positives = any(not example.is_negative for example in split.validation.examples)
    return split if has_positives else split._replace(validation=split.train)


def _select_validation(
    dataset: Dataset, fraction: float, rng: np.random.Generator
) -> tuple[str, NDArray[np.bool_]]:
    examples, duplicates = dataset.examples, find_duplicates(dataset)
    is_noise = np.array([dataset.is_noise(example) for example in examples], bool)
    is_eligible = ~np.isin(duplicates, duplicates[is_noise])
    limits = np.bincount(dataset.targets) // 2
    for unit, keys in list_groupings(dataset, examples).items():
        selected = select_groups(
            dataset.targets, merge_groupings(keys, duplicates), fraction, limits, rng
        )
        if set(dataset.targets[selected]) >= set(range(len(dataset.classes))):
            return unit, selected & is_eligible
    if (duplicates != np.arange(len(examples))).any():
        selected = select_groups(dataset.targets, encode_keys(duplicates), fraction, limits, rng)
        return "example", selected & is_eligible
    selected = np.zeros(len(examples), bool)
    for target in np.unique(dataset.targets):
        members = rng.permutation(np.flatnonzero(dataset.targets == target))
        selected[members[: min(max(round(fraction * len(members)), 1), limits[target])]] = True
    return "example", selected & is_eligible


def list_groupings(dataset: Dataset, counted: Sequence[Example]) -> dict[str, list[Hashable]]:
    """A group key per example for each unit of which the `counted` examples have enough."""
    groupings: dict[str, list[Hashable]] = {}
    examples = dataset.examples
    if len({example.speaker for example in counted} - {None}) >= MIN_GROUP_COUNT:
        groupings["speaker"] = [example.speaker or id(example.recording) for example in examples]
    if MIN_GROUP_COUNT <= len({id(example.recording) for example in counted}) < len(counted):
        groupings["recording"] = [id(example.recording) for example in examples]
    return groupings


def select_groups(
    targets: NDArray[np.intp],
    groups: NDArray[np.intp],
    fraction: float,
    limits: NDArray[np.intp],
    rng: np.random.Generator,
) -> NDArray[np.bool_]:
    """A mask of whole groups, drawn at random until they hold `fraction` of the examples.

    After that, only groups that add a missing target are taken. At most `limits[target]` examples
    of a target are selected. `targets` and `groups` have one entry per example.
    """
    counts = np.zeros((groups.max(initial=-1) + 1, len(limits)), np.int32)
    np.add.at(counts, (groups, targets), 1)
    selected_counts, selected = np.zeros_like(limits), []
    for group in rng.permutation(len(counts)):
        is_needed = selected_counts.sum() + counts[group].sum() / 2 < fraction * len(groups)
        is_needed = is_needed or counts[group][selected_counts == 0].any()
        if is_needed and (selected_counts + counts[group] <= limits).all():
            selected_counts += counts[group]
            selected.append(group)
    return np.isin(groups, selected)


def encode_keys(keys: Iterable[Hashable]) -> NDArray[np.intp]:
    """Number the distinct keys from 0, in order of first appearance."""
    indices: dict[Hashable, int] = {}
    return np.array([indices.setdefault(key, len(indices)) for key in keys], np.intp)


def merge_groupings(*groupings: Sequence[Hashable] | NDArray[np.intp]) -> NDArray[np.intp]:
    """The connected components of the examples that share a key in any of the groupings."""
    components = DisjointSets(len(groupings[0]))
    for keys in groupings:
        first_indices: dict[Hashable, int] = {}
        for index, key in enumerate(keys):
            components.merge_sets(first_indices.setdefault(key, index), index)
    return encode_keys(components.list_roots().tolist())


def group_indices_by_recording(dataset: Dataset) -> list[list[int]]:
    """The example indices of each recording, in time order.

    A feature vector or a whole clip is its own group, even if the data set lists it twice.
    """
    segmented = {
        id(each.recording) for each in dataset.examples if dataset.rate and each.is_interval
    }
    groups = defaultdict(list)
    for index, example in enumerate(dataset.examples):
        groups[id(example.recording) if id(example.recording) in segmented else index].append(index)
    return [sorted(group, key=lambda i: dataset.examples[i].start) for group in groups.values()]


def partition_dataset(dataset: Dataset, is_test: NDArray[np.bool_]) -> tuple[Dataset, Dataset]:
    """The training and test parts, in the original example order, with no audio in common.

    A recording with examples on both sides is cut midway between them. Otherwise each side would
    treat the other's examples as unlabelled background.
    """
    examples = list(dataset.examples)
    for indices in group_indices_by_recording(dataset):
        runs = [list(run) for _, run in groupby(indices, key=lambda index: is_test[index])]
        if len(runs) == 1 or not dataset.rate:
            continue
        recording = examples[indices[0]].recording
        ends = [max(examples[index].end for index in run) for run in runs]
        starts = [examples[run[0]].start for run in runs]
        cuts = [(end + start) // 2 for end, start in zip(ends, starts[1:], strict=False)]
        for run_index, (start, end) in enumerate(pairwise([0, *cuts, len(recording)])):
            start, end = min(start, starts[run_index]), max(end, ends[run_index])
            segment = slice_recording(recording, start, end)
            if end - start < (min_length := round(MIN_SEGMENT_SECONDS * dataset.rate)):
                segment = slice_padded(segment, 0, min_length)
            for index in runs[run_index]:
                old = examples[index]
                examples[index] = replace(
                    old, recording=segment, start=old.start - start, end=old.end - start
                )
    segmented = replace(dataset, examples=tuple(examples))
    return segmented.subset(np.flatnonzero(~is_test)), segmented.subset(np.flatnonzero(is_test))
