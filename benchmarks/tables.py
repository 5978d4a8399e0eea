"""Markdown tables of results, on standard output and in docs/results.md."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from benchmarks.paths import RESULTS_PAGE
from kshw.evaluation.intervals import compute_wilson_interval

type Row = Sequence[object]


def format_row(row: Row) -> str:
    return "| " + " | ".join(map(str, row)) + " |"


def print_table(header: Row, rows: Iterable[Row]) -> str:
    """Print each row as soon as it is measured, and return the whole table."""
    lines = []
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        lines.append(format_row(row))
        print(lines[-1], flush=True)
    return "\n".join(lines)


def publish_table(name: str, header: Row, rows: Iterable[Row], is_partial: bool = False) -> None:
    """Print the table and, unless `is_partial`, write it to the results page.

    It replaces the text between `<!-- table: NAME -->` and `<!-- end -->`.
    """
    region = re.compile(rf"(?<=<!-- table: {re.escape(name)} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    if not region.search(RESULTS_PAGE.read_text("utf-8")):
        raise LookupError(f"{RESULTS_PAGE} has no marker for the table {name!r}")
    table = print_table(header, rows)
    if not is_partial:
        # Read again, since the page may have changed during the measurement.
        page = region.sub(lambda _: f"\n{table}\n\n", RESULTS_PAGE.read_text("utf-8"))
        RESULTS_PAGE.write_text(page, "utf-8")


def format_mean(values: Sequence[float], spec: str) -> str:
    """The mean in the format `spec`, followed by the range if its ends differ in that format."""
    mean, low, high = (format(reduce(values), "z" + spec) for reduce in (np.mean, min, max))
    return mean if low == high else f"{mean} [{low} to {high}]"


def format_proportion(proportions: Sequence[float], intervals: Sequence[Sequence[float]]) -> str:
    """As `format_mean` in percent, followed by the mean of the confidence intervals."""
    low, high = 100 * np.mean(intervals, axis=0)
    return f"{format_mean(proportions, '.1%')} ({low:.1f} to {high:.1f})"


def format_counts(counts: Sequence[int], total: int) -> str:
    """As `format_proportion`, for each count of successes in `total` independent trials."""
    intervals = [compute_wilson_interval(count, total) for count in counts]
    return format_proportion([count / total for count in counts], intervals)
