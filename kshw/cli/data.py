"""kshw data"""

from pathlib import Path
from typing import Annotated

import typer

from kshw.cli.common import stderr_console, stdout_console
from kshw.cli.data_options import Classes, DataPath, DatasetLoader, add_reader_options, split_names
from kshw.cli.record import record
from kshw.data.fetch import CATALOGUE, fetch_dataset

data = typer.Typer(help="Download, record and check data sets.", rich_markup_mode=None)
data.command()(record)

_DOWNLOAD_SIZES = ", ".join(f"{name} ({source.megabytes} MB)" for name, source in CATALOGUE.items())


@data.command("fetch")
def fetch_data(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {_DOWNLOAD_SIZES}.")],
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="A new directory; by default NAME.")
    ] = None,
) -> None:
    """Download a public data set, with a table for each split."""
    with stderr_console.status("Downloading and extracting"):
        tables = fetch_dataset(name, output_directory or name)
    stdout_console.print(CATALOGUE[name].credit, *tables, sep="\n")


@data.command("show")
@add_reader_options
def show_data(
    path: DataPath,
    classes: Classes = None,
    *,
    load_data: DatasetLoader,
) -> None:
    """Read a data set as train would, and list its classes, skipped files and audio faults."""
    from kshw.report.dataset import render_dataset

    dataset = load_data(path, classes=split_names(classes))
    stdout_console.print(render_dataset(dataset))
