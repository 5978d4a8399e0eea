"""Sizing and training of the frame classifier."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from kshw.data.dataset import Dataset
from kshw.data.examples import group_by_recording
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.learn.feature_config import find_word_span, select_feature_config, select_hop
from kshw.learn.labeller.architecture import FRAMES_PER_STEP, LOOKAHEAD_STEPS, declare_labeller
from kshw.learn.neural.architecture import find_max_width
from kshw.learn.neural.clips import Clip, Levels
from kshw.learn.neural.losses import FRAME_LOSS, Labels, assign_frame_bags
from kshw.learn.neural.network import Network
from kshw.learn.neural.sampler import AugmentationConfig, BatchSampler
from kshw.learn.neural.trainer import Stage, Trainer
from kshw.learn.settings import Settings
from kshw.model import Model

FRAMES_PER_EXAMPLE = 16
MAX_CLIP_FRAMES, BATCH_FRAMES = 160, 1024
DEFAULT_BYTES, WIDTHS = 8000, range(6, 65)
AUGMENTATION = AugmentationConfig(strength=0.7, max_gap_frames=10)
STEPS_PER_EXAMPLE, STEP_COUNT_RANGE = 2, (1500, 6000)
FIT_STAGE = Stage("Fitting weights", 1, 0.02, 0.6)


def train_models(dataset: Dataset, settings: Settings) -> Iterator[Model]:
    """The widest frame classifier within the budget. Unlabelled and negative audio is a gap."""
    if settings.frames is False:
        raise InputError("the labeller method classifies frames; omit --words")
    config = select_feature_config(dataset, settings)
    hop = select_hop(config.word_seconds / FRAMES_PER_EXAMPLE, config.frontend)
    frontend = replace(config.frontend, hop=hop)
    dataset = dataset.resample_audio(frontend.sample_rate)
    declare = partial(declare_labeller, frontend, dataset.classes)
    budget = replace(settings, max_bytes=settings.max_bytes or DEFAULT_BYTES)
    network = Network(declare(find_max_width(WIDTHS, declare, budget) or WIDTHS[0]), FRAME_LOSS)

    settings.progress.update("Computing features", 0)
    rng, class_count = np.random.default_rng(settings.seed), len(dataset.classes)
    clips, clip_targets = zip(*_iter_labelled_clips(dataset, frontend), strict=True)
    sampler = BatchSampler(dataset, clips, frontend, rng)
    # A gap's source frame is -1, which selects the last element.
    frame_targets = np.concatenate([*clip_targets, [class_count]], dtype=np.int32)
    clip_count = max(round(BATCH_FRAMES / sampler.frames_per_clip), 2)

    def sample_batch() -> tuple[Levels, Labels]:
        batch = sampler.sample_batch(clip_count, AUGMENTATION)
        source_frames = batch.source_frames[FRAMES_PER_STEP - 1 :: FRAMES_PER_STEP]
        targets = np.roll(frame_targets[source_frames], LOOKAHEAD_STEPS)
        return batch.levels, Labels(assign_frame_bags(targets, class_count), targets)

    trainer = Trainer(network, sample_batch, rng)
    step_count = np.clip(STEPS_PER_EXAMPLE * len(dataset.examples), *STEP_COUNT_RANGE)
    try:
        trainer.fit(FIT_STAGE, settings.scale_by_effort(step_count), settings.progress)
    except KeyboardInterrupt:
        yield trainer.export_model()
        raise
    yield trainer.export_model()


def _iter_labelled_clips(
    dataset: Dataset, frontend: FrontEnd
) -> Iterator[tuple[Clip, NDArray[np.int32]]]:
    """Each recording in consecutive clips, with each frame's class index, or more for a gap.

    Frame `i` of a recording is centred on sample `i * hop`. For class balancing, a clip belongs to
    the example that starts last before its middle.
    """
    hop, margin = frontend.hop, frontend.fft_size // 2
    indices = {example: index for index, example in enumerate(dataset.examples)}
    for examples in group_by_recording(dataset.examples):
        targets = np.full(len(examples[0].recording) // hop + 1, len(dataset.classes), np.int32)
        for example in examples:
            span = np.add(find_word_span(example, frontend.sample_rate), example.start)
            targets[slice(*-(-span // hop))] = dataset.targets[indices[example]]
        starts, start = np.array([example.start for example in examples]), 0
        for section in np.array_split(targets, -(-len(targets) // MAX_CLIP_FRAMES)):
            end = start + (len(section) - 1) * hop
            example = examples[max(int(starts.searchsorted((start + end) // 2)) - 1, 0)]
            interval = replace(example, start=start, end=end)
            yield Clip(interval, margin, margin, indices[example]), section
            start = end + hop
