"""Linear models over band-difference features, for single frames and the smallest budgets."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.long_examples import split_long_examples
from kshw.data.split import split_dataset
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Source
from kshw.learn.budget import check_budget
from kshw.learn.calibration import calibrate_threshold
from kshw.learn.evolution import evolve_genome
from kshw.learn.feature_config import FeatureConfig, select_vector_input
from kshw.learn.features import format_dot
from kshw.learn.ks import design_matrix
from kshw.learn.ks.band_differences import OPERATORS, BandDifference, SearchSpace, make_filter_bank
from kshw.learn.ks.regression import Floats, LinearModel, fit_softmax, quantise_weights
from kshw.learn.settings import Settings
from kshw.model import Argmax, Binary, Events, Model

MAX_TERMS = 48
TRIALS_PER_TERM = 400
EARLY_STOPPING_ROUNDS = 8
"""The search stops after this many terms without a validation improvement."""
MIN_IMPROVEMENT = 0.002
"""The decrease in validation loss, in nats, that counts as an improvement."""
FILTER_BANK_LOSS_THRESHOLD = 0.05
"""Above this loss, a second search starts from a fixed filter bank, which overfits less."""
FILTER_BANK_MIN_IMPROVEMENT, FILTER_BANK_EARLY_STOPPING_ROUNDS = 0.01, 4
SELECTION_BIAS_FACTOR = 1.1
"""Corrects the first search's loss, which is optimistic as the minimum of many candidates."""
MAX_FRAME_LOG_ODDS = 2
SMOOTHING_BLOCKS = 4
"""Scores of continuous audio are averaged over this many eight-frame blocks: about a second."""


class _Candidate(NamedTuple):
    """A model and its validation loss."""

    model: Model
    loss: float


