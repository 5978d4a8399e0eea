"""A labelled dataset of audio or of precomputed features."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kshw.data.examples import REJECT_PREFIX, Example, Transcript, select_evenly
from kshw.data.readers.entries import SkippedFile, normalize_name
from kshw.data.readers.options import ReaderOptions
from kshw.data.readers.source import read_source
from kshw.data.recordings import read_recordings, resample_recordings
from kshw.data.storage import Recording
from kshw.errors import InputError

MIN_NOISE_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples of `classes`, and negatives. `rate` is in Hz, or None for precomputed features.

    The words of the transcripts are among the examples, segmented at energy minima. Loaded audio
    is stored in a temporary file and read on demand.
    """

    path: Path
    examples: tuple[Example, ...]
    classes: tuple[str, ...]
    rate: int | None
    transcripts: tuple[Transcript, ...] = ()
    skipped_files: tuple[SkippedFile, ...] = ()

    @cached_property
    def reject_classes(self) -> tuple[str, ...]:
        return tuple(sorted({example.label for example in self.examples if example.is_negative}))

    @cached_property
    def targets(self) -> NDArray[np.intp]:
        """For each example, the index of its label in `classes + reject_classes`."""
        indices = {name: index for index, name in enumerate(self.classes + self.reject_classes)}
        return np.array([indices[example.label] for example in self.examples], np.intp)

    @property
    def spectra(self) -> NDArray[np.float64]:
        """The precomputed features, of shape (examples, features)."""
        return np.concatenate([example.samples for example in self.examples])

    @property
    def recordings(self) -> list[Recording]:
        """The distinct recordings of the examples."""
        return list({id(each.recording): each.recording for each in self.examples}.values())

    @property
    def noises(self) -> list[Recording]:
        """The long negatives, which serve as background noise. No samples are read."""
        return [example.view for example in self.examples if self.is_noise(example)]

    def is_noise(self, example: Example) -> bool:
        """Whether this is a long negative, which can serve as background noise."""
        min_length = MIN_NOISE_SECONDS * self.rate if self.rate else np.inf
        return example.is_negative and example.sample_count > min_length

    def subset(self, indices: Iterable[int]) -> Dataset:
        """The examples at `indices`, with the transcripts that any of them came from."""
        examples = tuple(self.examples[index] for index in indices)
        used = {id(example.recording) for example in examples}
        transcripts = tuple(each for each in self.transcripts if id(each.samples) in used)
        return replace(self, examples=examples, transcripts=transcripts)

    def sample_classes(self, max_count: int) -> list[list[Example]]:
        """For each of `classes`, at most `max_count` evenly spaced examples."""
        members = (np.flatnonzero(self.targets == k).tolist() for k in range(len(self.classes)))
        return [[self.examples[i] for i in select_evenly(each, max_count)] for each in members]

    def resample_audio(self, rate: int) -> Dataset:
        """The dataset at `rate` Hz. Each call resamples every recording, so keep the result."""
        if self.rate is None:
            raise InputError(f"{self.path}: it holds precomputed features, but audio is required")
        if rate == self.rate:
            return self
        resampled = resample_recordings(self.recordings, self.rate, rate)
        recordings = dict(zip(map(id, self.recordings), resampled, strict=True))

        def resample_example(example: Example) -> Example:
            recording = recordings[id(example.recording)]
            scale = len(recording) / len(example.recording)
            start, end = round(example.start * scale), round(example.end * scale)
            return replace(example, recording=recording, start=start, end=end)

        transcripts = tuple(
            replace(each, samples=recordings[id(each.samples)]) for each in self.transcripts
        )
        examples = tuple(map(resample_example, self.examples))
        return replace(self, examples=examples, rate=rate, transcripts=transcripts)

    def require_two_classes(self) -> None:
        """Raise InputError unless there are at least two labels."""
        labels = self.classes + self.reject_classes
        if len(labels) < 2:
            raise InputError(
                f"{self.path}: it has one class only, {labels[0]!r}; add another class, or "
                f"negatives as a class whose name starts with {REJECT_PREFIX}"
            )

    def require_frames(self, fft_size: int) -> None:
        """Raise InputError if a recording is shorter than one frame of `fft_size` samples."""
        for example in self.examples:
            if self.rate and len(example.recording) < fft_size:
                raise InputError(
                    f"{example.origin}: at {1000 * len(example.recording) / self.rate:.1f} ms, the "
                    f"clip is shorter than a frame of {1000 * fft_size / self.rate:.1f} ms"
                )


def load_dataset(
    path: Path | str,
    *,
    rate: int | None = None,
    classes: Sequence[str] | None = None,
    tier: str | None = None,
    speaker_pattern: str | None = None,
    align: bool = True,
    columns: Mapping[str, str] | None = None,
    audio_directory: Path | str | None = None,
    label_depth: int | None = None,
    subset: str | None = None,
) -> Dataset:
    """Read a directory, a table, or one recording with its label file.

    Audio is resampled to `rate`, by default the rate of most of the files. With `classes`, every
    other label gains a leading underscore, and so becomes a negative. `tier` names the tier of
    TextGrids to use. The first group of `speaker_pattern` finds the speaker in a file's name.
    Without `align`, transcripts are not segmented, and so need no pauses.
    `columns` maps roles (path, label, transcript, speaker, start, end, split) to a table's column
    names; an empty name disables the role. `subset` selects the rows of one split, such as "train".
    A table's paths are relative to `audio_directory`, if given.
    `label_depth` takes labels from the directory names that many levels below `path`, ignoring
    label files and tables.
    """
    path = Path(path)
    audio_root = None if audio_directory is None else Path(audio_directory)
    options = ReaderOptions(tier, speaker_pattern, columns or {}, audio_root, label_depth, subset)
    listing = read_source(path, options)
    if listing.feature_examples:
        dataset = Dataset(path, tuple(listing.feature_examples), (), None)
    else:
        examples, transcripts, rate = read_recordings(listing.entries, rate, align)
        dataset = Dataset(path, tuple(examples), (), rate, tuple(transcripts))
    return _select_classes(replace(dataset, skipped_files=tuple(listing.skipped_files)), classes)


def _select_classes(dataset: Dataset, requested: Sequence[str] | None) -> Dataset:
    for label, origin in {example.label: example.origin for example in dataset.examples}.items():
        if not label or any(unicodedata.category(char) in ("Cc", "Cs") for char in label):
            raise InputError(f"{origin}: the label {label!r} is not printable text")
    available = sorted({example.label for example in dataset.examples if not example.is_negative})
    selected = tuple(
        available if requested is None else dict.fromkeys(map(normalize_name, requested))
    )
    for name in selected:
        if name not in available:
            raise InputError(
                f"{dataset.path}: the class {name!r} is empty; "
                f"the classes are {', '.join(map(repr, available)) or 'all negatives'}"
            )
    examples = tuple(
        example
        if example.is_negative or example.label in selected
        else replace(example, label=REJECT_PREFIX + example.label)
        for example in dataset.examples
    )
    return replace(dataset, examples=examples, classes=selected)
