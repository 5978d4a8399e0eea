"""Word errors of a model's events, or of a grammar's phrases, against transcripts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kshw.data import storage
from kshw.data.dataset import Dataset
from kshw.data.examples import group_by_recording
from kshw.data.readers.entries import normalize_name
from kshw.errors import InputError
from kshw.evaluation.spotting import stream_recording
from kshw.golden.chip import GoldenChip, count_flush_samples
from kshw.golden.results import iter_events
from kshw.graph.frontend import FrontEnd

if TYPE_CHECKING:
    from kshw.sequence import Language


def count_word_errors(chip: GoldenChip, dataset: Dataset) -> tuple[int | None, int | None]:
    """The edit distance over all transcripts, and their number of in-vocabulary words."""
    if not dataset.transcripts:
        return None, None
    model, error_count, word_count = chip.model, 0, 0
    classes = set(map(normalize_name, model.classes))
    for transcript in dataset.transcripts:
        reference = [word for word in transcript.words if word in classes]
        results = stream_recording(chip, transcript.samples, count_flush_samples(model))
        hypothesis = [normalize_name(event.label) for event in iter_events(model, results)]
        error_count += compute_edit_distance(reference, hypothesis)
        word_count += len(reference)
    return error_count, word_count


class PhraseScore(NamedTuple):
    """`correct` of the `total` recordings were decoded without a word error."""

    word_errors: int
    words: int
    correct: int
    total: int


Utterance = tuple[Sequence[str], storage.Recording]
"""An utterance: its reference words and its samples."""


def list_utterances(dataset: Dataset) -> list[Utterance]:
    """One utterance per recording, with its transcript or else its labels in time order."""
    utterances: dict[int, Utterance] = {
        id(group[0].recording): ([example.label for example in group], group[0].recording)
        for group in group_by_recording(dataset.examples)
    }
    utterances |= {id(each.samples): (each.words, each.samples) for each in dataset.transcripts}
    return list(utterances.values())


def evaluate_phrases(language: Language, dataset: Dataset) -> PhraseScore:
    """Decode each whole recording with the grammar."""
    source = language.model.source
    if not isinstance(source, FrontEnd):
        raise InputError("--grammar needs a model that takes audio, not feature vectors")
    utterances = list_utterances(dataset.resample_audio(source.sample_rate))
    if not any(word in language.vocabulary for words, _ in utterances for word in words):
        raise InputError(
            f"{dataset.path}: it has none of the grammar's words, "
            f"which are {', '.join(map(repr, language.vocabulary))}"
        )
    return score_phrases(language, utterances)


def score_phrases(language: Language, utterances: Iterable[Utterance]) -> PhraseScore:
    """Samples are at the model's rate. Out-of-vocabulary reference words are ignored."""
    chip, error_counts, word_count = GoldenChip(language.model), [], 0
    padding = count_flush_samples(language.model, language.segmenter_spec)
    for words, samples in utterances:
        reference = [word for word in words if word in language.vocabulary]
        hypothesis = language.decode_words(stream_recording(chip, samples, padding))
        error_counts.append(compute_edit_distance(reference, hypothesis))
        word_count += len(reference)
    return PhraseScore(sum(error_counts), word_count, error_counts.count(0), len(error_counts))


def compute_edit_distance(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """The Levenshtein distance: the minimum number of substitutions, insertions and deletions."""
    previous = list(range(len(hypothesis) + 1))
    for word in reference:
        row = [previous[0] + 1]
        for index, predicted in enumerate(hypothesis):
            substitution = previous[index] + (word != predicted)
            row.append(min(substitution, previous[index + 1] + 1, row[-1] + 1))
        previous = row
    return previous[-1]