class LinearTrainer:
    """Greedy forward selection of evolved features.

    `feature_config` is None for precomputed spectra. Audio must be at its front end's sample rate.
    """

    def __init__(
        self,
        dataset: Dataset,
        feature_config: FeatureConfig | None,
        is_word_level: bool,
        settings: Settings,
    ) -> None:
        dataset = split_long_examples(dataset)
        self._dataset, self._settings = dataset, settings
        self._word_config = feature_config if is_word_level else None
        self._rng = np.random.default_rng(settings.seed)
        self._kind = _choose_kind(dataset, settings)
        self._is_continuous = bool(
            feature_config and not feature_config.has_words and not settings.frames
        )
        _, validation, _ = split_dataset(dataset, seed=settings.seed)
        self._validation = validation
        self._source: Source
        if feature_config:
            self._source = feature_config.frontend
            make_matrix = (
                design_matrix.make_word_matrix if is_word_level else design_matrix.make_frame_matrix
            )
            has_negatives = self._kind not in ("Z", "B")
            self._matrix = make_matrix(
                dataset, validation, feature_config, has_negatives, self._rng
            )
        else:
            self._source = select_vector_input(dataset.spectra)
            self._matrix = design_matrix.make_vector_matrix(dataset, validation, self._source)
        # The correction table of A alone would use most of a small budget.
        has_small_budget = settings.max_bytes is not None and settings.max_bytes < 1000
        operators = tuple(
            operator for operator in OPERATORS if operator != "A" or not has_small_budget
        )
        delay = design_matrix.MAX_DELAY if is_word_level else 0
        self._space = SearchSpace(self._source.size, operators, delay, settings.invariant)
        targets = self._matrix.targets
        self._one_hot = np.eye(max(int(targets.max()) + 1, 2))[targets]
        self._has_bias = self._kind != "Z"

    def train_models(self) -> Iterator[Model]:
        """Yield improving models. Validation selects the term count; all rows fit the weights."""
        best = yield from self._select_features([], None)
        if (
            best.loss > FILTER_BANK_LOSS_THRESHOLD
            and not self._word_config
            and not self._settings.terms
        ):
            incumbent = best._replace(loss=best.loss * SELECTION_BIAS_FACTOR)
            best = yield from self._select_features(make_filter_bank(self._space), incumbent)
        if self._word_config and self._kind == "argmax" and self._matrix.is_validation.any():
            calibrated = calibrate_threshold(best.model, self._validation, self._settings.seed)
            if not check_budget(calibrated, self._settings):
                yield calibrated

    def _select_features(
        self, initial_features: list[BandDifference], best: _Candidate | None
    ) -> Generator[Model, None, _Candidate]:
        """Extend `initial_features`, and yield each model that improves on `best`."""
        is_validation, targets = self._matrix.is_validation, self._matrix.targets
        # With too few validation rows, stop on the training loss instead.
        is_scored = (
            is_validation if is_validation.sum() >= 2 * self._one_hot.shape[1] else ~is_validation
        )
        best_term_count = len(initial_features)
        min_improvement, stopping_rounds = (
            (FILTER_BANK_MIN_IMPROVEMENT, FILTER_BANK_EARLY_STOPPING_ROUNDS)
            if initial_features
            else (MIN_IMPROVEMENT, EARLY_STOPPING_ROUNDS)
        )
        for features, values, linear in self._iter_feature_sets(~is_validation, initial_features):
            self._settings.progress.update(
                "Evolving features", (len(features) - len(initial_features)) / self._max_terms
            )
            model = self._build_model(features, values)
            if reason := check_budget(model, self._settings):
                break
            loss = linear.compute_loss(values[is_scored], targets[is_scored])
            if best is None or loss < best.loss - min_improvement:
                best, best_term_count = _Candidate(model, loss), len(features)
                yield model
            elif len(features) >= best_term_count + stopping_rounds:
                break
        if best is None:
            raise InputError(f"even the shortest model is too large: {reason}")
        return best

    @property
    def _max_terms(self) -> int:
        return self._settings.terms or MAX_TERMS

    def _iter_feature_sets(
        self, rows: NDArray[np.bool_], initial_features: list[BandDifference]
    ) -> Iterator[tuple[list[BandDifference], Floats, LinearModel]]:
        """Evolve each new feature to fit the residual of the model of the previous ones."""
        spectra, one_hot = self._matrix.spectra, self._one_hot[rows]

        def compute_fitness(basis: Floats, residual: Floats, feature: BandDifference) -> float:
            column = feature.compute_values(spectra)[rows].astype(float)
            orthogonal = column - basis @ (column @ basis)
            # The ridge term penalizes features that are nearly collinear with the previous ones.
            ridge = 0.03 * len(column) * column.var() + len(column)
            return float(((orthogonal @ residual) ** 2).sum() / (orthogonal @ orthogonal + ridge))

        features = list(initial_features)
        values = np.column_stack(
            [
                np.empty((len(rows), 0)),
                *(feature.compute_values(spectra) for feature in initial_features),
            ]
        )
        sample_feature = partial(BandDifference.sample_random, self._space)
        # Fewer terms leave time for more trials per term.
        trials = self._settings.scale_by_effort(TRIALS_PER_TERM) * max(1, 8 // self._max_terms)
        linear = fit_softmax(values[rows], one_hot, self._has_bias) if initial_features else None
        if linear:
            yield features, values, linear
        while len(features) < len(initial_features) + self._max_terms:
            predicted = (
                np.exp(linear.compute_log_probabilities(values[rows]))
                if linear
                else one_hot.mean(axis=0)
            )
            residual = one_hot - predicted
            regressors = np.column_stack(
                [values[rows], np.ones((len(one_hot), int(self._has_bias)))]
            )
            basis = np.linalg.qr(regressors).Q
            features.append(
                evolve_genome(
                    sample_feature, partial(compute_fitness, basis, residual), trials, self._rng
                )
            )
            values = np.column_stack([values, features[-1].compute_values(spectra)])
            linear = fit_softmax(values[rows], one_hot, self._has_bias)
            yield features, values, linear

    def _build_model(self, features: list[BandDifference], values: Floats) -> Model:
        classes, step = self._dataset.classes, self._source.step
        has_bias = True
        linear = self._to_class_scores(fit_softmax(values, self._one_hot, self._has_bias))
        if self._kind == "Z" or (self._kind == "A+" and linear.bias[0] < 0):
            has_bias = False
            linear = self._to_class_scores(fit_softmax(values, self._one_hot, has_bias))
        (weights, bias), scale = quantise_weights(linear, values, has_bias)
        constants = [_round_to_step(np.rint(value) * step, step) for value in bias]

        formulas = list(map(self._format_feature, features))
        define = {"contrast": formulas} if weights.size > 1 else {}
        sums = [format_dot(column, "contrast") for column in weights.T]
        if not define:
            sums = formulas if weights[0, 0] >= 0 else [self._format_negated_feature(features[0])]
        classifier: Argmax | Binary
        if self._kind == "argmax":
            scores = (
                f"{total} + {bias_value}".replace("+ -", "- ")
                for total, bias_value in zip(sums, constants, strict=True)
            )
            limit = _round_to_step(MAX_FRAME_LOG_ODDS * scale * step, step)
            smoothed = (
                _format_smoothed_score(score, limit) if self._is_continuous else score
                for score in scores
            )
            classifier = Argmax(dict(zip(classes, smoothed, strict=True)))
        else:
            threshold = min(-constants[0], 0) if self._kind == "A+" else -constants[0]
            classifier = Binary(self._kind, sums[0], classes, threshold + 0.0)
        events = self._word_config.events if self._word_config else Events()
        if self._is_continuous and isinstance(self._source, FrontEnd) and self._kind == "argmax":
            events = Events(delay=round(4 * SMOOTHING_BLOCKS * self._source.hop_seconds, 3))
        # One step of sensitivity multiplies the odds by e.
        events = replace(events, sensitivity_step=min(_round_to_step(scale * step, step), 1e6))
        return Model(self._source, classifier, define, events)

    def _to_class_scores(self, linear: LinearModel) -> LinearModel:
        """Convert softmax logits to the scores of the classifier kind."""
        count, columns = len(self._dataset.classes), np.eye(self._one_hot.shape[1])
        if self._kind != "argmax":
            projection = columns[:, [1]] - columns[:, [0]]
        elif len(columns) > count:
            projection = columns[:, :count] - columns[:, [count]]
        else:
            # Without negatives, subtract the mean logit, so that the best score is positive.
            projection = columns - 1 / count
        return LinearModel(linear.weights @ projection, linear.bias @ projection)

    def _format_feature(self, feature: BandDifference) -> str:
        if not self._word_config:
            return str(feature)
        blocks = design_matrix.count_window_frames(self._word_config) // 4
        return f"max(last({blocks}, every(4, max(last(4, {feature})))))"

    def _format_negated_feature(self, feature: BandDifference) -> str:
        if feature.minus and not self._word_config:
            return str(replace(feature, plus=feature.minus, minus=feature.plus))
        return f"-{self._format_feature(feature)}"


def _choose_kind(dataset: Dataset, settings: Settings) -> str:
    """Kinds Z and B label every frame, including silence, so audio gets them only on request."""
    count, has_negatives = len(dataset.classes), bool(dataset.reject_classes)
    if settings.kind is None:
        prefers_binary = dataset.rate is None or settings.terms == 1
        binary_kind = {(2, False): "B", (1, True): "A"}.get((count, has_negatives), "argmax")
        return binary_kind if prefers_binary else "argmax"
    if settings.kind in ("Z", "B") and (count != 2 or has_negatives):
        raise InputError(
            f"{dataset.path}: kind {settings.kind} needs two classes and no negatives; "
            f"got {count} classes and {len(dataset.reject_classes)} negative classes"
        )
    if settings.kind in ("A", "A+") and count != 1:
        raise InputError(
            f"{dataset.path}: kind {settings.kind} needs one class, got {count}; use --classes"
        )
    return settings.kind


def _format_smoothed_score(score: str, limit: float) -> str:
    """The moving average of the clipped score, so that no burst or pause dominates."""
    clipped = f"max(min({score}, {limit}), -{limit})"
    return f"mean(last({SMOOTHING_BLOCKS}, every(8, mean(last(8, {clipped})))))"


def _round_to_step(value: float, step: float) -> float:
    """Round `value` to the fewest decimals that resolve one `step`."""
    return round(float(value), int(np.ceil(-np.log10(step))) + 1)
