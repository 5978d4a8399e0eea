"""The training loop shared by vector quantisation and geometric distance.

Each state of each class has a codebook, and so does the background. A `Matcher` defines the
codewords and their similarity measure.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kshw.data.dataset import Dataset
from kshw.data.long_examples import split_long_examples
from kshw.data.split import split_for_tuning
from kshw.evaluation.classification import classify_examples
from kshw.graph.frontend import FrontEnd
from kshw.learn.calibration import calibrate_threshold, report_missing_negatives
from kshw.learn.settings import Settings
from kshw.learn.templates.codebook_trainer import CodebookTrainer
from kshw.learn.templates.config import Matcher, TemplateConfig, choose_config, validate_settings
from kshw.learn.templates.training_data import make_clips
from kshw.model import Model


def train_templates(
    dataset: Dataset,
    settings: Settings,
    make_matchers: Callable[[TemplateConfig], Sequence[Matcher]],
) -> Iterator[Model]:
    """Train with each matcher, and yield each model that improves the validation accuracy."""
    dataset.require_two_classes()
    validate_settings(dataset, settings)
    config = choose_config(dataset, settings)
    if isinstance(config.source, FrontEnd):
        dataset = dataset.resample_audio(config.source.sample_rate)
        dataset.require_frames(config.source.fft_size)
        report_missing_negatives(dataset, settings)
    train, validation, _ = split_for_tuning(split_long_examples(dataset), settings.seed)
    rng = np.random.default_rng(settings.seed)
    clips = make_clips(train, config, rng)
    best_correct = -1
    for matcher in make_matchers(config):
        model = CodebookTrainer(train, config, matcher, clips, settings).train_model()
        if (correct := classify_examples(model, validation).correct) > best_correct:
            best_correct = correct
            yield (
                _calibrate_threshold(model, validation, settings.seed)
                if config.has_words
                else model
            )


def _calibrate_threshold(model: Model, validation: Dataset, seed: int) -> Model:
    model = calibrate_threshold(model, validation, seed)
    # Silence must stay below the threshold, regardless of the calibration result.
    silence_margin = max(model.graph.nodes[output].initial_value for output in model.graph.outputs)
    if silence_margin <= 0:
        return model
    threshold = round(model.classifier.threshold + silence_margin * model.source.step + 0.01, 2)
    return replace(model, classifier=replace(model.classifier, threshold=threshold))
