"""Top-1 accuracy of a model on a task's test split."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from benchmarks.tables import Row, format_mean, format_proportion
from benchmarks.tasks import Task
from kshw.data.audio import to_samples
from kshw.data.dataset import Dataset
from kshw.data.noise import convert_db_to_gain
from kshw.evaluation.classification import classify_examples
from kshw.evaluation.metrics import Evaluation
from kshw.learn.budget import count_model_bytes
from kshw.learn.scoring import evaluate
from kshw.model import Model

ATTENUATION_DB = 30
CLASSIFICATION_HEADER = ("Accuracy", f"Points lost at -{ATTENUATION_DB} dB", "Bytes")


class ClassificationResult(NamedTuple):
    evaluation: Evaluation
    attenuation_loss: float | None
    """The accuracy lost on attenuated audio, in percentage points. None for feature vectors."""
    model_bytes: int


def attenuate_audio(dataset: Dataset) -> Dataset:
    """The examples attenuated by `ATTENUATION_DB`, and requantized to 16 bits."""
    # A margin of one sample keeps an interval an interval, which may be shorter than a frame.
    clips = (each.extract_clip(1, 1) if each.is_interval else each for each in dataset.examples)
    gain = convert_db_to_gain(-ATTENUATION_DB)
    examples = (replace(clip, recording=to_samples(clip.recording[:] * gain)) for clip in clips)
    return replace(dataset, examples=tuple(examples), transcripts=())


def measure_classification(model: Model, task: Task) -> ClassificationResult:
    test_set = task.load_split("test", getattr(model.source, "sample_rate", None))
    evaluation, loss = evaluate(model, test_set), None
    if test_set.rate:
        attenuated = classify_examples(model, attenuate_audio(test_set))
        loss = 100 * (evaluation.accuracy - attenuated.accuracy)
    return ClassificationResult(evaluation, loss, count_model_bytes(model))


def format_classification(results: Sequence[ClassificationResult]) -> Row:
    """The columns of `CLASSIFICATION_HEADER`, averaged over the `results` of one task."""
    evaluations = [result.evaluation for result in results]
    if word_count := evaluations[0].words:
        error_counts = [each.word_errors or 0 for each in evaluations]
        accuracy = f"{format_mean(error_counts, '.3g')} word errors in {word_count}"
    else:
        accuracy = format_proportion(
            [each.accuracy for each in evaluations], [each.interval for each in evaluations]
        )
    losses = [each.attenuation_loss for each in results if each.attenuation_loss is not None]
    return [
        accuracy,
        format_mean(losses, ".1f") if losses else "",
        format_mean([result.model_bytes for result in results], ",.0f"),
    ]
