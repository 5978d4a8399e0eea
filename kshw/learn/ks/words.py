"""Sizing and training of the KS word network."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from kshw.learn.calibration import has_negative_examples
from kshw.learn.ks.architecture import DEEP_NORMALIZATION, SHALLOW_NORMALIZATION, declare_network
from kshw.learn.ks.kernels import SparseKernel, evolve_kernels
from kshw.learn.neural.architecture import Architecture, find_max_width
from kshw.learn.neural.losses import WORD_LOSS
from kshw.learn.neural.network import Network
from kshw.learn.neural.sampler import AugmentationConfig
from kshw.learn.neural.trainer import Stage
from kshw.learn.neural.word_task import Schedule, WordTask
from kshw.learn.settings import Settings
from kshw.model import Model

BATCH_SIZE = 64
STEPS_PER_EXAMPLE, MIN_STEP_COUNT, MAX_STEP_COUNT = 8, 1500, 11_000
MIN_FIT_STEP_COUNT = 900
FIT_STAGE = Stage("Fitting weights", 0.3, 0.02, 0.7)
REFIT_STAGE = Stage("Fitting weights to all training data", 1, 0.02, 0.7)
CALIBRATION_WEIGHT = 0.5
"""Below 1, since the validation split is small and only measures the first stage's network."""

EVOLUTION_TRIAL_COUNT, EVOLUTION_AUGMENTATION = 240, AugmentationConfig(0.6)
SHALLOW_EVOLUTION_CLIP_COUNT, DEEP_EVOLUTION_CLIP_COUNT = 1500, 2000

SMALL_BYTES, LARGE_BYTES = 2000, 4000
MIN_BUDGET_FACTOR = 1.7
"""A default budget is at least this many times the size of the narrowest network."""
EASY_ERROR_FACTOR_WITH_NEGATIVES = 0.25
"""The proxy's error only ranks words against negatives, which is easier than one threshold."""
MIN_WIDTH, PROXY_WIDTH, MAX_WIDTH, MAX_EXTRA_CHANNELS = 8, 21, 64, 8
MIN_DEEP_WIDTH = 35
"""Below this width, the instructions of a second hidden layer cost more accuracy than it adds."""
SECOND_LAYER_WIDTH_RATIO = 0.7
CHANNELS_PER_KERNEL = {"shallow": 4.2, "deep": 2.3}
MAX_WIDTH_PER_ROOT_BYTE = {"shallow": 0.85, "deep": 0.62}
"""The weight count grows with the square of the width, which bounds the width search."""


def _get_deep_widths(width: int) -> list[int]:
    return [width, round(SECOND_LAYER_WIDTH_RATIO * width)]


