"""Word error rates with a grammar, and agreement of the on-chip decoder with the host parser."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.paths import GRAMMAR_DIRECTORY
from benchmarks.tables import Row, publish_table
from benchmarks.tasks import TASKS, Effort, TaskNames, parse_task_names
from kshw.data.dataset import Dataset
from kshw.data.streams import join_clips
from kshw.evaluation.spotting import stream_recording
from kshw.evaluation.word_errors import Utterance, compute_edit_distance, list_utterances
from kshw.golden.chip import GoldenChip, count_flush_samples
from kshw.learn import train
from kshw.learn.budget import count_model_bytes
from kshw.sequence import Language, attach_automaton, decode_reports, load_language
from kshw.spec.chip import get_audio_frontend


class Case(NamedTuple):
    grammar: str
    methods: tuple[str, ...]


CASES = {
    "kaldi-yesno": Case("answers", ("labeller",)),
    "digits": Case("digits", ("labeller", "ks")),
    "birdsong": Case("finch", ("labeller", "array", "ks")),
}
KEYWORD_METHOD = "ks"
SEGMENT_COUNT = 2
"""The `--split` of every method but `KEYWORD_METHOD`."""
PERMUTATION_COUNT = 5
MIN_STRING_WORDS, MAX_STRING_WORDS = 3, 7
GAP_SECONDS = (0, 0.1)


def generate_word_strings(dataset: Dataset, rate: int) -> Iterator[Utterance]:
    """Join isolated words into utterances, for each of `PERMUTATION_COUNT` random orders."""
    rng = np.random.default_rng(0)
    for _ in range(PERMUTATION_COUNT):
        clips = [dataset.examples[index] for index in rng.permutation(len(dataset.examples))]
        while len(clips) >= MIN_STRING_WORDS:
            word_count = rng.integers(MIN_STRING_WORDS, MAX_STRING_WORDS + 1)
            stream = join_clips(clips[:word_count], rate, rng, GAP_SECONDS)
            yield [annotation.label for annotation in stream.annotations], stream.samples
            del clips[:word_count]


def load_test_utterances(task_name: str, rate: int) -> list[Utterance]:
    dataset = TASKS[task_name].load_split("test", rate)
    if task_name == "digits":
        return list(generate_word_strings(dataset, rate))
    return list_utterances(dataset)


def measure_decoding(language: Language, utterances: Sequence[Utterance]) -> Row:
    """The word errors, and the utterances on which both decoders give the same words and times."""
    chip = GoldenChip(attach_automaton(language))
    padding = count_flush_samples(language.model, language.segmenter_spec)
    error_count = word_count = agreement_count = 0
    for reference, samples in utterances:
        steps = list(stream_recording(chip, samples, padding))
        phrases = [phrase.words for phrase in language.decode_phrases(steps)]
        agreement_count += phrases == [phrase.words for phrase in decode_reports(chip.model, steps)]
        hypothesis = [word.text for phrase in phrases for word in phrase]
        error_count += compute_edit_distance(reference, hypothesis)
        word_count += len(reference)
    return [
        f"{error_count} in {word_count:,} ({error_count / word_count:.1%})",
        f"{agreement_count} of {len(utterances)}",
    ]


def iter_rows(task_names: Sequence[str], effort: float) -> Iterator[Row]:
    for name in task_names:
        train_set = TASKS[name].load_split("train")
        for method in CASES[name].methods:
            split = None if method == KEYWORD_METHOD else SEGMENT_COUNT
            model = train(train_set, method, split=split, effort=effort)
            language = load_language(model, GRAMMAR_DIRECTORY / f"{CASES[name].grammar}.jsgf")
            utterances = load_test_utterances(name, get_audio_frontend(model.graph).sample_rate)
            yield [
                f"`{name}`",
                f"`--method {method} --split {split}`" if split else "none: a keyword spotter",
                f"{count_model_bytes(model):,}",
                *measure_decoding(language, utterances),
            ]


def main(task_names: TaskNames = None, effort: Effort = None) -> None:
    header = ["Task", "Training options", "Bytes", "Word errors", "Decoder agrees"]
    rows = iter_rows(parse_task_names(task_names, CASES), effort or 1)
    publish_table("grammars", header, rows, is_partial=bool(task_names or effort))
