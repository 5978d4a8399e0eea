"""Validation of TOML tables against explicit schemas."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from kshw.errors import InputError
from kshw.tensor.operation import prefix_errors

MAX_ARRAY_RANK = 4


class ValueType(NamedTuple):
    description: str
    matches: Callable[[Any], bool]


def _is_string_list(value: Any) -> bool:
    return type(value) is list and all(type(item) is str for item in value)


def _is_integer_array(value: Any) -> bool:
    items = [value]
    for _ in range(MAX_ARRAY_RANK):
        if set(map(type, items)) != {list}:
            return False
        items = [item for row in items for item in row]
        if set(map(type, items)) == {int}:
            return max(map(abs, items)) < 2**63
    return False


INTEGER = ValueType("an integer", lambda value: type(value) is int)
NUMBER = ValueType(
    "a number", lambda value: type(value) is float or (type(value) is int and abs(value) < 2**63)
)
STRING = ValueType("a string", lambda value: type(value) is str)
STRING_LIST = ValueType("a list of strings", _is_string_list)
FORMULAS = ValueType(
    "a formula string or a list of them", lambda value: type(value) is str or _is_string_list(value)
)
INTEGER_ARRAY = ValueType("a non-empty array of integers", _is_integer_array)
TABLE = ValueType("a table", lambda value: type(value) is dict)
BOOLEAN = ValueType("true or false", lambda value: type(value) is bool)


class Key(NamedTuple):
    """A key of the file, and the constructor parameter and attribute that hold its value."""

    name: str
    attribute: str
    type: ValueType
    is_required: bool = True


class Schema[T](NamedTuple):
    constructor: Callable[..., T]
    keys: tuple[Key, ...]

    def parse_table(self, table: Mapping[str, Any], key_path: str) -> T:
        check_table(table, key_path, {key.name: key.type for key in self.keys})
        for key in self.keys:
            if key.is_required and key.name not in table:
                raise InputError(f"{key_path}.{key.name} is missing".lstrip("."))
        arguments = {key.attribute: table[key.name] for key in self.keys if key.name in table}
        with prefix_errors(key_path):
            return self.constructor(**arguments)

    def build_table(self, value: object) -> dict[str, Any]:
        return {key.name: getattr(value, key.attribute) for key in self.keys}


def check_table(table: Mapping[str, Any], key_path: str, types: Mapping[str, ValueType]) -> None:
    """Reject keys that `types` lacks, and values of the wrong type."""
    for key, value in table.items():
        full_key = f"{key_path}.{key}".lstrip(".")
        if key not in types:
            suggestions = get_close_matches(key.lower(), types, n=1) or types
            raise InputError(f"unknown key {full_key!r}; expected {', '.join(suggestions)}")
        if not types[key].matches(value):
            raise InputError(f"{full_key} must be {types[key].description}, not {value!r:.60}")
