"""Exceptions that the CLI prints as one line and maps to an exit status."""


class KshwError(Exception):
    """Base class of kshw's exceptions."""

    exit_status: int


class InputError(KshwError, ValueError):
    """Invalid input or a missing tool."""

    exit_status = 2


class CheckError(KshwError):
    """A failed check: a simulation mismatch, insufficient resources or a timing violation."""

    exit_status = 1
