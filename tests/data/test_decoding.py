import contextlib
import io
import os
import struct
import threading

import av
import numpy as np
import pytest
import soundfile

from kshw.data.audio import compute_rms, read_audio, read_audio_info, stream_audio
from kshw.errors import InputError

RATE = 16_000
TIME = np.arange(5 * RATE + 11) / RATE
CHIRP = np.rint(9000 * np.sin(2 * np.pi * (200 + 100 * TIME) * TIME)).astype(np.int16)


class UnseekableBuffer:
    """Keeps a muxer from updating its length fields."""

    def __init__(self):
        self.buffer = io.BytesIO()
        self.write = self.buffer.write


def encode_audio(container_format, codec, samples=CHIRP, seekable=True, rate=RATE, **options):
    output = io.BytesIO() if seekable else UnseekableBuffer()
    with av.open(output, "w", container_format, container_options=options) as container:
        stream = container.add_stream(codec, rate, layout="mono", bit_rate=64_000)
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return (output if seekable else output.buffer).getvalue()


def encode_with_libsndfile(container_format, subtype=None, samples=CHIRP, endian=None):
    output = io.BytesIO()
    soundfile.write(output, samples, RATE, subtype, endian, container_format)
    return output.getvalue()


def set_wav_length(content, data_size, riff_size=None):
    riff_size = min(data_size + 36, 2**32 - 1) if riff_size is None else riff_size
    fields = [struct.pack("<I", size) for size in (riff_size, data_size)]
    return content[:4] + fields[0] + content[8:40] + fields[1] + content[44:]


@pytest.fixture(params=["file", "fifo"])
def decode_audio(request, tmp_path):
    def decode_content(content):
        path = tmp_path / "audio"
        path.unlink(missing_ok=True)
        if request.param == "file":
            path.write_bytes(content)
            return read_audio(path, RATE)

        def write_pipe():
            with contextlib.suppress(BrokenPipeError):
                path.write_bytes(content)

        os.mkfifo(path)
        writer = threading.Thread(target=write_pipe)
        writer.start()
        try:
            return read_audio(path, RATE)
        finally:
            writer.join()

    return decode_content


LOSSLESS_ENCODERS = {
    "wav": lambda: encode_audio("wav", "pcm_s16le"),
    "flac": lambda: encode_audio("flac", "flac"),
    "alac": lambda: encode_audio("ipod", "alac"),
    "caf": lambda: encode_with_libsndfile("CAF", "ALAC_16"),
    "caf-pcm": lambda: encode_with_libsndfile("CAF"),
    "aiff": lambda: encode_with_libsndfile("AIFF"),
    "au": lambda: encode_with_libsndfile("AU"),
    "w64": lambda: encode_with_libsndfile("W64"),
    "rf64": lambda: encode_with_libsndfile("RF64"),
    "nist": lambda: encode_with_libsndfile("NIST"),
    "rifx": lambda: encode_with_libsndfile("WAV", "PCM_24", endian="BIG"),
}
STREAMING_ENCODERS = {
    f"streamed-{name}": lambda name=name, codec=codec: encode_audio(name, codec, seekable=False)
    for name, codec in [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("au", "pcm_s16be"),
        ("caf", "pcm_s16be"),
    ]
}
LOSSY_ENCODERS = {
    "mp3": lambda: encode_with_libsndfile("MP3"),
    "vorbis": lambda: encode_with_libsndfile("OGG"),
    "opus": lambda: encode_audio("ogg", "libopus"),
    "m4a": lambda: encode_audio("ipod", "aac"),
    "webm": lambda: encode_audio("webm", "libopus"),
}


@pytest.mark.parametrize("name", LOSSLESS_ENCODERS | STREAMING_ENCODERS)
def test_lossless_formats_are_bit_exact(decode_audio, name):
    assert np.array_equal(decode_audio((LOSSLESS_ENCODERS | STREAMING_ENCODERS)[name]()), CHIRP)


