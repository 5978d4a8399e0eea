"""Anomaly detection by geometric distance: trained on a noise, tested on words mixed into it."""

from collections.abc import Iterator

import numpy as np

from benchmarks.tables import Row, print_table
from benchmarks.tasks import TASKS, list_noise_paths
from kshw.data.audio import read_audio
from kshw.data.dataset import Dataset
from kshw.data.examples import Example
from kshw.data.streams import Stream, join_clips
from kshw.evaluation.spotting import score_stream
from kshw.learn import train

SAMPLE_RATE = 16_000
WORD_COUNT = 100
SNRS_DB = (10, 0, -5)
GAP_SECONDS = (1.2, 1.5)


def iter_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    examples = TASKS["commands"].load_split("test", SAMPLE_RATE).examples
    words = [examples[index] for index in rng.permutation(len(examples))[:WORD_COUNT]]
    for path in list_noise_paths("test") + list_noise_paths("train"):
        train_noise, test_noise = np.array_split(read_audio(path, SAMPLE_RATE), 2)
        example = Example.from_recording("normal", train_noise)
        model = train(Dataset(path, (example,), (example.label,), SAMPLE_RATE), "gd")
        false_alarm_count = score_stream(model, Stream(test_noise, SAMPLE_RATE)).false_events
        streams = (
            join_clips(words, SAMPLE_RATE, rng, GAP_SECONDS, test_noise, snr) for snr in SNRS_DB
        )
        yield [
            path.stem.replace("_", " "),
            f"{false_alarm_count} in {len(test_noise) / SAMPLE_RATE:.0f} s",
            *(f"{score_stream(model, stream).oov_trigger_rate:.0%}" for stream in streams),
        ]


def main() -> None:
    titles = (f"Detected at {snr} dB SNR" for snr in SNRS_DB)
    print_table(["Background", "False alarms", *titles], iter_rows())
