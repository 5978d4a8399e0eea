"""Audio in the chip's input format: mono, 16 bits, at one sample rate."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from kshw.data.decoding import AudioSource, open_audio
from kshw.data.downmix import downmix_blocks
from kshw.errors import InputError

Samples = NDArray[np.int16]

FULL_SCALE = 1 << 15
AUDIO_SUFFIXES = frozenset(
    f".{name}"
    for names in (
        "wav wave w64 rf64 flac ogg oga opus mp3 aif aiff aifc au snd caf sph nist",
        "m4a m4b mp4 aac wma webm mka amr 3gp 3gpp 3ga",
    )
    for name in names.split()
)
MAX_PEAK, MAX_LOSSY_PEAK = 1.2, 4.0
"""The largest float sample that is saturated, not refused. Lossy codecs overshoot loud input."""


class AudioInfo(NamedTuple):
    rate: int
    seconds: float


def read_audio_info(path: Path | str) -> AudioInfo:
    """The sample rate and the exact duration. Decodes the whole file, as headers can be wrong."""
    with open_audio(Path(path)) as source:
        return AudioInfo(source.sample_rate, sum(map(len, source.blocks)) / source.sample_rate)


def stream_audio(path: Path | str, rate: int) -> Iterator[Samples]:
    """Yield a file, a FIFO or standard input ("-") as mono int16 blocks at `rate` Hz.

    A 16-bit mono file at `rate` passes through unchanged. Raises InputError for a file that is
    truncated or corrupt, or whose float samples are NaN or far past full scale.
    """
    with open_audio(Path(path)) as source:
        yield from convert_source(source, rate)


def read_audio(path: Path | str, rate: int) -> Samples:
    """All the samples of `stream_audio` in one array."""
    return np.concatenate([np.empty(0, np.int16), *stream_audio(path, rate)])


def convert_source(source: AudioSource, rate: int) -> Iterator[Samples]:
    """Downmix, resample and quantize the blocks of `source`."""
    first_blocks = list(islice(source.blocks, 1))
    source = replace(source, blocks=chain(first_blocks, source.blocks))
    is_int16 = all(block.dtype == np.int16 for block in first_blocks)
    if is_int16 and (source.channel_count, source.sample_rate) == (1, rate):
        yield from (block[:, 0] for block in source.blocks)
    else:
        yield from resample_blocks(downmix_blocks(scale_blocks(source)), source.sample_rate, rate)


def scale_blocks(source: AudioSource) -> Iterator[NDArray[np.float32]]:
    """Yield the blocks of `source`, of shape (frames, channels), in units of one 16-bit LSB."""
    frame_count = 0
    for block in source.blocks:
        if block.dtype.kind == "f":
            _check_float_range(block, frame_count, source)
            yield block.clip(-1, 1).astype(np.float32, copy=False) * FULL_SCALE
        elif block.dtype == np.uint8:
            yield (block.astype(np.float32) - 128) * 256
        else:
            yield block.astype(np.float32) * np.float32(2.0 ** (16 - 8 * block.itemsize))
        frame_count += len(block)


def resample_blocks(blocks: Iterable[NDArray], rate: int, new_rate: int) -> Iterator[Samples]:
    """Resample mono blocks, in LSB units, from `rate` to `new_rate` Hz, and quantize them."""
    if rate == new_rate:
        yield from map(to_samples, blocks)
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    for block in blocks:
        yield to_samples(resampler.resample_chunk(block.astype(np.float32, copy=False)))
    yield to_samples(resampler.resample_chunk(np.empty(0, np.float32), last=True))


def to_samples(signal: NDArray[np.floating]) -> Samples:
    """Round a signal in units of one LSB, and saturate it to int16."""
    return np.rint(signal).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)


def compute_rms(signal: NDArray) -> float:
    """The root mean square, or 0 for an empty signal."""
    floats = signal.astype(np.float32, copy=False)
    return float(np.sqrt(floats @ floats / max(len(floats), 1)))


def _check_float_range(block: NDArray, first_frame: int, source: AudioSource) -> None:
    limit = MAX_LOSSY_PEAK if source.is_lossy else MAX_PEAK
    if (peak := np.abs(block).max()) <= limit:
        return
    if not np.isfinite(peak):
        seconds = (first_frame + np.isfinite(block).all(axis=1).argmin()) / source.sample_rate
        raise InputError(f"the sample at {seconds:.3f} s is NaN or infinite")
    if source.estimated_seconds:  # A live pipe has no end to scan to.
        peak = max([peak, *(np.abs(later).max() for later in source.blocks)])
    raise InputError(
        f"its float samples exceed full scale: the peak is {peak:.6g}, and full scale is 1; "
        "normalize the file"
    )
