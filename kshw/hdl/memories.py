"""Memories that synthesis maps to block RAM without extra logic."""

from collections.abc import Iterable

from amaranth.hdl import ShapeLike
from amaranth.lib.memory import Memory


def create_block_ram(shape: ShapeLike, depth: int, init: Iterable[int] = ()) -> Memory:
    """A read of an address during a write to it is undefined, which saves the bypass logic."""
    attrs = {"ram_style": "block", "no_rw_check": 1}
    return Memory(shape=shape, depth=depth, init=init, attrs=attrs)