class NetworkFamily:
    """Shallow or deep networks of any width. Kernels are evolved only as a width needs them."""

    def __init__(self, task: WordTask, depth: str, augmentation: AugmentationConfig) -> None:
        self._task, self._depth, is_deep = task, depth, depth == "deep"
        clip_count = DEEP_EVOLUTION_CLIP_COUNT if is_deep else SHALLOW_EVOLUTION_CLIP_COUNT
        batch = task.sampler.sample_batch(task.scale_down(clip_count), augmentation)
        normalization = DEEP_NORMALIZATION if is_deep else SHALLOW_NORMALIZATION
        features = normalization.normalize_levels(batch.levels)
        trial_count = task.settings.scale_by_effort(EVOLUTION_TRIAL_COUNT)
        self._evolution = evolve_kernels(batch, features, trial_count, task.rng)
        self._kernels: list[SparseKernel] = []

    def declare_network(self, width: int, extra_channels: int = 0) -> Architecture:
        """`extra_channels` widens the last hidden layer, and adds no kernel."""
        task, kernel_count = self._task, round(width / CHANNELS_PER_KERNEL[self._depth])
        while len(self._kernels) < kernel_count:
            task.settings.progress.update("Evolving kernels", len(self._kernels) / kernel_count)
            self._kernels.append(next(self._evolution))
        widths = _get_deep_widths(width) if self._depth == "deep" else [width]
        widths[-1] += extra_channels
        kernels = self._kernels[:kernel_count]
        return declare_network(task.config, task.dataset.classes, kernels, widths)

    def declare_deep_estimate(self) -> Architecture:
        """The narrowest deep network, with this family's kernels repeated in place of its own."""
        kernel_count = round(MIN_DEEP_WIDTH / CHANNELS_PER_KERNEL["deep"])
        kernels = list(islice(cycle(self._kernels), kernel_count))
        widths = _get_deep_widths(MIN_DEEP_WIDTH)
        return declare_network(self._task.config, self._task.dataset.classes, kernels, widths)

    def find_widest_network(self, min_width: int, budget: Settings) -> Architecture | None:
        assert budget.max_bytes
        max_width = int(MAX_WIDTH_PER_ROOT_BYTE[self._depth] * budget.max_bytes**0.5)
        widths = range(min_width, min(max_width, MAX_WIDTH) + 1)
        if (width := find_max_width(widths, self.declare_network, budget)) is None:
            return None
        extras = range(1, MAX_EXTRA_CHANNELS + 1)
        extra = find_max_width(extras, lambda count: self.declare_network(width, count), budget)
        return self.declare_network(width, extra or 0)


def train_word_models(task: WordTask) -> Iterator[Model]:
    """Successively better models, or none if the narrowest network exceeds the budget."""
    settings, shallow = task.settings, NetworkFamily(task, "shallow", EVOLUTION_AUGMENTATION)
    proxy_widths = range(MIN_WIDTH, PROXY_WIDTH + 1)
    if (proxy_width := find_max_width(proxy_widths, shallow.declare_network, settings)) is None:
        return
    augmentation, proxy = task.select_augmentation(shallow.declare_network(proxy_width))
    yield proxy.export_model()

    has_negatives = has_negative_examples(task.dataset)
    if not (max_bytes := settings.max_bytes):
        factor = EASY_ERROR_FACTOR_WITH_NEGATIVES if has_negatives else 1
        is_easy = (
            task.compute_validation_error(proxy) < factor * task.thresholds.max_easy_error_rate
        )
        max_bytes = SMALL_BYTES if is_easy else LARGE_BYTES
        min_bytes = MIN_BUDGET_FACTOR * shallow.declare_network(MIN_WIDTH).estimate_bytes()
        max_bytes = max(max_bytes, SMALL_BYTES * int(np.ceil(min_bytes / SMALL_BYTES)))
    budget, architecture = replace(settings, max_bytes=max_bytes), None

    # With only synthetic negatives, a deep network takes faint transients for words. A shallow one
    # loses more to interference on clean words than it gains in noise.
    if has_negatives and not shallow.declare_deep_estimate().find_budget_error(budget):
        with_interference = augmentation._replace(has_interference=True)
        deep = NetworkFamily(task, "deep", with_interference)
        if architecture := deep.find_widest_network(MIN_DEEP_WIDTH, budget):
            augmentation = with_interference
    architecture = architecture or shallow.find_widest_network(MIN_WIDTH, budget)
    trainer = task.create_trainer(
        Network(architecture or proxy.network.architecture, WORD_LOSS), augmentation
    )
    step_count = min(STEPS_PER_EXAMPLE * len(task.dataset.examples), MAX_STEP_COUNT)
    step_count = max(int(step_count * min(max_bytes / LARGE_BYTES, 1)), MIN_STEP_COUNT)
    fit_fraction = max(FIT_STAGE.step_fraction, MIN_FIT_STEP_COUNT / step_count)
    fit_stage = FIT_STAGE._replace(step_fraction=fit_fraction)
    schedule = Schedule(fit_stage, REFIT_STAGE, CALIBRATION_WEIGHT)
    yield from task.train_models(trainer, schedule, settings.scale_by_effort(step_count), proxy)
