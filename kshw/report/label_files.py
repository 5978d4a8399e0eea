"""Events as label files for Praat and Audacity."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from praatio import textgrid

from kshw.data.audio import read_audio_info
from kshw.data.decoding import is_pipe
from kshw.errors import InputError
from kshw.files import NEW_FILE, check_output, write_output

SUFFIXES = {"textgrid": ".TextGrid", "audacity": ".txt"}
TIER_NAME = "kshw"


def get_label_paths(
    recordings: Sequence[Path], label_format: str, directory: Path
) -> dict[Path, Path]:
    """Map each recording to a new label file in `directory`. Existing labels are never replaced."""
    for pipe in filter(is_pipe, recordings):
        raise InputError(f"{pipe}: --labels needs a recording in a file, not on a pipe")
    paths = [directory / f"{path.stem}{SUFFIXES[label_format]}" for path in recordings]
    for path, count in Counter(paths).items():
        if count > 1:
            raise InputError(f"{path}: {count} recordings have this name; label them one at a time")
        # Of two label files beside a recording, training would read only one.
        for existing in filter(Path.exists, map(path.with_suffix, SUFFIXES.values())):
            raise InputError(f"{existing} exists, and may be your own labels; choose another --out")
        check_output(path, NEW_FILE)
    return dict(zip(recordings, paths, strict=True))


def write_labels(path: Path, recording: Path, events: Iterable[tuple[float, float, str]]) -> None:
    """Write (start, end, label) events in seconds, clamped to be disjoint and in the recording."""
    seconds = read_audio_info(recording).seconds
    intervals: list[tuple[float, float, str]] = []
    for event_start, event_end, label in events:
        start = max(round(event_start, 6), intervals[-1][1] if intervals else 0)
        if start < (end := min(round(event_end, 6), seconds)):
            intervals.append((start, end, label))
    if path.suffix == SUFFIXES["audacity"]:
        lines = (f"{start:.6f}\t{end:.6f}\t{label}\n" for start, end, label in intervals)
        write_output(path, "".join(lines), NEW_FILE)
        return
    grid = textgrid.Textgrid(0, seconds)
    grid.addTier(textgrid.IntervalTier(TIER_NAME, intervals, 0, seconds))
    with tempfile.TemporaryDirectory() as temporary_directory:
        grid.save(
            str(Path(temporary_directory, path.name)), "long_textgrid", includeBlankSpaces=True
        )
        write_output(path, Path(temporary_directory, path.name).read_bytes(), NEW_FILE)
