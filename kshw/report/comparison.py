"""A comparison of methods as JSON records, as a table, and as a plot against model size."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from kshw.comparison import Failure, Result
from kshw.evaluation.metrics import format_duration, format_rate
from kshw.files import OutputKind
from kshw.report.evaluation import build_metrics_record
from kshw.report.figures import use_plot_style

Record = dict[str, Any]

PLOT_CREATOR = "kshw compare plot"
PLOT_FILE = OutputKind(
    "a plot from kshw compare", lambda path: PLOT_CREATOR.encode() in path.read_bytes()
)
HEADER = (
    "Method",
    "Accuracy (95% interval)",
    "In noise",
    "Model bytes",
    "Cells",
    "DSPs",
    "Cycles /frame",
    "Training s",
)
DETECTION_HEADER = ("Method", "Recall (95% interval)", "False accepts", "Per hour (95% interval)")


def build_comparison_record(result: Result | Failure) -> Record:
    """One entry of `methods` in the output of `kshw compare --json`."""
    if isinstance(result, Failure):
        return {"method": result.method, "error": result.reason}
    return {
        "method": result.method,
        "error": None,
        **build_metrics_record(result.evaluation),
        "accuracy_in_noise": result.accuracy_in_noise,
        "word_errors": result.evaluation.word_errors,
        "words": result.evaluation.words,
        "model_bytes": result.model_bytes,
        "logic_cells": result.cost.cells,
        "dsp": result.cost.dsp,
        "block_ram": result.cost.block_ram,
        "cycles_per_frame": result.cost.cycles,
        "training_seconds": round(result.seconds, 1),
        "training_cpu_seconds": round(result.cpu_seconds, 1),
    }


def format_comparison_cells(record: Record) -> list[str]:
    """One string for each column of `HEADER`."""
    if record["error"]:
        return [record["method"], record["error"], *[""] * (len(HEADER) - 2)]
    accuracy = _format_proportion(record["accuracy"], record["interval"])
    if record["words"]:
        accuracy += f", word errors: {record['word_errors']}"
    noisy_accuracy = record["accuracy_in_noise"]
    return [
        record["method"],
        accuracy,
        "" if noisy_accuracy is None else f"{noisy_accuracy:.1%}",
        *(str(record[key]) for key in ("model_bytes", "logic_cells", "dsp", "cycles_per_frame")),
        f"{record['training_seconds']:.0f}",
    ]


def _format_detection_cells(record: Record) -> list[str]:
    """One string for each column of `DETECTION_HEADER`."""
    count, rate = str(record["false_accepts"]), "no negative audio"
    if record["negative_hours"]:
        count += f" in {format_duration(3600 * record['negative_hours'])}"
        low, high = map(format_rate, record["false_accepts_per_hour_interval"])
        rate = f"{format_rate(record['false_accepts_per_hour'])} ({low} to {high})"
    recall = _format_proportion(record["recall"], record["recall_interval"])
    return [record["method"], recall, count, rate]


def _format_proportion(value: float | None, interval: Sequence[float]) -> str:
    if value is None:
        return "n/a"
    return f"{value:.1%} ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"


def render_comparison(records: Sequence[Record], caption: str) -> Group:
    """The classification table, the detection table, the error messages, and `caption`."""
    rows = [
        format_comparison_cells(
            record | {"error": "failed, see below"} if record["error"] else record
        )
        for record in records
    ]
    detection_rows = [_format_detection_cells(record) for record in records if not record["error"]]
    errors = (Text(f"{each['method']}: {each['error']}") for each in records if each["error"])
    # Two-line titles keep the first table within 80 columns.
    titles = [title.replace(" ", "\n", 1) for title in HEADER]
    tables = _render_table(titles, rows), _render_table(DETECTION_HEADER, detection_rows)
    return Group(tables[0], Text(), tables[1], Text(), *errors, Text(caption))


def _render_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, title in enumerate(titles):
        table.add_column(title, justify="right" if column > 1 else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def plot_comparison(records: Sequence[Record], file_format: str) -> bytes:
    """Accuracy, or for one-class models recall, with its interval against model bytes."""
    records = [record for record in records if not record["error"]]
    has_accuracy = all(record["accuracy"] is not None for record in records)
    metric, interval_key = (
        ("accuracy", "interval") if has_accuracy else ("recall", "recall_interval")
    )
    with use_plot_style():
        figure = Figure(figsize=(6, 4))
        axes = figure.subplots()
        for index, record in enumerate(records):
            size, percent, color = record["model_bytes"], 100 * record[metric], f"C{index}"
            errors = [[abs(100 * bound - percent)] for bound in record[interval_key]]
            label = record["method"]
            if not has_accuracy and (rate := record["false_accepts_per_hour"]) is not None:
                label += f", {format_rate(rate)} false accepts/h"
            axes.errorbar(size, percent, errors, fmt="o", c=color, capsize=3, label=label)
            if (noisy_accuracy := record["accuracy_in_noise"]) is not None:
                axes.plot(size, 100 * noisy_accuracy, "o", c=color, markerfacecolor="none")
        if any(record["accuracy_in_noise"] is not None for record in records):
            axes.set_title("Hollow markers: in noise", loc="right", fontsize="small")
        axes.set(xlabel="model bytes", ylabel=f"{metric}, % (with its 95% interval)")
        axes.set_xlim(0, 1.1 * axes.get_xlim()[1])
        figure.legend(loc="outside right upper")
        image = io.BytesIO()
        figure.savefig(image, format=file_format, dpi=150, metadata={"Creator": PLOT_CREATOR})
    return image.getvalue()
