"""kshw train"""

from pathlib import Path
from typing import Annotated, Any

import typer

from kshw.cli.common import stderr_console, stdout_console
from kshw.cli.data_options import Classes, DataPath, DatasetLoader, add_reader_options, split_names
from kshw.cli.training_options import Effort, MaxBytes, Seed, TargetBoard
from kshw.files import check_output
from kshw.learn import METHODS

INTERRUPTED_EXIT_STATUS = 130


@add_reader_options
def train(
    data: DataPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    method: Annotated[
        str,
        typer.Option(
            "--method", metavar="NAME", help=f"The training method: {', '.join(METHODS)}."
        ),
    ] = "ks",
    classes: Classes = None,
    seed: Seed = 0,
    effort: Effort = 1.0,
    max_bytes: MaxBytes = None,
    terms: Annotated[
        int | None,
        typer.Option(
            "--terms", metavar="N", help="Sum at most N band differences; 1 gives one formula."
        ),
    ] = None,
    board: TargetBoard = None,
    grammar: Annotated[
        Path | None,
        typer.Option(
            "--grammar",
            metavar="FILE",
            help="A JSGF grammar: reserve RAM and cells on the board for its decoder.",
        ),
    ] = None,
    holdout: Annotated[
        bool,
        typer.Option(
            "--holdout/--no-holdout",
            help="Test the model on held-out examples, or train on all of them.",
        ),
    ] = True,
    frames: Annotated[
        bool | None, typer.Option("--frames/--words", help="Classify single frames, or words.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="Z|B|A|A+|argmax", help="The classifier's kind.")
    ] = None,
    rate: Annotated[
        int | None, typer.Option("--rate", metavar="HZ", help="The model's sample rate.")
    ] = None,
    split: Annotated[
        int | None,
        typer.Option("--split", metavar="N", help="Label N segments of each word, for a grammar."),
    ] = None,
    absolute: Annotated[
        bool, typer.Option("--absolute", help="Disable volume invariance.")
    ] = False,
    median: Annotated[
        int | None,
        typer.Option("--median", metavar="3|5|7", help="Median-filter the bands over N frames."),
    ] = None,
    gate: Annotated[
        float | None,
        typer.Option("--gate", metavar="DB", help="The noise gate threshold in dBFS, such as -50."),
    ] = None,
    features: Annotated[
        str | None, typer.Option("--features", metavar="mel|mfcc", help="vq: the feature type.")
    ] = None,
    codewords: Annotated[
        int | None,
        typer.Option("--codewords", metavar="N", help="vq, gd: the size of each codebook."),
    ] = None,
    parts: Annotated[
        int | None,
        typer.Option(
            "--parts", metavar="N", help="vq, gd: N states per word, each with a codebook."
        ),
    ] = None,
    design: Annotated[
        str | None,
        typer.Option(
            "--design", metavar="k-means|lbg|modified", help="vq: the codebook initialization."
        ),
    ] = None,
    distortion: Annotated[
        str | None,
        typer.Option(
            "--distortion", metavar="euclidean|city-block", help="vq: the distortion measure."
        ),
    ] = None,
    sigma: Annotated[
        float | None,
        typer.Option(
            "--sigma", metavar="BANDS", help="gd: the standard deviation of the Gaussian."
        ),
    ] = None,
    noise: Annotated[
        Path | None,
        typer.Option(
            "--noise", metavar="PATH", help="Background noise: a recording or a directory."
        ),
    ] = None,
    about: Annotated[
        str,
        typer.Option(
            "--about", metavar="TEXT", help="A description or credit to store in the model."
        ),
    ] = "",
    *,
    load_data: DatasetLoader,
) -> None:
    """Train a model on labelled audio. Ctrl-C keeps the best model so far."""
    from dataclasses import replace

    from kshw import learn
    from kshw.boards import load_board
    from kshw.data.background_noise import add_background_noise
    from kshw.learn.training import check_method_name
    from kshw.model.file import MODEL_FILE
    from kshw.report.dataset import format_class_counts
    from kshw.report.training import LiveProgress, summarize_model

    check_output(output, MODEL_FILE)
    options: dict[str, Any] = {
        "seed": seed,
        "effort": effort,
        "max_bytes": max_bytes,
        "terms": terms,
        "board": load_board(board) if board else None,
        "frames": frames,
        "kind": kind,
        "sample_rate": rate,
        "split": split,
        "invariant": not absolute,
        "median": median,
        "gate": gate,
        "features": features,
        "codewords": codewords,
        "parts": parts,
        "design": design,
        "distortion": distortion,
        "sigma": sigma,
        "holdout": holdout,
        "grammar": grammar,
    }
    check_method_name(method)
    learn.Settings(**options).check_applicable(method)
    with stderr_console.status("Reading"):
        dataset = load_data(data, classes=split_names(classes))
        dataset = add_background_noise(dataset, noise) if noise else dataset
    stdout_console.print(format_class_counts(dataset))
    is_interrupted = False
    with LiveProgress(stderr_console) as progress:
        progress.update("Checking the data", 0)
        try:
            model = learn.train(dataset, method, progress=progress, **options)
        except learn.Interrupted as interruption:
            model, is_interrupted = interruption.model, True
    replace(model, about=about or model.about).save(output)
    stdout_console.print(
        f"{'Interrupted. ' if is_interrupted else ''}Wrote {output}: {summarize_model(model)}"
    )
    if is_interrupted:
        raise typer.Exit(INTERRUPTED_EXIT_STATUS)
