"""The readers' entry point: selects a reader for a path."""

from pathlib import Path

from kshw.data.readers import edge_impulse
from kshw.data.readers.directories import read_directory, read_recording
from kshw.data.readers.entries import Listing
from kshw.data.readers.feature_table import read_feature_examples
from kshw.data.readers.manifest import read_manifest, search_audio_files
from kshw.data.readers.options import ReaderOptions
from kshw.data.readers.raven import BEGIN_TIME, read_raven_table
from kshw.data.readers.roles import find_column
from kshw.data.readers.sidecars import find_named_audio
from kshw.data.readers.speakers import assign_speakers
from kshw.data.readers.spelling import check_spellings
from kshw.data.readers.subsets import select_subset
from kshw.data.readers.table import read_table
from kshw.data.readers.text import read_lines
from kshw.data.readers.tree import AudioIndex, is_audio_file
from kshw.errors import InputError


def read_source(path: Path, options: ReaderOptions) -> Listing:
    """Read the labels of a directory, a table or one recording, without decoding audio."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    is_table = not (path.is_dir() or is_audio_file(path) or path.name == edge_impulse.FILE_NAME)
    if options.subset is not None and not is_table:
        raise InputError(f"{path}: --subset needs a CSV or TSV table as DATA")
    if path.is_dir():
        if options.audio_directory is not None:
            raise InputError(f"{path}: --audio-dir needs a table as DATA, got a directory")
        listing = read_directory(path, options)
    elif options.label_depth is not None:
        raise InputError(f"{path}: --label-depth needs a directory as DATA, got a file")
    elif is_audio_file(path):
        listing = read_recording(path, options)
    elif path.name == edge_impulse.FILE_NAME:
        listing = edge_impulse.read_info_labels(path, path.parent)
    else:
        listing = _read_table_source(path, options)
    if not listing.entries and not listing.feature_examples:
        causes = [f" ({skipped.path}: {skipped.reason})" for skipped in listing.skipped_files]
        raise InputError(f"{path}: found no labelled audio{''.join(causes[:1])}")
    check_spellings(listing)
    listing.entries = assign_speakers(listing.entries, options.speaker_pattern)
    return listing


def _read_table_source(path: Path, options: ReaderOptions) -> Listing:
    table = read_table(path, [BEGIN_TIME, *options.columns.values()])
    if BEGIN_TIME in table.columns and "path" not in {*table.columns, *options.columns}:
        if options.subset is not None:
            raise InputError(f"{path}: --subset does not apply to a Raven selection table")
        index = AudioIndex(search_audio_files(path, options.audio_directory))
        named_audio = find_named_audio(path, index, search_elsewhere=True)
        return read_raven_table(path, read_lines(path), index, named_audio, options.columns)
    table = select_subset(table, options.columns, options.subset)
    if path_column := find_column(table, "path", options.columns):
        return Listing(read_manifest(table, path_column, options.columns, options.audio_directory))
    return Listing(feature_examples=read_feature_examples(table, options.columns))
