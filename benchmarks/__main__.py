"""Run one benchmark. A complete run rewrites its tables in docs/results.md, if it has any."""

import argparse
from importlib import import_module

import typer

BENCHMARKS = (
    "accuracy",
    "agreement",
    "anomaly",
    "array",
    "blocks",
    "boards",
    "bundled",
    "chips",
    "cnn",
    "codebooks",
    "estimates",
    "grammars",
    "imported",
    "imported_chips",
    "methods",
    "precision",
    "quantization",
    "scale",
    "simulation",
    "tool",
    "vowels",
)
"""The modules of this package that define `main`. Only the selected one is imported."""

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("name", choices=BENCHMARKS, metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("options", nargs=argparse.REMAINDER, help="see NAME --help")
arguments = parser.parse_args()

module = import_module(f"benchmarks.{arguments.name}")
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command(help=module.__doc__)(module.main)
app(arguments.options, prog_name=f"{parser.prog} {arguments.name}")
