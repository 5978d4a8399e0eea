"""The entry point of all training methods."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kshw.errors import InputError
from kshw.learn.settings import Settings
from kshw.model import Model

if TYPE_CHECKING:
    from kshw.data.dataset import Dataset

METHODS = {
    "ks": "kshw.learn.ks.training",
    "vq": "kshw.learn.vq.training",
    "gd": "kshw.learn.gd.training",
    "cnn": "kshw.learn.cnn.training",
    "array": "kshw.learn.array.training",
    "labeller": "kshw.learn.labeller.training",
}
"""Each method's module. Its `train_models(dataset, settings)` yields successively better models."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training. `model` is the best one so far, and has not been tested."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model


def check_method_name(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, got {method!r}")


def train(data: Dataset | Path | str, method: str = "ks", **options: Any) -> Model:
    """Train a model on a data set or its path. `options` are the fields of `Settings`.

    Unless `holdout` is False or the data is too small, a test set is withheld from the method. The
    metrics of the returned model on it go to `progress.note`.
    """
    from threadpoolctl import threadpool_limits

    from kshw.data.dataset import Dataset, load_dataset
    from kshw.data.diagnostics import check_training_audio
    from kshw.learn.budget import check_budget
    from kshw.learn.feature_config import CANDIDATE_SAMPLE_RATES
    from kshw.learn.filters import reserve_filter_bytes, with_filters
    from kshw.learn.holdout import (
        describe_holdout_results,
        describe_missing_holdout,
        select_holdout,
        split_holdout_words,
    )
    from kshw.learn.subword_segments import split_words

    settings = Settings(**options)
    check_method_name(method)
    settings.check_applicable(method)
    train_models = import_module(METHODS[method]).train_models
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    if not dataset.classes:
        raise InputError(f"{dataset.path}: it has only negative examples; there is no class")
    check_training_audio(dataset, settings.sample_rate or CANDIDATE_SAMPLE_RATES[-1])
    holdout = select_holdout(dataset, settings.seed) if settings.holdout else None
    train_set = dataset
    if settings.split:
        if holdout:
            holdout = split_holdout_words(holdout, settings.split)
        else:
            train_set = split_words(dataset, settings.split)
        settings = replace(settings, frames=True)
    model: Model | None = None
    try:
        # BLAS threads slow small products down, and make rounding depend on the core count.
        with threadpool_limits(1, "blas"):
            for candidate in train_models(
                holdout.train if holdout else train_set, reserve_filter_bytes(settings)
            ):
                model = with_filters(candidate, settings)
        assert model is not None
        if reason := check_budget(model, settings):
            raise InputError(
                f"{dataset.path}: the {method} model is too large: {reason}; "
                "raise the budget, or use fewer classes or another method"
            )
        if holdout:
            settings.progress.update("Testing", 0)
            settings.progress.note(describe_holdout_results(model, holdout))
        elif settings.holdout:
            settings.progress.note(describe_missing_holdout(dataset))
        else:
            settings.progress.note("Accuracy was not measured: all data was used for training.")
    except KeyboardInterrupt:
        if model is None:
            raise
        raise Interrupted(model) from None
    return model
