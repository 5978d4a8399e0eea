"""The CPU time of each simulation level for the default model, with an empty simulator cache."""

import os
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

from benchmarks.tables import Row, print_table
from kshw.data.audio import Samples
from kshw.flow.run import start_backend
from kshw.flow.simulation import simulator
from kshw.flow.simulation.stimuli import generate_modulated_tone
from kshw.flow.tools.toolchain import make_temporary_directory
from kshw.flow.verification import Verification
from kshw.golden.chip import GoldenChip
from kshw.model import DEFAULT_MODEL, Model, load_model
from kshw.spec.chip import get_audio_frontend


def get_cpu_seconds() -> float:
    """The user and system time of this process and of its terminated children."""
    return sum(os.times()[:4])


def iter_rows(model: Model, samples: Samples) -> Iterator[Row]:
    duration = len(samples) / get_audio_frontend(model.graph).sample_rate
    expected = GoldenChip(model).push(samples).margins
    for name in ("rtl", "netlist", "bitstream"):
        setup_start = get_cpu_seconds()
        with start_backend(model, name) as backend:
            run_start = get_cpu_seconds()
            actual = np.concatenate([steps.margins for steps in backend([samples])])
        np.testing.assert_array_equal(actual, expected)
        real_time_factor = (get_cpu_seconds() - run_start) / duration
        yield [f"`run --on {name}`", f"{run_start - setup_start:.0f}", f"{real_time_factor:.1f}"]
    start = get_cpu_seconds()
    list(Verification(model, {"tone": samples}))
    yield ["`verify` with a recording", "", f"{(get_cpu_seconds() - start) / duration:.0f}"]
    start = get_cpu_seconds()
    list(Verification(model))
    yield ["`verify` with its own stimuli", f"{get_cpu_seconds() - start:.0f}", ""]


def main() -> None:
    model = load_model(DEFAULT_MODEL)
    frontend = get_audio_frontend(model.graph)
    frame_count = round(1 / frontend.hop_seconds)
    samples = generate_modulated_tone(frontend, frame_count, np.random.default_rng(0))
    with make_temporary_directory() as directory, patch.object(simulator, "CACHE", directory):
        header = ["Command", "Fixed CPU s", "CPU s per second of audio"]
        print_table(header, iter_rows(model, samples))
