"""Peak memory of `eval` and `report` on a long recording, and of `train` on a large data set.

The data is generated in TMPDIR and then deleted. A full run needs about 18 GB there.
"""

from collections.abc import Iterator
from itertools import cycle, islice
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import soundfile
import typer

from benchmarks.tables import Row, publish_table
from benchmarks.tasks import TASKS, Effort, read_noises
from benchmarks.usage import measure_command
from kshw.data.audio import compute_rms, to_samples
from kshw.data.augment import change_speed
from kshw.data.examples import slice_padded
from kshw.data.noise import NoiseBank, convert_db_to_gain
from kshw.data.streams import generate_noise_stream, join_clips

SAMPLE_RATE = 16_000
CLIP_COUNT, NEGATIVE_HOURS, EFFORT = 105_000, 20.0, 0.1
SPEED_RANGE, SNR_RANGE_DB = (0.85, 1.15), (15, 35)
NEGATIVE_FILE_SECONDS = 600
RECORDING_MINUTES = (2, 60)
EVALUATED_MODEL = "commands"


def write_clips(directory: Path, clip_count: int, rng: np.random.Generator) -> None:
    """Write one-second variants of the `commands` training clips, in a directory per class.

    The variants of one clip differ in speed and noise, so that `train` does not merge them as
    duplicates. They keep its speaker.
    """
    examples = TASKS["commands"].load_split("train", SAMPLE_RATE).examples
    noise_bank = NoiseBank(SAMPLE_RATE, read_noises("train", SAMPLE_RATE), rng)
    speeds = np.linspace(*SPEED_RANGE, ceil(clip_count / len(examples)))
    order = rng.permutation(len(examples))
    for index in range(clip_count):
        variant, position = divmod(index, len(examples))
        example = examples[order[position]]
        signal = change_speed(example.samples.astype(np.float32), float(speeds[variant]))
        start = (len(signal) - SAMPLE_RATE) // 2
        noise_rms = compute_rms(signal) / convert_db_to_gain(rng.uniform(*SNR_RANGE_DB))
        clip = slice_padded(signal, start, start + SAMPLE_RATE)
        clip += noise_rms * noise_bank.sample_segment(SAMPLE_RATE, rng)
        path = directory / example.label / f"{example.speaker}_nohash_{index}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, to_samples(clip), SAMPLE_RATE)


def write_negatives(directory: Path, hours: float, rng: np.random.Generator) -> None:
    """Write `hours` of varied training noise, in files of at most `NEGATIVE_FILE_SECONDS`."""
    noises, total_seconds = read_noises("train", SAMPLE_RATE), round(3600 * hours)
    for start in range(0, total_seconds, NEGATIVE_FILE_SECONDS):
        seconds = min(NEGATIVE_FILE_SECONDS, total_seconds - start)
        stream = generate_noise_stream(noises, SAMPLE_RATE, seconds, rng)
        directory.mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / f"noise{start}.wav", stream.samples, SAMPLE_RATE)


def write_labelled_recording(path: Path, seconds: int, rng: np.random.Generator) -> None:
    """Write a stream of `commands` test clips to `path`, and its Audacity labels beside it."""
    examples = TASKS["commands"].load_split("test", SAMPLE_RATE).examples
    [noise] = read_noises("test", SAMPLE_RATE)
    # A clip and its gap last over a second on average, so this count fills the duration.
    indices = islice(cycle(rng.permutation(len(examples))), seconds)
    stream = join_clips([examples[index] for index in indices], SAMPLE_RATE, rng, noise=noise)
    soundfile.write(path, stream.samples[: seconds * SAMPLE_RATE], SAMPLE_RATE)
    lines = (
        f"{start:.3f}\t{end:.3f}\t{label}\n"
        for start, end, label in stream.annotations
        if end <= seconds
    )
    path.with_suffix(".txt").write_text("".join(lines), "utf-8")


def iter_evaluation_rows() -> Iterator[Row]:
    for minutes in RECORDING_MINUTES:
        with TemporaryDirectory() as directory:
            path, report_path = Path(directory, "stream.wav"), Path(directory, "report.html")
            write_labelled_recording(path, 60 * minutes, np.random.default_rng(0))
            usages = (
                measure_command("eval", EVALUATED_MODEL, path),
                measure_command("report", EVALUATED_MODEL, path, "--out", report_path),
            )
        yield [minutes, *(f"{usage.peak_megabytes:,.0f}" for usage in usages)]


def iter_training_rows(clip_count: int, negative_hours: float, effort: float) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as directory:
        data_path, model_path = Path(directory, "data"), Path(directory, "model.toml")
        write_clips(data_path, clip_count, rng)
        write_negatives(data_path / "_noise", negative_hours, rng)
        _, seconds, megabytes = measure_command(
            "train", data_path, "--effort", effort, "-o", model_path
        )
    yield [f"{clip_count:,}", f"{negative_hours:g}", effort, f"{seconds:.0f}", f"{megabytes:,.0f}"]


def main(
    clip_count: Annotated[
        int, typer.Option("--clips", min=0, help="The number of clips. 0 skips training.")
    ] = CLIP_COUNT,
    negative_hours: Annotated[
        float, typer.Option("--negative-hours", min=0, help="The duration of the negatives.")
    ] = NEGATIVE_HOURS,
    effort: Effort = None,
    has_evaluation: Annotated[
        bool, typer.Option("--eval/--no-eval", help="Measure `eval` and `report`.")
    ] = True,
) -> None:
    if has_evaluation:
        header = ["Minutes of audio", "`eval`, peak MB", "`report`, peak MB"]
        publish_table("scale-evaluation", header, iter_evaluation_rows())
    if clip_count:
        header = ["Clips", "Hours of negatives", "Effort", "CPU seconds", "Peak MB"]
        rows = iter_training_rows(clip_count, negative_hours, effort or EFFORT)
        is_partial = (clip_count, negative_hours, effort) != (CLIP_COUNT, NEGATIVE_HOURS, None)
        publish_table("scale-training", header, rows, is_partial)
