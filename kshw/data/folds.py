"""Speaker-disjoint cross-validation folds."""

from typing import NamedTuple

import numpy as np

from kshw.data.dataset import Dataset
from kshw.data.duplicates import find_duplicates
from kshw.data.split import merge_groupings, partition_dataset
from kshw.errors import InputError

DEFAULT_FOLDS = 5


class Fold(NamedTuple):
    train: Dataset
    test: Dataset


def build_speaker_folds(dataset: Dataset, count: int | None = None) -> list[Fold]:
    """Speaker-disjoint cross-validation folds, in which every speaker is tested once.

    Speakers that share copies of a clip count as one. Negatives without a speaker are spread over
    the folds by recording, or only trained on if there are fewer recordings than folds.
    """
    examples = dataset.examples
    has_speaker = np.array([example.speaker is not None for example in examples])
    keys = [example.speaker or id(example.recording) for example in examples]
    groups = merge_groupings(keys, find_duplicates(dataset))
    speakers, sizes = np.unique(groups[has_speaker], return_counts=True)
    if len(speakers) < 2 or not all(each.speaker or each.is_negative for each in examples):
        raise InputError(
            f"{dataset.path}: cross-validation needs a speaker for every example, and two or more "
            "speakers that share no copies of a clip; add a speaker column, --speaker-pattern, "
            "or a test set"
        )
    count = min(DEFAULT_FOLDS, len(speakers)) if count is None else count
    if not 2 <= count <= len(speakers):
        raise InputError(
            f"--folds is {count}, but {len(speakers)} speakers give 2 to {len(speakers)} folds"
        )
    ordered = speakers[np.argsort(-sizes, kind="stable")]
    if len(anonymous := np.setdiff1d(groups, speakers)) >= count:
        ordered = np.append(ordered, anonymous)
    folds = []
    for is_test in (np.isin(groups, ordered[first::count]) for first in range(count)):
        trained = set(dataset.targets[~is_test])
        if missing := [name for index, name in enumerate(dataset.classes) if index not in trained]:
            raise InputError(
                f"{dataset.path}: class {missing[0]!r} has too few speakers to train in every fold"
            )
        folds.append(Fold(*partition_dataset(dataset, is_test)))
    return folds
