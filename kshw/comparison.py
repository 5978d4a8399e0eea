"""Training and evaluation of several methods on the same folds."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kshw.boards import DEFAULT_BOARD, Board, load_board
from kshw.compiler.driver import compile_for_board, compile_model
from kshw.data.dataset import Dataset
from kshw.data.duplicates import find_duplicates
from kshw.data.folds import Fold
from kshw.errors import InputError, KshwError
from kshw.evaluation.classification import classify_examples
from kshw.evaluation.metrics import Evaluation, concatenate_evaluations
from kshw.evaluation.noise import NoiseConfig, add_test_noise
from kshw.graph.frontend import FrontEnd
from kshw.learn.budget import count_model_bytes
from kshw.learn.scoring import evaluate
from kshw.learn.settings import Progress, Settings
from kshw.learn.training import check_method_name, train
from kshw.model import Model
from kshw.spec.resources import ResourceEstimate

DEFAULT_METHODS = ("ks", "vq", "gd", "cnn")


@dataclass(frozen=True)
class Result:
    """Over several folds, the evaluations are pooled, times are means, and `model` is the largest.

    `cost` is the estimate for the whole chip, or for precomputed features that of the back end.
    """

    method: str
    model: Model
    evaluation: Evaluation
    accuracy_in_noise: float | None
    model_bytes: int
    cost: ResourceEstimate
    seconds: float
    cpu_seconds: float


class Failure(NamedTuple):
    method: str
    reason: str


def compare_methods(
    folds: Sequence[Fold],
    methods: Sequence[str] = DEFAULT_METHODS,
    noise: NoiseConfig | None = None,
    **options: Any,
) -> Iterator[Result | Failure]:
    """Yield each method's result when it is ready. `options` are the fields of `Settings`.

    The folds provide the test data, so no further examples are held out.
    """
    settings = Settings(**options)
    for method in methods:
        check_method_name(method)
    for fold in folds:
        _check_fold(fold)
    if len(folds) == 1:
        _report_leakage(folds[0], settings.progress)
    rng = np.random.default_rng(settings.seed)
    noisy_sets = [
        add_test_noise(fold.test, noise or NoiseConfig(), rng) for fold in folds if fold.test.rate
    ]
    for method in methods:
        try:
            yield _evaluate_method(method, folds, noisy_sets, settings, options)
        except KshwError as error:
            yield Failure(method, str(error))
        except (ImportError, MemoryError, OSError) as error:
            yield Failure(method, f"{type(error).__name__}: {error}")


def _check_fold(fold: Fold) -> None:
    train, test = fold
    train.require_two_classes()
    if (train.rate is None) != (test.rate is None):
        raise InputError(f"of {train.path} and {test.path}, one holds audio and the other features")
    if train.rate is None and (size := test.spectra.shape[1]) != train.spectra.shape[1]:
        raise InputError(
            f"{test.path}: its rows have {size} values, "
            f"but those of {train.path} have {train.spectra.shape[1]}"
        )
    if not set(train.classes) & set(test.classes):
        raise InputError(f"{test.path}: it has none of the classes of {train.path}")


def _report_leakage(fold: Fold, progress: Progress) -> None:
    """Report test examples that are copies of training examples."""
    train, test = fold
    test = test.resample_audio(train.rate) if train.rate else test
    originals = find_duplicates(replace(train, examples=train.examples + test.examples))
    if copy_count := np.count_nonzero(originals[len(train.examples) :] < len(train.examples)):
        progress.note(
            f"{copy_count} of the {len(test.examples)} examples in {test.path} are copies of "
            "training examples, so these results overestimate the accuracy on new data."
        )


def _evaluate_method(
    method: str,
    folds: Sequence[Fold],
    noisy_sets: Sequence[Dataset],
    settings: Settings,
    options: dict[str, Any],
) -> Result:
    models, start, cpu_start = [], time.perf_counter(), time.process_time()
    for number, fold in enumerate(folds, 1):
        name = method if len(folds) == 1 else f"{method}, fold {number} of {len(folds)}"
        progress = _PrefixedProgress(name, settings.progress)
        models.append(
            train(fold.train, method, **options | {"progress": progress, "holdout": False})
        )
    seconds = (time.perf_counter() - start) / len(folds)
    cpu_seconds = (time.process_time() - cpu_start) / len(folds)

    settings.progress.update(f"{method}: Testing", 0)
    evaluation = concatenate_evaluations(
        [evaluate(model, fold.test) for model, fold in zip(models, folds, strict=True)]
    )
    accuracy_in_noise = None
    if noisy_sets and evaluation.has_accuracy:
        results = map(classify_examples, models, noisy_sets, strict=True)
        accuracy_in_noise = sum(result.correct for result in results) / evaluation.total
    largest = max(models, key=count_model_bytes)
    return Result(
        method,
        largest,
        evaluation,
        accuracy_in_noise,
        count_model_bytes(largest),
        _estimate_resources(largest, settings.board or load_board(DEFAULT_BOARD)),
        seconds,
        cpu_seconds,
    )


def _estimate_resources(model: Model, board: Board) -> ResourceEstimate:
    if isinstance(model.source, FrontEnd):
        return compile_for_board(model, board).resources
    return compile_model(model, family=board.family).resources


class _PrefixedProgress(Progress):
    """Prefixes each stage with `name`. Drops notes, which would repeat for every method."""

    def __init__(self, name: str, progress: Progress) -> None:
        self._name, self._progress = name, progress

    def update(self, stage: str, done: float) -> None:
        self._progress.update(f"{self._name}: {stage}", done)
