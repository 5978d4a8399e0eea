"""The model file format: TOML that is parsed and never executed.

Format 2 is format 1 plus the `[layers]` table. A model without layers is written as format 1.
"""

import tomllib
from typing import Any

import tomli_w

from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Source, Vector
from kshw.model.array import Array
from kshw.model.classifiers import Argmax, Binary
from kshw.model.definition import Classifier, Events, ModelDefinition
from kshw.model.layer_schema import format_layers, parse_layers
from kshw.model.validation import (
    BOOLEAN,
    FORMULAS,
    INTEGER,
    NUMBER,
    STRING,
    STRING_LIST,
    TABLE,
    Key,
    Schema,
    check_table,
)

FORMULA_FORMAT, LAYER_FORMAT = 1, 2

_DOCUMENT_TYPES = {"format": INTEGER, "about": STRING} | dict.fromkeys(
    ("frontend", "input", "define", "layers", "classifier", "events"), TABLE
)
_THRESHOLD = Key("threshold", "threshold", NUMBER, is_required=False)
_FRONTEND = Schema(
    FrontEnd,
    (
        Key("sample_rate", "sample_rate", INTEGER, is_required=False),
        Key("fft_size", "fft_size", INTEGER, is_required=False),
        Key("hop", "hop", INTEGER, is_required=False),
        Key("window_size", "window_size", INTEGER, is_required=False),
    ),
)
_VECTOR = Schema(
    Vector,
    (
        Key("size", "size", INTEGER),
        Key("low", "low", NUMBER),
        Key("high", "high", NUMBER),
        Key("step", "step", NUMBER, is_required=False),
    ),
)
_EVENTS = Schema(
    Events,
    (
        Key("hold", "hold", NUMBER, is_required=False),
        Key("span", "span", NUMBER, is_required=False),
        Key("sensitivity", "sensitivity", NUMBER, is_required=False),
        Key("sensitivity_step", "sensitivity_step", NUMBER, is_required=False),
        Key("delay", "delay", NUMBER, is_required=False),
    ),
)
_BINARY = Schema(
    Binary,
    (
        Key("kind", "kind", STRING),
        Key("f", "f", STRING),
        Key("classes", "classes", STRING_LIST),
        _THRESHOLD,
    ),
)
_ARGMAX = Schema(Argmax, (Key("scores", "scores", TABLE), _THRESHOLD))
_ARRAY = Schema(
    Array,
    (
        Key("inputs", "inputs", STRING_LIST),
        Key("rows", "rows", TABLE),
        Key("reach", "reach", INTEGER),
        Key("background", "background", STRING_LIST, is_required=False),
        _THRESHOLD,
        Key("adapts", "adapts", BOOLEAN, is_required=False),
    ),
)


def parse_definition(text: str) -> ModelDefinition:
    """Check keys, types and attribute limits. Formulas and shapes are checked by `Model`."""
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}") from None
    except RecursionError:
        raise InputError("not valid TOML: it is nested too deeply") from None
    _check_format(document)
    check_table(document, "", _DOCUMENT_TYPES)
    define = document.get("define", {})
    check_table(define, "define", dict.fromkeys(define, FORMULAS))
    return ModelDefinition(
        events=_EVENTS.parse_table(document.get("events", {}), "events"),
        classifier=_parse_classifier(document.get("classifier", {})),
        source=_parse_source(document),
        define=define,
        about=document.get("about", ""),
        layers=parse_layers(document.get("layers", {})),
    )


def format_model(model: ModelDefinition) -> str:
    """Serialise `model` as the text of its file."""
    is_audio = isinstance(model.source, FrontEnd)
    classifier = model.classifier
    schemas: dict[str, Schema[Any]] = {Argmax.kind: _ARGMAX, Array.kind: _ARRAY}
    classifier_table = schemas.get(classifier.kind, _BINARY).build_table(classifier)
    events = _EVENTS.build_table(model.events)
    if not model.events.delay:
        del events["delay"]
    source = (_FRONTEND if is_audio else _VECTOR).build_table(model.source)
    source = {key: value for key, value in source.items() if value is not None}
    head = {
        "format": LAYER_FORMAT if model.layers else FORMULA_FORMAT,
        "about": model.about,
        "frontend": is_audio and source,
        "input": not is_audio and source,
        "define": model.define,
    }
    tail = {
        "classifier": {"kind": classifier.kind} | classifier_table,
        "events": model.events != Events() and events,
    }
    layers = [format_layers(model.layers)] if model.layers else []
    return "\n".join([_format_tables(head), *layers, _format_tables(tail)])


def _format_tables(tables: dict[str, Any]) -> str:
    present = {key: value for key, value in tables.items() if value}
    return tomli_w.dumps(present, multiline_strings=True)


def _check_format(document: dict[str, Any]) -> None:
    if "format" not in document:
        raise InputError(
            f"a model file starts with `format = {FORMULA_FORMAT}` or `format = {LAYER_FORMAT}`"
        )
    check_table({"format": document["format"]}, "", _DOCUMENT_TYPES)
    if (version := document["format"]) not in (FORMULA_FORMAT, LAYER_FORMAT):
        raise InputError(
            f"this kshw reads formats {FORMULA_FORMAT} and {LAYER_FORMAT}, not {version!r:.20}"
        )
    if "layers" in document and version == FORMULA_FORMAT:
        raise InputError(f"a [layers] table requires `format = {LAYER_FORMAT}`")


def _parse_source(document: dict[str, Any]) -> Source:
    if ("frontend" in document) == ("input" in document):
        raise InputError("a model has either a [frontend] table or an [input] table")
    if "input" in document:
        return _VECTOR.parse_table(document["input"], "input")
    table = document["frontend"]
    if type(table.get("fft_size")) is int:
        table.setdefault("hop", table["fft_size"] // 2)
    return _FRONTEND.parse_table(table, "frontend")


def _parse_classifier(table: dict[str, Any]) -> Classifier:
    kind, kinds = table.get("kind"), (*Binary.KINDS, Argmax.kind, Array.kind)
    if kind not in kinds:
        problem = "is missing" if kind is None else f"is {kind!r:.40}"
        raise InputError(f"classifier.kind must be one of {', '.join(kinds)}, but {problem}")
    if kind in Binary.KINDS:
        if kind in ("B", "A", "A+") and "threshold" not in table:
            raise InputError("classifier.threshold is missing")
        return _BINARY.parse_table(table, "classifier")
    del table["kind"]
    if kind == Array.kind:
        if type(rows := table.get("rows")) is dict:
            check_table(rows, "classifier.rows", dict.fromkeys(rows, STRING_LIST))
        return _ARRAY.parse_table(table, "classifier")
    classifier = _ARGMAX.parse_table(table, "classifier")
    check_table(classifier.scores, "classifier.scores", dict.fromkeys(classifier.scores, STRING))
    return classifier
