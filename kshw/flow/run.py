"""Runs a model on audio or feature tables, on the golden model, a simulator or a board."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kshw.boards import DEFAULT_BOARD, load_board
from kshw.data.audio import stream_audio
from kshw.data.decoding import BLOCK_FRAMES, is_pipe, open_audio
from kshw.data.readers.feature_table import read_feature_values
from kshw.data.readers.table import read_table
from kshw.errors import InputError
from kshw.golden.chip import GoldenChip, count_flush_samples
from kshw.golden.results import Blocks, Event, Frame, Runtime, Steps, iter_events, iter_frames
from kshw.graph.frontend import FrontEnd
from kshw.model import Model
from kshw.model.spectra import adapt_to_spectra, remove_frontend
from kshw.spec.segmenter import SegmenterSpec

if TYPE_CHECKING:
    from kshw.sequence import Language, Phrase

BLOCKS_PER_PUSH = 4
"""A file's blocks are joined, since every layer has a fixed cost per block."""


def recognise(model: Model, path: str | Path, on: str = "golden") -> list[Event]:
    """Return the events in a recording, computed by the backend `on` (see `start_backend`)."""
    model = adapt_to_inputs(model, [Path(path)])
    blocks = read_input(model, Path(path), flush=True)
    with start_backend(model, on) as runtime:
        return list(iter_events(model, runtime(blocks)))


def classify_frames(model: Model, path: str | Path, on: str = "golden") -> list[Frame]:
    """Return the label and the score of each frame of a recording."""
    model = adapt_to_inputs(model, [Path(path)])
    blocks = read_input(model, Path(path), flush=False)
    with start_backend(model, on) as runtime:
        return list(iter_frames(model, runtime(blocks)))


def recognise_phrases(language: Language, path: str | Path, on: str = "golden") -> list[Phrase]:
    """Return the phrases in a recording, from the chart parser or the hardware decoder."""
    blocks = read_input(
        language.model, Path(path), flush=True, segmenter_spec=language.segmenter_spec
    )
    with start_phrase_backend(language, on) as runtime:
        return list(runtime(blocks))


@contextmanager
def start_phrase_backend(
    language: Language, on: str, **options: Any
) -> Iterator[Callable[[Blocks], Iterator[Phrase]]]:
    """Start a backend that maps sample blocks to phrases. `options` go to `start_backend`."""
    from kshw.sequence import attach_automaton, decode_reports

    model = language.model if on == "golden" else attach_automaton(language)
    decode = language.decode_phrases if on == "golden" else partial(decode_reports, model)
    with start_backend(model, on, **options) as runtime:
        yield lambda blocks: decode(runtime(blocks))


@contextmanager
def start_backend(
    model: Model, on: str, arch: str = "auto", port: str | None = None, board: str = DEFAULT_BOARD
) -> Iterator[Runtime]:
    """`on` is "golden", "rtl", "netlist", "bitstream", or "board" for one at a serial `port`."""
    if on == "golden":
        yield partial(_run_golden, GoldenChip(model))
    elif on == "board":
        from kshw.flow.live.board_runtime import create_board_runtime
        from kshw.flow.live.connection import open_connection

        if port is None:
            raise InputError("--on board requires a serial port: add --port DEVICE")
        with open_connection(port, load_board(board).baud) as connection:
            yield create_board_runtime(model, connection)
    else:
        from kshw.flow.simulation.runtimes import open_simulated_runtime

        with open_simulated_runtime(model, on, arch) as runtime:
            yield runtime


def _run_golden(chip: GoldenChip, blocks: Blocks) -> Iterator[Steps]:
    chip.reset()
    return map(chip.push if isinstance(chip.model.source, FrontEnd) else chip.push_frames, blocks)


def read_input(
    model: Model, path: Path, flush: bool, segmenter_spec: SegmenterSpec | None = None
) -> Blocks:
    """Return the blocks of a recording, or of a feature table if the model takes vectors.

    With `flush`, trailing silence completes pending events. A file's header is validated at once.
    """
    source = model.source
    if isinstance(source, FrontEnd):
        blocks = stream_audio(path, source.sample_rate)
        if not is_pipe(path):
            with open_audio(path):
                pass
            blocks = map(np.concatenate, batched(blocks, BLOCKS_PER_PUSH, strict=False))
        pending = range(
            count_flush_samples(model, segmenter_spec) if flush else 0, 0, -BLOCK_FRAMES
        )
        silence = (np.zeros(min(count, BLOCK_FRAMES), np.int16) for count in pending)
        return chain(blocks, silence)
    if not _is_table(path):
        raise InputError(f"{path}: this model has no front end; it takes a CSV of spectra")
    values = read_feature_values(read_table(path))
    adapt_to_spectra(model, values, path)
    return [source.quantise(values)]


def adapt_to_inputs(model: Model, paths: Sequence[Path]) -> Model:
    """Return the model, without its front end if all `paths` are feature tables."""
    if not isinstance(model.source, FrontEnd) or not all(map(_is_table, paths)):
        return model
    tables = [read_feature_values(read_table(path)) for path in paths]
    return remove_frontend(model, tables, paths[0])


def _is_table(path: Path) -> bool:
    return path.name.lower().endswith((".csv", ".csv.gz"))
