"""The feature configuration of a template model, and the interface of a similarity measure."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from kshw.data.dataset import Dataset
from kshw.errors import InputError
from kshw.graph.vector import Source
from kshw.learn.feature_config import select_feature_config, select_vector_input
from kshw.learn.settings import Settings
from kshw.learn.templates.distortions import Vectors
from kshw.learn.templates.formulas import Definitions, define_audio_levels, define_vector_levels
from kshw.model import Events

DEFAULT_STATE_COUNT = 4
STEPS_PER_WORD = 16
SMOOTHING_STEPS = 8


class Matcher(Protocol):
    """A similarity measure between codewords and feature vectors derived from the list `x`."""

    @property
    def about(self) -> str: ...

    @property
    def define(self) -> Definitions:
        """The definition of `x` in terms of the list `level`."""

    @property
    def context_steps(self) -> int:
        """The number of consecutive values of `x` in one feature vector."""

    def extract_features(self, values: Vectors) -> Vectors: ...

    def to_codewords(self, features: Vectors) -> Vectors:
        """Project each feature vector onto the set of valid codewords."""

    def fit_codebook(self, codewords: Vectors, size: int, rng: np.random.Generator) -> Vectors:
        """Cluster `codewords` into `size` centroids."""

    def score_codewords(self, features: Vectors, codewords: Vectors) -> Vectors:
        """Similarities of shape (feature vectors, codewords). Higher is closer."""

    def format_scores(self, codewords: Vectors) -> tuple[Definitions, list[str]]:
        """`score_codewords` as formulas, up to a common scale and a common additive term."""


@dataclass(frozen=True)
class TemplateConfig:
    """A template model's input features and timing. A step is `period` frames."""

    source: Source
    levels: Definitions
    period: int = 1
    state_count: int = 1
    events: Events = field(default_factory=Events)
    smoothing_steps: int = 1

    @property
    def band_count(self) -> int:
        return len(self.levels["level"])

    @property
    def has_words(self) -> bool:
        return self.events.span > 0

    @property
    def is_temporal(self) -> bool:
        return self.has_words or self.smoothing_steps > 1


def choose_config(dataset: Dataset, settings: Settings) -> TemplateConfig:
    if dataset.rate is None:
        vector = select_vector_input(dataset.spectra)
        config = TemplateConfig(vector, define_vector_levels(vector, settings.invariant))
    else:
        config = _choose_audio_config(dataset, settings)
    if settings.parts and not config.has_words:
        raise InputError(f"{dataset.path}: --parts is for words, and this model classifies frames")
    return config


def validate_settings(dataset: Dataset, settings: Settings) -> None:
    """Raise InputError for settings that do not apply to this kind of data."""
    if dataset.rate is None:
        settings.check_no_audio_options(dataset.path)
    elif not settings.invariant:
        raise InputError(
            "template models of audio are always volume-invariant; for --absolute use the ks method"
        )


def _choose_audio_config(dataset: Dataset, settings: Settings) -> TemplateConfig:
    feature_config = select_feature_config(dataset, settings)
    frontend = feature_config.frontend
    if settings.frames:
        return TemplateConfig(frontend, define_audio_levels(frontend, period=1, peak_window=1))
    period = -(-feature_config.word_frames // STEPS_PER_WORD)
    levels = define_audio_levels(frontend, period)
    if settings.frames is None and not feature_config.has_words:
        return TemplateConfig(frontend, levels, period, smoothing_steps=SMOOTHING_STEPS)
    return TemplateConfig(
        frontend, levels, period, settings.parts or DEFAULT_STATE_COUNT, feature_config.events
    )
