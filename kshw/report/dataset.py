"""Terminal summaries of a data set."""

from collections import Counter, defaultdict
from statistics import median

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from kshw.data.dataset import Dataset
from kshw.data.diagnostics import find_audio_problems
from kshw.data.examples import Example
from kshw.data.readers.tree import IGNORED_PREFIXES, is_audio_file


def render_dataset(dataset: Dataset) -> Group:
    """The class table, every skipped file, and every silent or clipped recording."""
    example_format = (
        f"at {dataset.rate} Hz" if dataset.rate else f"of {dataset.spectra.shape[1]} values"
    )
    lines = [
        f"{len(dataset.examples)} examples {example_format}",
        *(f"Skipped {path}: {reason}" for path, reason in sorted(dataset.skipped_files)),
        *(f"Warning: {each.origin}: {each.message}" for each in find_audio_problems(dataset)),
    ]
    return Group(_render_class_table(dataset), *(Text(_escape_text(line)) for line in lines))


def format_class_counts(dataset: Dataset) -> str:
    """The example count of each class, with a note on audio files that were skipped."""
    counts = Counter(example.label for example in dataset.examples)
    lines = [
        f"{heading}: {', '.join(f'{label} ({counts[label]})' for label in labels)}"
        for heading, labels in (("Classes", dataset.classes), ("Rejected", dataset.reject_classes))
        if labels
    ]
    skipped_count = sum(
        is_audio_file(path) and not path.name.startswith(IGNORED_PREFIXES)
        for path, _ in dataset.skipped_files
    )
    if skipped_count:
        lines.append(f"Skipped audio files: {skipped_count}; `kshw data show` lists them")
    return "\n".join(lines)


def _render_class_table(dataset: Dataset) -> Table:
    table = Table("class", box=box.SIMPLE_HEAD, show_edge=False)
    duration_headings = ("shortest s", "median s", "longest s") if dataset.rate else ()
    for heading in ("examples", "speakers", *duration_headings):
        table.add_column(heading, justify="right")
    examples_by_label: dict[str, list[Example]] = defaultdict(list)
    for example in dataset.examples:
        examples_by_label[example.label].append(example)
    for label in dataset.classes + dataset.reject_classes:
        examples = examples_by_label[label]
        speakers = {example.speaker for example in examples} - {None}
        cells = [str(len(examples)), str(len(speakers) or "-")]
        if dataset.rate:
            durations = [example.sample_count / dataset.rate for example in examples]
            cells += [f"{statistic(durations):.3f}" for statistic in (min, median, max)]
        table.add_row(Text(label), *cells)
    return table


def _escape_text(text: str) -> str:
    """Escape control characters and undecodable bytes, which file names may contain."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
