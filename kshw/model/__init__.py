"""Models and their files."""

from kshw.model.array import Array
from kshw.model.classifiers import Argmax, Binary
from kshw.model.definition import Classifier, Events
from kshw.model.loader import DEFAULT_MODEL, list_bundled_models, load_model, parse_model
from kshw.model.model import Model
from kshw.model.schema import format_model

__all__ = [
    "DEFAULT_MODEL",
    "Argmax",
    "Array",
    "Binary",
    "Classifier",
    "Events",
    "Model",
    "format_model",
    "list_bundled_models",
    "load_model",
    "parse_model",
]
