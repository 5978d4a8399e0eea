"""Options and consoles that several commands share."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console

if TYPE_CHECKING:
    from kshw.model import Model

# Markup is off, so that class and file names are printed literally.
stdout_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file, or the name of a bundled model.")
]
Arch = Annotated[
    Literal["auto", "parallel", "folded"],
    typer.Option("--arch", help="The back end; auto selects the smaller one that meets real time."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
Sensitivity = Annotated[
    float | None,
    typer.Option(
        "--sensitivity",
        help="Above 0 raises recall, below 0 lowers false accepts; 1 is a noticeable step.",
    ),
]


def open_model(name: str, sensitivity: float | None = None) -> Model:
    from kshw.model import load_model

    model = load_model(name)
    return model if sensitivity is None else model.with_sensitivity(sensitivity)
