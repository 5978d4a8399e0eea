"""The distortion of codebooks from k-means, LBG and the modified k-means LBG algorithm."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.tables import Row, print_table
from benchmarks.tasks import TASKS
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.learn.features import mel_bands, mfccs
from kshw.learn.templates.codebooks import DESIGNS
from kshw.learn.templates.distortions import SQUARED_EUCLIDEAN, Vectors
from kshw.learn.templates.training_data import evaluate_formulas

FRONTEND = FrontEnd(8000, 256, 128)
BAND_COUNT, MFCC_COUNT = 24, 12
SEEDS = range(10)
CODEBOOK_SIZES = (8, 32, 128)
TRAINING_VECTOR_COUNT = 4000


def compute_mfccs() -> Vectors:
    """The MFCCs (frames, `MFCC_COUNT`) of the `digits` training split, in nats."""
    examples = TASKS["digits"].load_split("train", FRONTEND.sample_rate).examples
    spectrograms = (spectrogram(FRONTEND, example.samples) for example in examples)
    definitions: dict[str, str | Sequence[str]] = {"band": mel_bands(FRONTEND, BAND_COUNT)}
    formulas = mfccs("band", BAND_COUNT, MFCC_COUNT)
    return evaluate_formulas(FRONTEND, definitions, formulas, spectrograms) * FRONTEND.step


def measure_distortions(vectors: Vectors, codebook_size: int, seed: int) -> list[list[float]]:
    """For each algorithm, the mean distortion of its training vectors and of all the others."""
    rng = np.random.default_rng(seed)
    splits = np.split(rng.permutation(vectors), [TRAINING_VECTOR_COUNT])
    codebooks = (fit(splits[0], codebook_size, rng, SQUARED_EUCLIDEAN) for fit in DESIGNS.values())
    return [[SQUARED_EUCLIDEAN.average(split, each) for split in splits] for each in codebooks]


def iter_rows() -> Iterator[Row]:
    vectors, modified_index = compute_mfccs(), list(DESIGNS).index("modified")
    for size in CODEBOOK_SIZES:
        distortions = np.array([measure_distortions(vectors, size, seed) for seed in SEEDS])
        for split, by_algorithm in zip(("training", "held out"), distortions.T, strict=True):
            cells = (f"{each.mean():.3f} ± {each.std(ddof=1):.3f}" for each in by_algorithm)
            best_count = (by_algorithm.argmin(axis=0) == modified_index).sum()
            yield [size, split, *cells, f"{best_count} of {len(SEEDS)}"]


def main() -> None:
    print_table(["Codewords", "Vectors", *DESIGNS, "Seeds where modified is best"], iter_rows())
