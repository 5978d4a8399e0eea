"""Codebook training for one similarity measure, within the size and cycle budgets."""

from dataclasses import replace

import numpy as np

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.compiler.compiled import CompiledChip
from kshw.compiler.driver import compile_for_board
from kshw.data.dataset import Dataset
from kshw.data.examples import select_evenly
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.learn.budget import check_budget, count_model_bytes
from kshw.learn.settings import Settings
from kshw.learn.templates import formulas
from kshw.learn.templates.alignment import realign_steps
from kshw.learn.templates.config import Matcher, TemplateConfig
from kshw.learn.templates.distortions import Vectors
from kshw.learn.templates.lvq import (
    compute_codeword_updates,
    compute_score_gradients,
    compute_word_gradients,
    find_best_codewords,
)
from kshw.learn.templates.training_data import (
    BACKGROUND,
    Clip,
    Indices,
    evaluate_formulas,
    segment_uniformly,
)
from kshw.model import Argmax, Model

DEFAULT_MAX_BYTES = 7800
"""The iCE40UP5K block RAM available to a program, minus a reserve for filters."""
MAX_UTILIZATION = 0.85
"""The fraction of the available clock cycles that a model may use."""
MAX_CODEBOOK_SIZE = 16
MIN_VECTORS_PER_CODEWORD, MAX_VECTORS_PER_CODEWORD = 20, 150
BACKGROUND_SIZE_FACTOR = 2
"""The size of the background codebook relative to that of a state."""
ALIGNMENT_PASSES = 2
ALIGNMENT_CODEBOOK_SIZE = 4
LVQ_ITERATIONS = 400
BATCH_STEPS = 4096
INITIAL_LEARNING_RATE = 0.15
TARGET_STEP_SCORE = 48
CALIBRATION_CLIP_COUNT = 100


