"""The training loop."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from kshw.learn.neural.clips import Levels
from kshw.learn.neural.losses import Labels
from kshw.learn.neural.network import Network
from kshw.learn.settings import Progress
from kshw.model import Model

WARMUP_STEPS = 50
DECAY_SLOPE = 1.4
"""The learning rate is constant at first, and then falls linearly to 0 with this relative slope."""
MAX_PENDING_STEPS = 16
"""JAX runs a step while the next batch is sampled. This bounds the queue between the two."""


class Stage(NamedTuple):
    """One learning rate schedule."""

    name: str
    step_fraction: float
    """The stage's length, relative to the step count that `Trainer.fit` is given."""
    learning_rate: float
    qat_start_fraction: float
    """Quantisation-aware training starts after this fraction of the stage."""

    def get_learning_rate(self, step: int, step_count: int) -> float:
        factors = 1, (step + 1) / WARMUP_STEPS, DECAY_SLOPE * (1 - step / step_count)
        return self.learning_rate * min(factors)


class Trainer:
    """Fits `parameters` to the band levels and labels that `sample_batch` returns."""

    def __init__(
        self,
        network: Network,
        sample_batch: Callable[[], tuple[Levels, Labels]],
        rng: np.random.Generator,
    ) -> None:
        self.network, self._sample_batch = network, sample_batch
        self.parameters = network.initialize_parameters(rng)

    def fit(self, stage: Stage, step_count: int, progress: Progress) -> None:
        network, step_count = self.network, round(stage.step_fraction * step_count)
        state = network.optimizer.init(self.parameters)
        for step in range(step_count):
            progress.update(stage.name, step / step_count)
            levels, labels = self._sample_batch()
            inputs = network.architecture.compute_inputs(levels)
            learning_rate = stage.get_learning_rate(step, step_count)
            quantize = step >= stage.qat_start_fraction * step_count
            if step % MAX_PENDING_STEPS == 0:
                jax.block_until_ready(self.parameters)
            self.parameters, state = network.update_parameters(
                self.parameters, state, inputs, labels, learning_rate, quantize
            )

    def compute_logits(self, levels: Levels) -> NDArray[np.float32]:
        """Quantised log odds of shape (steps, classes), for `levels` of shape (frames, bands)."""
        inputs = self.network.architecture.compute_inputs(levels)
        return np.asarray(self.network.compute_logits(self.parameters, inputs, True))

    def export_model(self) -> Model:
        return self.network.export_model(self.parameters)
