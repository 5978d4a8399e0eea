"""Training of templates that are matched by their angle to the filtered input."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kshw.data.dataset import Dataset
from kshw.learn.features import format_dot, round_preserving_sums
from kshw.learn.gd.anomaly import train_anomaly_detector
from kshw.learn.gd.distance import make_filter_matrix
from kshw.learn.settings import Settings
from kshw.learn.templates.codebooks import modified_lbg
from kshw.learn.templates.config import TemplateConfig
from kshw.learn.templates.distortions import Vectors
from kshw.learn.templates.formulas import Definitions, format_offset
from kshw.learn.templates.training import train_templates
from kshw.model import Model

SIGMAS = (1.0, 2.0)
"""Candidate widths, in bands. A mel band spans several bins and already smooths the spectrum."""
CONTEXT_STEPS = (2, 1)
"""Candidate numbers of consecutive spectra in one pattern."""
ENERGY_WEIGHT = 0.1
"""The weight of a spectrum's mean level, relative to the shape filter's maximum gain."""
BIAS_COORDINATE = 60.0
"""A constant coordinate of every pattern, which makes the angle depend on the magnitude."""
MAX_WEIGHT = 14


def train_models(dataset: Dataset, settings: Settings) -> Iterator[Model]:
    """Train templates or, given one class and no negatives, an anomaly detector."""
    if len(dataset.classes + dataset.reject_classes) == 1:
        return iter([train_anomaly_detector(dataset, settings)])

    def make_matchers(config: TemplateConfig) -> list[_AngleMatcher]:
        contexts = CONTEXT_STEPS if config.is_temporal else (1,)
        sigmas = SIGMAS if settings.sigma is None else (settings.sigma,)
        return [
            _AngleMatcher(config, context_steps, sigma)
            for sigma in sigmas
            for context_steps in contexts
        ]

    return train_templates(dataset, settings, make_matchers)


@dataclass(frozen=True)
class _AngleMatcher:
    """Angular matching of one spectrum, or of a pattern of `context_steps` consecutive spectra.

    A codeword is a filtered pattern of unit norm. The filtered input's norm is common to all
    codewords, so the minimum angle is the maximum dot product.
    """

    config: TemplateConfig
    context_steps: int
    sigma: float

    @property
    def band_count(self) -> int:
        return self.config.band_count

    @property
    def about(self) -> str:
        shape = f"{self.context_steps} x {self.band_count} bands"
        return f"Geometric distance (sigma {self.sigma:g}, {shape})"

    @property
    def define(self) -> Definitions:
        """The levels are scaled down to keep every dot product within 16 bits."""
        return {"x": [f"level[{i}] / 4" for i in range(self.band_count)]}

    @cached_property
    def filter_matrix(self) -> Vectors:
        """The zero-mean shape filter, plus one row for each spectrum's mean level."""
        shape = (
            (self.context_steps, self.band_count) if self.context_steps > 1 else (self.band_count,)
        )
        taps = make_filter_matrix(shape, self.sigma)
        energies = np.eye(self.context_steps).repeat(self.band_count, axis=1) / np.sqrt(
            self.band_count
        )
        return np.vstack([taps / (np.linalg.norm(taps, 2) or 1), ENERGY_WEIGHT * energies])

    def extract_features(self, values: Vectors) -> Vectors:
        return np.column_stack(
            [values @ self.filter_matrix.T, np.full(len(values), BIAS_COORDINATE)]
        )

    def to_codewords(self, features: Vectors) -> Vectors:
        return features / np.linalg.norm(features, axis=1, keepdims=True)

    def fit_codebook(self, codewords: Vectors, size: int, rng: np.random.Generator) -> Vectors:
        return modified_lbg(codewords, size, rng)

    def score_codewords(self, features: Vectors, codewords: Vectors) -> Vectors:
        return features @ codewords.T

    def format_scores(self, codewords: Vectors) -> tuple[Definitions, list[str]]:
        """The filter is folded into the weights, so it has no run-time cost."""
        centred = codewords - codewords.mean(axis=0)
        weights, biases = centred[:, :-1] @ self.filter_matrix, centred[:, -1] * BIAS_COORDINATE
        scale = MAX_WEIGHT / (np.abs(weights).max() or 1)
        spectra = scale * weights.reshape(-1, self.band_count)
        rows = round_preserving_sums(spectra).reshape(weights.shape)
        return {}, [
            format_offset(
                format_dot(row, f"last({self.context_steps}, x)"), scale * bias, self.config.source
            )
            for row, bias in zip(rows, biases, strict=True)
        ]
