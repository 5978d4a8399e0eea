"""The command line: thin commands over the Python API."""

from kshw.cli.application import COMMANDS, main, make_app

__all__ = ["COMMANDS", "main", "make_app"]