@pytest.mark.parametrize("name", LOSSY_ENCODERS)
def test_lossy_formats_are_gapless(decode_audio, name):
    actual = decode_audio(LOSSY_ENCODERS[name]())
    assert len(actual) == len(CHIRP)
    errors = (actual - CHIRP.astype(float))[: 5 * RATE].reshape(50, -1)
    assert max(map(compute_rms, errors)) < 0.15 * compute_rms(CHIRP)


@pytest.mark.parametrize(("container_format", "codec"), [("mp3", "libmp3lame"), ("adts", "aac")])
def test_lossy_stream_without_length_header_is_complete(decode_audio, container_format, codec):
    actual = decode_audio(encode_audio(container_format, codec, seekable=False))
    assert 0 <= len(actual) - len(CHIRP) < 2400
    assert min(map(compute_rms, actual[1600 : 5 * RATE].reshape(49, -1))) > 0.8 * compute_rms(CHIRP)


@pytest.mark.parametrize("name", ["mp3", "flac", "wav", "vorbis", "aiff"])
def test_trailing_id3_tag_is_ignored(decode_audio, name):
    content = (LOSSLESS_ENCODERS | LOSSY_ENCODERS)[name]()
    assert np.array_equal(
        decode_audio(content + b"TAG" + b"title".ljust(125)), decode_audio(content)
    )


def test_metadata_need_not_be_utf8(decode_audio):
    content = encode_audio("flac", "flac").replace(b"Lavf", b"\xe9\xff\xe9\xff")
    assert np.array_equal(decode_audio(content), CHIRP)


@pytest.mark.parametrize("name", [*LOSSLESS_ENCODERS, *LOSSY_ENCODERS, "streamed-flac"])
def test_truncated_files_are_refused(decode_audio, name):
    content = (LOSSLESS_ENCODERS | LOSSY_ENCODERS | STREAMING_ENCODERS)[name]()
    for fraction in np.random.default_rng(0).uniform(0, 0.9, 4):
        with pytest.raises(InputError, match="truncated"):
            decode_audio(content[: int(fraction * len(content))])


def test_ogg_truncated_at_a_page_boundary_is_refused(decode_audio):
    content = LOSSY_ENCODERS["opus"]()
    with pytest.raises(InputError, match="no end-of-stream page"):
        decode_audio(content[: content.rindex(b"OggS")])


