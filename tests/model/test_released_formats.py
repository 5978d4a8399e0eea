"""Stored files of each released format. Neither the files nor their results may change."""

import zlib
from pathlib import Path

import numpy as np
import pytest

from kshw.golden.chip import GoldenChip
from kshw.golden.results import iter_events
from kshw.graph.frontend import FrontEnd
from kshw.model import format_model, load_model, parse_model

EXPECTED_RESULTS = {
    "format1/array.toml": (743941959, 34, 1.48),
    "format1/every-operator.toml": (3920290048, 28, 1.476),
    "format1/vector.toml": (220629576, 1228, 3000.0),
    "format1/vowel.toml": (1909550376, 43, 0.74),
    "format1/yes-no.toml": (1703794545, 0, None),
    "format1/yes-no-lite.toml": (1169452264, 0, None),
    "format2/yes-no.toml": (1703794545, 0, None),
}
"""For each file: the CRC of its margins, the event count, and the last event's end time."""


def compute_results(model):
    index = np.arange(12_000)
    chip = GoldenChip(model)
    if isinstance(model.source, FrontEnd):
        steps = chip.push(((index**3 >> 9) % 2**14 - 2**13 >> index // 1500 % 4).astype(np.int16))
    else:
        steps = chip.push_frames((index**2 % 127 - 63).reshape(-1, model.source.size))
    detections = list(iter_events(model, [steps]))
    return (
        zlib.crc32(steps.margins.astype("<i8").tobytes()),
        len(detections),
        round(detections[-1].end, 4) if detections else None,
    )


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_released_file_round_trips_and_gives_the_same_results(name):
    model = load_model(Path(__file__).parent / name)
    assert parse_model(format_model(model)) == model
    assert compute_results(model) == EXPECTED_RESULTS[name]
