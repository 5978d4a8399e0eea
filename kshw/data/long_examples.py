"""Splitting long examples, so that a trainer never loads more than a bounded length of audio."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from kshw.data.dataset import Dataset
from kshw.data.examples import Example

SEGMENT_SECONDS = 60


def split_example(example: Example, length: int) -> list[Example]:
    """Split an example of `2 * length` samples or more into equal segments below that length."""
    count = max(example.sample_count // length, 1)
    boundaries = np.linspace(example.start, example.end, count + 1).astype(int).tolist()
    return [replace(example, start=start, end=end) for start, end in pairwise(boundaries)]


def split_long_examples(dataset: Dataset, seconds: int = SEGMENT_SECONDS) -> Dataset:
    """Apply `split_example` to each example of an audio data set, with a length in `seconds`."""
    if dataset.rate is None:
        return dataset
    length = seconds * dataset.rate
    segments = (s for example in dataset.examples for s in split_example(example, length))
    return replace(dataset, examples=tuple(segments))
