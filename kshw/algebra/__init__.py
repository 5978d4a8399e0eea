"""The KS-algebra: expressions, their text form, float evaluation and sorting networks."""

from kshw.algebra.analysis import degree, depth, gate_count, is_volume_invariant, support
from kshw.algebra.expr import (
    ZERO,
    A,
    Bins,
    Expr,
    constant,
    delay,
    dot,
    every,
    last,
    maximum,
    mean,
    median,
    minimum,
    quantile,
    running_max,
    running_min,
    s,
    select,
)
from kshw.algebra.floats import additive_mean, evaluate, power_mean
from kshw.algebra.fuzzy import from_fuzzy, with_complements
from kshw.algebra.parser import parse
from kshw.algebra.printer import to_text

__all__ = [
    "ZERO",
    "A",
    "Bins",
    "Expr",
    "additive_mean",
    "constant",
    "degree",
    "delay",
    "depth",
    "dot",
    "evaluate",
    "every",
    "from_fuzzy",
    "gate_count",
    "is_volume_invariant",
    "last",
    "maximum",
    "mean",
    "median",
    "minimum",
    "parse",
    "power_mean",
    "quantile",
    "running_max",
    "running_min",
    "s",
    "select",
    "support",
    "to_text",
    "with_complements",
]
