"""Accuracy, time and memory of default training, and streaming metrics of its yes/no model."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
import typer

from benchmarks.classification import (
    CLASSIFICATION_HEADER,
    ClassificationResult,
    format_classification,
    measure_classification,
)
from benchmarks.streaming import (
    DETECTION_METRIC,
    NOISE_METRIC,
    OOV_METRIC,
    StreamingResult,
    format_streaming,
    measure_streaming,
)
from benchmarks.tables import Row, format_row, publish_table
from benchmarks.tasks import TASKS, Effort, TaskNames, parse_task_names
from benchmarks.usage import Usage, measure_command
from kshw.model import load_model

SEEDS = (0, 1, 2)
STREAMING_TASK = "yes-no"
RUN_HEADER = (*CLASSIFICATION_HEADER, "Training, CPU s", "Peak MB")

# The baselines were measured once, as docs/results.md describes.
ACCURACY_BASELINES = {
    "commands": "93.4%",
    "digits": "100%",
    "vowels": "92.5%",
    "birdsong": "99.7%",
    "kaldi-yesno": "0 errors",
    "phoneme": "92.8%",
    "phoneme-aa-ao": "82.0%",
    "phoneme-absolute": "92.8%",
}
STREAMING_BASELINES = {DETECTION_METRIC: "90.3%", OOV_METRIC: "0.8%", NOISE_METRIC: "0"}


class TrainingRun(NamedTuple):
    usage: Usage
    classification: ClassificationResult
    streaming: StreamingResult | None


def format_runs(runs: Sequence[TrainingRun]) -> Row:
    """The columns of `RUN_HEADER`: means over `runs`, but the maximum of the peak memory."""
    return [
        *format_classification([run.classification for run in runs]),
        f"{np.mean([run.usage.cpu_seconds for run in runs]):.0f}",
        f"{max(run.usage.peak_megabytes for run in runs):,.0f}",
    ]


def run_training(name: str, seed: int, extra_options: Sequence[object]) -> TrainingRun:
    """Train the task `name` with `kshw train`, evaluate the model, and print its figures."""
    task = TASKS[name]
    options = ["--seed", seed, *task.train_options, *extra_options]
    if task.classes:
        options += ["--classes", ",".join(task.classes)]
    with TemporaryDirectory() as directory:
        model_path = Path(directory) / "model.toml"
        usage = measure_command("train", task.get_path("train"), *options, "-o", model_path)
        model = load_model(model_path)
    streaming = measure_streaming(model) if name == STREAMING_TASK else None
    run = TrainingRun(usage, measure_classification(model, task), streaming)
    print(format_row([name, seed, *format_runs([run])]), flush=True)
    if streaming:
        for metric, text in format_streaming([streaming]).items():
            print(f"    {metric}: {text}", flush=True)
    return run


def main(
    task_names: TaskNames = None,
    seeds: Annotated[
        list[int] | None,
        typer.Option("--seed", min=0, help="Run only this seed; publish nothing. Repeatable."),
    ] = None,
    effort: Effort = None,
    no_holdout: Annotated[
        bool, typer.Option("--no-holdout", help="Train on all examples; publish nothing.")
    ] = False,
) -> None:
    names = parse_task_names(task_names, TASKS)
    options: list[object] = [] if effort is None else ["--effort", effort]
    if no_holdout:
        options.append("--no-holdout")
    is_partial = bool(task_names or seeds or options)

    print(format_row(["Task", "Seed", *RUN_HEADER]), flush=True)
    runs = {name: [run_training(name, seed, options) for seed in seeds or SEEDS] for name in names}
    rows = (
        [f"`{name}`", *format_runs(runs[name]), ACCURACY_BASELINES.get(name, "")] for name in names
    )
    publish_table("accuracy-default", ["Task", *RUN_HEADER, "Best baseline"], rows, is_partial)
    if results := [run.streaming for run in runs.get(STREAMING_TASK, []) if run.streaming]:
        rows = (
            [metric, text, STREAMING_BASELINES.get(metric, "")]
            for metric, text in format_streaming(results).items()
        )
        header = ["Metric", "Default training", "Best baseline"]
        publish_table("streaming-default", header, rows, is_partial)
