"""Compares a core's results with the golden model's, and describes the first mismatch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from kshw.errors import CheckError
from kshw.flow.simulation.bench import MismatchError
from kshw.golden.results import Steps

Payload = dict[str, int | None]


def to_core_payloads(steps: Steps) -> list[Payload]:
    """Return the payloads that a `Core` outputs for `steps`."""
    results: list[Payload] = []
    columns = steps.margins.tolist(), steps.labels.tolist(), steps.fired.tolist()
    for margins, label, event_start in zip(*columns, strict=True):
        results += (
            {"margin": value, "last": 0, "winner": None, "fired": None} for value in margins
        )
        results[-1] |= {"last": 1, "winner": label + 1, "fired": int(event_start)}
    return results


def require_prefix(expected: Sequence[Payload], results: Sequence[Payload]) -> None:
    """Raise `CheckError` unless `results` starts with `expected`."""
    for index, (expected_payload, actual) in enumerate(zip(expected, results, strict=False)):
        if actual != expected_payload:
            raise MismatchError(index, actual, expected_payload)
    if len(results) < len(expected):
        raise CheckError(
            f"only {len(results)} of {len(expected)} margins arrived before the timeout"
        )


@contextmanager
def annotate_errors(check_name: str, format_index: Callable[[int], str]) -> Iterator[None]:
    """Prefix errors with `check_name`. `format_index` describes an output index."""
    try:
        yield
    except MismatchError as error:
        raise CheckError(
            f"{check_name}: {format_index(error.index)}: {_format_mismatch(error)}"
        ) from None
    except CheckError as error:
        raise CheckError(f"{check_name}: {error}") from None


def _format_mismatch(error: MismatchError) -> str:
    field = next(
        name for name, value in error.expected.items() if value not in (None, error.actual[name])
    )
    name = "" if field == "data" else f"{field} "
    return (
        f"the hardware gives {name}{error.actual[field]}, the golden model {error.expected[field]}"
    )
