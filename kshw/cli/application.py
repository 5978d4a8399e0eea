"""The Typer application, and the mapping from errors to exit statuses."""

import atexit
import gc
import importlib
import io
import keyword
import sys
from typing import Annotated

import typer

from kshw.errors import InputError, KshwError
from kshw.processes import Terminated, handle_termination

COMMANDS = [
    "train",
    "compare",
    "import",
    "inspect",
    "run",
    "verify",
    "export",
    "build",
    "flash",
    "load",
    "listen",
    "boards",
    "eval",
    "report",
    "data",
]
"""Each name is a function or a Typer app in the module `kshw.cli.<name>`.

A Python keyword has a trailing underscore in both."""


def _handle_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"kshw {metadata.version('kshw')}")
        raise typer.Exit
    if not context.invoked_subcommand:
        context.fail("Missing command.")


def make_app(names: list[str]) -> typer.Typer:
    app = typer.Typer(
        help="Turn labelled sound into a tiny, exact FPGA classifier.",
        callback=_handle_global_options,
        invoke_without_command=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        identifier = f"{name}_" if keyword.iskeyword(name) else name
        command = getattr(importlib.import_module(f"kshw.cli.{identifier}"), identifier)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(args: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    args = sys.argv[1:] if args is None else args
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Graphs consist of many small long-lived objects, so frequent garbage collection is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Importing only the command that was invoked keeps start-up short.
    app = make_app([name for name in COMMANDS if name in args[:1]] or COMMANDS)
    try:
        with handle_termination():
            sys.exit(app(args or ["--help"], prog_name="kshw", standalone_mode=False) or 0)
    except Terminated as termination:
        sys.exit(termination.exit_status)
    except typer.Abort:
        _exit_with_error("aborted", 1)
    except typer.TyperException as error:
        _exit_with_error(error.format_message(), error.exit_code)
    except KshwError as error:
        _exit_with_error(str(error), error.exit_status)
    except OSError as error:
        _exit_with_error(str(error), InputError.exit_status)
    except SystemExit as exit_request:
        # Typer exits with 1 on a broken pipe (`kshw ... | head`), which means a failed check here.
        sys.exit(0 if isinstance(exit_request.__context__, BrokenPipeError) else exit_request.code)


def _exit_with_error(message: str, status: int) -> None:
    print(f"kshw: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)
