"""Locates the samples of a WAV file whose length fields may be wrong.

FFmpeg's WAV demuxer stops silently at a stale data length or at a truncation, and it misreads
big-endian (RIFX) files. This module therefore delimits the data chunk, reading forward only so that
pipes work too. FFmpeg decodes the bytes.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from kshw.errors import InputError

SIGNATURE_SIZE = 12
CHUNK_HEADER_SIZE = 8
MAX_READ_SIZE = 1 << 20
PCM, IEEE_FLOAT, A_LAW, MU_LAW, EXTENSIBLE = 1, 3, 6, 7, 0xFFFE
METADATA_TAGS = (b"LIST", b"id3 ", b"ID3", b"TAG", b"APETAGEX", b"cue ", b"iXML", b"guan", b"JUNK")
"""Metadata that taggers append without updating the RIFF length."""


@dataclass(frozen=True)
class WavHeader:
    """The format of a WAV file and the extent of its data. Sizes and offsets are in bytes."""

    codec_name: str | None
    """FFmpeg's name of the PCM codec, or None for a compressed encoding."""
    channel_count: int
    sample_rate: int
    frame_size: int
    byte_order: str
    data_offset: int
    data_size: int | None
    """None if the field holds a streaming writer's placeholder."""
    riff_end: int

    def check_file_size(self, file_size: int) -> None:
        """Raise InputError if a file of `file_size` bytes ends inside the data chunk."""
        available = file_size - self.data_offset
        # Some writers store the file's size or the RIFF length in the data length field.
        is_outer_size = self.data_size in (file_size, file_size - CHUNK_HEADER_SIZE)
        if self.data_size is not None and available < self.data_size and not is_outer_size:
            raise InputError(
                f"the file is truncated: the WAV data length field is {self.data_size} bytes, "
                f"but only {available} follow it"
            )


def is_wav(signature: bytes) -> bool:
    return signature[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64") and signature[8:12] == b"WAVE"


def read_wav_header(file: BinaryIO, signature: bytes) -> WavHeader:
    """Read from the end of the 12-byte `signature` to the first byte of the data."""
    order = ">" if signature.startswith(b"RIFX") else "<"
    offset, chunks = SIGNATURE_SIZE, {}
    try:
        while True:
            chunk_id, size = struct.unpack(f"{order}4sI", file.read(CHUNK_HEADER_SIZE))
            offset += CHUNK_HEADER_SIZE
            if chunk_id == b"data":
                break
            for index, content in enumerate(_read_bytes(file, size + size % 2, MAX_READ_SIZE)):
                offset += len(content)
                if index == 0 and chunk_id in (b"fmt ", b"ds64"):
                    chunks[chunk_id] = content
        fields = struct.unpack_from(f"{order}HHIIHH", chunks[b"fmt "])
        tag, channel_count, rate, _, frame_size, bits = fields
        if tag == EXTENSIBLE:
            tag = struct.unpack_from(f"{order}I", chunks[b"fmt "], 24)[0]
        (riff_size,) = struct.unpack_from(f"{order}I", signature, 4)
        if b"ds64" in chunks:
            riff_size, size = struct.unpack_from("<QQ", chunks[b"ds64"])
    except struct.error, KeyError:
        raise InputError("the WAV header is truncated or lacks a fmt or data chunk") from None
    if not channel_count:
        raise InputError("the WAV header declares 0 channels")
    width = -(-bits // 8)
    if (width, frame_size) == (3, 4 * channel_count):
        width = 4
    codec_name = _get_codec_name(tag, width, order)
    return WavHeader(
        codec_name,
        channel_count,
        rate,
        width * channel_count if codec_name else max(frame_size, 1),
        order,
        offset,
        None if _is_placeholder(size) else size,
        0 if _is_placeholder(riff_size) else riff_size + CHUNK_HEADER_SIZE,
    )


def iter_wav_data(file: BinaryIO, header: WavHeader, frames_per_block: int) -> Iterator[bytes]:
    """Yield the data in whole frames, continuing past a stale length field unless metadata follows.

    `file` must be at `header.data_offset`.
    """
    frame_size = header.frame_size
    block_size = frame_size * min(frames_per_block, MAX_READ_SIZE // frame_size)
    remainder = b""
    for content in _iter_data_bytes(file, header, block_size):
        block = remainder + content
        end = len(block) - len(block) % frame_size
        remainder = block[end:]
        if end:
            yield block[:end]


def _iter_data_bytes(file: BinaryIO, header: WavHeader, block_size: int) -> Iterator[bytes]:
    if header.data_size is not None:
        offset = header.data_offset
        for content in _read_bytes(file, header.data_size, block_size):
            offset += len(content)
            yield content
        header.check_file_size(offset)
        trailer = file.read(SIGNATURE_SIZE + 1)
        # The pad byte after a chunk of odd size is often omitted.
        paddings = range(header.data_size % 2 + 1)
        if any(_is_end_of_data(trailer[size:], offset + size, header) for size in paddings):
            return
        yield trailer
    yield from iter(lambda: file.read(block_size), b"")


def _is_end_of_data(trailer: bytes, offset: int, header: WavHeader) -> bool:
    if is_wav(trailer):
        raise InputError(f"a second WAV file starts at byte {offset}; pass the files separately")
    if len(trailer) < CHUNK_HEADER_SIZE or trailer.startswith(METADATA_TAGS):
        return True
    chunk_id, size = struct.unpack_from(f"{header.byte_order}4sI", trailer)
    is_text = chunk_id.isascii() and chunk_id.decode().isprintable()
    return is_text and offset + size <= header.riff_end


def _read_bytes(file: BinaryIO, size: int, block_size: int) -> Iterator[bytes]:
    while size and (content := file.read(min(size, block_size))):
        size -= len(content)
        yield content


def _is_placeholder(size: int) -> bool:
    """Streaming writers (sox, arecord, FFmpeg, GStreamer) store a length near a power of two."""
    return any(abs(size - (1 << bits)) <= 1 << 17 for bits in (31, 32, 63, 64))


def _get_codec_name(tag: int, width: int, byte_order: str) -> str | None:
    suffix = f"{8 * width}{'be' if byte_order == '>' else 'le'}"
    if width == 1:
        return {PCM: "pcm_u8", A_LAW: "pcm_alaw", MU_LAW: "pcm_mulaw"}.get(tag)
    if tag == PCM and width in (2, 3, 4, 8):
        return f"pcm_s{suffix}"
    return f"pcm_f{suffix}" if tag == IEEE_FLOAT and width in (4, 8) else None
