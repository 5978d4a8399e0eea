"""Train the model behind grammars/events.jsgf, which labels the phones of "yes" and "no".

    python examples/acoustic_events.py commands/train examples/grammars/events.toml

The recordings have word labels only. Phones are segmented by rule: the fricative of "yes" from its
spectrum, and the others at fixed fractions of the word's duration.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from kshw.data.dataset import Dataset, load_dataset
from kshw.data.examples import Example, slice_padded
from kshw.data.segmentation import find_active_span
from kshw.golden.frontend import float_spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.learn import train
from kshw.model import Model

ANALYSIS_FRONTEND = FrontEnd(sample_rate=16_000, fft_size=256, hop=160)
PHONE_CLASSES = {"yes": ("glide", "vowel", "hiss"), "no": ("nasal", "vowel", "round")}
MIN_FRICATIVE_SAMPLES = ANALYSIS_FRONTEND.sample_rate // 10
ABOUT = "The sounds of yes and no. Trained on Speech Commands v0.02 (Pete Warden, CC BY 4.0)."


def find_boundaries(word: Example) -> list[float]:
    start, end = find_active_span(word.samples, ANALYSIS_FRONTEND.sample_rate)
    if word.label == "no":
        return [start + fraction * (end - start) for fraction in (0, 0.25, 0.65, 1)]
    spectra = float_spectrogram(
        ANALYSIS_FRONTEND, slice_padded(word.samples, start, end + ANALYSIS_FRONTEND.fft_size)
    )
    voicing_level = spectra[:, 2:16].max(axis=1)
    # Voicing ends when the low band has fallen 20 dB below its peak.
    voiced_samples = (
        np.flatnonzero(voicing_level > voicing_level.max() - np.log(10))[-1] + 1
    ) * ANALYSIS_FRONTEND.hop
    fricative_start = min(start + voiced_samples, len(word.samples) - 1)
    return [
        start,
        start + 0.4 * voiced_samples,
        fricative_start,
        max(end, fricative_start + MIN_FRICATIVE_SAMPLES),
    ]


def segment_word(word: Example) -> Iterator[Example]:
    boundaries = [min(round(boundary), len(word.samples)) for boundary in find_boundaries(word)]
    for label, (start, end) in zip(PHONE_CLASSES[word.label], pairwise(boundaries), strict=True):
        yield replace(word, label=label, start=word.start + start, end=word.start + end)


def train_events(words: Dataset) -> Model:
    """Other words are omitted rather than used as negatives, since they contain the same phones."""
    segments = (
        segment
        for word in words.examples
        if word.label in PHONE_CLASSES
        for segment in segment_word(word)
    )
    classes = tuple(dict.fromkeys(PHONE_CLASSES["yes"] + PHONE_CLASSES["no"]))
    dataset = replace(words, examples=tuple(segments), classes=classes)
    model = train(dataset, "labeller", max_bytes=4000, sample_rate=ANALYSIS_FRONTEND.sample_rate)
    return replace(model, about=ABOUT)


if __name__ == "__main__":
    data, output = sys.argv[1:]
    train_events(load_dataset(data, rate=ANALYSIS_FRONTEND.sample_rate)).save(output)
