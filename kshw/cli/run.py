"""The `kshw run` command."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kshw.boards import DEFAULT_BOARD
from kshw.cli.board_options import BoardName
from kshw.cli.common import Arch, Json, ModelName, Sensitivity, open_model
from kshw.cli.grammar_options import GrammarFile
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.report.records import (
    format_event,
    format_frame,
    format_parse,
    format_phrase,
    format_record,
)

if TYPE_CHECKING:
    from kshw.model import Model
    from kshw.sequence import Language

MALLOC_THRESHOLD_BYTES = 1 << 24

Backend = Literal["golden", "rtl", "netlist", "bitstream", "board"]
Interval = tuple[float, float, str]
FileResults = Iterator[tuple[Path, Iterable[tuple[dict[str, Any], Iterable[Interval]]]]]
"""For each file, its output records, each with its intervals for the label file."""


def run(
    model: ModelName,
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO...", help="Recordings, or - for stdin.")
    ],
    on: Annotated[Backend, typer.Option("--on", help="The backend.")] = "golden",
    frames: Annotated[bool, typer.Option("--frames", help="Print frames, not events.")] = False,
    grammar: GrammarFile = None,
    best: Annotated[
        int | None,
        typer.Option("--best", metavar="N", help="Print the N best parses of each utterance."),
    ] = None,
    arch: Arch = "auto",
    port: Annotated[
        str | None, typer.Option("--port", help="The serial port, for --on board.")
    ] = None,
    board: BoardName = DEFAULT_BOARD,
    sensitivity: Sensitivity = None,
    labels: Annotated[
        Literal["textgrid", "audacity"] | None,
        typer.Option("--labels", help="Also write each recording's events as a label file."),
    ] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="The directory for the label files.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the events that a model finds in recordings, or with a grammar the phrases."""
    from kshw.data.decoding import is_pipe
    from kshw.flow.run import adapt_to_inputs
    from kshw.report.label_files import get_label_paths, write_labels

    _raise_malloc_thresholds()
    loaded_model = adapt_to_inputs(open_model(model, sensitivity), audio)
    if labels and (frames or best is not None or not isinstance(loaded_model.source, FrontEnd)):
        raise InputError("--labels writes the events in recordings, not frames, parses or rows")
    if bool(output_directory) != bool(labels):
        raise InputError("--labels and --out (the output directory) require each other")
    if grammar and frames:
        raise InputError("--grammar prints phrases and --frames prints frames; choose one")
    if best is not None and not (grammar and on == "golden"):
        raise InputError("--best needs --grammar and --on golden; a chip reports one parse")
    label_files = (
        get_label_paths(audio, labels, output_directory) if labels and output_directory else {}
    )
    options = {"on": on, "arch": arch, "port": port, "board": board}
    if not grammar:
        files = _detect_events(loaded_model, audio, frames, options)
    else:
        from kshw.sequence import load_language

        language = load_language(loaded_model, grammar)
        if best is None:
            files = _decode_phrases(language, audio, as_json, options)
        else:
            files = _rank_parses(language, audio, as_json, best)
    for path, records in files:
        intervals: list[Interval] = []
        is_live = is_pipe(path)
        for record, record_intervals in records:
            print(format_record({"file": str(path)} | record, as_json), flush=is_live)
            intervals += record_intervals if labels else ()
        if labels:
            write_labels(label_files[path], path, intervals)


def _raise_malloc_thresholds() -> None:
    """Make glibc reuse the memory of each block's temporary arrays, instead of unmapping it.

    Its thresholds adapt to the largest block freed (mallopt(3)). These pages are never touched.
    """
    bytes(MALLOC_THRESHOLD_BYTES)


def _detect_events(
    model: Model, audio: list[Path], frames: bool, options: dict[str, Any]
) -> FileResults:
    from kshw.flow.run import read_input, start_backend
    from kshw.golden import results

    inputs = [(path, read_input(model, path, flush=not frames)) for path in audio]
    with start_backend(model, **options) as run_backend:
        for path, blocks in inputs:
            steps = run_backend(blocks)
            if frames:
                yield path, ((format_frame(each), ()) for each in results.iter_frames(model, steps))
            else:
                events = results.iter_events(model, steps)
                yield path, ((format_event(each), [each[:3]]) for each in events)


def _open_phrase_inputs(language: Language, audio: list[Path]) -> list[tuple[Path, Any]]:
    from kshw.flow.run import read_input

    return [
        (path, read_input(language.model, path, True, language.segmenter_spec)) for path in audio
    ]


def _decode_phrases(
    language: Language, audio: list[Path], as_json: bool, options: dict[str, Any]
) -> FileResults:
    from kshw.flow.run import start_phrase_backend

    inputs = _open_phrase_inputs(language, audio)
    with start_phrase_backend(language, **options) as run_backend:
        for path, blocks in inputs:
            yield path, ((format_phrase(each, as_json), each.words) for each in run_backend(blocks))


def _rank_parses(language: Language, audio: list[Path], as_json: bool, best: int) -> FileResults:
    from kshw.flow.run import start_backend

    inputs = _open_phrase_inputs(language, audio)
    with start_backend(language.model, "golden") as run_backend:
        for path, blocks in inputs:
            utterances = language.parse(run_backend(blocks), best)
            ranked = (each for parses in utterances for each in enumerate(parses, 1))
            yield path, ((format_parse(parse, rank, as_json), ()) for rank, parse in ranked)
