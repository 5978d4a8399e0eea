"""The data of a model, as its file holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kshw.errors import InputError
from kshw.graph.vector import Source
from kshw.model.array import Array
from kshw.model.classifiers import Argmax, Binary
from kshw.spec.decoder import Automaton
from kshw.tensor.operation import Operation

Classifier = Binary | Argmax | Array


@dataclass(frozen=True)
class Events:
    """How decisions become events. Times are in seconds, or in frames without a front end."""

    hold: float = 0.0
    """The refractory period: after an event starts, no other starts for this long."""
    span: float = 0.0
    """The duration that an event covers before its decision. With 0, a run of equal labels."""
    sensitivity: float = 0.0
    """Lowers every threshold by this many times `sensitivity_step`."""
    sensitivity_step: float = 0.1
    delay: float = 0.0
    """The latency of a label after its sound. It is subtracted from reported times."""

    def __post_init__(self) -> None:
        for name in ("hold", "span", "sensitivity_step", "delay"):
            if not 0 <= getattr(self, name) < 1e9:
                raise InputError(f"{name} must be from 0 to 1e9, not {getattr(self, name)}")
        if not abs(self.sensitivity) <= 100:
            raise InputError(f"sensitivity must be from -100 to 100, not {self.sensitivity}")


@dataclass(frozen=True)
class ModelDefinition:
    """The fields of a `Model`, before formulas and layers are checked against each other."""

    source: Source
    classifier: Classifier
    define: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    events: Events = Events()
    about: str = ""
    automaton: Automaton | None = None
    """A phrase decoder that runs after the event detector. It is not stored in the model file."""
    layers: Mapping[str, Operation] = field(default_factory=dict)
    """Tensor operations by name. Formulas read a layer as a flat list."""
