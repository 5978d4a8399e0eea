"""Geometric distance against cosine and MFCC template matching, on vowels in noise."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.spatial.distance import cdist

from benchmarks.tables import Row, print_table
from benchmarks.tasks import TASKS, read_noises
from kshw.data.dataset import Dataset
from kshw.data.split import split_dataset
from kshw.evaluation.classification import classify_examples
from kshw.evaluation.noise import NoiseConfig, add_test_noise
from kshw.golden.frontend import float_spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.learn import train
from kshw.learn.features import mel_ranges
from kshw.learn.gd.distance import filter_pattern, geometric_distance
from kshw.learn.templates.distortions import Vectors

FRONTEND = FrontEnd(8000, 256, 64)
SNRS_DB = (20, 10, 5)
SIGMAS = (2, 4, 8)
DYNAMIC_RANGE_DB = 40
BAND_COUNT, MFCC_COUNT = 24, 12

type DistanceFunction = Callable[[Vectors, Vectors], Vectors]
"""Maps the power spectra of examples and of templates to distances (examples, templates)."""


def convert_to_db(powers: Vectors) -> Vectors:
    """Decibels above a floor that is `DYNAMIC_RANGE_DB` below each row's peak."""
    relative_db = 10 * np.log10(powers / powers.max(axis=1, keepdims=True))
    return np.maximum(relative_db + DYNAMIC_RANGE_DB, 0)


SCALES: dict[str, Callable[[Vectors], Vectors]] = {
    "power": np.asarray,
    "magnitude": np.sqrt,
    "dB": convert_to_db,
}


def compute_cosine_distances(
    scale: str, sigma: float | None, examples: Vectors, templates: Vectors
) -> Vectors:
    """With `sigma`, this is the filter approximation of the geometric distance."""

    def compute_patterns(powers: Vectors) -> list[Vectors]:
        rows = SCALES[scale](powers)
        rows = rows - rows.mean(axis=1, keepdims=True) if scale == "dB" else rows
        return [filter_pattern(row, sigma) if sigma else row for row in rows]

    return cdist(compute_patterns(examples), compute_patterns(templates), "cosine")


def compute_geometric_distances(
    scale: str, sigma: float, examples: Vectors, templates: Vectors
) -> Vectors:
    metric = partial(geometric_distance, sigma=sigma)
    return cdist(SCALES[scale](examples), SCALES[scale](templates), metric)


def compute_mfcc_distances(
    lifter_exponent: float, metric: str, examples: Vectors, templates: Vectors
) -> Vectors:
    def compute_mfccs(powers: Vectors) -> Vectors:
        bands = [powers[:, low:high].mean(axis=1) for low, high in mel_ranges(FRONTEND, BAND_COUNT)]
        orders = np.arange(1, MFCC_COUNT + 1)
        return dct(np.log(bands).T, norm="ortho")[:, orders] * orders**lifter_exponent

    return cdist(compute_mfccs(examples), compute_mfccs(templates), metric)


def list_geometric_variants(function: Callable[..., Vectors]) -> dict[str, DistanceFunction]:
    return {
        f"{scale}, sigma {sigma}": partial(function, scale, sigma)
        for scale, sigma in product(SCALES, SIGMAS)
    }


DISTANCES: dict[str, dict[str, DistanceFunction]] = {
    "Cosine": {scale: partial(compute_cosine_distances, scale, None) for scale in SCALES},
    "MFCC, Euclidean": {"no lifter": partial(compute_mfcc_distances, 0, "euclidean")},
    "MFCC, tuned": {
        f"{metric}, lifter {exponent}": partial(compute_mfcc_distances, exponent, metric)
        for metric, exponent in product(("euclidean", "cosine"), (0, 0.5, 1))
    },
    "Geometric, exact": list_geometric_variants(compute_geometric_distances),
    "Geometric, filter": list_geometric_variants(compute_cosine_distances),
}
"""Each distance's variants. The best one on noisy validation data is tested."""


class Spectra(NamedTuple):
    powers: Vectors
    labels: NDArray[np.str_]

    def compute_accuracy(self, templates: Spectra, distance: DistanceFunction) -> float:
        """The accuracy of the nearest template's label."""
        nearest = distance(self.powers, templates.powers).argmin(axis=1)
        return float(np.mean(templates.labels[nearest] == self.labels))


def compute_spectra(dataset: Dataset) -> Spectra:
    """The mean power spectrum of the middle half of each vowel."""
    rows = []
    for example in dataset.resample_audio(FRONTEND.sample_rate).examples:
        frames = np.exp(2 * float_spectrogram(FRONTEND, example.samples))
        rows.append(frames[len(frames) // 4 : -(len(frames) // 4)].mean(axis=0))
    return Spectra(np.array(rows), np.array([example.label for example in dataset.examples]))


def compute_templates(dataset: Dataset) -> Spectra:
    """Each vowel's mean log spectrum for men, women, boys and girls, by the speaker's initial."""
    powers, labels = compute_spectra(dataset)
    keys = np.array([f"{example.label} {str(example.speaker)[0]}" for example in dataset.examples])
    masks = [keys == key for key in np.unique(keys)]
    means = [np.log(powers[mask]).mean(axis=0) for mask in masks]
    return Spectra(np.exp(means), np.array([labels[mask][0] for mask in masks]))


def add_validation_noise(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """Mix the training noises into the examples, an equal fraction at each of `SNRS_DB`."""
    assert dataset.rate
    noises = read_noises("train", dataset.rate)
    index_groups = np.array_split(rng.permutation(len(dataset.examples)), len(SNRS_DB))
    subsets = (
        add_test_noise(dataset.subset(indices), NoiseConfig(snr, noises), rng)
        for indices, snr in zip(index_groups, SNRS_DB, strict=True)
    )
    return replace(dataset, examples=sum((subset.examples for subset in subsets), ()))


def iter_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    train_set, clean_set = TASKS["vowels"].load_split("train"), TASKS["vowels"].load_split("test")
    assert clean_set.rate
    noises = read_noises("test", clean_set.rate)
    test_sets = [clean_set]
    test_sets += (add_test_noise(clean_set, NoiseConfig(snr, noises), rng) for snr in SNRS_DB)
    fit_set, validation_set, _ = split_dataset(train_set)
    validation_spectra = compute_spectra(add_validation_noise(validation_set, rng))
    validate_distance = partial(validation_spectra.compute_accuracy, compute_templates(fit_set))
    templates, test_spectra = compute_templates(train_set), list(map(compute_spectra, test_sets))
    for title, variants in DISTANCES.items():
        best = max(variants, key=lambda name: validate_distance(variants[name]))
        accuracies = (each.compute_accuracy(templates, variants[best]) for each in test_spectra)
        yield [title, best, *(f"{accuracy:.1%}" for accuracy in accuracies)]
    for method in ("gd", "vq"):
        model = train(train_set, method)
        cells = (f"{classify_examples(model, each).accuracy:.1%}" for each in test_sets)
        yield [f"`train --method {method}`", "defaults", *cells]


def main() -> None:
    header = ["Distance", "Variant", "Clean", *(f"{snr} dB SNR" for snr in SNRS_DB)]
    print_table(header, iter_rows())
