"""kshw compare"""

import json
from pathlib import Path
from typing import Annotated

import typer

from kshw.cli.common import Json, stderr_console, stdout_console
from kshw.cli.data_options import Classes, DataPath, DatasetLoader, add_reader_options, split_names
from kshw.cli.training_options import Effort, MaxBytes, Seed, TargetBoard
from kshw.errors import InputError
from kshw.files import check_output, write_output

PLOT_FORMATS = ("png", "svg", "pdf")


@add_reader_options
def compare(
    data: DataPath,
    test: Annotated[
        Path | None,
        typer.Argument(metavar="[TEST]", help="Data to test on; else cross-validate by speaker."),
    ] = None,
    methods: Annotated[
        str | None,
        typer.Option("--methods", metavar="A,B", help="The methods; by default ks,vq,gd,cnn."),
    ] = None,
    fold_count: Annotated[
        int | None,
        typer.Option(
            "--folds", metavar="N", help="The number of speaker folds; by default up to 5."
        ),
    ] = None,
    classes: Classes = None,
    seed: Seed = 0,
    effort: Effort = 1.0,
    max_bytes: MaxBytes = None,
    board: TargetBoard = None,
    snr: Annotated[
        float | None,
        typer.Option("--snr", metavar="DB", help="The SNR of the noisy test; by default 10."),
    ] = None,
    test_noise: Annotated[
        Path | None,
        typer.Option(
            "--test-noise", metavar="PATH", help="Noise for that test; by default synthetic."
        ),
    ] = None,
    plot: Annotated[
        Path, typer.Option("--plot", metavar="FILE", help="The plot of accuracy against size.")
    ] = Path("comparison.png"),
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Save each model as METHOD.toml.")
    ] = None,
    test_subset: Annotated[
        str | None,
        typer.Option("--test-subset", metavar="NAME", help="Like --subset, for TEST: test."),
    ] = None,
    as_json: Json = False,
    *,
    load_data: DatasetLoader,
) -> None:
    """Train several methods on the same data, and print their accuracy and resource use."""
    if (plot_format := plot.suffix.lower()[1:]) not in PLOT_FORMATS or not plot.parent.is_dir():
        raise InputError(
            f"--plot must be a .png, .svg or .pdf in an existing directory, got {plot}"
        )
    if test and fold_count is not None:
        raise InputError("--folds cross-validates on one data set; omit TEST")
    if test_subset is not None and not test:
        raise InputError("--test-subset selects rows of TEST, which is missing")
    if output_directory and not test:
        raise InputError("--out needs TEST; to train a model on all the data, use kshw train")

    from kshw import comparison
    from kshw.boards import DEFAULT_BOARD, load_board
    from kshw.data.background_noise import add_background_noise
    from kshw.data.folds import Fold, build_speaker_folds
    from kshw.evaluation.noise import DEFAULT_SNR_DB, NoiseConfig
    from kshw.model.file import MODEL_FILE
    from kshw.report.comparison import (
        PLOT_FILE,
        build_comparison_record,
        plot_comparison,
        render_comparison,
    )
    from kshw.report.training import LiveProgress

    method_names = list(dict.fromkeys(split_names(methods) or comparison.DEFAULT_METHODS))
    target_board = load_board(board) if board else None
    check_output(plot, PLOT_FILE)
    if output_directory:
        for name in method_names:
            check_output(output_directory / f"{name}.toml", MODEL_FILE)
    records = []
    with LiveProgress(stderr_console) as progress:
        progress.update("Reading", 0)
        dataset = load_data(data, classes=split_names(classes))
        if test:
            test_set = load_data(test, rate=dataset.rate, speaker_pattern=None, subset=test_subset)
            folds = [Fold(dataset, test_set)]
        else:
            folds = build_speaker_folds(dataset, fold_count)
        if dataset.rate is None and snr is not None:
            raise InputError(f"{data}: noise cannot be added to precomputed features")
        noise = NoiseConfig(
            DEFAULT_SNR_DB if snr is None else snr,
            add_background_noise(dataset.subset([]), test_noise).noises if test_noise else (),
        )
        options = {"seed": seed, "effort": effort, "max_bytes": max_bytes, "board": target_board}
        for result in comparison.compare_methods(
            folds, method_names, noise, progress=progress, **options
        ):
            records.append(build_comparison_record(result))
            if output_directory and isinstance(result, comparison.Result):
                result.model.save(output_directory / f"{result.method}.toml")
    if all(record["error"] for record in records):
        raise InputError("; ".join(f"{each['method']}: {each['error']}" for each in records))

    snr_db, board_name = noise.snr_db if dataset.rate else None, board or DEFAULT_BOARD
    if as_json:
        conditions = {"folds": len(folds), "snr_db": snr_db, "board": board_name}
        print(json.dumps({"methods": records, **conditions}))
    else:
        caption = "" if test else f"Cross-validated over {len(folds)} groups of speakers. "
        caption += "" if snr_db is None else f"The noise is at {snr_db:g} dB SNR. "
        caption += f"Cells, DSPs and clocks are estimates for {board_name}."
        stdout_console.print(render_comparison(records, caption), soft_wrap=False)
    write_output(plot, plot_comparison(records, plot_format), PLOT_FILE)
    (stderr_console if as_json else stdout_console).print(f"Wrote {plot}")
