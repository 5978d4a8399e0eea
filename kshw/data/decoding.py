"""Decodes audio files and pipes with PyAV: completely, or with an error that names the cause."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from numpy.typing import NDArray

from kshw.data import wav
from kshw.data.containers import check_container
from kshw.errors import InputError

if TYPE_CHECKING:
    from av import AudioCodecContext, AudioFrame, AudioStream
    from av.container import InputContainer

STANDARD_INPUT = Path("-")
FILE_RATES = range(1_000, 768_001)
BLOCK_FRAMES = 1 << 16
PIPE_BLOCKS_PER_SECOND = 8

DEMUXERS = "wav,w64,flac,ogg,mp3,aiff,au,caf,nistsphere,mov,aac,matroska,amr,voc,ircam,wv,avr,pvf"
"""The FFmpeg demuxers in use. Playlists, which would open other files and URLs, are excluded."""

LENGTH_TOLERANCES = {"mp3float": 1_152, "aac": 8_192}
DEFAULT_LENGTH_TOLERANCE = 4_000
"""By lossy decoder, the frames that a declared length may include but an intact file lack: the MP3
header packet, AAC's priming and padding, or Opus's pre-skip."""

MAX_PADDING_FRAMES = 4_096


@dataclass(frozen=True)
class AudioSource:
    """An open audio file. `blocks` can be consumed once."""

    sample_rate: int
    channel_count: int
    estimated_seconds: float
    """The duration according to the header, or 0 if it gives none."""
    is_lossy: bool
    blocks: Iterator[NDArray]
    """Arrays of shape (frames, channels), in the codec's sample type."""


def is_pipe(path: Path) -> bool:
    """Whether `path` can be read only once."""
    return path == STANDARD_INPUT or path.is_fifo() or path.is_socket() or path.is_char_device()


@contextmanager
def open_audio(path: Path) -> Iterator[AudioSource]:
    """Open a file, a FIFO, or standard input for "-". Errors in the body gain the path as a prefix.

    PCM WAV on a pipe is decoded as it arrives. Any other format is first copied to a temporary
    file, because its length checks need to seek.
    """
    import av  # Deferred: commands that read no audio should not load FFmpeg.

    try:
        with ExitStack() as stack:
            source = _open_source(path, stack)
            yield source
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: cannot read it as audio: it is truncated, corrupt, or has no header of a "
            f"supported format ({error.strerror})"
        ) from error
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error


def _open_source(path: Path, stack: ExitStack) -> AudioSource:
    file: BinaryIO
    file = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
    if file.isatty():
        raise InputError("it is a terminal; pipe audio into it or pass a file")
    signature = file.read(wav.SIGNATURE_SIZE)
    if not signature:
        raise InputError("cannot read it as audio: it is empty")
    if not wav.is_wav(signature) and not file.seekable():
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.write(signature)
        shutil.copyfileobj(file, copy)
        file = copy
    if signature.startswith(b"ID3"):
        # Some taggers prepend an ID3v2 tag to a WAV file.
        file.seek(_get_id3_size(signature))
        signature = file.read(wav.SIGNATURE_SIZE)
    if wav.is_wav(signature):
        header = wav.read_wav_header(file, signature)
        if file.seekable():
            header.check_file_size(os.fstat(file.fileno()).st_size)
        if header.codec_name:
            return _open_pcm_wav(file, header)
        _check_compressed_wav(file, header)
    check_container(file)
    # Naming the demuxer skips format probing, which is slow next to decoding a short clip.
    return _open_container(file, "flac" if signature.startswith(b"fLaC") else None, stack)


def _get_id3_size(content: bytes) -> int:
    """The size of the ID3v2 tag that starts `content`, or 0. Its field has seven bits a byte."""
    if not content.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * index for index, byte in enumerate(content[9:5:-1]))


def _check_sample_rate(sample_rate: int) -> None:
    if sample_rate not in FILE_RATES:
        raise InputError(
            f"its sample rate of {sample_rate} Hz is outside {FILE_RATES[0]} to {FILE_RATES[-1]} Hz"
        )


