"""Wall time and peak memory of the commands and of the Python API."""

import compileall
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from benchmarks.paths import CHECKOUT
from benchmarks.tables import Row, publish_table
from benchmarks.usage import measure_command
from kshw.algebra import A, Bins, Expr, gate_count, maximum, median, minimum
from kshw.flow.run import recognise
from kshw.graph.frontend import FrontEnd
from kshw.model import Binary, Model, load_model

FRONTEND = FrontEnd(16_000, 256, 128)
BUNDLED_MODEL = "yes-no"
OPERATOR_COUNT = 10_000
DURATIONS = {"1 s": 1, "1 min": 60, "1 hour": 3600}
SHORT_COMMAND_SECONDS, REPEAT_COUNT = 2, 3
"""A shorter command is repeated and its minimum time is reported, so that caches are warm."""


def generate_random_model(operator_count: int) -> Model:
    """Differences of random bands in a min/max tree, with at least `operator_count` operators."""
    rng, bins = np.random.default_rng(operator_count), Bins(FRONTEND.size)

    def generate_band() -> Expr:
        start = rng.integers(bins.size - 8)
        band = bins[start : start + rng.integers(2, 9)]
        return [maximum(band), minimum(band), median(band), A(1, band)][rng.integers(4)]

    def generate_tree(leaf_count: int, operator: Callable[..., Expr]) -> Expr:
        if leaf_count == 1:
            return generate_band() - generate_band()
        dual, half = minimum if operator is maximum else maximum, leaf_count // 2
        return operator(generate_tree(half, dual), generate_tree(leaf_count - half, dual))

    leaf_count = 1
    while gate_count(formula := generate_tree(leaf_count, maximum)) < operator_count:
        leaf_count += 1 + leaf_count // 20
    return Model(FRONTEND, Binary("Z", formula, ["a", "b"]))


def time_command(*arguments: object) -> Row:
    usages = [measure_command(*arguments)]
    while usages[-1].seconds < SHORT_COMMAND_SECONDS and len(usages) < REPEAT_COUNT:
        usages.append(measure_command(*arguments))
    seconds, _, megabytes = min(usages)
    return [f"{seconds:.2f}", f"{megabytes:.0f}"]


def time_call(function: Callable[..., object], *arguments: object) -> Row:
    start = time.perf_counter()
    function(*arguments)
    return [f"{time.perf_counter() - start:.3f}", ""]


def iter_rows(directory: Path) -> Iterator[Row]:
    rng, rate = np.random.default_rng(0), FRONTEND.sample_rate
    audio_paths = {name: directory / f"{seconds}.wav" for name, seconds in DURATIONS.items()}
    for name, seconds in DURATIONS.items():
        samples = rng.integers(-3000, 3000, seconds * rate, np.int16)
        soundfile.write(audio_paths[name], samples, rate)
    large_path = directory / "large.toml"
    generate_random_model(OPERATOR_COUNT).save(large_path)
    bundled, large = f"`{BUNDLED_MODEL}`", f"{OPERATOR_COUNT:,} operators"

    yield ["`--help`", "", "", *time_command("--help")]
    yield ["`inspect`", bundled, "", *time_command("inspect", BUNDLED_MODEL)]
    yield ["`inspect`", large, "", *time_command("inspect", large_path)]
    for name in ("1 s", "1 hour"):
        yield ["`run`", bundled, name, *time_command("run", BUNDLED_MODEL, audio_paths[name])]
    yield ["`run`", large, "1 hour", *time_command("run", large_path, audio_paths["1 hour"])]

    model = load_model(BUNDLED_MODEL)
    recognise(model, audio_paths["1 s"])  # Warm-up, for the deferred imports.
    yield ["`load_model()`", bundled, "", *time_call(load_model, BUNDLED_MODEL)]
    for name in ("1 s", "1 min"):
        yield ["`recognise()`", bundled, name, *time_call(recognise, model, audio_paths[name])]

    for command in ("export", "verify", "build"):
        options = [] if command == "verify" else ["--out", directory / command]
        yield [f"`{command}`", bundled, "", *time_command(command, BUNDLED_MODEL, *options)]


def main() -> None:
    compileall.compile_dir(CHECKOUT / "kshw", quiet=1)  # As pip does when it installs.
    with TemporaryDirectory() as directory:
        header = ["Call", "Model", "Audio", "Seconds", "Peak MB"]
        publish_table("tool", header, iter_rows(Path(directory)))