@pytest.mark.parametrize("name", ["flac", "streamed-flac", "opus", "mp3"])
def test_missing_bytes_in_the_middle_are_refused(decode_audio, name):
    content = (LOSSLESS_ENCODERS | LOSSY_ENCODERS | STREAMING_ENCODERS)[name]()
    with pytest.raises(InputError, match="corrupt"):
        decode_audio(content[: len(content) * 6 // 10] + content[len(content) * 7 // 10 :])


@pytest.mark.parametrize("data_size", [0, 2, 32_000, 32_001, 0x7FFF_F000, 2**31, 2**32 - 1])
def test_wav_with_stale_or_streaming_length_is_complete(decode_audio, data_size):
    content = set_wav_length(encode_with_libsndfile("WAV"), data_size)
    assert np.array_equal(decode_audio(content), CHIRP)


def test_stale_wav_length_before_samples_that_resemble_a_chunk(decode_audio):
    samples = CHIRP.copy()
    samples[1000:1004] = np.frombuffer(b"abcd\4\0\0\0", np.int16)
    content = set_wav_length(encode_with_libsndfile("WAV", samples=samples), 2000)
    assert np.array_equal(decode_audio(content), samples)


def test_stale_wav_length_behind_an_id3_tag(decode_audio):
    tag = b"ID3\3\0\0\0\0\1\2" + bytes(130)
    content = set_wav_length(encode_with_libsndfile("WAV"), 2000)
    assert np.array_equal(decode_audio(tag + content), CHIRP)


def test_chunk_after_wav_data_is_not_audio(decode_audio):
    content = encode_with_libsndfile("WAV") + b"wamd" + struct.pack("<I", 40) + bytes(range(40))
    content = set_wav_length(content, 2 * len(CHIRP), len(content) - 8)
    assert np.array_equal(decode_audio(content), CHIRP)


def test_concatenated_wav_files_are_refused(decode_audio):
    with pytest.raises(InputError, match="second WAV file"):
        decode_audio(2 * encode_with_libsndfile("WAV"))


def test_chained_ogg_is_complete(decode_audio):
    content = LOSSY_ENCODERS["vorbis"]() + encode_with_libsndfile("OGG", samples=CHIRP[:RATE])
    assert len(decode_audio(content)) == pytest.approx(len(CHIRP) + RATE, abs=1024)


def test_flac_with_stale_length_is_complete(decode_audio):
    content = bytearray(LOSSLESS_ENCODERS["flac"]())
    content[22:26] = struct.pack(">I", len(CHIRP) - 100)
    assert np.array_equal(decode_audio(bytes(content)), CHIRP)


def test_unfinished_aiff_is_refused(decode_audio):
    header = encode_with_libsndfile("AIFF", samples=CHIRP[:100])
    with pytest.raises(InputError, match="AIFF length field"):
        decode_audio(header + CHIRP[100:].byteswap().tobytes())


def test_compressed_wav_is_read_unless_unfinished(tmp_path):
    content = encode_with_libsndfile("WAV", "IMA_ADPCM")
    (tmp_path / "a.wav").write_bytes(content)
    assert compute_rms(
        read_audio(tmp_path / "a.wav", RATE)[: len(CHIRP)] - CHIRP
    ) < 0.05 * compute_rms(CHIRP)
    (tmp_path / "a.wav").write_bytes(content + content[-4096:])
    with pytest.raises(InputError, match="WAV data length field"):
        read_audio(tmp_path / "a.wav", RATE)


def test_change_of_sample_rate_is_refused(decode_audio):
    parts = [encode_audio("adts", "aac", seekable=False, rate=rate) for rate in (RATE, 32_000)]
    with pytest.raises(InputError, match="sample rate or channel count changes"):
        decode_audio(b"".join(parts))


def test_playlist_is_not_followed(tmp_path):
    (tmp_path / "a.wav").write_bytes(LOSSLESS_ENCODERS["wav"]())
    (tmp_path / "b.wav").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(InputError, match="cannot read"):
        read_audio(tmp_path / "b.wav", RATE)


def test_wav_on_a_pipe_is_decoded_before_it_ends():
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb"), os.fdopen(write_end, "wb", buffering=0) as writer:
        writer.write(STREAMING_ENCODERS["streamed-wav"]()[:RATE])
        block = next(stream_audio(f"/dev/fd/{read_end}", RATE))
    assert np.array_equal(block, CHIRP[: RATE // 8])


def test_audio_info_is_exact_without_a_length_field(tmp_path):
    (tmp_path / "a.flac").write_bytes(STREAMING_ENCODERS["streamed-flac"]())
    assert read_audio_info(tmp_path / "a.flac") == (RATE, len(CHIRP) / RATE)


def test_corrupt_headers_raise_only_input_errors(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("WAV", "RF64", "FLAC", "AIFF", "OGG", "CAF", "AU", "MP3"):
        original = np.frombuffer(encode_with_libsndfile(name, samples=CHIRP[:800]), np.uint8)
        for _ in range(30):
            content = original.copy()
            content[rng.integers(64, size=2)] = rng.choice([0, 1, 127, 255], 2)
            (tmp_path / "audio").write_bytes(content.tobytes())
            with contextlib.suppress(InputError):
                assert read_audio(tmp_path / "audio", RATE).dtype == np.int16


@pytest.mark.parametrize("seekable", [False, True])
def test_concatenated_mp3_files_with_tags_are_complete(decode_audio, seekable):
    content = encode_audio("mp3", "libmp3lame", seekable=seekable)
    assert content.startswith(b"ID3")
    assert 0 <= len(decode_audio(2 * content)) - 2 * len(CHIRP) < 4800
