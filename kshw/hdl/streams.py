"""The stream signature between blocks: ready and valid, with an end-of-frame flag."""

from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream


def make_framed_signature(shape: ShapeLike) -> stream.Signature:
    """A stream of `payload.data`, with `payload.last` set on the final item of each frame."""
    return stream.Signature(data.StructLayout({"data": shape, "last": 1}))
