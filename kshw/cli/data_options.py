"""The arguments and options of every command that reads a data set."""

import csv
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kshw.errors import InputError

if TYPE_CHECKING:
    from kshw.data.dataset import Dataset

type DatasetLoader = Callable[..., Dataset]
"""`load_dataset`, with the values of the reader options as its defaults."""

DataPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A directory for each class, recordings with label files, or a CSV or TSV table.",
    ),
]
Classes = Annotated[
    str | None,
    typer.Option(
        "--classes", metavar="A,B", help="The classes to recognise. All others are rejected."
    ),
]
Tier = Annotated[
    str | None,
    typer.Option("--tier", metavar="NAME", help="The TextGrid tier that contains the labels."),
]
SpeakerPattern = Annotated[
    str | None,
    typer.Option(
        "--speaker-pattern",
        metavar="REGEX",
        help="Group 1 matches the speaker in a file name: '^([^_]+)_'.",
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The table column for a role: path, label, transcript, speaker, start, end or "
        "split. Repeatable. An empty NAME disables the role.",
    ),
]
AudioDirectory = Annotated[
    Path | None,
    typer.Option("--audio-dir", metavar="DIR", help="The directory of a table's audio files."),
]
LabelDepth = Annotated[
    int | None,
    typer.Option(
        "--label-depth",
        metavar="N",
        help="Use the directory names N levels below DATA as labels, whatever else DATA contains.",
    ),
]
Subset = Annotated[
    str | None,
    typer.Option("--subset", metavar="NAME", help="Use a table's rows of this split: train."),
]


def add_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the keyword parameter `load_data` of `command` by the options of `_make_loader`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "load_data"]
    options = inspect.signature(_make_loader).parameters

    def run_command(**arguments: Any) -> None:
        load_data = _make_loader(**{name: arguments.pop(name) for name in options})
        command(load_data=load_data, **arguments)

    # Typer reads a command's options from its signature and annotations.
    parameters = [*own, *options.values()]
    run_command.__doc__ = command.__doc__
    run_command.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    return run_command


def _make_loader(
    tier: Tier = None,
    speaker_pattern: SpeakerPattern = None,
    columns: Columns = None,
    subset: Subset = None,
    audio_directory: AudioDirectory = None,
    label_depth: LabelDepth = None,
) -> DatasetLoader:
    from kshw.data.dataset import load_dataset

    return partial(
        load_dataset,
        tier=tier,
        speaker_pattern=speaker_pattern,
        columns=_parse_columns(columns),
        subset=subset,
        audio_directory=audio_directory,
        label_depth=label_depth,
    )


def _parse_columns(assignments: list[str] | None) -> dict[str, str]:
    """Convert the values of `--column` to the `columns` parameter of `load_dataset`."""
    columns: dict[str, str] = {}
    for assignment in assignments or ():
        role, separator, name = assignment.partition("=")
        if not separator:
            raise InputError(f"--column must be ROLE=NAME, as in label=category, got {role!r}")
        if columns.setdefault(role.strip().lower(), name) != name:
            raise InputError(f"--column sets the role {role!r} twice")
    return columns


def split_names(text: str | None) -> list[str] | None:
    """Parse a comma-separated list. A name that contains a comma needs double quotes."""
    if text is None:
        return None
    cells = next(csv.reader([" ".join(text.split())], skipinitialspace=True))
    if not (names := [cell.strip() for cell in cells if cell.strip()]):
        raise typer.BadParameter(f"expected comma-separated names, such as yes,no, got {text!r}")
    return names
