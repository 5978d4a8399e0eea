"""The training methods compared on the test splits."""

from collections.abc import Iterator, Sequence

from benchmarks.tables import Row, publish_table
from benchmarks.tasks import TASKS, Effort, TaskNames, parse_task_names, read_noises
from kshw.comparison import DEFAULT_METHODS, Failure, compare_methods
from kshw.data.folds import Fold
from kshw.evaluation.noise import NoiseConfig
from kshw.report.comparison import build_comparison_record, format_comparison_cells

COMPARED_TASKS = ("commands", "digits")
AUDIO_ONLY_METHODS = ("cnn",)
HEADER = (
    "Task",
    "Method",
    "Accuracy",
    "In noise",
    "Bytes",
    "Cells",
    "Cycles per frame",
    "Training, CPU s",
)


def iter_rows(task_names: Sequence[str], effort: float) -> Iterator[Row]:
    for name in task_names:
        train_set = TASKS[name].load_split("train")
        rate = train_set.rate
        fold = Fold(train_set, TASKS[name].load_split("test", rate))
        noise = NoiseConfig(recordings=read_noises("test", rate) if rate else [])
        methods = [each for each in DEFAULT_METHODS if rate or each not in AUDIO_ONLY_METHODS]
        for result in compare_methods([fold], methods, noise, effort=effort):
            if isinstance(result, Failure):
                raise RuntimeError(f"method {result.method} failed on {name}: {result.reason}")
            *cells, _dsps, cycles, _seconds = format_comparison_cells(
                build_comparison_record(result)
            )
            yield [f"`{name}`", *cells, cycles, f"{result.cpu_seconds:.0f}"]


def main(task_names: TaskNames = None, effort: Effort = None) -> None:
    rows = iter_rows(parse_task_names(task_names, COMPARED_TASKS), effort or 1)
    publish_table("methods", HEADER, rows, is_partial=bool(task_names or effort))
