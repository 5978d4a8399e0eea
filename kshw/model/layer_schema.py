"""The `[layers]` table of model format 2."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from kshw import tensor
from kshw.errors import InputError
from kshw.model.packed_weights import format_packed_weights, parse_packed_weights
from kshw.model.validation import (
    INTEGER,
    INTEGER_ARRAY,
    STRING,
    STRING_LIST,
    TABLE,
    Key,
    Schema,
    check_table,
)
from kshw.tensor.operation import Operation

_INPUT = Key("input", "input", STRING)
_INPUTS = Key("inputs", "inputs", STRING_LIST)
_SIZE = Key("size", "size", INTEGER)
_STRIDE = Key("stride", "stride", INTEGER, is_required=False)
_DILATION = Key("dilation", "dilation", INTEGER, is_required=False)
_GROUPS = Key("groups", "groups", INTEGER, is_required=False)
_DIVISOR = Key("divisor", "divisor", INTEGER, is_required=False)
_LOW = Key("low", "low", INTEGER, is_required=False)
_BIAS = Key("bias", "bias", INTEGER_ARRAY)
_PARAMETERS = _BIAS, Key("weights", "weights", INTEGER_ARRAY)
_DENSE_KEYS = (
    _DIVISOR,
    Key("weight_bits", "weight_bits", INTEGER),
    Key("bias_bits", "bias_bits", INTEGER, is_required=False),
    *_PARAMETERS,
)
_STRIDES = Key("strides", "strides", INTEGER_ARRAY, is_required=False)
_PADDING = Key("padding", "padding", INTEGER_ARRAY, is_required=False)
_INPUT_ZERO_POINT = Key("input_zero_point", "input_zero_point", INTEGER, is_required=False)
_PACKED_WEIGHTS = Key("weights", "weights", TABLE)
_CLAMP_KEYS = (_LOW, Key("high", "high", INTEGER, is_required=False))
_POOL_KEYS = (_INPUT, Key("size", "size", INTEGER_ARRAY), _STRIDES, _PADDING, *_CLAMP_KEYS)
_REQUANTIZER_KEYS = (
    Key("output_zero_point", "output_zero_point", INTEGER, is_required=False),
    *_CLAMP_KEYS,
    Key("rounding", "rounding", STRING, is_required=False),
    Key("multiplier", "multiplier", INTEGER_ARRAY),
    Key("shift", "shift", INTEGER_ARRAY),
)


def _build_quantized_conv(weights: Mapping[str, Any], **attributes: Any) -> Operation:
    return tensor.QuantizedConv(
        weights=parse_packed_weights(weights).astype(np.int64), **attributes
    )


SCHEMAS: dict[str, Schema[Operation]] = {
    "add": Schema(tensor.Add, (_INPUTS,)),
    "band_max_pool": Schema(tensor.BandMaxPool, (_INPUT, _SIZE, _STRIDE)),
    "concatenate": Schema(
        tensor.Concatenate, (_INPUTS, Key("axis", "axis", INTEGER, is_required=False))
    ),
    "conv1d": Schema(tensor.Conv1d, (_INPUT, _STRIDE, _DILATION, _GROUPS, *_DENSE_KEYS)),
    "conv2d": Schema(
        tensor.Conv2d,
        (
            _INPUT,
            _STRIDE,
            _DILATION,
            Key("band_stride", "band_stride", INTEGER, is_required=False),
            Key("band_dilation", "band_dilation", INTEGER, is_required=False),
            _GROUPS,
            Key("max_magnitude", "max_magnitude", INTEGER),
            Key("max_nonzero", "max_nonzero", INTEGER, is_required=False),
            *_PARAMETERS,
        ),
    ),
    "dense": Schema(tensor.Dense, (_INPUT, *_DENSE_KEYS)),
    "filter_bank": Schema(tensor.FilterBank, (_INPUT, Key("ranges", "ranges", INTEGER_ARRAY))),
    "log_filter_bank": Schema(
        tensor.LogFilterBank,
        (
            _INPUT,
            Key("exponent", "exponent", INTEGER),
            Key("ranges", "ranges", INTEGER_ARRAY),
            Key("offsets", "offsets", INTEGER_ARRAY),
        ),
    ),
    "log_moving_average": Schema(
        tensor.LogMovingAverage,
        (_INPUT, Key("gains", "gains", INTEGER_ARRAY), Key("decays", "decays", INTEGER_ARRAY)),
    ),
    "moving_sum": Schema(tensor.MovingSum, (_INPUT, _SIZE)),
    "peak_normalize": Schema(
        tensor.PeakNormalize,
        (
            _INPUT,
            Key("window", "window", INTEGER),
            Key("dynamic_range", "dynamic_range", INTEGER),
            _LOW,
        ),
    ),
    "piecewise_constant": Schema(
        tensor.PiecewiseConstant,
        (
            _INPUT,
            Key("subtrahend", "subtrahend", STRING, is_required=False),
            Key("addend", "addend", STRING, is_required=False),
            Key("start", "start", INTEGER),
            Key("shift", "shift", INTEGER, is_required=False),
            Key("values", "values", INTEGER_ARRAY),
        ),
    ),
    "requantize": Schema(tensor.Requantize, (_INPUT, _DIVISOR, *_CLAMP_KEYS)),
    "slice": Schema(
        tensor.Slice, (_INPUT, Key("start", "start", INTEGER), Key("stop", "stop", INTEGER))
    ),
    "time_max_pool": Schema(tensor.TimeMaxPool, (_INPUT, _SIZE, _STRIDE)),
    # The int8 operations.
    "crop": Schema(
        tensor.Crop,
        (
            _INPUT,
            Key("start", "start", INTEGER_ARRAY),
            Key("stop", "stop", INTEGER_ARRAY),
            _STRIDES,
        ),
    ),
    "lookup_table": Schema(tensor.LookupTable, (_INPUT, Key("table", "table", INTEGER_ARRAY))),
    "quantized_add": Schema(
        tensor.QuantizedAdd,
        (
            _INPUTS,
            Key("input_zero_points", "input_zero_points", INTEGER_ARRAY),
            Key("input_multipliers", "input_multipliers", INTEGER_ARRAY),
            Key("input_shifts", "input_shifts", INTEGER_ARRAY),
            *_REQUANTIZER_KEYS,
            _BIAS,
        ),
    ),
    "quantized_average_pool": Schema(tensor.QuantizedAveragePool, _POOL_KEYS),
    "quantized_conv": Schema(
        _build_quantized_conv,
        (
            _INPUT,
            _STRIDES,
            Key("dilations", "dilations", INTEGER_ARRAY, is_required=False),
            _PADDING,
            _GROUPS,
            _INPUT_ZERO_POINT,
            *_REQUANTIZER_KEYS,
            _BIAS,
            _PACKED_WEIGHTS,
        ),
    ),
    "quantized_max_pool": Schema(tensor.QuantizedMaxPool, _POOL_KEYS),
    "quantized_multiply": Schema(
        tensor.QuantizedMultiply,
        (_INPUT, _INPUT_ZERO_POINT, Key("factor", "factor", INTEGER_ARRAY), *_REQUANTIZER_KEYS),
    ),
    "reshape": Schema(tensor.Reshape, (_INPUT, Key("shape", "shape", INTEGER_ARRAY))),
    "window": Schema(
        tensor.Window,
        (_INPUT, _SIZE, _STRIDE, Key("initial_value", "initial_value", INTEGER, is_required=False)),
    ),
}


def parse_layers(table: Mapping[str, Any]) -> dict[str, Operation]:
    check_table(table, "layers", dict.fromkeys(table, TABLE))
    layers = {}
    for name, attributes in table.items():
        kind = attributes.pop("op", None)
        if not isinstance(kind, str) or kind not in SCHEMAS:
            kinds = ", ".join(SCHEMAS)
            raise InputError(f"layers.{name}.op must be one of {kinds}, not {kind!r:.40}")
        layers[name] = SCHEMAS[kind].parse_table(attributes, f"layers.{name}")
    return layers


def format_layers(layers: Mapping[str, Operation]) -> str:
    """One inline table per layer, without default values, and one line per output's weights."""
    lines = ["[layers]"]
    for name, layer in layers.items():
        items = [f'op = "{layer.kind}"']
        for key in SCHEMAS[layer.kind].keys:
            value = getattr(layer, key.attribute)
            if key.is_required or value != getattr(type(layer), key.attribute):
                items.append(f"{key.name} = {_format_value(key, value)}")
        lines.append(f"{name if name.isascii() else _to_json(name)} = {{ {', '.join(items)} }}")
    return "\n".join(lines) + "\n"


def _format_value(key: Key, value: Any) -> str:
    if key is _PACKED_WEIGHTS:
        return format_packed_weights(value)
    if key.name == "weights":
        return "[\n" + "".join(f"    {_to_json(row)},\n" for row in value) + "]"
    return _to_json(value)


def _to_json(value: Any) -> str:
    """JSON and TOML agree on integers, arrays and identifiers in quotes."""
    return json.dumps(np.asarray(value).tolist(), ensure_ascii=False)