def _open_pcm_wav(file: BinaryIO, header: wav.WavHeader) -> AudioSource:
    import av

    rate = header.sample_rate
    _check_sample_rate(rate)
    # Interleaved PCM is decoded as one channel, which works for any channel count.
    decoder = av.AudioCodecContext.create(str(header.codec_name), "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.sample_rate, decoder.layout = rate, "mono"
    frames_per_block = BLOCK_FRAMES if file.seekable() else rate // PIPE_BLOCKS_PER_SECOND
    blocks = (
        frame.to_ndarray().reshape(-1, header.channel_count)
        for content in wav.iter_wav_data(file, header, frames_per_block)
        for frame in decoder.decode(av.Packet(content))
    )
    size = os.fstat(file.fileno()).st_size - header.data_offset if file.seekable() else 0
    return AudioSource(rate, header.channel_count, size / header.frame_size / rate, False, blocks)


def _check_compressed_wav(file: BinaryIO, header: wav.WavHeader) -> None:
    if not file.seekable():
        raise InputError("a WAV on a pipe must be PCM; pass a compressed WAV as a file")
    size = sum(map(len, wav.iter_wav_data(file, header, BLOCK_FRAMES)))
    if header.data_size and size > header.data_size:
        raise InputError(
            f"the file is unfinished: the WAV data length field is {header.data_size} bytes, "
            f"but {size} follow it"
        )


def _open_container(file: BinaryIO, demuxer: str | None, stack: ExitStack) -> AudioSource:
    import av

    options = {"format_whitelist": DEMUXERS, "protocol_whitelist": "none", "max_probe_packets": "1"}
    container = stack.enter_context(av.open(file, "r", demuxer, container_options=options))
    if not container.streams.audio:
        raise InputError("cannot read it as audio: it has no audio stream")
    stream = container.streams.audio[0]
    decoder = stream.codec_context
    # FFmpeg decodes the G.721 and G.723 files that libsndfile writes to distorted audio.
    if decoder is None or decoder.name.startswith("g726"):
        raise InputError("its codec is not supported; convert it to PCM WAV or FLAC")
    _check_sample_rate(decoder.sample_rate)
    if decoder.name == "flac":
        decoder.options = {"err_detect": "crccheck+explode"}
    seconds = _get_declared_seconds(container, stream)
    blocks = _group_frames(_decode_frames(container, stream))
    if seconds:
        blocks = _trim_to_length(blocks, seconds, decoder)
    is_lossy = not decoder.codec.lossless
    return AudioSource(decoder.sample_rate, decoder.channels, seconds, is_lossy, blocks)


def _get_declared_seconds(container: InputContainer, stream: AudioStream) -> float:
    """The duration that the container stores, or 0 if FFmpeg could only estimate one."""
    import av

    # FFmpeg derives wrong durations for these block codecs; their containers' sizes are checked.
    is_block_codec = stream.codec_context.name.startswith(("gsm", "adpcm"))
    if container.duration_estimation_method != "stream" or is_block_codec:
        return 0
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _decode_frames(container: InputContainer, stream: AudioStream) -> Iterator[AudioFrame]:
    import av

    decoder = stream.codec_context
    frame_count, is_corrupt, first_pts = 0, False, None
    is_mp3 = decoder.name.startswith("mp3")

    def create_error() -> InputError:
        seconds = frame_count / decoder.sample_rate
        return InputError(
            f"the file is truncated, corrupt or concatenated: cannot read it past {seconds:.3f} s"
        )

    # FFmpeg trims too much from the end of these, so `_trim_to_length` removes the padding.
    keeps_padding = (container.format.name, decoder.name) in (("caf", "alac"), ("ogg", "vorbis"))
    for packet in container.demux(stream):
        if keeps_padding and packet.has_sidedata("skip_samples"):
            trim_counts = packet.get_sidedata("skip_samples")
            trim_counts.update(bytes(trim_counts)[:4].ljust(trim_counts.data_size, b"\0"))
            packet.set_sidedata(trim_counts)
        try:
            # In concatenated MP3 files, each later file's tag is a prefix of its first packet.
            tag_size = _get_id3_size(bytes(packet)) if is_mp3 else 0
            is_tagged = 0 < tag_size < packet.size
            frames = decoder.decode(av.Packet(bytes(packet)[tag_size:]) if is_tagged else packet)
        except av.InvalidDataError:
            # Tags and padding around MP3 packets reach the decoder. Harmless at either end.
            if not is_mp3:
                raise create_error() from None
            is_corrupt = frame_count > 0
            continue
        for frame in frames:
            if container.format.name == "flac" and frame.pts is not None:
                # The FLAC parser drops damaged packets, which leaves a gap in the timestamps.
                first_pts = frame.pts if first_pts is None else first_pts
                is_corrupt = frame.pts - first_pts != frame_count
            if is_corrupt:
                raise create_error()
            frame_count += frame.samples
            yield frame


def _group_frames(frames: Iterable[AudioFrame]) -> Iterator[NDArray]:
    """Join FFmpeg's short frames into blocks of BLOCK_FRAMES, of shape (frames, channels)."""
    import av

    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        try:
            fifo.write(frame)
        except ValueError:
            raise InputError(
                "its sample rate or channel count changes at "
                f"{fifo.samples_written / fifo.sample_rate:.3f} s; pass each part as its own file"
            ) from None
        yield from map(_to_array, fifo.read_many(BLOCK_FRAMES))
    if fifo.samples_written and (last := fifo.read()):
        yield _to_array(last)


def _to_array(frame: AudioFrame) -> NDArray:
    array = frame.to_ndarray()
    return array.T if frame.format.is_planar else array.reshape(frame.samples, -1)


def _trim_to_length(
    blocks: Iterable[NDArray], seconds: float, decoder: AudioCodecContext
) -> Iterator[NDArray]:
    """Drop codec padding past the declared duration, and raise InputError if audio is missing."""
    sample_rate = decoder.sample_rate
    if decoder.codec.lossless:  # Matroska rounds durations to milliseconds.
        max_padding, tolerance = 0, sample_rate // 1000 + 1
    else:
        max_padding = MAX_PADDING_FRAMES
        tolerance = LENGTH_TOLERANCES.get(decoder.name, DEFAULT_LENGTH_TOLERANCE)
    expected_count, frame_count = round(seconds * sample_rate), 0
    excess: list[NDArray] = []
    for block in blocks:
        split = max(expected_count - frame_count, 0)
        frame_count += len(block)
        if split:
            yield block[:split]
        if split < len(block):
            excess.append(block[split:])
        # More than padding means that the declared duration is stale, or covers one chained stream.
        if frame_count > expected_count + max_padding:
            yield from excess
            excess.clear()
    if frame_count < expected_count - tolerance:
        raise InputError(
            f"the file is truncated or corrupt: its header declares {seconds:.3f} s, but only "
            f"{frame_count / sample_rate:.3f} s can be decoded"
        )
