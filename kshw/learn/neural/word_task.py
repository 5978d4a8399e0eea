"""The training procedure that the KS word network and the CNN share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kshw.data.dataset import Dataset
from kshw.data.split import split_for_tuning
from kshw.learn.calibration import calibrate_threshold, generate_synthetic_negatives
from kshw.learn.feature_config import FeatureConfig
from kshw.learn.neural.architecture import Architecture
from kshw.learn.neural.clips import Levels, iter_word_clips
from kshw.learn.neural.losses import WORD_LOSS, Labels, assign_word_bags, compute_word_error_rate
from kshw.learn.neural.network import Network
from kshw.learn.neural.sampler import CAPACITY_FACTOR, AugmentationConfig, BatchSampler
from kshw.learn.neural.trainer import Stage, Trainer
from kshw.learn.settings import Settings
from kshw.model import Model

FRAMES_PER_STEP = 4
INITIAL_LOGIT = -3
"""No word ends at most steps, so the logits start low."""
STRONG_AUGMENTATION, WEAK_AUGMENTATION = AugmentationConfig(1.0), AugmentationConfig(0.4)
PROXY_STAGE, PROXY_STEP_COUNT = Stage("Selecting the augmentation", 1, 0.03, 0.6), 400
VALIDATION_CLIP_COUNT = 2000


class SelectionThresholds(NamedTuple):
    """How the validation errors of two proxy runs select the augmentation and the model size."""

    max_error_ratio: float
    """Weak augmentation wins if its error rate is below this multiple of the other's,"""
    z_score: float
    """by this many standard errors."""
    max_easy_error_rate: float
    """Below this error rate, a small model is enough."""


NEW_SPEAKER_THRESHOLDS = SelectionThresholds(0.7, 1, 0.02)
"""Unseen speakers gain more from augmentation and size than a short proxy run shows."""
SAME_SOURCE_THRESHOLDS = SelectionThresholds(1.25, 0, 0.08)


class Schedule(NamedTuple):
    fit: Stage
    """On the training split. The threshold is then calibrated on the validation split."""
    refit: Stage
    """On both splits."""
    calibration_weight: float
    """The fraction of the calibrated shift that the threshold takes from the loss's own, 0."""


class WordTask:
    """A data set's splits and its sampler. `dataset` is at the front end's sample rate."""

    def __init__(
        self, dataset: Dataset, config: FeatureConfig, settings: Settings, batch_size: int
    ) -> None:
        self.dataset, self.config, self.settings = dataset, config, settings
        self.rng, self._batch_size = np.random.default_rng(settings.seed), batch_size
        self._split = split = split_for_tuning(dataset, settings.seed)
        self.thresholds = (
            NEW_SPEAKER_THRESHOLDS if split.unit == "speaker" else SAME_SOURCE_THRESHOLDS
        )

        settings.progress.update("Computing features", 0)
        examples = [*dataset.examples, *generate_synthetic_negatives(split.train, self.rng)]
        clips = list(iter_word_clips(examples, config))
        self.sampler = BatchSampler(dataset, clips, config.frontend, self.rng)
        self.sampler.select_examples(split.validation.examples, add_synthetic=False)
        self._validation_batch = self.sampler.sample_batch(
            self.scale_down(VALIDATION_CLIP_COUNT), AugmentationConfig(0)
        )
        self.sampler.select_examples(split.train.examples)

    def scale_down(self, count: int) -> int:
        """`count` at the user's effort, for the parts of training that more effort cannot help."""
        return int(np.clip(self.settings.scale_by_effort(count), count // 10, count))

    def create_trainer(self, network: Network, augmentation: AugmentationConfig) -> Trainer:
        return Trainer(network, partial(self._sample_batch, augmentation), self.rng)

    def select_augmentation(self, proxy: Architecture) -> tuple[AugmentationConfig, Trainer]:
        """The better of two short runs. Strong augmentation merges classes that differ in pitch."""
        network, trainers = Network(proxy, WORD_LOSS), {}
        for augmentation in STRONG_AUGMENTATION, WEAK_AUGMENTATION:
            trainers[augmentation] = trainer = self.create_trainer(network, augmentation)
            trainer.fit(PROXY_STAGE, self.scale_down(PROXY_STEP_COUNT), self.settings.progress)
        strong_error, weak_error = map(self.compute_validation_error, trainers.values())
        word_count = sum(not example.is_negative for example in self._split.validation.examples)
        margin = self.thresholds.z_score * (strong_error / word_count) ** 0.5
        is_weak_better = weak_error + margin < self.thresholds.max_error_ratio * strong_error
        selected = WEAK_AUGMENTATION if is_weak_better else STRONG_AUGMENTATION
        return selected, trainers[selected]

    def compute_validation_error(self, trainer: Trainer) -> float:
        batch = self._validation_batch
        starts, ends = batch.starts // FRAMES_PER_STEP, batch.ends // FRAMES_PER_STEP
        logits = trainer.compute_logits(batch.levels)
        return compute_word_error_rate(logits, starts, ends, batch.targets)

    def train_models(
        self, trainer: Trainer, schedule: Schedule, step_count: int, fallback: Trainer
    ) -> Iterator[Model]:
        """Successively better models. After Ctrl-C in the first stage, `fallback` may be best."""
        progress = self.settings.progress
        try:
            trainer.fit(schedule.fit, step_count, progress)
        except KeyboardInterrupt:
            yield min(fallback, trainer, key=self.compute_validation_error).export_model()
            raise
        yield (model := trainer.export_model())
        progress.update("Calibrating the threshold", 0)
        weight = schedule.calibration_weight
        yield (
            model := calibrate_threshold(model, self._split.validation, self.settings.seed, weight)
        )
        self.sampler.select_examples(self.dataset.examples)
        trainer.fit(schedule.refit, step_count, progress)
        yield replace(model, layers=trainer.export_model().layers)

    def _sample_batch(self, augmentation: AugmentationConfig) -> tuple[Levels, Labels]:
        batch = self.sampler.sample_batch(self._batch_size, augmentation)
        class_count, step_count = len(self.dataset.classes), len(batch.levels) // FRAMES_PER_STEP
        starts, ends = batch.starts // FRAMES_PER_STEP, batch.ends // FRAMES_PER_STEP
        # A fixed number of segments avoids recompilation.
        targets = np.full(CAPACITY_FACTOR * self._batch_size, class_count, np.int32)
        targets[: len(starts)] = batch.targets
        bag_ids = assign_word_bags(starts, ends, batch.targets, step_count, class_count)
        return batch.levels, Labels(bag_ids, targets)
