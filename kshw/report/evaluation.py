"""Evaluation results as terminal output, as JSON, and as a CSV of per-example scores."""

import csv
import io
from collections.abc import Mapping
from itertools import compress
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from kshw.errors import InputError
from kshw.evaluation.intervals import compute_wilson_interval
from kshw.evaluation.metrics import REJECT, Evaluation, describe_metrics, format_interval
from kshw.evaluation.word_errors import PhraseScore
from kshw.files import OutputKind
from kshw.learn.budget import count_model_bytes, count_state_bytes
from kshw.model import Model

SCORE_COLUMNS = ("example", "speaker", "label", "chosen", "right", "detected")
SCORE_PREFIX = "score "


def _is_scores_file(path: Path) -> bool:
    """CSV has no comments for a checksum, so edits are detected by the form of each row."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.reader(file)
        try:
            header = next(rows, [])
            fixed, scores = header[: len(SCORE_COLUMNS)], header[len(SCORE_COLUMNS) :]
            return (
                tuple(fixed) == SCORE_COLUMNS
                and all(name.startswith(SCORE_PREFIX) for name in scores)
                and all(_is_scores_row(row, len(scores)) for row in rows)
            )
        except csv.Error:
            return False


def _is_scores_row(row: list[str], class_count: int) -> bool:
    """False after a spreadsheet has reformatted the scores, or a label contradicts `right`."""
    _, _, label, chosen, is_correct, _, *scores = row
    expected = ("1",) if label == chosen else ("0", "")
    is_formatted = all(f"{float(score):.4f}" == score for score in scores)
    return len(scores) == class_count and is_formatted and is_correct in expected


SCORES_FILE = OutputKind("a scores file as kshw eval wrote it", _is_scores_file)


def build_metrics_record(result: Evaluation) -> dict[str, Any]:
    """The JSON keys that `eval` and `compare` share. A metric that does not apply is None."""
    has_rate = result.negative_hours > 0
    return {
        "accuracy": result.accuracy if result.has_accuracy else None,
        "interval": list(result.interval) if len(result.classes) > 1 else None,
        "correct": result.correct if len(result.classes) > 1 else None,
        "total": result.total,
        "recall": result.recall if result.total else None,
        "recall_interval": list(result.recall_interval) if result.total else None,
        "misses": result.misses,
        "substitutions": result.substitutions,
        "repeats": result.repeats,
        "false_accepts": result.false_accepts,
        "negative_hours": result.negative_hours,
        "false_accepts_per_hour": result.false_accepts_per_hour if has_rate else None,
        "false_accepts_per_hour_interval": (
            list(result.false_accepts_per_hour_interval) if has_rate else None
        ),
    }


def build_evaluation_record(model: Model, result: Evaluation) -> dict[str, Any]:
    """The output of `kshw eval --json`."""
    record = build_metrics_record(result) | {
        "false_triggers": result.false_triggers,
        "rejects": result.rejects,
        **_build_size_record(model),
        "classes": list(result.classes),
        "confusion": result.confusion.tolist() if len(result.classes) > 1 else None,
    }
    if result.words is not None:
        record |= {"word_errors": result.word_errors, "words": result.words}
    return record


def render_evaluation(model: Model, result: Evaluation) -> Group:
    summary = _render_summary(model, describe_metrics(result))
    if not result.has_accuracy:
        return Group(summary)
    return Group(summary, Text(), _render_confusion(result.classes, result.confusion.tolist()))


def build_phrase_record(model: Model, result: PhraseScore) -> dict[str, Any]:
    """The output of `kshw eval --grammar --json`. `accuracy` is the utterance accuracy."""
    return {
        "accuracy": result.correct / result.total,
        "interval": list(compute_wilson_interval(result.correct, result.total)),
        "word_errors": result.word_errors,
        "words": result.words,
        "correct": result.correct,
        "total": result.total,
        **_build_size_record(model),
    }


def render_phrase_score(model: Model, result: PhraseScore) -> Group:
    error_count, word_count, correct, total = result
    rows = {
        "word errors": f"{error_count} in {word_count} words ({error_count / word_count:.1%})",
        "accuracy": f"{correct / total:.1%}: {correct} of {total} recordings have no error "
        + format_interval(compute_wilson_interval(correct, total)),
    }
    return Group(_render_summary(model, rows))


def _build_size_record(model: Model) -> dict[str, int | None]:
    """Both sizes are None if the processor cannot run the model."""
    try:
        return {"model_bytes": count_model_bytes(model), "state_bytes": count_state_bytes(model)}
    except InputError:
        return {"model_bytes": None, "state_bytes": None}


def _render_summary(model: Model, rows: Mapping[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    for name, text in rows.items():
        table.add_row(name, text)
    if (sizes := _build_size_record(model))["model_bytes"] is not None:
        table.add_row("size", "{model_bytes} bytes, and {state_bytes} of state".format(**sizes))
    return table


def _render_confusion(classes: tuple[str, ...], counts: list[list[int]]) -> Table:
    """Columns are numbered, so that long class names do not widen them."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column("true \\ chosen", no_wrap=True)
    for number in range(1, len(classes) + 1):
        table.add_column(f" {number}", justify="right")
    for number, (name, row) in enumerate(zip(classes, counts, strict=True), 1):
        table.add_row(Text(f"{number:>2} {name}"), *(str(count or ".") for count in row))
    # Without an explicit width, Rich truncates digits to fit the terminal.
    table.width = 1 + max(13, *(Text(name).cell_len + 4 for name in classes))
    table.width += len(classes) * (2 + len(str(max(len(classes), *map(max, counts)))))
    return table


def format_scores_csv(result: Evaluation) -> str:
    """One row per example. `chosen` and `right` are empty for a one-class model."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*SCORE_COLUMNS, *(SCORE_PREFIX + name for name in result.classes)])
    has_choice = len(result.classes) > 1
    rows = zip(result.examples, result.targets, result.predictions, strict=True)
    for index, (example, target, choice) in enumerate(rows):
        chosen = result.classes[choice] if has_choice else ""
        names = (example.origin, example.speaker or "", example.label, chosen)
        detected = "|".join(compress(result.classes, result.fired[index]))
        is_correct = int(choice == target) if has_choice and target != REJECT else ""
        scores = (f"{score:.4f}" for score in result.scores[index])
        writer.writerow(
            [*map(_escape_formula, names), is_correct, _escape_formula(detected), *scores]
        )
    return text.getvalue()


def _escape_formula(cell: str) -> str:
    """Prefix a cell that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
