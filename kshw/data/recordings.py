"""Decodes the audio files of a dataset's entries."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kshw.data.audio import Samples, convert_source, resample_blocks
from kshw.data.decoding import is_pipe, open_audio
from kshw.data.examples import Example, Transcript
from kshw.data.readers.entries import Entry
from kshw.data.segmentation import segment_words
from kshw.data.storage import Recording, SampleStore, StoredRecording, iter_blocks
from kshw.errors import InputError
from kshw.graph.frontend import SAMPLE_RATES

MAX_SAMPLES = 1 << 33
"""The limit on a dataset with its noise: a 17 GB temporary file, or 149 hours at 16 kHz."""

PROBED_FILE_COUNT = 64
MIN_PROBED_FILE_SIZE = 1 << 18
"""Opening a short clip costs as much as decoding it, so only a sample of the clips and all files of
at least this many bytes have their headers read ahead."""

UNALIGNED_LABEL = "_transcript"

LABEL_TOLERANCE_SECONDS = 0.01
"""How far a label may extend past an end of its recording, as rounded times do."""


def read_recordings(
    entries: list[Entry], rate: int | None, align: bool
) -> tuple[list[Example], list[Transcript], int]:
    """Return the examples, the transcripts and their rate: by default the most common one."""
    recordings, rate = load_recordings(list(dict.fromkeys(entry.path for entry in entries)), rate)
    examples, transcripts = [], []
    for entry in entries:
        recording = recordings[entry.path]
        if entry.words is None:
            examples.append(_create_example(entry, recording, rate))
        else:
            transcripts.append(Transcript(entry.words, entry.speaker, entry.origin, recording))
            whole = Example.from_recording(UNALIGNED_LABEL, recording, entry.origin, entry.speaker)
            examples += _align_words(transcripts[-1], rate) if align else [whole]
    return examples, transcripts, rate


def load_recordings(
    paths: Sequence[Path], rate: int | None, used_sample_count: int = 0
) -> tuple[dict[Path, StoredRecording], int]:
    """Decode `paths` into one store, at `rate` Hz or else at their most common rate.

    Raises InputError if they exceed MAX_SAMPLES, of which `used_sample_count` are already in use.
    """
    stride = -(-len(paths) // PROBED_FILE_COUNT)
    headers = {}
    for index, path in enumerate(paths):
        if not is_pipe(path) and (index % stride == 0 or _is_large_file(path)):
            with open_audio(path) as source:
                headers[path] = source.sample_rate, source.estimated_seconds
    sampled_rates = [headers[path][0] for path in paths[::stride] if path in headers]
    trial_rate = rate or _select_rate(sampled_rates)
    if headers:
        seconds = sum(seconds for _, seconds in headers.values())
        longest = max(headers, key=lambda path: headers[path][1])
        sample_count = used_sample_count + round(seconds * trial_rate)
        check_sample_count(sample_count, trial_rate, f"{longest}: ")
    recordings = _decode_files(paths, trial_rate, used_sample_count)
    rate = rate or _select_rate([each.source_rate or trial_rate for each in recordings.values()])
    if rate != trial_rate:
        recordings.clear()
        recordings = _decode_files(paths, rate, used_sample_count)
    return recordings, rate


def resample_recordings(
    recordings: Sequence[Recording], rate: int, new_rate: int
) -> list[Recording]:
    """Resample in blocks. Stored recordings go to a new store, and arrays remain arrays."""
    check_sample_count(sum(map(len, recordings)) * new_rate // rate, new_rate)
    store = SampleStore()

    def resample_recording(recording: Recording) -> Recording:
        blocks = resample_blocks(iter_blocks(recording), rate, new_rate)
        if isinstance(recording, StoredRecording):
            return store.append(blocks, recording.path, recording.source_rate)
        return np.concatenate(list(blocks))

    return list(map(resample_recording, recordings))


def check_sample_count(sample_count: int, rate: int, prefix: str = "") -> None:
    """Raise InputError, with a message that starts with `prefix`, if past MAX_SAMPLES."""
    if sample_count > MAX_SAMPLES:
        raise InputError(
            f"{prefix}the data holds at least {sample_count / rate / 3600:.1f} hours of audio; "
            f"the limit at {rate} Hz is {MAX_SAMPLES / rate / 3600:.1f}"
        )


def _is_large_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size >= MIN_PROBED_FILE_SIZE


def _select_rate(rates: Sequence[int]) -> int:
    [(most_common, _)] = Counter(rates or SAMPLE_RATES[-1:]).most_common(1)
    return min(most_common, SAMPLE_RATES[-1])


def _decode_files(
    paths: Sequence[Path], rate: int, used_sample_count: int
) -> dict[Path, StoredRecording]:
    store, recordings = SampleStore(), {}

    def check_block(block: Samples) -> Samples:
        check_sample_count(used_sample_count + store.sample_count + len(block), rate)
        return block

    for path in paths:
        with open_audio(path) as source:
            blocks = map(check_block, convert_source(source, rate))
            reopenable_path = None if is_pipe(path) else path
            recording = store.append(blocks, reopenable_path, source.sample_rate)
        is_converted = (source.channel_count, source.sample_rate) != (1, rate)
        recordings[path] = replace(recording, is_converted=is_converted)
        if not recordings[path]:
            raise InputError(f"{path}: the file holds no samples")
    return recordings


def _create_example(entry: Entry, recording: Recording, rate: int) -> Example:
    seconds = len(recording) / rate
    end = seconds if entry.end is None else entry.end
    if (
        entry.start < -LABEL_TOLERANCE_SECONDS
        or entry.start >= seconds
        or end > seconds + LABEL_TOLERANCE_SECONDS
    ):
        raise InputError(
            f"{entry.origin}: {entry.label!r} from {entry.start:g} to {end:g} s is outside "
            f"{entry.path.name}, which lasts {seconds:.3f} s"
        )
    start_index = min(max(round(entry.start * rate), 0), len(recording) - 1)
    end_index = min(max(round(end * rate), start_index + 1), len(recording))
    return Example(entry.label, entry.speaker, entry.origin, recording, start_index, end_index)


def _align_words(transcript: Transcript, rate: int) -> list[Example]:
    words, recording = transcript.words, transcript.samples
    spans = segment_words(recording, rate, len(words))
    if len(spans) < len(words):
        raise InputError(
            f"{transcript.origin}: the transcript has {len(words)} words, but only {len(spans)} "
            "segments were detected; give their times in a label file"
        )
    return [
        Example(word, transcript.speaker, f"{transcript.origin} word {number}", recording, *span)
        for number, (word, span) in enumerate(zip(words, spans, strict=True), 1)
    ]
