"""The decision stage of an int8 network: its final activation, sliding mean, cutoff and events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Source
from kshw.model.classifiers import Argmax
from kshw.model.definition import Events
from kshw.model.model import Model
from kshw.spec.detector import MAX_HOLD_STEPS
from kshw.tensor import LookupTable, MovingSum, Operation
from kshw.tensor.graph import TensorGraph
from kshw.tensor.quantized import INT8

PROBABILITY_LEVELS = 256
MAX_HOLD_SECONDS = 1.0
PROBABILITY_SENSITIVITY_STEP = 0.02
LOG_ODDS_SENSITIVITY_STEP = 0.5


class Logits(NamedTuple):
    """The int8 output of `layer`, worth `scale * (value - zero_point)`, before `activation`."""

    layer: str
    scale: float
    zero_point: int
    activation: Literal["sigmoid", "softmax"]


class _Head(NamedTuple):
    """`scores` has one formula per class. `threshold` and `sensitivity_step` are in LSB."""

    layers: dict[str, Operation]
    define: dict[str, str]
    scores: list[str]
    threshold: int
    sensitivity_step: float


def build_classifier_model(
    source: Source,
    layers: Mapping[str, Operation],
    define: Mapping[str, str | Sequence[str]],
    logits: Logits,
    classes: Sequence[str],
    cutoff: float = 0.5,
    window_size: int = 1,
    about: str = "",
) -> Model:
    """Return a model that reports a class whose probability exceeds `cutoff`.

    `classes` names each logit, or both outcomes of a single one, negative first. A class that
    starts with `_` is never reported. `window_size` inferences are averaged.
    """
    logit_count = TensorGraph(source, layers, define).get_size(logits.layer)
    is_binary = (logit_count, len(classes)) == (1, 2)
    if len(classes) != logit_count and not is_binary:
        raise InputError(f"the network has {logit_count} outputs, but {len(classes)} class names")
    if logits.activation == "sigmoid" and not is_binary:
        head = _build_sigmoid_head(logits, logit_count, cutoff, window_size, source.step)
    else:
        head = _build_softmax_head(logits, logit_count, cutoff, window_size, source.step)
        if not head.threshold and not any(name.startswith("_") for name in classes):
            head = head._replace(threshold=-1)  # The first of two equal logits wins.
    if duplicates := [name for name in classes if classes.count(name) > 1 and name[:1] != "_"]:
        raise InputError(f"the class {duplicates[0]!r} is named twice")
    scores = {
        name: score
        for name, score in zip(classes, head.scores[-len(classes) :], strict=True)
        if not name.startswith("_")
    }
    model = Model(
        source,
        Argmax(scores, head.threshold * source.step),
        {**define, **head.define},
        Events(sensitivity_step=head.sensitivity_step * source.step),
        about,
        layers={**layers, **head.layers},
    )
    return _add_event_timing(model) if isinstance(source, FrontEnd) else model


def _build_sigmoid_head(
    logits: Logits, logit_count: int, cutoff: float, window_size: int, step: float
) -> _Head:
    """microWakeWord's rule in ESPHome: `sum(uint8 probabilities) > int(255 * cutoff) * size`."""
    if not 0 <= cutoff <= 1:
        raise InputError(f"cutoff must be in [0, 1], got {cutoff}")
    values = logits.scale * (np.arange(INT8.low, INT8.high + 1) - logits.zero_point)
    levels = np.floor(PROBABILITY_LEVELS * (1 + np.tanh(values / 2)) / 2 + 0.5).astype(np.int64)
    table = LookupTable(logits.layer, (levels + INT8.low).clip(*INT8))
    layers, name = _sum_inferences("probability", window_size)
    offset = -INT8.low * window_size * step
    return _Head(
        {"probability": table, **layers},
        {},
        [f"{name}[{index}] + {offset!r}" for index in range(logit_count)],
        int(cutoff * (PROBABILITY_LEVELS - 1)) * window_size,
        PROBABILITY_SENSITIVITY_STEP * PROBABILITY_LEVELS * window_size,
    )


def _build_softmax_head(
    logits: Logits, logit_count: int, cutoff: float, window_size: int, step: float
) -> _Head:
    """Scores each logit against the second largest: the log odds between the two best classes.

    This needs no exponential, and equals the softmax's cutoff when other classes are negligible.
    """
    if not 0.5 <= cutoff < 1:
        raise InputError(f"cutoff must be in [0.5, 1) for a softmax, got {cutoff}")
    layers, name = _sum_inferences(logits.layer, window_size)
    terms = [f"{name}[{index}]" for index in range(logit_count)]
    if logit_count == 1:
        terms.insert(0, f"({logits.zero_point * window_size * step!r})")
    lsb_per_nat = window_size / logits.scale
    return _Head(
        layers,
        {"second_largest": _format_second_largest(terms)},
        [f"{term} - second_largest" for term in terms],
        math.floor(math.log(cutoff / (1 - cutoff)) * lsb_per_nat),
        LOG_ODDS_SENSITIVITY_STEP * lsb_per_nat,
    )


def _sum_inferences(name: str, window_size: int) -> tuple[dict[str, Operation], str]:
    """Return the layers that sum `window_size` updates of `name`, and the name of the result."""
    if window_size == 1:
        return {}, name
    return {f"{name}_sum": MovingSum(name, window_size)}, f"{name}_sum"


def _format_second_largest(terms: Sequence[str]) -> str:
    """The indices of the two largest terms differ in some bit, which splits them into halves."""

    def format_max(operands: Sequence[str]) -> str:
        return f"max({', '.join(operands)})" if len(operands) > 1 else operands[0]

    minima = []
    for bit in range((len(terms) - 1).bit_length()):
        halves = ([x for k, x in enumerate(terms) if k >> bit & 1 == side] for side in (0, 1))
        minima.append(f"min({', '.join(map(format_max, halves))})")
    return format_max(minima)


def _add_event_timing(model: Model) -> Model:
    """An event covers the network's receptive field, and holds for as long, up to a second."""
    network = model.tensor_graph.network
    if network is None or not network.memory_length:
        return model
    span = round((network.memory_length + 1) * model.step_seconds / network.time_stride, 6)
    hold = min(span, MAX_HOLD_SECONDS, MAX_HOLD_STEPS * model.step_seconds)
    return replace(model, events=replace(model.events, hold=hold, span=span))
