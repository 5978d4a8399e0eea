"""Sizing and training of the adaptive array."""

from collections.abc import Iterator

import numpy as np

from kshw.data.dataset import Dataset
from kshw.errors import InputError
from kshw.learn.array.inputs import BACKGROUND, ArrayInputs, choose_inputs
from kshw.learn.array.prototypes import Prototypes, fit_prototypes
from kshw.learn.budget import check_budget, find_max_size
from kshw.learn.settings import Settings
from kshw.model import Array, Events, Model
from kshw.model.array import format_row
from kshw.spec.adaptive_array import LEVEL_RANGE

MAX_DEPTH = 16
"""Rows per group. More than classification requires: redundant rows improve self-repair."""
CELL_BUDGET = 3072
"""Sixteen block RAMs. Exceeded only if one row per class requires it."""
MIN_STEPS_PER_ROW = 10
UPDATES_PER_ROW = 800


def train_models(dataset: Dataset, settings: Settings) -> Iterator[Model]:
    if settings.frames is False:
        raise InputError("the array labels frames, not words; use a grammar to decode words")
    if dataset.rate is None:
        dataset.require_two_classes()
    rng = np.random.default_rng(settings.seed)
    inputs = choose_inputs(dataset, settings)
    counts = np.unique_counts(inputs.groups).counts
    columns = inputs.values.shape[1]

    def build_untrained_model(depth: int) -> Model:
        rows = np.zeros((len(counts), depth, columns), np.int64)
        return _build_model(
            dataset, inputs, Prototypes(rows, rejection_distance=1, margin_per_nat=1)
        )

    max_depth = min(
        MAX_DEPTH, CELL_BUDGET // (len(counts) * columns), counts.min() // MIN_STEPS_PER_ROW
    )
    depths = range(1, max(max_depth, 1) + 1)
    depth = find_max_size(depths, lambda n: check_budget(build_untrained_model(n), settings)) or 1
    update_count = settings.scale_by_effort(UPDATES_PER_ROW * len(counts) * depth)
    prototypes = fit_prototypes(
        inputs.values, inputs.groups, depth, update_count, rng, settings.progress
    )
    yield _build_model(dataset, inputs, prototypes)


def _build_model(dataset: Dataset, inputs: ArrayInputs, prototypes: Prototypes) -> Model:
    groups = [
        [format_row(row) for row in group.tolist()] for group in prototypes.rows.clip(*LEVEL_RANGE)
    ]
    background = groups.pop(0) if BACKGROUND in inputs.groups else []
    rows = dict(zip(dataset.classes, groups, strict=True))
    step = float(f"{prototypes.margin_per_nat * inputs.source.step:.2g}")
    return Model(
        inputs.source,
        Array(inputs.formulas, rows, prototypes.rejection_distance, background),
        inputs.define,
        Events(sensitivity_step=step, delay=inputs.delay),
        about=f"An adaptive array, trained on {len(dataset.examples)} examples.",
    )
