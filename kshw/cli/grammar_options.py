"""The `--grammar` option."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kshw.cli.common import open_model

if TYPE_CHECKING:
    from kshw.model import Model

GrammarFile = Annotated[
    Path | None,
    typer.Option("--grammar", metavar="FILE", help="A JSGF grammar: recognise its phrases."),
]


def open_chip_model(name: str, sensitivity: float | None, grammar: Path | None) -> Model:
    """Load the model, and attach the automaton of `grammar` if one is given."""
    model = open_model(name, sensitivity)
    if grammar is None:
        return model
    from kshw.sequence import attach_automaton, load_language

    return attach_automaton(load_language(model, grammar))
