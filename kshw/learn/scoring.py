"""Evaluation of the integer model on a labelled data set, streamed in blocks."""

import numpy as np

from kshw.data.dataset import Dataset
from kshw.data.readers.entries import normalize_name
from kshw.evaluation.classification import (
    accumulate_scores,
    assign_clusters,
    count_padding_samples,
    score_example,
)
from kshw.evaluation.inputs import adapt_inputs, iter_labelled_recordings, stream_whole_recording
from kshw.evaluation.matching import compute_negative_seconds, match_events
from kshw.evaluation.metrics import Evaluation
from kshw.evaluation.word_errors import count_word_errors
from kshw.golden.chip import GoldenChip
from kshw.golden.results import iter_events
from kshw.model import Model


def evaluate(model: Model, dataset: Dataset) -> Evaluation:
    """Classify each example in isolation, and match the events of each whole recording.

    The events are those of `kshw.flow.run.recognise`. Audio outside the labels of the model's
    classes is negative. Memory does not depend on the length of a recording.
    """
    model, dataset = adapt_inputs(model, dataset)
    chip, examples = GoldenChip(model), dataset.examples
    scores = np.zeros((len(examples), len(model.classes)))
    fired = np.zeros(scores.shape, bool)
    false_accept_counts = np.zeros(len(examples), np.int64)
    negative_seconds = np.zeros(len(examples))
    repeats = substitutions = 0
    for indices, labels, duration in iter_labelled_recordings(model, dataset):
        first = examples[indices[0]]
        results = stream_whole_recording(chip, first)
        # For a clip, one pass gives both the scores and the events.
        is_clip = (
            len(indices) == 1 and not first.is_interval and not count_padding_samples(model, first)
        )
        if is_clip:
            results = accumulate_scores(model, first, results, scores[indices[0]])
        matching = match_events(model, iter_events(model, results), labels, duration)
        if not is_clip:
            scores[indices] = [score_example(chip, examples[index]) for index in indices]
        fired[indices] = matching.event_counts > 0
        false_accept_counts[indices[0]] = matching.false_accepts
        negative_seconds[indices[0]] = compute_negative_seconds(model, labels, duration)
        repeats += matching.repeats
        substitutions += matching.substitutions
    return Evaluation(
        tuple(map(normalize_name, model.classes)),
        examples,
        scores,
        assign_clusters(dataset),
        fired,
        false_accept_counts,
        negative_seconds,
        repeats,
        substitutions,
        *count_word_errors(chip, dataset),
    )
