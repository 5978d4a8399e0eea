"""Detects truncated and unfinished containers that FFmpeg would read without an error."""

import os
import struct
from typing import BinaryIO

from kshw.errors import InputError

OGG_HEADER_SIZE = 27
MAX_OGG_PAGE_SIZE = OGG_HEADER_SIZE + 255 + 255 * 255
OGG_END_OF_STREAM = 4
CAF_CHUNK_HEADER = struct.Struct(">4xq")
MAX_TRAILER_SIZE = 128
"""The size of an ID3v1 tag, which may follow any container."""

LENGTH_FIELDS = {
    b"FORM": ("AIFF", ">4xI", 8),
    b".snd": ("AU", ">4xII", 0),
    b"riff": ("Wave64", "<16xQ", 0),
}
"""By signature: the format, and the fields and the constant that sum to the file's size."""

UNKNOWN_LENGTH = 0x7F00_0000
"""Writers that cannot seek store at least this value in a length field."""


def check_container(file: BinaryIO) -> None:
    """Raise InputError if the seekable `file` does not end where its container says."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(32).ljust(32, b"\0")
    if header.startswith(b"OggS"):
        file.seek(max(file_size - MAX_OGG_PAGE_SIZE - MAX_TRAILER_SIZE, 0))
        if not _has_final_ogg_page(file.read()):
            raise InputError(
                "the Ogg file is truncated or unfinished: it has no end-of-stream page"
            )
    elif header.startswith(b"caff"):
        _check_caf_chunks(file, file_size)
    elif header[:4] in LENGTH_FIELDS:
        name, layout, constant = LENGTH_FIELDS[header[:4]]
        size = sum(struct.unpack_from(layout, header)) + constant
        if size < UNKNOWN_LENGTH and abs(size - file_size) > MAX_TRAILER_SIZE:
            raise InputError(
                f"the file is truncated or unfinished: the {name} length field gives {size} bytes, "
                f"but the file has {file_size}"
            )
    file.seek(0)


def _check_caf_chunks(file: BinaryIO, file_size: int) -> None:
    offset = 8
    while offset + CAF_CHUNK_HEADER.size <= file_size:
        file.seek(offset)
        (size,) = CAF_CHUNK_HEADER.unpack(file.read(CAF_CHUNK_HEADER.size))
        if size < 0:  # The chunk extends to the end of the file.
            return
        offset += CAF_CHUNK_HEADER.size + size
    if offset > file_size:
        raise InputError(
            f"the file is truncated or unfinished: a CAF chunk ends at byte {offset}, "
            f"but the file has {file_size}"
        )


def _has_final_ogg_page(tail: bytes) -> bool:
    """Whether the last page in `tail` is complete and has the end-of-stream flag."""
    start = tail.rfind(b"OggS\0")
    page = tail[start:]
    if start < 0 or len(page) < OGG_HEADER_SIZE:
        return False
    header_size = OGG_HEADER_SIZE + page[OGG_HEADER_SIZE - 1]
    page_size = header_size + sum(page[OGG_HEADER_SIZE:header_size])
    return len(page) >= page_size and bool(page[5] & OGG_END_OF_STREAM)
