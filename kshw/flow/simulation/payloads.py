"""Converts between Python values and the raw bits of stream transfers."""

from collections.abc import Iterable
from typing import Any

from amaranth.hdl import Const, Shape, ShapeLike
from amaranth.lib import data


def is_framed(shape: ShapeLike) -> bool:
    return isinstance(shape, data.StructLayout) and list(shape.members) == ["data", "last"]


def pack_payload(shape: ShapeLike, value: Any) -> int:
    """Return the bits of an int, a dict (struct) or a sequence (array). None gives zeros."""
    if value is None:
        return 0
    if isinstance(shape, data.Layout):
        return sum(pack_payload(field.shape, value[key]) << field.offset for key, field in shape)
    scalar_shape = Shape.cast(shape)
    bits = int(value) % (1 << scalar_shape.width)
    if unpack_payload(scalar_shape, bits) != value:
        raise ValueError(f"value {value} does not fit {scalar_shape}")
    return bits


def create_mask(shape: ShapeLike, value: Any) -> int:
    """Return a bit mask of the fields of `value` that are not None."""
    if value is None:
        return 0
    if isinstance(shape, data.Layout):
        return sum(create_mask(field.shape, value[key]) << field.offset for key, field in shape)
    return (1 << Shape.cast(shape).width) - 1


def unpack_payload(shape: ShapeLike, bits: int) -> Any:
    """The inverse of `pack_payload`."""
    if isinstance(shape, data.Layout):
        fields = {key: unpack_payload(field.shape, bits >> field.offset) for key, field in shape}
        return list(fields.values()) if isinstance(shape, data.ArrayLayout) else fields
    return Const(bits, Shape.cast(shape)).value


def flatten_frames(shape: ShapeLike, items: Iterable[Any]) -> list[Any]:
    """Return the payloads of `items`, which are frames if the stream is framed."""
    if not is_framed(shape):
        return list(items)
    return [
        {"data": value, "last": int(position == len(frame))}
        for frame in items
        for position, value in enumerate(frame, start=1)
    ]


def to_transfers(shape: ShapeLike, items: Iterable[Any]) -> list[int]:
    return [pack_payload(shape, payload) for payload in flatten_frames(shape, items)]


def from_transfers(shape: ShapeLike, transfers: Iterable[int]) -> list[Any]:
    """The inverse of `to_transfers`. An unterminated final frame is omitted."""
    payloads = [unpack_payload(shape, bits) for bits in transfers]
    if not is_framed(shape):
        return payloads
    frames: list[list[Any]] = [[]]
    for payload in payloads:
        frames[-1].append(payload["data"])
        if payload["last"]:
            frames.append([])
    return frames[:-1]
