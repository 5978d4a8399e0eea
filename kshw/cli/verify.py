"""kshw verify"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kshw.cli.common import Arch, ModelName, open_model, stderr_console, stdout_console
from kshw.spec.family import get_family


def verify(
    model_name: ModelName,
    audio: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[AUDIO]...", help="Recordings to use instead of stress tests."),
    ] = None,
    arch: Arch = "auto",
    family: Annotated[
        Literal["ice40", "ice40hx", "portable"],
        typer.Option("--family", help="The FPGA family whose primitives are used."),
    ] = "ice40",
) -> None:
    """Check with cocotb that the hardware equals the golden model, bit for bit."""
    from kshw.flow.simulation.stimuli import read_stimulus_file
    from kshw.flow.verification import Verification

    model = open_model(model_name)
    recordings = {str(path): read_stimulus_file(model, path) for path in audio or []}
    verification = Verification(model, recordings, arch, get_family(family))
    stderr_console.print(
        f"Simulating the {verification.arch} design in {verification.simulator_name} ..."
    )
    for result in verification:
        duration = f" in {result.cycle_count} clocks" if result.cycle_count else ""
        stdout_console.print(
            f"ok  {result.unit_name}, {result.title}: {result.value_count} values{duration}"
        )
    stdout_console.print("The hardware equals the golden model.")
