"""Misses and false accepts over a range of thresholds."""

import pickle
from collections.abc import Sequence
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np

from kshw.data.dataset import Dataset
from kshw.evaluation.inputs import adapt_inputs, iter_labelled_recordings, stream_whole_recording
from kshw.evaluation.matching import match_events
from kshw.evaluation.spotting import detect_events
from kshw.golden.chip import GoldenChip
from kshw.model import Model

MAX_SPOOLED_BYTES = 1 << 22
"""A threshold sweep moves the margins of a recording to a temporary file beyond this size."""


class OperatingPoint(NamedTuple):
    """The errors with every threshold raised by `shift` LSB."""

    shift: int
    misses: int
    false_accepts: int


def sweep_threshold(model: Model, dataset: Dataset, shifts: Sequence[int]) -> list[OperatingPoint]:
    """The misses and false accepts that `evaluate` would count at each of the `shifts`."""
    model, dataset = adapt_inputs(model, dataset)
    chip, errors = GoldenChip(model), np.zeros((len(shifts), 2), int)
    for indices, labels, duration in iter_labelled_recordings(model, dataset):
        positive_count = sum(label.label in model.classes for label in labels)
        with SpooledTemporaryFile(MAX_SPOOLED_BYTES) as spool:
            block_count = 0
            for steps in stream_whole_recording(chip, dataset.examples[indices[0]]):
                pickle.dump(steps.margins, spool)
                block_count += 1
            for row, shift in zip(errors, shifts, strict=True):
                spool.seek(0)
                blocks = (pickle.load(spool) for _ in range(block_count))
                detections = detect_events(model, blocks, shift)
                matching = match_events(model, detections, labels, duration)
                hit_count = np.count_nonzero(~np.isnan(matching.latencies))
                row += (positive_count - hit_count, matching.false_accepts)
    return [OperatingPoint(shift, *row) for shift, row in zip(shifts, errors.tolist(), strict=True)]
