"""The KS method: models whose structure is found by evolution. See docs/reference/training.md."""

from collections.abc import Iterator

from kshw.data.dataset import Dataset
from kshw.learn.calibration import report_missing_negatives
from kshw.learn.feature_config import select_feature_config
from kshw.learn.ks.linear_trainer import LinearTrainer
from kshw.learn.settings import Settings
from kshw.model import Model


def train_models(dataset: Dataset, settings: Settings) -> Iterator[Model]:
    """A word network for words, if one fits the budget; otherwise a sum of band differences."""
    dataset.require_two_classes()
    if dataset.rate is None:
        settings.check_no_audio_options(dataset.path)
        yield from LinearTrainer(dataset, None, False, settings).train_models()
        return
    config = select_feature_config(dataset, settings)
    dataset = dataset.resample_audio(config.frontend.sample_rate)
    dataset.require_frames(config.frontend.fft_size)
    is_binary = settings.kind not in (None, "argmax")
    is_word_level = not settings.frames
    if settings.frames is None:
        is_word_level = config.has_words and not is_binary
    if settings.kind not in ("Z", "B"):
        report_missing_negatives(dataset, settings)
    if is_word_level and settings.invariant and not is_binary and not settings.terms:
        # Only this path needs JAX, which is slow to import.
        from kshw.learn.ks.words import BATCH_SIZE, train_word_models
        from kshw.learn.neural.word_task import WordTask

        models = train_word_models(WordTask(dataset, config, settings, BATCH_SIZE))
        if first_model := next(models, None):
            yield first_model
            yield from models
            return
    yield from LinearTrainer(dataset, config, is_word_level, settings).train_models()
