"""Adapting a model to a table of precomputed spectra."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kshw.algebra import support
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Vector
from kshw.model.model import Model

MAX_SATURATED_FRACTION = 0.01
"""A few outliers may lie outside a model's range. More mean that the table is in other units."""


def adapt_to_spectra(model: Model, values: NDArray[np.float64], table: object) -> Model:
    """Return a model whose `s[k]` is column k of `values`. Errors name `table`."""
    source, column_count = model.source, values.shape[1]
    if isinstance(source, FrontEnd):
        return remove_frontend(model, [values], table)
    if column_count != source.size:
        raise InputError(
            f"{table}: its rows have {column_count} values; the model takes {source.size}"
        )
    fraction = np.mean((values < source.low) | (values > source.high))
    if fraction > MAX_SATURATED_FRACTION:
        raise InputError(
            f"{table}: {fraction:.0%} of its values lie outside the model's range of "
            f"{source.low:g} to {source.high:g}; check their units, "
            "or widen low and high under [input]"
        )
    return model


def remove_frontend(model: Model, tables: Sequence[NDArray[np.float64]], table: object) -> Model:
    """Rebuild `model` over the first table's columns, with an input range for all `tables`."""
    column_count = tables[0].shape[1]
    if not model.has_scalar_form:
        raise InputError(
            f"{table}: it holds feature vectors, but this model needs audio; "
            "a network imported without --frontend takes vectors"
        )
    if model.graph.memory_frames or model.graph.period > 1 or model.array:
        raise InputError(f"{table}: it holds single spectra, but this model needs sound over time")
    if (max_bin := max(support(*model.expressions.values()), default=0)) >= column_count:
        raise InputError(
            f"{table}: its rows have {column_count} values, but the model reads s[{max_bin}]"
        )
    low, high = math.floor(min(map(np.min, tables))), math.floor(max(map(np.max, tables))) + 1
    return Model(
        Vector(column_count, low, high, model.source.step),
        model.classifier.with_formulas(model.expressions),
        events=replace(model.events, hold=0, span=0, delay=0),
    )
