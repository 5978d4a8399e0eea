"""kshw import"""

from pathlib import Path
from typing import Annotated

import typer

from kshw.cli.common import stdout_console
from kshw.cli.data_options import split_names
from kshw.files import check_output


def import_(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A .tflite or .onnx model, or a microWakeWord .json manifest."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    frontend: Annotated[
        str | None,
        typer.Option(
            "--frontend",
            metavar="PRESET|FILE",
            help="The features: micro, micro-speech, mlperf-kws, mlperf-streaming or a TOML file. "
            "Without it, the model takes vectors.",
        ),
    ] = None,
    classes: Annotated[
        str | None,
        typer.Option(
            "--classes",
            metavar="A,B",
            help="The name of each output, in order. Names that start with _ are never reported.",
        ),
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(
            "--calibration",
            metavar="DATA",
            help="Quantise a floating-point network on these examples, and report the loss.",
        ),
    ] = None,
    cutoff: Annotated[
        float | None,
        typer.Option("--cutoff", metavar="P", help="The probability that a class must exceed."),
    ] = None,
    inference_rate: Annotated[
        float | None,
        typer.Option(
            "--inference-rate",
            metavar="HZ",
            help="Inferences per second of a network that reads a whole clip; usually 5.",
        ),
    ] = None,
) -> None:
    """Convert a TFLite, ONNX or microWakeWord model to a model file."""
    from kshw.importers.pipeline import import_model
    from kshw.model.file import MODEL_FILE
    from kshw.report.importing import format_import_summary

    check_output(output, MODEL_FILE)
    result = import_model(
        path,
        frontend=frontend,
        classes=split_names(classes),
        calibration=calibration,
        cutoff=cutoff,
        inference_rate=inference_rate,
    )
    result.model.save(output)
    stdout_console.print(format_import_summary(result, output))
