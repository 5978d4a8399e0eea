"""A validated model, with its expressions and its graph."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kshw.algebra.expr import Expr
from kshw.algebra.parser import Scope
from kshw.algebra.printer import name_subexpressions, to_text
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.lower import lower_expressions
from kshw.graph.nodes import Graph
from kshw.model.array import Array
from kshw.model.classifiers import Argmax
from kshw.model.definition import ModelDefinition
from kshw.model.file import save_model
from kshw.spec.adaptive_array import MAX_THRESHOLD, AdaptiveArrayConfig
from kshw.spec.detector import MAX_HOLD_STEPS
from kshw.tensor.graph import TensorGraph, create_bins
from kshw.tensor.passes.expand import expand_graph
from kshw.tensor.passes.scalarize import LayeredGraph


@dataclass(frozen=True)
class Model(ModelDefinition):
    """A validated model. Formulas given as expressions are kept as text, as in its file."""

    def __post_init__(self) -> None:
        self._convert_expressions_to_text()
        if self.array and abs(self.array.threshold) > MAX_THRESHOLD:
            limit = MAX_THRESHOLD * self.source.step
            raise InputError(f"an array's threshold and sensitivity must be within {limit:g} of 0")
        if self.hold_steps > MAX_HOLD_STEPS:
            limit = MAX_HOLD_STEPS * self.step_seconds
            raise InputError(
                f"events.hold exceeds this model's limit of {limit:g}, got {self.events.hold:g}"
            )

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.classifier.classes)

    @property
    def has_scalar_form(self) -> bool:
        """Whether the layers expand into formulas, as `scope` and `expressions` require."""
        return not isinstance(self.graph, LayeredGraph) or self.graph.has_scalar_form

    @cached_property
    def scope(self) -> Scope:
        """The expressions of every `[define]` entry and layer, over the bins."""
        if self.layers:
            return expand_graph(self.tensor_graph)
        return Scope(create_bins(self.source), self.define)

    @cached_property
    def tensor_graph(self) -> TensorGraph:
        return TensorGraph(self.source, self.layers, self.define)

    @cached_property
    def expressions(self) -> dict[str, Expr]:
        """The classifier's formulas: `f`, one score per class, or an array's inputs."""
        return self._parse_classifier(self.scope)

    def _parse_classifier(self, scope: Scope) -> dict[str, Expr]:
        table = "classifier.scores" if isinstance(self.classifier, Argmax) else "classifier"
        return {
            name: scope.parse(str(text), f"{table}.{name}")
            for name, text in self.classifier.formulas.items()
        }

    @cached_property
    def thresholds(self) -> tuple[float, ...]:
        """The value that each class's score must exceed, sensitivity included."""
        shift = self.events.sensitivity * self.events.sensitivity_step
        return tuple(value - shift for value in self.classifier.thresholds)

    @cached_property
    def thresholds_lsb(self) -> tuple[int, ...]:
        """The same in LSB, rounded so that integer scores compare identically."""
        ratios = (min(max(value / self.source.step, -1e18), 1e18) for value in self.thresholds)
        return tuple(math.floor(round(ratio, 9)) for ratio in ratios)

    @cached_property
    def graph(self) -> Graph:
        """One output per class: its margin, the score minus the threshold.

        If there is an array, it computes the margins, and the outputs are its inputs.
        """
        if not self.layers:
            return lower_expressions(self._build_outputs(self.expressions), self.source)
        expressions = self._parse_classifier(self.tensor_graph.scope)
        return LayeredGraph(self.tensor_graph, self._build_outputs(expressions))

    def _build_outputs(self, expressions: Mapping[str, Expr]) -> list[Expr]:
        if isinstance(self.classifier, Array):
            return list(expressions.values())
        scores = self.classifier.build_class_scores(expressions)
        return [
            score - threshold * self.source.step
            for score, threshold in zip(scores, self.thresholds_lsb, strict=True)
        ]

    @cached_property
    def array(self) -> AdaptiveArrayConfig | None:
        if isinstance(self.classifier, Array):
            return self.classifier.build_config(self.thresholds_lsb[0])
        return None

    @property
    def margin_bits(self) -> int:
        return (self.array.margin_range if self.array else self.graph.output_range).bits

    @property
    def step_seconds(self) -> float:
        """The time between decisions."""
        hop = self.source.hop_seconds if isinstance(self.source, FrontEnd) else 1
        return hop * self.graph.period

    @property
    def hold_steps(self) -> int:
        return round(self.events.hold / self.step_seconds)

    def with_sensitivity(self, sensitivity: float) -> Model:
        return replace(self, events=replace(self.events, sensitivity=sensitivity))

    def insert_formulas(
        self, name: str, raw_name: str, define: Mapping[str, str | Sequence[str]]
    ) -> Model:
        """Rename the list or layer `name` to `raw_name`, and add `define`, which redefines `name`.

        Every reader of `name` then reads the new definition.
        """
        if raw_name in self.define or raw_name in self.layers:
            raise InputError(f"the model already defines {raw_name!r}")

        def rename_key[T](table: Mapping[str, T]) -> dict[str, T]:
            return {raw_name if key == name else key: value for key, value in table.items()}

        definitions = {**rename_key(self.define), **define}
        return replace(self, define=definitions, layers=rename_key(self.layers))

    def save(self, path: str | Path) -> None:
        """Write the model file. An existing file must be empty or hold a kshw model."""
        save_model(self, Path(path))

    def _convert_expressions_to_text(self) -> None:
        formulas = self.classifier.formulas
        prefix = "part"
        while any(name.startswith(prefix) for name in (*self.define, *self.layers)):
            prefix += "_"
        names = name_subexpressions([f for f in formulas.values() if isinstance(f, Expr)], prefix)
        parts = {name: to_text(part, names) for part, name in names.items()}
        texts = {
            key: names.get(f) or to_text(f, names) if isinstance(f, Expr) else f
            for key, f in formulas.items()
        }
        object.__setattr__(self, "define", {**self.define, **parts})
        object.__setattr__(self, "classifier", self.classifier.with_formulas(texts))
