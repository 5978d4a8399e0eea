"""Int8 weights in a model file: Base64 text, with their shape and a checksum."""

import base64
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.model.validation import INTEGER, INTEGER_ARRAY, MAX_ARRAY_RANK, STRING, Key, Schema
from kshw.tensor.operation import IntArray


def format_packed_weights(weights: IntArray) -> str:
    """Return an inline TOML table. The bytes are in row-major order."""
    content = weights.astype(np.int8).tobytes()
    return (
        f"{{ shape = {list(weights.shape)}, crc32 = {zlib.crc32(content):#010x}, base64 = '''\n"
        f"{base64.encodebytes(content).decode()}''' }}"
    )


def parse_packed_weights(table: Mapping[str, Any]) -> NDArray[np.int8]:
    return _SCHEMA.parse_table(table, "weights")


def _decode_weights(shape: list[Any], checksum: int, text: str) -> NDArray[np.int8]:
    if len(shape) != MAX_ARRAY_RANK or not all(type(n) is int and n > 0 for n in shape):
        raise InputError(f"shape must be {MAX_ARRAY_RANK} positive integers, got {shape!r:.60}")
    try:
        content = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise InputError("base64 is not valid Base64; the file is damaged") from None
    if len(content) != math.prod(shape):
        raise InputError(
            f"base64 holds {len(content)} bytes, but shape {shape} requires {math.prod(shape)}"
        )
    if (actual := zlib.crc32(content)) != checksum:
        raise InputError(
            f"base64 has the CRC-32 {actual:#010x}, but crc32 is {checksum:#010x}; "
            "the file is damaged"
        )
    return np.frombuffer(content, np.int8).reshape(shape)


_SCHEMA = Schema(
    _decode_weights,
    (
        Key("shape", "shape", INTEGER_ARRAY),
        Key("crc32", "checksum", INTEGER),
        Key("base64", "text", STRING),
    ),
)
