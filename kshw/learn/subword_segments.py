"""Uniform segmentation of words into sub-word classes, which a grammar decodes into words."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.errors import InputError
from kshw.learn.feature_config import find_word_span
from kshw.sequence.grammar import format_segment_label


def split_words(dataset: Dataset, count: int) -> Dataset:
    """Replace each word by `count` intervals of equal length. Negatives are unchanged."""
    if not (rate := dataset.rate):
        raise InputError(f"{dataset.path}: --split needs audio, got precomputed features")

    def split_word(example: Example) -> Iterator[Example]:
        boundaries = (
            np.linspace(*find_word_span(example, rate), count + 1).astype(int) + example.start
        )
        for index, (start, end) in enumerate(pairwise(boundaries.tolist())):
            label = format_segment_label(example.label, index)
            yield replace(example, label=label, start=start, end=max(end, start + 1))

    examples = (
        part
        for each in dataset.examples
        for part in ([each] if each.is_negative else split_word(each))
    )
    classes = (
        format_segment_label(name, index) for name in dataset.classes for index in range(count)
    )
    return replace(dataset, examples=tuple(examples), classes=tuple(classes), transcripts=())