class CodebookTrainer:
    """Trains one codebook per state and class (state-major), then one for the background."""

    def __init__(
        self,
        dataset: Dataset,
        config: TemplateConfig,
        matcher: Matcher,
        clips: list[Clip],
        settings: Settings,
    ) -> None:
        self.dataset, self.config, self.matcher = dataset, config, matcher
        self.settings, self.rng = settings, np.random.default_rng(settings.seed)
        self.define = {**config.levels, **matcher.define}
        frames = [clip.frames for clip in clips]
        self.calibration_clips = select_evenly(frames, CALIBRATION_CLIP_COUNT)
        size = len(self.define["x"])
        context = [
            f"delay({lag}, x[{i}])" for lag in range(matcher.context_steps) for i in range(size)
        ]
        features = matcher.extract_features(
            evaluate_formulas(config.source, self.define, context, frames)
        )
        self.steps = segment_uniformly(features, clips, len(dataset.classes), config.state_count)
        self.codebook_indices = range(len(dataset.classes) * config.state_count)

    def train_model(self) -> Model:
        self._validate_step_counts()
        for _ in range(ALIGNMENT_PASSES if self.config.has_words else 0):
            self._realign_steps(self._fit_codebooks(ALIGNMENT_CODEBOOK_SIZE))
        codebooks = self._fit_codebooks(self.settings.codewords or self._choose_codebook_size())
        iteration_count = self.settings.scale_by_effort(LVQ_ITERATIONS)
        while True:
            codebooks = self._run_lvq(codebooks, iteration_count)
            model = self._build_model(codebooks)
            if self.settings.codewords or len(codebooks[0]) == 1 or self._fits_budget(model):
                return model
            codebooks = self._prune_codebooks(codebooks)
            iteration_count = self.settings.scale_by_effort(LVQ_ITERATIONS / 4)

    def _realign_steps(self, codebooks: list[Vectors]) -> None:
        codebook_indices = []
        for batch in self.steps.iter_batches(np.arange(len(self.steps.targets)), BATCH_STEPS):
            scores, _ = self._score_codebooks(batch.features, codebooks)
            codebook_indices.append(realign_steps(batch, scores, len(self.dataset.classes)))
        self.steps = replace(self.steps, codebook_indices=np.concatenate(codebook_indices))

    def _count_steps(self) -> Indices:
        """The number of training steps of each non-background codebook."""
        indices = self.steps.codebook_indices
        return np.bincount(indices[indices != BACKGROUND], minlength=len(self.codebook_indices))

    def _validate_step_counts(self) -> None:
        counts = self._count_steps()
        if counts.min() < (min_count := self.settings.codewords or 1):
            name = self.dataset.classes[counts.argmin() % len(self.dataset.classes)]
            raise InputError(
                f"{self.dataset.path}: codebook size {min_count} exceeds the {counts.min()} "
                f"training frames for class {name!r}; add examples, or lower --codewords or --parts"
            )

    def _choose_codebook_size(self) -> int:
        """The largest size that the data and the budgets allow, extrapolated from two sizes."""
        if not self._fits_budget(small := self._build_model(self._fit_codebooks(2))):
            return 1
        usage_at_2 = self._estimate_utilization(small)
        usage_at_5 = self._estimate_utilization(self._build_model(self._fit_codebooks(5)))
        budget_limit = 2 + 3 * np.min((1 - usage_at_2) / np.maximum(usage_at_5 - usage_at_2, 1e-9))
        data_limit = self._count_steps().min() / MIN_VECTORS_PER_CODEWORD
        return max(int(min(budget_limit, data_limit, MAX_CODEBOOK_SIZE)), 1)

    def _estimate_utilization(self, model: Model) -> Vectors:
        """The model's fractions of its byte budget and, for audio, of its cycle budget."""
        fractions = [count_model_bytes(model) / (self.settings.max_bytes or DEFAULT_MAX_BYTES)]
        if isinstance(model.source, FrontEnd):
            fractions.append(self._compile_chip(model).utilization / MAX_UTILIZATION)
        return np.array(fractions)

    def _fits_budget(self, model: Model) -> bool:
        if self._estimate_utilization(model).max() > 1 or check_budget(model, self.settings):
            return False
        return not isinstance(model.source, FrontEnd) or self._compile_chip(model).meets_real_time

    def _compile_chip(self, model: Model) -> CompiledChip:
        board = self.settings.board or load_board(DEFAULT_BOARD)
        return compile_for_board(model, board, arch="folded")

    def _fit_codebooks(self, size: int) -> list[Vectors]:
        """Cluster each codebook's steps. Without negatives, the background is the global mean."""

        def fit_codebook(features: Vectors, size: int) -> Vectors:
            indices = self.rng.permutation(len(features))[: size * MAX_VECTORS_PER_CODEWORD]
            sample = self.matcher.to_codewords(features[indices])
            centroids = self.matcher.fit_codebook(sample, min(size, len(sample)), self.rng)
            return self.matcher.to_codewords(centroids)

        codebooks = [
            fit_codebook(self.steps.select_features(codebook_index), size)
            for codebook_index in self.codebook_indices
        ]
        if len(background := self.steps.select_features(BACKGROUND)):
            return [*codebooks, fit_codebook(background, BACKGROUND_SIZE_FACTOR * size)]
        return [*codebooks, fit_codebook(self.steps.features, 1)]

    def _score_codebooks(
        self, features: Vectors, codebooks: list[Vectors]
    ) -> tuple[Vectors, Indices]:
        """Each codebook's best score and global codeword index, both (steps, codebooks)."""
        codewords, boundaries = np.concatenate(codebooks), np.cumsum([0, *map(len, codebooks)])
        blocks = np.array_split(features, -(-len(features) // 256))
        results = [
            find_best_codewords(self.matcher.score_codewords(block, codewords), boundaries)
            for block in blocks
        ]
        scores, best_codewords = map(np.concatenate, zip(*results, strict=True))
        return scores, best_codewords

    def _run_lvq(self, codebooks: list[Vectors], count: int) -> list[Vectors]:
        """Run `count` LVQ iterations with a linearly decaying learning rate."""
        splits = np.cumsum([*map(len, codebooks[:-1])])
        for progress in np.arange(count) / count:
            self.settings.progress.update(f"Fitting {self.matcher.about}", progress)
            if self.config.has_words:
                clips = self.rng.permutation(len(self.steps.targets))
                batch = next(self.steps.iter_batches(clips, BATCH_STEPS))
                scores, best_codewords = self._score_codebooks(batch.features, codebooks)
                gradients = compute_word_gradients(batch, scores, len(self.dataset.classes))
                features = batch.features
            else:
                sample = self.rng.permutation(len(self.steps.features))[:BATCH_STEPS]
                features = self.steps.features[sample]
                scores, best_codewords = self._score_codebooks(features, codebooks)
                gradients = compute_score_gradients(scores, self.steps.codebook_indices[sample])
            codewords = np.concatenate(codebooks)
            updates = compute_codeword_updates(
                self.matcher.to_codewords(features), codewords, best_codewords, gradients
            )
            updated = codewords + INITIAL_LEARNING_RATE * (1 - progress) * updates
            codebooks = np.split(self.matcher.to_codewords(updated), splits)
        return codebooks

    def _prune_codebooks(self, codebooks: list[Vectors]) -> list[Vectors]:
        """Remove from each codebook the codeword that its own steps select least often."""

        def prune_codebook(codebook: Vectors, features: Vectors) -> Vectors:
            if len(codebook) == 1:
                return codebook
            best_codewords = self.matcher.score_codewords(features, codebook).argmax(axis=1)
            use_counts = np.bincount(best_codewords, minlength=len(codebook))
            return np.delete(codebook, use_counts.argmin(), axis=0)

        features = map(self.steps.select_features, [*self.codebook_indices, BACKGROUND])
        return list(map(prune_codebook, codebooks, features, strict=True))

    def _build_model(self, codebooks: list[Vectors]) -> Model:
        config, source, classes = self.config, self.config.source, self.dataset.classes
        define, matches = self.matcher.format_scores(np.concatenate(codebooks))
        define = self.define | define | formulas.define_advantages(matches, [*map(len, codebooks)])
        advantages = evaluate_formulas(source, define, ["max(advantage)"], self.calibration_clips)
        scale = np.quantile(np.abs(advantages), 0.75) / TARGET_STEP_SCORE
        define |= formulas.define_step_scores(
            len(self.codebook_indices), 1 << round(np.log2(max(scale, 1))), source
        )
        if config.has_words:
            paths, scores = formulas.define_word_scores(len(classes), config.state_count, source)
            define |= paths
        else:
            scores = [
                f"mean(last({config.smoothing_steps}, gain[{k}]))" for k in self.codebook_indices
            ]
        # Without negatives, the threshold is below every score.
        has_negatives = BACKGROUND in self.steps.codebook_indices
        threshold = 0 if has_negatives else -(formulas.MAX_STEP_SCORE + 1) * source.step
        classifier = Argmax(dict(zip(classes, scores, strict=True)), threshold)
        about = (
            f"{self.matcher.about}, {config.state_count} x {len(codebooks[0])} codewords a class"
        )
        return Model(source, classifier, define, config.events, about)
