"""Resources and Fmax of the Verilog that `export --block` writes, compared with peer designs."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from benchmarks.precision import generate_uniform_noise, measure_fft_sqnr
from benchmarks.tables import Row, publish_table
from kshw.flow import designs
from kshw.flow.export import Design, export
from kshw.flow.simulation.bench import open_bench
from kshw.flow.tools.sizing import measure_fmax, measure_size
from kshw.flow.tools.toolchain import make_temporary_directory
from kshw.graph.frontend import FrontEnd
from kshw.hdl.frontend.fft import Fft
from kshw.spec.family import ICE40, ICE40_HX, PORTABLE

FAMILY_TITLES = {
    ICE40: "kshw, `--family ice40`",
    PORTABLE: "kshw, portable",
    ICE40_HX: "kshw, `--family ice40hx` (on an HX1K)",
}
RESOURCE_HEADER = ("Cells", "DSP", "Block RAM", "MHz")
FFT_SIZE, OTHER_FFT_SIZES = 256, (64, 512, 1024)
SORTER_SIZES = ((8, 8), (16, 8), (16, 16))
"""Each is an input count and a bit width."""
TIMED_SORTER_SIZE = (16, 8)

# The peers were measured once, as docs/results.md describes.
FFT_PEER_ROWS = (
    ("Tiliqua", "835", 4, 9, 33, "13,322", 62.3),
    ("amlib, with its window", "1,427", 8, 13, 21, "24,082", 56.3),
    ("lambdaconcept/mfcc", "1,686", 3, 6, 45, "1,417", 60.5),
)
FRONTEND_PEER_ROW = ("lambdaconcept/mfcc, with 16 bands", 256, "3,031", 11, 11, "", "1,417")
SORTER_PEER_ROWS = (
    ("Sort", "john9636/SortingNetwork", "602", "2,002", "3,922", 65, "32,500"),
    ("Median", "john9636/SortingNetwork", "421", "1,457", "2,849", "", ""),
)


def export_verilog(design: Design) -> str:
    with make_temporary_directory() as directory:
        export(design, directory)
        return (directory / "kshw.v").read_text("utf-8")


def measure_design(design: Design) -> Row:
    """The columns of `RESOURCE_HEADER`."""
    verilog = export_verilog(design)
    resources = measure_size(verilog, design.family)
    fmax_mhz = measure_fmax(design.top, design.family, verilog)
    return [resources.cells, resources.dsp, resources.block_ram, f"{fmax_mhz:.1f}"]


def measure_sorter(make_design: Callable[[int, int], Design], cycles_per_vector: int = 1) -> Row:
    """The cells at each of `SORTER_SIZES`, then Fmax and throughput at `TIMED_SORTER_SIZE`."""
    cell_counts = {}
    for size in SORTER_SIZES:
        design = make_design(*size)
        verilog = export_verilog(design)
        cell_counts[size] = measure_size(verilog, design.family).cells
        if size == TIMED_SORTER_SIZE:
            fmax_mhz = measure_fmax(design.top, design.family, verilog)
    throughput = fmax_mhz * 1e6 / cycles_per_vector / cell_counts[TIMED_SORTER_SIZE]
    counts = (f"{count:,}" for count in cell_counts.values())
    return [*counts, f"{fmax_mhz:.1f}", f"{round(throughput, -2):,.0f}"]


def iter_fft_rows() -> Iterator[Row]:
    for family, title in FAMILY_TITLES.items():
        with open_bench(Fft(FFT_SIZE, family), family=family) as bench:
            sent_at = bench.run(generate_uniform_noise(FFT_SIZE + 1), FFT_SIZE + 2, stall=0).sent_at
        yield [
            title,
            *measure_design(designs.make_fft_design(FFT_SIZE, family)),
            f"{sent_at[FFT_SIZE] - sent_at[0]:,}",
            f"{measure_fft_sqnr(FFT_SIZE):.1f}",
        ]
    yield from FFT_PEER_ROWS


def iter_frontend_rows() -> Iterator[Row]:
    cases = [(FFT_SIZE, family) for family in FAMILY_TITLES]
    cases += [(size, ICE40) for size in OTHER_FFT_SIZES]
    for size, family in cases:
        design = designs.make_frontend_design(FrontEnd(fft_size=size, hop=size // 2), family)
        yield [FAMILY_TITLES[family], size, *measure_design(design), f"{design.cycles:,}"]
    yield FRONTEND_PEER_ROW


def iter_sorter_rows() -> Iterator[Row]:
    for core, family in product(("Sort", "Median"), (ICE40, PORTABLE)):
        make_design = partial(
            designs.make_sorting_network_design, median=core == "Median", family=family
        )
        yield [core, FAMILY_TITLES[family], *measure_sorter(make_design)]
    figures = measure_sorter(designs.make_serial_sorter_design, TIMED_SORTER_SIZE[1])
    yield ["Bit-serial sort", "kshw, any family", *figures]
    yield from SORTER_PEER_ROWS


def main() -> None:
    header = [f"{FFT_SIZE}-point FFT", *RESOURCE_HEADER, "Cycles", "SQNR, dB"]
    publish_table("fft", header, iter_fft_rows())
    header = ["Front end", "Points", *RESOURCE_HEADER, "Cycles, at most"]
    publish_table("frontend", header, iter_frontend_rows())
    size_titles = (f"Cells, {input_count} x {width}" for input_count, width in SORTER_SIZES)
    header = ["Core", "Design", *size_titles, "MHz", "Vectors/s/cell"]
    publish_table("sorters", header, iter_sorter_rows())
