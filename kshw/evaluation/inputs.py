"""A data set's recordings and labels as the input of a model."""

import math
from collections.abc import Iterator

import numpy as np

from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.data.readers.entries import normalize_name
from kshw.data.split import group_indices_by_recording
from kshw.data.streams import Annotation
from kshw.errors import InputError
from kshw.evaluation.spotting import stream_recording
from kshw.golden.chip import GoldenChip, count_flush_samples
from kshw.golden.results import Steps
from kshw.graph.frontend import FrontEnd
from kshw.model import Model
from kshw.model.spectra import adapt_to_spectra


def adapt_inputs(model: Model, dataset: Dataset) -> tuple[Model, Dataset]:
    """Resample the data to the model's rate, or adapt the model to feature vectors.

    Raises `InputError` if the classes or the input type do not match.
    """
    source, model_classes = model.source, list(map(normalize_name, model.classes))
    if dataset.classes and not set(dataset.classes) & set(model_classes):
        raise InputError(
            f"{dataset.path}: it has the classes {', '.join(map(repr, dataset.classes))}, "
            f"but the model has {', '.join(map(repr, model.classes))}"
        )
    absent = {name.casefold(): name for name in model_classes if name not in dataset.classes}
    for name in dataset.classes:
        if name not in model_classes and name.casefold() in absent:
            raise InputError(
                f"{dataset.path}: its class {name!r} is {absent[name.casefold()]!r} in the model; "
                "match the case, or prefix it with _ if it is a negative class"
            )
    if dataset.rate is None:
        return adapt_to_spectra(model, dataset.spectra, dataset.path), dataset
    if not isinstance(source, FrontEnd):
        raise InputError(f"{dataset.path}: it holds audio, but the model takes feature vectors")
    dataset = dataset.resample_audio(source.sample_rate)
    dataset.require_frames(source.fft_size)
    return model, dataset


def iter_labelled_recordings(
    model: Model, dataset: Dataset
) -> Iterator[tuple[list[int], list[Annotation], float]]:
    """For each recording: its example indices, their labels, and its duration in seconds.

    Each feature vector counts as a recording of duration 0.
    """
    model_names = {normalize_name(name): name for name in model.classes}
    rate = dataset.rate or math.inf
    for indices in group_indices_by_recording(dataset):
        examples = [dataset.examples[index] for index in indices]
        labels = [
            Annotation(each.start / rate, each.end / rate, model_names.get(each.label, ""))
            for each in examples
        ]
        yield indices, labels, len(examples[0].recording) / rate


def stream_whole_recording(chip: GoldenChip, example: Example) -> Iterator[Steps]:
    """The steps for the whole recording of `example`, or for its feature vector."""
    model, source = chip.model, chip.model.source
    if isinstance(source, FrontEnd):
        return stream_recording(chip, example.recording, count_flush_samples(model))
    frames = np.full((model.graph.period, source.size), source.value_range.low)
    frames[0] = source.quantise(example.samples[0])
    chip.reset()
    return iter([chip.push_frames(frames)])
