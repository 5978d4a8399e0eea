"""kshw export"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kshw.cli import common
from kshw.cli.common import Arch, Sensitivity, open_model
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.spec.family import get_family

Block = Literal["fft", "frontend", "sort", "median", "serial-sort"]

DEFAULT_FFT_SIZE = 256
APPLICABLE_OPTIONS = {
    "a model": ("arch", "control", "like", "bench-input", "sensitivity"),
    "--pipeline": ("pipeline", "sensitivity"),
    "--block fft": ("fft-size",),
    "--block frontend": ("fft-size", "hop"),
    "--block sort": ("inputs", "bits"),
    "--block median": ("inputs", "bits"),
    "--block serial-sort": ("inputs", "bits"),
}


def export(
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The output directory.")
    ],
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A model file, or a bundled model.")
    ] = None,
    block: Annotated[
        Block | None, typer.Option("--block", help="Export one block instead of a model.")
    ] = None,
    family: Annotated[
        Literal["ice40", "ice40hx"] | None,
        typer.Option("--family", help="Use this family's primitives. ice40hx has no DSP."),
    ] = None,
    name: Annotated[
        str, typer.Option("--name", help="Name of the top module and the files.")
    ] = "kshw",
    arch: Arch = "auto",
    control: Annotated[bool, typer.Option("--control", help="Add an AXI4-Lite port.")] = False,
    like: Annotated[
        str | None,
        typer.Option(
            "--like", metavar="MODEL", help="Make a program for that model's --control core."
        ),
    ] = None,
    bench_input: Annotated[
        Path | None,
        typer.Option(
            "--bench-input", metavar="FILE", help="A recording to use as the testbench stimulus."
        ),
    ] = None,
    pipeline: Annotated[
        bool,
        typer.Option("--pipeline", help="Accept one vector per cycle, and output only margins."),
    ] = False,
    sensitivity: Sensitivity = None,
    fft_size: Annotated[
        int | None, typer.Option("--fft-size", help="64 to 1024.  [default: 256]")
    ] = None,
    hop: Annotated[int | None, typer.Option("--hop", help="[default: half the FFT size]")] = None,
    inputs: Annotated[
        int | None, typer.Option("--inputs", help="Number of values to sort.")
    ] = None,
    bits: Annotated[
        int | None, typer.Option("--bits", help="Width of each value, in bits.")
    ] = None,
) -> None:
    """Write a model or a block as Verilog with AXI ports, a test bench and a data sheet."""
    if (model is None) == (block is None):
        raise InputError("export takes either a MODEL or --block")
    target = f"--block {block}" if block else "--pipeline" if pipeline else "a model"
    is_set = {"arch": arch != "auto", "control": control, "pipeline": pipeline}
    values = {"like": like, "bench-input": bench_input, "sensitivity": sensitivity}
    values |= {"fft-size": fft_size, "hop": hop, "inputs": inputs, "bits": bits}
    is_set |= {option: value is not None for option, value in values.items()}
    for option in is_set:
        if is_set[option] and option not in APPLICABLE_OPTIONS[target]:
            raise InputError(f"--{option} does not apply to {target}")
    if like and arch == "parallel":
        raise InputError("--like needs --arch folded or auto, got --arch parallel")

    from kshw.flow import designs
    from kshw.flow.export import check_export_directory
    from kshw.flow.export import export as export_design
    from kshw.flow.simulation.stimuli import read_stimulus_file

    check_export_directory(output_directory, name)
    target_family = get_family(family)
    size = DEFAULT_FFT_SIZE if fft_size is None else fft_size
    if model is not None and pipeline:
        design = designs.make_pipeline_design(open_model(model, sensitivity), target_family)
    elif model is not None:
        source_model, like_model = (
            open_model(model, sensitivity),
            open_model(like) if like else None,
        )
        stimulus = read_stimulus_file(source_model, bench_input) if bench_input else None
        design = designs.make_core_design(
            source_model, arch, target_family, control, like_model, stimulus
        )
    elif block == "fft":
        design = designs.make_fft_design(size, target_family)
    elif block == "frontend":
        frontend = FrontEnd(fft_size=size, hop=size // 2 if hop is None else hop)
        design = designs.make_frontend_design(frontend, target_family)
    elif inputs is None or bits is None:
        raise InputError(f"{target} needs --inputs and --bits")
    elif block == "serial-sort":
        design = designs.make_serial_sorter_design(inputs, bits)
    else:
        design = designs.make_sorting_network_design(inputs, bits, block == "median", target_family)
    for path in export_design(design, output_directory, name):
        common.stdout_console.print(str(path))
