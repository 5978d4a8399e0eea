"""The resource estimate against nextpnr, on random models that it was not fitted to."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.tables import Row, publish_table
from kshw.compiler.driver import compile_model
from kshw.flow.tools.sizing import measure_size
from kshw.hdl.backend import make_backend
from kshw.spec.resources import ResourceEstimate
from tests.chips import generate_random_chip

SEEDS = range(4000, 4015)
"""The estimate's constants were fitted on other seeds."""
PARALLEL_SEED_STRIDE = 5
"""Multiples of this seed also measure the parallel back end, which few random chips select."""


class Comparison(NamedTuple):
    estimated: ResourceEstimate
    actual: ResourceEstimate


def compare_estimates() -> dict[str, list[Comparison]]:
    """The comparisons, grouped by the type of design."""
    groups = defaultdict(list)
    for seed in SEEDS:
        chip = generate_random_chip(seed)
        comparison = Comparison(chip.compile().resources, chip.measure_resources())
        groups["Whole chips"].append(comparison)
        family = chip.board.family
        for arch in {chip.arch, "parallel" if seed % PARALLEL_SEED_STRIDE == 0 else chip.arch}:
            compiled = compile_model(chip.model, arch, family)
            actual = measure_size(make_backend(compiled), family)
            groups[f"Back end, `--arch {arch}`"].append(
                Comparison(compiled.backend_resources, actual)
            )
    return groups


def iter_rows() -> Iterator[Row]:
    for title, comparisons in sorted(compare_estimates().items()):
        cell_counts = [actual.cells for _, actual in comparisons]
        errors = [estimated.cells / actual.cells - 1 for estimated, actual in comparisons]
        exact_count = sum(
            (estimated.dsp, estimated.block_ram) == (actual.dsp, actual.block_ram)
            for estimated, actual in comparisons
        )
        yield [
            title,
            len(comparisons),
            f"{min(cell_counts):,} to {max(cell_counts):,}",
            f"{min(errors):+.0%} to {max(errors):+.0%}",
            exact_count,
        ]


def main() -> None:
    header = ["Designs", "Count", "Cells", "Error in cells", "Exact in DSPs and RAMs"]
    publish_table("estimates", header, iter_rows())
