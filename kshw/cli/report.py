"""kshw report"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.cli.board_options import BoardName
from kshw.cli.common import ModelName, Sensitivity, open_model, stdout_console
from kshw.cli.data_options import DataPath, DatasetLoader, add_reader_options
from kshw.errors import InputError
from kshw.files import append_checksum, check_output, make_prefix_kind, write_output

REPORT_HEADER = (
    '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    '<meta name="generator" content="kshw">'
)
REPORT_FILE = make_prefix_kind("a kshw report", REPORT_HEADER)


@add_reader_options
def report(
    model_name: ModelName,
    data: DataPath,
    output_path: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The HTML file to write.")
    ] = Path("report.html"),
    umap: Annotated[bool, typer.Option("--umap", help="Add a UMAP plot of the examples.")] = False,
    board: BoardName = DEFAULT_BOARD,
    sensitivity: Sensitivity = None,
    *,
    load_data: DatasetLoader,
) -> None:
    """Write one HTML page with a model's metrics and plots on labelled audio."""
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output_path}: the report's name must end in .html")
    check_output(output_path, REPORT_FILE)
    if umap and not find_spec("umap"):
        raise InputError("--umap needs an extra: run `pip install '.[umap]'` in kshw's directory")
    model, target = open_model(model_name, sensitivity), load_board(board)

    from kshw.report.page import render_report

    dataset = load_data(data, rate=getattr(model.source, "sample_rate", None))
    html = render_report(model, Path(model_name).stem, dataset, target, umap)
    write_output(output_path, append_checksum(html, "<!-- {} -->"), REPORT_FILE)
    stdout_console.print(f"Wrote {output_path}")
