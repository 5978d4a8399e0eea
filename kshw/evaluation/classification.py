"""Top-1 classification of each example in isolation."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.data.readers.entries import normalize_name
from kshw.data.split import MIN_GROUP_COUNT, encode_keys, group_indices_by_recording
from kshw.evaluation.inputs import adapt_inputs, stream_whole_recording
from kshw.evaluation.metrics import Classification
from kshw.evaluation.spotting import stream_recording
from kshw.golden.chip import GoldenChip, count_flush_samples
from kshw.golden.results import Steps
from kshw.graph.frontend import FrontEnd
from kshw.model import Model


def classify_examples(model: Model, dataset: Dataset) -> Classification:
    """Score each example in isolation, from reset. Cheaper than `evaluate` for intervals."""
    model, dataset = adapt_inputs(model, dataset)
    chip = GoldenChip(model)
    scores = np.zeros((len(dataset.examples), len(model.classes)))
    for index, example in enumerate(dataset.examples):
        scores[index] = score_example(chip, example)
    classes = tuple(map(normalize_name, model.classes))
    return Classification(classes, dataset.examples, scores, assign_clusters(dataset))


def assign_clusters(dataset: Dataset) -> NDArray[np.intp]:
    """Cluster by speaker if there are several, else by recording if there are enough."""
    groups = group_indices_by_recording(dataset)
    keys: list[object] = list(range(len(dataset.examples)))
    if len(groups) >= MIN_GROUP_COUNT:
        for indices in groups:
            for index in indices:
                keys[index] = indices[0]
    speakers = [example.speaker for example in dataset.examples]
    if len(set(speakers) - {None}) > 1:
        keys = [speaker or key for speaker, key in zip(speakers, keys, strict=True)]
    return encode_keys(keys)


def _count_steps(model: Model, example: Example) -> int:
    """How many steps the example completes without padding."""
    source = model.source
    if not isinstance(source, FrontEnd):
        return 1
    return ((example.sample_count - source.fft_size) // source.hop + 1) // model.graph.period


def count_padding_samples(model: Model, example: Example) -> int:
    """How many zero samples complete the first step of an example that is shorter than one."""
    source = model.source
    if not isinstance(source, FrontEnd):
        return 0
    return max(source.fft_size + (model.graph.period - 1) * source.hop - example.sample_count, 0)


def score_example(chip: GoldenChip, example: Example) -> NDArray[np.float64]:
    model, scores = chip.model, np.zeros(len(chip.model.classes))
    if isinstance(model.source, FrontEnd):
        padding = count_padding_samples(model, example) + count_flush_samples(model)
        results = stream_recording(chip, example.view, padding)
    else:
        results = stream_whole_recording(chip, example)
    for _ in accumulate_scores(model, example, results, scores):
        pass
    return scores


def accumulate_scores(
    model: Model, example: Example, results: Iterable[Steps], scores: NDArray[np.float64]
) -> Iterator[Steps]:
    """Pass `results` through. When they end, write the example's class scores into `scores`.

    A word model takes the peak margin. A frame model takes the mean before the flush.
    """
    remaining = step_count = max(_count_steps(model, example), 1)
    peaks, sums = np.full(len(scores), -np.inf), np.zeros(len(scores))
    for steps in results:
        if len(steps.margins):
            peaks = np.maximum(peaks, steps.margins.max(axis=0))
            sums += steps.margins[:remaining].sum(axis=0)
            remaining = max(remaining - len(steps.margins), 0)
        yield steps
    scores[:] = (peaks if model.events.span else sums / step_count) * model.source.step
