"""The tensor graph: layers and formulas by name, in dependency order, with their shapes."""

import math
from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from kshw.algebra.expr import MAX_ARGUMENTS, Bins, Expr, Kind
from kshw.algebra.parser import Scope, check_name
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.lower import MAX_STATE
from kshw.graph.value_range import ValueRange
from kshw.graph.vector import Source
from kshw.tensor.network import extract_network
from kshw.tensor.operation import Operation, Shape, prefix_errors
from kshw.tensor.ops.formula import Formula

BINS = "s"
MAX_LAYERS = 256
MAX_ELEMENTS = 16_384
"""The limit on the output elements of all layers together."""


class TensorType(NamedTuple):
    """An integer tensor that updates every `period` frames. `scale` is the value of one LSB."""

    shape: Shape
    period: int
    value_range: ValueRange
    scale: float


class TensorGraph:
    """Checks names, dependencies, shapes and size limits.

    `operations` is in dependency order, and `shapes` holds every name, `s` included. In `scope`,
    the elements of a layer are placeholders: bins with indices from `source.size` upwards.
    In `layers` and `operations`, `network` replaces the int8 layers, under its output's name.
    """

    def __init__(
        self,
        source: Source,
        layers: Mapping[str, Operation],
        define: Mapping[str, str | Sequence[str]],
    ) -> None:
        if len(layers) > MAX_LAYERS:
            raise InputError(f"a model has at most {MAX_LAYERS} layers, got {len(layers)}")
        self.source = source
        self.operations = _sort_operations(layers, define)
        self.shapes: dict[str, Shape] = {BINS: (source.size,)}
        for name, operation in self.operations.items():
            if isinstance(operation, Formula):
                self.shapes[name] = (len(operation.texts_by_key),)
                continue
            with prefix_errors(f"layers.{name}"):
                self.shapes[name] = operation.infer_shape(self._get_input_shapes(operation))
        self.network = extract_network(self.operations, self.shapes)
        if self.network:
            self.operations = {
                name: self.network if name == self.network.output else operation
                for name, operation in self.operations.items()
                if name == self.network.output or name not in self.network.layers
            }
        self.layers = {
            name: layer
            for name in layers
            if isinstance(layer := self.operations.get(name), Operation)
        }
        self._check_limits()
        self._next_placeholder = source.size
        self.scope = self.build_scope(lambda name, _: self._create_placeholders(name))

    def get_size(self, name: str) -> int:
        return math.prod(self.shapes[name])

    def build_scope(self, lower_layer: Callable[[str, Scope], tuple[Expr, ...]]) -> Scope:
        """Parse the formulas, with `lower_layer(name, scope)` as the value of each layer."""
        scope = Scope(create_bins(self.source))
        for name, operation in self.operations.items():
            scope.values[name] = (
                operation.parse(scope)
                if isinstance(operation, Formula)
                else lower_layer(name, scope)
            )
        return scope

    def _create_placeholders(self, name: str) -> tuple[Expr, ...]:
        start = self._next_placeholder
        self._next_placeholder += self.get_size(name)
        return tuple(Expr(Kind.BIN, param=k) for k in range(start, self._next_placeholder))

    def _get_input_shapes(self, layer: Operation) -> list[Shape]:
        for name in layer.input_names:
            if name not in self.shapes:
                raise InputError(f"the input {name!r:.40} is not s, a layer or a [define] entry")
        return [self.shapes[name] for name in layer.input_names]

    def _check_limits(self) -> None:
        element_count = operand_count = delayed_count = 0
        for name, layer in self.layers.items():
            input_size = sum(map(self.get_size, layer.input_names))
            element_count += self.get_size(name)
            operand_count += max(
                self.get_size(name) * layer.fan_in, input_size * len(layer.buffered_delays)
            )
            delayed_count += input_size * layer.delays[-1]
        for description, count, limit in (
            ("output elements", element_count, MAX_ELEMENTS),
            ("operands", operand_count, MAX_ARGUMENTS),
            ("delayed values", delayed_count, MAX_STATE),
        ):
            if count > limit:
                raise InputError(f"the layers have {count} {description}; the limit is {limit}")


def create_bins(source: Source) -> Bins:
    return Bins(source.size, source.bin_hz if isinstance(source, FrontEnd) else None)


def get_elements(scope: Scope, name: str) -> tuple[Expr, ...]:
    """Return the expressions of `name` as a flat tuple, even for a single formula."""
    value = scope.values[name]
    return (value,) if isinstance(value, Expr) else value


def _sort_operations(
    layers: Mapping[str, Operation], define: Mapping[str, str | Sequence[str]]
) -> dict[str, Operation | Formula]:
    for name in layers:
        if name in define:
            raise InputError(f"{name!r} is both a layer and a [define] entry")
        check_name(name, "layers")
    for name in define:
        check_name(name)
    operations: dict[str, Operation | Formula] = dict(layers)
    operations |= {name: Formula(name, texts) for name, texts in define.items()}
    dependencies = {
        name: [used for used in operation.input_names if used in operations]
        for name, operation in operations.items()
    }
    try:
        return {name: operations[name] for name in TopologicalSorter(dependencies).static_order()}
    except CycleError as error:
        cycle = " reads ".join(reversed(error.args[1]))
        raise InputError(f"the layers and formulas form a cycle: {cycle}") from None
