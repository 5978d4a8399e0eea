"""Vector quantisation: classification by minimum total codebook distortion."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kshw.data.dataset import Dataset
from kshw.graph.vector import Source
from kshw.learn.features import format_dot, mfccs
from kshw.learn.settings import Settings
from kshw.learn.templates.codebooks import DESIGNS
from kshw.learn.templates.config import TemplateConfig
from kshw.learn.templates.distortions import CITY_BLOCK, SQUARED_EUCLIDEAN, Vectors
from kshw.learn.templates.formulas import (
    Definitions,
    define_city_block_distances,
    format_clip,
    format_offset,
)
from kshw.learn.templates.training import train_templates
from kshw.model import Model

HARDWARE_DISTORTIONS = {"euclidean": SQUARED_EUCLIDEAN, "city-block": CITY_BLOCK}
MFCC_COUNT = 12
LIFTER = 0.4
"""Partly equalizes the cepstral variances; weighted cepstral distortion does so fully."""
DELTA_COUNT = 3
DELTA_STEPS = 2
MAX_FEATURE = 127
MAX_WEIGHT = 15


def train_models(dataset: Dataset, settings: Settings) -> Iterator[Model]:
    def make_matchers(config: TemplateConfig) -> list[_DistortionMatcher]:
        features = settings.features or ("mfcc" if dataset.rate else "mel")
        return [
            _DistortionMatcher(
                config, features, settings.distortion or "euclidean", settings.design or "modified"
            )
        ]

    return train_templates(dataset, settings, make_matchers)


@dataclass(frozen=True)
class _DistortionMatcher:
    """Nearest-codeword matching of mel bands, or of the log energy, MFCCs and first deltas."""

    config: TemplateConfig
    features: str
    distortion: str
    design: str
    context_steps = 1

    @property
    def about(self) -> str:
        return f"Vector quantisation ({self.features}, {self.design}, {self.distortion})"

    @property
    def define(self) -> Definitions:
        source, band_count = self.config.source, self.config.band_count
        if self.features == "mel":
            return {
                "x": [
                    format_clip(f"level[{i}] / 4", MAX_FEATURE, source) for i in range(band_count)
                ]
            }
        count = min(MFCC_COUNT, band_count - 1)
        cepstra = [
            f"{format_dot([1] * band_count, 'level')} / 8",
            *mfccs("level", band_count, count, LIFTER),
        ]
        unclipped = [f"cepstrum[{i}] / 8" for i in range(len(cepstra))]
        if self.config.is_temporal:
            unclipped += [
                f"(cepstrum[{i}] - delay({DELTA_STEPS}, cepstrum[{i}])) / 16"
                for i in range(DELTA_COUNT)
            ]
        return {
            "cepstrum": cepstra,
            "x": [format_clip(formula, MAX_FEATURE, source) for formula in unclipped],
        }

    def extract_features(self, values: Vectors) -> Vectors:
        return values

    def to_codewords(self, features: Vectors) -> Vectors:
        return features

    def fit_codebook(self, codewords: Vectors, size: int, rng: np.random.Generator) -> Vectors:
        return DESIGNS[self.design](codewords, size, rng, HARDWARE_DISTORTIONS[self.distortion])

    def score_codewords(self, features: Vectors, codewords: Vectors) -> Vectors:
        if self.distortion == "euclidean":
            products = features @ codewords.T
            products -= (codewords**2).sum(axis=1) / 2
            return products
        return -CITY_BLOCK.pairwise(features, codewords)

    def format_scores(self, codewords: Vectors) -> tuple[Definitions, list[str]]:
        if self.distortion == "euclidean":
            return {}, format_euclidean_scores(codewords, self.config.source)
        define, distances = define_city_block_distances(codewords, self.config.source)
        return define, [f"-({distance})" for distance in distances]


def format_euclidean_scores(codewords: Vectors, source: Source) -> list[str]:
    """Scores proportional to `2 c.x - |c|^2` for each five-bit codeword `c`; nearest is largest."""
    midpoint = (codewords.min(axis=0) + codewords.max(axis=0)) / 2
    scale = max(np.abs(codewords - midpoint).max() / MAX_WEIGHT, 1e-9)
    weights = np.rint((codewords - midpoint) / scale)
    biases = -weights @ midpoint - scale * (weights**2).sum(axis=1) / 2
    biases -= np.median(biases)
    return [
        format_offset(format_dot(row, "x"), bias, source)
        for row, bias in zip(weights, biases, strict=True)
    ]
