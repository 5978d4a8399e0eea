"""Resources and cycles of imported models on the iCEBreaker, and a check of `alexa` at the pins."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.paths import CORPUS_DIRECTORY, MODEL_DIRECTORY
from benchmarks.tables import Row, print_table
from kshw.boards import DEFAULT_BOARD, load_board
from kshw.errors import CheckError
from kshw.flow.build import build
from kshw.flow.run import read_input
from kshw.flow.simulation.chip_runtime import create_microphone_runtime, load_bitstream
from kshw.flow.simulation.comparison import require_prefix, to_core_payloads
from kshw.flow.tools.toolchain import make_temporary_directory
from kshw.golden.chip import GoldenChip
from kshw.golden.results import iter_events
from kshw.importers.pipeline import import_model
from kshw.model import Model

HEADER = ("Model", "Lanes", "Cells", "DSP", "Block RAM", "SPRAM", "MHz", "Cycles per inference")
PEER_ROW = ("`kws_ref_model` on CFU-Playground", "", "5,241", 8, 14, "", "", "25,200,000")
KWS_CLASSES = [f"class{index}" for index in range(12)]


def measure_chip(name: str, model: Model, directory: Path) -> Row:
    report = build(model, load_board(DEFAULT_BOARD), directory)
    return [
        f"`{name}`",
        report.lanes,
        f"{report.logic_cells:,}",
        report.dsp,
        report.block_ram,
        report.spram,
        f"{report.fmax_mhz:.0f}",
        f"{report.cycles_per_inference:,}",
    ]


def check_pins(model: Model, directory: Path, recording: Path) -> str:
    """Boot the bitstream in `directory`, play `recording` to it, and compare every step."""
    samples = np.concatenate(list(read_input(model, recording, flush=True)))
    blocks = list(create_microphone_runtime(model, load_bitstream(directory))([samples]))
    expected = to_core_payloads(GoldenChip(model).push(samples))
    require_prefix(expected, [payload for steps in blocks for payload in to_core_payloads(steps)])
    if not (events := list(iter_events(model, blocks))):
        raise CheckError(f"{recording}: expected an event, but there is none")
    return f"{recording.name}: {len(expected)} margins equal the golden model's; events: {events}"


def iter_rows(alexa: Model, alexa_directory: Path) -> Iterator[Row]:
    yield measure_chip("alexa", alexa, alexa_directory)
    path = MODEL_DIRECTORY / "kws_ref_model.tflite"
    kws = import_model(path, frontend="mlperf-kws", classes=KWS_CLASSES, inference_rate=5).model
    with make_temporary_directory() as directory:
        yield measure_chip("kws_ref_model", kws, directory)
    yield PEER_ROW


def main() -> None:
    alexa = import_model(MODEL_DIRECTORY / "alexa.json").model
    with make_temporary_directory() as directory:
        print_table(HEADER, iter_rows(alexa, directory))
        if recordings := sorted(CORPUS_DIRECTORY.glob("wake_words/alexa/train5/alexa/*")):
            print(check_pins(alexa, directory, recordings[0]))
        else:
            print(f"skipped the check at the pins: no recordings in {CORPUS_DIRECTORY}")
