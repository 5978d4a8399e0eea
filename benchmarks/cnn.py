"""Accuracy of the floating-point spectrogram CNN. `methods` measures the streaming CNN."""

from benchmarks.tables import format_counts, print_table
from benchmarks.tasks import TASKS, Effort
from kshw.learn import Settings
from kshw.learn.cnn.baseline import EPOCH_COUNT, train_baseline

TASK_NAME = "kaldi-yesno"


def main(effort: Effort = None) -> None:
    task, epoch_count = TASKS[TASK_NAME], Settings(effort=effort or 1).scale_by_effort(EPOCH_COUNT)
    baseline = train_baseline(task.load_split("train"), epochs=epoch_count)
    correct_count, total = baseline.score(task.load_split("test"))
    row = [TASK_NAME, format_counts([correct_count], total), f"{baseline.parameter_count:,}"]
    print_table(["Task", "Accuracy", "Parameters"], [row])
