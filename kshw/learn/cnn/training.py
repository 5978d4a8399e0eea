"""Sizing and training of the streaming CNN."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.data.dataset import Dataset
from kshw.errors import InputError
from kshw.learn.calibration import report_missing_negatives
from kshw.learn.cnn.architecture import declare_cnn
from kshw.learn.feature_config import MAX_WORD_SECONDS, select_feature_config
from kshw.learn.neural.architecture import find_max_width
from kshw.learn.neural.losses import WORD_LOSS
from kshw.learn.neural.network import Network
from kshw.learn.neural.trainer import Stage
from kshw.learn.neural.word_task import Schedule, WordTask
from kshw.learn.settings import Settings
from kshw.model import Model

DEFAULT_BYTES = 8192
WIDTHS, PROXY_WIDTH = range(6, 65), 12
BATCH_SIZE = 32
STEPS_PER_EXAMPLE, STEP_COUNT_RANGE = 3, (1500, 7500)
SCHEDULE = Schedule(
    fit=Stage("Fitting weights", 0.7, 0.02, 0.6),
    refit=Stage("Fitting weights to all training data", 0.3, 0.008, 0),
    calibration_weight=1,
)


def train_models(dataset: Dataset, settings: Settings) -> Iterator[Model]:
    """The widest CNN within the budget. The default budget is that of the default board."""
    dataset.require_two_classes()
    if dataset.rate is None or settings.frames:
        raise InputError(
            f"{dataset.path}: the cnn method detects words in audio; "
            "for spectra and single frames use the ks method"
        )
    if not settings.max_bytes:
        board = settings.board or load_board(DEFAULT_BOARD)
        settings = replace(settings, max_bytes=DEFAULT_BYTES, board=board)
    config = select_feature_config(dataset, settings)
    if not config.has_words and settings.frames is None:
        raise InputError(
            f"{dataset.path}: the cnn method detects words of up to {MAX_WORD_SECONDS:g} s; "
            "for longer sounds use the ks method, or override this check with --words"
        )
    dataset = dataset.resample_audio(config.frontend.sample_rate)
    dataset.require_frames(config.frontend.fft_size)
    declare = partial(declare_cnn, config, dataset.classes)
    if (width := find_max_width(WIDTHS, declare, settings)) is None:
        raise InputError(
            f"the narrowest CNN is too large: {declare(WIDTHS[0]).find_budget_error(settings)}; "
            "raise --max-bytes, name a larger --board, lower --rate, or use the ks method"
        )
    report_missing_negatives(dataset, settings)

    task = WordTask(dataset, config, settings, BATCH_SIZE)
    augmentation, proxy = task.select_augmentation(declare(min(width, PROXY_WIDTH)))
    yield proxy.export_model()
    trainer = task.create_trainer(Network(declare(width), WORD_LOSS), augmentation)
    step_count = np.clip(STEPS_PER_EXAMPLE * len(dataset.examples), *STEP_COUNT_RANGE)
    yield from task.train_models(trainer, SCHEDULE, settings.scale_by_effort(step_count), proxy)
