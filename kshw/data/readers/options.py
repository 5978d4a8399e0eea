"""Options that select labels and audio files in a data set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kshw.errors import InputError

COLUMN_ROLES = ("path", "label", "transcript", "speaker", "start", "end", "split")


@dataclass(frozen=True)
class ReaderOptions:
    """The reader parameters of `load_dataset`, which documents them."""

    tier: str | None = None
    speaker_pattern: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    audio_directory: Path | None = None
    label_depth: int | None = None
    subset: str | None = None

    def __post_init__(self) -> None:
        for role in sorted(self.columns.keys() - COLUMN_ROLES):
            raise InputError(
                f"the role in --column ROLE=NAME must be one of {', '.join(COLUMN_ROLES)}, "
                f"got {role!r}"
            )
        if self.columns.get("label") and self.columns.get("transcript"):
            raise InputError("--column selects both a label and a transcript; select only one")
        if self.audio_directory is not None and not self.audio_directory.is_dir():
            raise InputError(f"--audio-dir must be a directory, got {self.audio_directory}")
        if self.label_depth is not None and self.label_depth < 1:
            raise InputError(f"--label-depth must be at least 1, got {self.label_depth}")
