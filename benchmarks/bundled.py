"""Accuracy of the bundled models, and streaming metrics of the yes/no models."""

from collections.abc import Iterator

from benchmarks.classification import (
    CLASSIFICATION_HEADER,
    format_classification,
    measure_classification,
)
from benchmarks.streaming import format_streaming, measure_streaming
from benchmarks.tables import Row, publish_table
from benchmarks.tasks import TASKS
from kshw.model import load_model

TASK_BY_MODEL = {
    "yes-no": "yes-no",
    "yes-no-lite": "yes-no",
    "commands": "commands",
    "digits": "digits",
}
STREAMING_MODELS = ("yes-no", "yes-no-lite")


def iter_accuracy_rows() -> Iterator[Row]:
    for name, task_name in TASK_BY_MODEL.items():
        result = measure_classification(load_model(name), TASKS[task_name])
        yield [f"`{name}`", *format_classification([result])]


def iter_streaming_rows() -> Iterator[Row]:
    columns = [format_streaming([measure_streaming(load_model(name))]) for name in STREAMING_MODELS]
    for metric in columns[0]:
        yield [metric, *(column[metric] for column in columns)]


def main() -> None:
    publish_table("accuracy-bundled", ["Model", *CLASSIFICATION_HEADER], iter_accuracy_rows())
    header = ["Metric", *(f"`{name}`" for name in STREAMING_MODELS)]
    publish_table("streaming-bundled", header, iter_streaming_rows())
