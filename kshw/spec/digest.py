"""A serialization for digests that are stored in hardware, and so must outlast a release."""

import json
from dataclasses import fields, is_dataclass
from typing import Any


def serialize_values(value: object) -> bytes:
    """Serialize nested tuples, dataclasses and numbers, without any class or field name."""
    return json.dumps(value, default=_convert_for_json).encode()


def _convert_for_json(value: Any) -> Any:
    """`value` is a dataclass instance or a NumPy scalar."""
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    return value.item()
