"""The adaptive array as a model's classifier."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from kshw.errors import InputError
from kshw.model.classifiers import Formula, check_classes
from kshw.spec.adaptive_array import LEVEL_RANGE, AdaptiveArrayConfig, Row

INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,9}")


@dataclass(frozen=True)
class Array:
    """An adaptive array with a column for each of `inputs`, and equally many `rows` per class.

    A row is text: its cells' targets, in input LSB. See `AdaptiveArrayConfig`.
    """

    kind: ClassVar = "array"

    inputs: Sequence[Formula]
    rows: Mapping[str, Sequence[str]]
    reach: int
    background: Sequence[str] = field(default_factory=list)
    threshold: float = 0.0
    adapts: bool = True

    def __post_init__(self) -> None:
        check_classes(self.classes, self.threshold)
        self.build_config(0)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.rows)

    @property
    def formulas(self) -> Mapping[str, Formula]:
        return {f"inputs[{index}]": formula for index, formula in enumerate(self.inputs)}

    def with_formulas(self, formulas: Mapping[str, Formula]) -> Self:
        return replace(self, inputs=list(formulas.values()))

    @property
    def thresholds(self) -> tuple[float, ...]:
        return (self.threshold,) * len(self.rows)

    def build_config(self, threshold_lsb: int) -> AdaptiveArrayConfig:
        groups = {"background": self.background} if self.background else {}
        groups |= {f"rows.{name}": rows for name, rows in self.rows.items()}
        rows_per_group = max(1, *map(len, groups.values()))
        targets = []
        for key_path, rows in groups.items():
            if len(rows) != rows_per_group:
                raise InputError(
                    f"{key_path} has {len(rows)} rows; every group needs {rows_per_group}"
                )
            targets += [
                self._parse_targets(row, f"{key_path}[{index}]") for index, row in enumerate(rows)
            ]
        has_background = bool(self.background)
        return AdaptiveArrayConfig(
            tuple(targets), rows_per_group, has_background, self.reach, threshold_lsb, self.adapts
        )

    def _parse_targets(self, row: str, key_path: str) -> Row:
        tokens = row.split()
        if len(tokens) != len(self.inputs):
            raise InputError(f"{key_path} has {len(tokens)} cells for {len(self.inputs)} inputs")
        for token in tokens:
            if not (
                INTEGER_PATTERN.fullmatch(token)
                and LEVEL_RANGE.low <= int(token) <= LEVEL_RANGE.high
            ):
                raise InputError(
                    f"{key_path}: a target must be an integer from {LEVEL_RANGE.low} to "
                    f"{LEVEL_RANGE.high}, not {token!r:.20}"
                )
        return tuple(map(int, tokens))


def format_row(targets: Sequence[int]) -> str:
    """Format `targets` in fixed-width columns, so that rows align."""
    return " ".join(f"{target:4d}" for target in targets)
