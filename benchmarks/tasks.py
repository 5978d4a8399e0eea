"""The benchmark data sets, and the options that select a partial run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer

from benchmarks.paths import DATA_DIRECTORY
from kshw.data.audio import Samples, read_audio
from kshw.data.dataset import Dataset, load_dataset

type Split = Literal["train", "test"]


class Task(NamedTuple):
    path_pattern: str
    """Relative to the data directory, with {} for the split."""
    classes: tuple[str, ...] | None = None
    """The positive classes; by default, all."""
    train_options: tuple[str, ...] = ()

    def get_path(self, split: Split) -> Path:
        return DATA_DIRECTORY / self.path_pattern.format(split)

    def load_split(self, split: Split, rate: int | None = None) -> Dataset:
        return load_dataset(self.get_path(split), rate=rate, classes=self.classes)


TASKS = {
    "commands": Task("commands/{}"),
    "yes-no": Task("commands/{}", ("yes", "no")),
    "digits": Task("digits/{}"),
    "vowels": Task("vowels/{}.csv"),
    "birdsong": Task("birdsong/{}"),
    "kaldi-yesno": Task("kaldi-yesno/{}.csv"),
    "phoneme": Task("phoneme/{}.csv.gz"),
    "phoneme-aa-ao": Task("phoneme/{}.csv.gz", ("aa", "ao")),
    "phoneme-absolute": Task("phoneme/{}.csv.gz", train_options=("--absolute",)),
}

TaskNames = Annotated[
    str | None, typer.Option("--tasks", metavar="A,B", help="Run only these; publish nothing.")
]
Effort = Annotated[
    float | None, typer.Option("--effort", help="Train with this effort; publish nothing.")
]


def parse_task_names(text: str | None, available: Iterable[str]) -> list[str]:
    """The comma-separated names in `text`, or all that are `available` if it is None."""
    choices = list(available)
    names = choices if text is None else text.split(",")
    if not set(names) <= set(choices):
        raise typer.BadParameter(f"--tasks must be among {', '.join(choices)}, got {text!r}")
    return names


def list_noise_paths(split: Split) -> list[Path]:
    return sorted((DATA_DIRECTORY / "noise" / split).glob("*.flac"))


def read_noises(split: Split, rate: int) -> list[Samples]:
    """The household noise recordings. The test split has exactly one."""
    return [read_audio(path, rate) for path in list_noise_paths(split)]
