"""Matching label files to the audio files that they describe."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

from kshw.data.readers.entries import Entry, Listing
from kshw.data.readers.metadata import is_interval_table
from kshw.data.readers.options import ReaderOptions
from kshw.data.readers.raven import get_recording_name, is_raven_table, read_raven_table
from kshw.data.readers.text import read_lines, read_preview
from kshw.data.readers.text_labels import has_intervals, read_intervals, read_transcript
from kshw.data.readers.textgrid import read_textgrid
from kshw.data.readers.tree import AudioIndex, FileTree
from kshw.errors import InputError

UNSUPPORTED_SUFFIXES = (
    ".eaf",
    ".phn",
    ".wrd",
    ".jams",
    ".rttm",
    ".trs",
    ".svl",
    ".ann",
    ".mlf",
    ".srt",
    ".vtt",
    ".ctm",
    ".stm",
)
SUPPORTED_FORMATS = "a TextGrid, Audacity labels, a Raven selection table or a transcript"
_AUDACITY_LINE = re.compile(r"(\d+[.,]?\d*\t){2}|(\d+\.\d+ +){2}")
_HEADERLESS_EVENT = re.compile(r"(\d+\.\d+[,;\t]){2,3}\"?[^\W\d]{2}")


class Format(IntEnum):
    """Label formats, in order of precedence for one audio file."""

    TEXTGRID = 0
    RAVEN = 1
    INTERVALS = 2
    LAB_TRANSCRIPT = 3
    TEXT_TRANSCRIPT = 4
    UNSUPPORTED = 5
    EMPTY = 6


@dataclass
class Sidecars:
    """The label files of a tree.

    `label_files` maps each audio file that has any to the one in use. `orphans` are files in a
    label format that match no audio file. `recognized` is every file that was matched.
    """

    listing: Listing = field(default_factory=Listing)
    label_files: dict[Path, Path] = field(default_factory=dict)
    empty_files: set[Path] = field(default_factory=set)
    orphans: list[Path] = field(default_factory=list)
    recognized: set[Path] = field(default_factory=set)


def read_sidecars(tree: FileTree, options: ReaderOptions) -> Sidecars:
    """Read the label files of `tree`. Transcripts become labels if each has a single word."""
    sidecars = Sidecars()
    if not tree.other_files:
        return sidecars
    index = AudioIndex(tree.audio_files)
    audio_directories = {path.parent for path in tree.audio_files}
    candidates: dict[Path, list[tuple[Format, Path]]] = defaultdict(list)
    raven_entries: dict[Path, list[Entry]] = defaultdict(list)
    for path in tree.other_files:
        audio_paths = find_named_audio(path, index, path.parent not in audio_directories)
        if (label_format := _detect_format(path, bool(audio_paths))) is None:
            continue
        if label_format is Format.RAVEN:
            raven = read_raven_table(path, read_lines(path), index, audio_paths, options.columns)
            sidecars.listing.skipped_files += raven.skipped_files
            for entry in raven.entries:
                raven_entries[entry.path].append(entry)
            audio_paths = list({entry.path for entry in raven.entries}) or audio_paths
        if audio_paths:
            sidecars.recognized.add(path)
        else:
            sidecars.orphans.append(path)
        for audio_path in audio_paths:
            candidates[audio_path].append((label_format, path))
    for audio_path in filter(candidates.__contains__, tree.audio_files):
        label_format, path = _select_label_file(candidates[audio_path], sidecars.listing)
        sidecars.label_files[audio_path] = path
        if label_format is Format.EMPTY:
            sidecars.empty_files.add(path)
        elif label_format is Format.RAVEN:
            sidecars.listing.entries += _remove_duplicates(raven_entries[audio_path])
        else:
            sidecars.listing.add_listing(_read_label_file(label_format, path, audio_path, options))
    entries = sidecars.listing.entries
    if all(len(entry.labels) == 1 for entry in entries):
        entries[:] = [replace(entry, label=entry.labels[0], words=None) for entry in entries]
    return sidecars


def find_named_audio(path: Path, index: AudioIndex, search_elsewhere: bool) -> list[Path]:
    """The audio that `path` is named after: beside it, or the only such file elsewhere."""
    name = get_recording_name(path)
    if beside := index.find_in_directory(path.parent, name):
        return beside
    if not search_elsewhere:
        return []
    # A parallel tree, such as txt/p225/a.txt for wav/p225/a.wav, repeats the directory's name.
    matches = index.find_anywhere(Path(path.parent.name, name)) or index.find_anywhere(Path(name))
    return matches if len(matches) == 1 else []


def _detect_format(path: Path, has_audio: bool) -> Format | None:
    """The format of a label file, or None for any other file."""
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        return Format.TEXTGRID
    if suffix in UNSUPPORTED_SUFFIXES:
        return Format.UNSUPPORTED
    if suffix not in (".txt", ".lab", ".csv", ".tsv"):
        return None
    is_table = suffix in (".csv", ".tsv")
    transcript = Format.LAB_TRANSCRIPT if suffix == ".lab" else Format.TEXT_TRANSCRIPT
    try:
        lines = read_preview(path).splitlines(keepends=True)
    except InputError:
        # If no other label file takes precedence, reading this one again reports the error.
        is_label_file = has_audio and not is_table
        return transcript if is_label_file or ".selection" in path.name.lower() else None
    if is_raven_table(lines):
        return Format.RAVEN
    if is_table:
        has_events = has_audio and (
            any(map(_HEADERLESS_EVENT.match, lines[:1])) or is_interval_table(path)
        )
        return Format.UNSUPPORTED if has_events else None
    if not "".join(lines).strip():
        return Format.EMPTY if has_audio else None
    # A file without audio must match strictly, as a log may also start with two numbers.
    if has_intervals(lines) if has_audio else _AUDACITY_LINE.match(lines[0]):
        return Format.INTERVALS
    return transcript if has_audio or suffix == ".lab" else None


def _select_label_file(
    candidates: list[tuple[Format, Path]], listing: Listing
) -> tuple[Format, Path]:
    (label_format, path), *others = sorted(candidates)
    for other_format, other in others:
        if label_format is other_format is Format.RAVEN:
            continue
        if other_format <= Format.INTERVALS and label_format is not Format.TEXTGRID:
            raise InputError(f"{path} and {other} both label the same recording; remove one")
        listing.skip_file(other, f"{path.name} takes precedence")
    return label_format, path


def _read_label_file(
    label_format: Format, path: Path, audio_path: Path, options: ReaderOptions
) -> Listing:
    if label_format is Format.UNSUPPORTED:
        raise InputError(
            f"{path}: unsupported label format; convert it to {SUPPORTED_FORMATS}, "
            "or use --label-depth 1 if the directory names are the labels"
        )
    if label_format is Format.TEXTGRID:
        return Listing(read_textgrid(path, audio_path, options.tier))
    if label_format is Format.INTERVALS:
        return read_intervals(path, read_lines(path), audio_path)
    return Listing([read_transcript(path, read_lines(path), audio_path)])


def _remove_duplicates(entries: list[Entry]) -> list[Entry]:
    """Several Raven tables of one recording may repeat a selection."""
    return list({(entry.start, entry.end, entry.label): entry for entry in entries}.values())
