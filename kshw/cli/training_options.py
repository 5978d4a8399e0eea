"""The options of every command that trains."""

from typing import Annotated

import typer

Seed = Annotated[int, typer.Option("--seed", help="The same seed and data give the same model.")]
Effort = Annotated[float, typer.Option("--effort", help="Multiplies the training budget.")]
MaxBytes = Annotated[
    int | None, typer.Option("--max-bytes", metavar="N", help="The maximum model size on the chip.")
]
TargetBoard = Annotated[
    str | None, typer.Option("--board", metavar="NAME", help="A board that the model must fit.")
]
