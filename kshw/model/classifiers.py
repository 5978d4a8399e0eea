"""The rules that turn formulas into decisions.

Each rule reduces to one score per class and a threshold that the score must exceed.
"""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from kshw.algebra.expr import Expr
from kshw.errors import InputError
from kshw.spec.detector import MAX_CLASSES

Formula = str | Expr


@dataclass(frozen=True)
class Binary:
    """The paper's classifiers: the first class if `f < threshold`, any second one if above.

    Z and B have two classes, and Z's threshold is 0. A and A+ have one, and A+'s threshold is at
    most 0. Where no class is chosen the frame is undecided.
    """

    KINDS: ClassVar = ("Z", "B", "A", "A+")

    kind: str
    f: Formula
    classes: Sequence[str]
    threshold: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))
        check_classes(self.classes, self.threshold)
        if self.kind not in self.KINDS:
            raise InputError(
                f"kind must be {', '.join(self.KINDS)}, argmax or array, not {self.kind!r}"
            )
        class_count = 1 if self.kind.startswith("A") else 2
        if len(self.classes) != class_count:
            expected = "one class" if class_count == 1 else "two classes"
            raise InputError(f"kind {self.kind} names {expected}, not {len(self.classes)}")
        if self.kind == "Z" and self.threshold != 0:
            raise InputError(f"kind Z has threshold 0, not {self.threshold}; use kind B")
        if self.kind == "A+" and self.threshold > 0:
            raise InputError(f"kind A+ needs threshold <= 0, not {self.threshold}; use kind A")

    @property
    def formulas(self) -> Mapping[str, Formula]:
        return {"f": self.f}

    def with_formulas(self, formulas: Mapping[str, Formula]) -> Self:
        return replace(self, f=formulas["f"])

    @property
    def thresholds(self) -> tuple[float, ...]:
        return (-self.threshold, self.threshold)[: len(self.classes)]

    def build_class_scores(self, exprs: Mapping[str, Expr]) -> list[Expr]:
        return [-exprs["f"], exprs["f"]][: len(self.classes)]


@dataclass(frozen=True)
class Argmax:
    """Any number of classes: the highest score wins if it is above `threshold`."""

    kind: ClassVar = "argmax"

    scores: Mapping[str, Formula]
    threshold: float = 0.0

    def __post_init__(self) -> None:
        check_classes(self.classes, self.threshold)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.scores)

    @property
    def formulas(self) -> Mapping[str, Formula]:
        return self.scores

    def with_formulas(self, formulas: Mapping[str, Formula]) -> Self:
        return replace(self, scores=formulas)

    @property
    def thresholds(self) -> tuple[float, ...]:
        return (self.threshold,) * len(self.scores)

    def build_class_scores(self, exprs: Mapping[str, Expr]) -> list[Expr]:
        return [exprs[name] for name in self.classes]


def check_classes(classes: Sequence[str], threshold: float) -> None:
    if not math.isfinite(threshold):
        raise InputError(f"threshold must be a finite number, not {threshold}")
    if not 1 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"a model has 1 to {MAX_CLASSES} classes, not {len(classes)}")
    for name in classes:
        if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
            raise InputError(f"the class name {name!r} is empty or holds a control character")
        if name.startswith("_"):
            raise InputError(f"{name!r} cannot be a model's class: _ marks sound to reject")
        if classes.count(name) > 1:
            raise InputError(f"the class {name!r} is named twice")
