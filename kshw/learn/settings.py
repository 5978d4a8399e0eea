"""The training configuration, and the progress callback of a trainer."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kshw.errors import InputError
from kshw.model.classifiers import Argmax, Binary

if TYPE_CHECKING:
    from kshw.boards import Board

KINDS = (*Binary.KINDS, Argmax.kind)
MAX_EFFORT = 100
VALUE_RANGES = {
    "gate": (-100, 0),
    "split": (2, 5),
    "codewords": (1, 64),
    "parts": (1, 8),
    "sigma": (0.5, 8),
}
ALLOWED_VALUES: dict[str, tuple[object, ...]] = {
    "kind": KINDS,
    "median": (3, 5, 7),
    "design": ("k-means", "lbg", "modified"),
    "distortion": ("euclidean", "city-block"),
    "features": ("mel", "mfcc"),
}


class Progress:
    """Training callbacks that do nothing by default. Subclass it to display progress."""

    def update(self, stage: str, done: float) -> None:
        """Report that the fraction `done`, in [0, 1], of `stage` is complete."""

    def note(self, text: str) -> None:
        """Report a message for the user, which may have several lines."""


def _define_method_field(*methods: str, flag: str, default: object = None) -> Any:
    """A field that only `methods` use. `flag` is its command-line option."""
    return field(default=default, metadata={"methods": methods, "flag": flag})


@dataclass(frozen=True)
class Settings:
    """The training configuration. A field that is None is chosen from the data."""

    seed: int = 0
    effort: float = 1.0
    """A multiplier of the training budget: optimizer steps and search trials."""
    max_bytes: int | None = None
    """The size limit of the model's program, weights and tables."""
    board: Board | None = None
    """The model must fit this board, and run in real time on it."""
    sample_rate: int | None = None
    frames: bool | None = None
    """Train a frame classifier (True) or a word detector (False)."""
    split: int | None = None
    """Split each word into this many segment classes, which a grammar then decodes."""
    median: int | None = None
    """The length, in frames, of a median filter on the mel bands."""
    gate: float | None = None
    """The noise gate threshold in dBFS. The input is muted while every bin is below it."""
    holdout: bool = True
    """Hold out a test set to evaluate the final model on. If False, train on all examples."""
    terms: int | None = _define_method_field("ks", flag="--terms")
    """Train a weighted sum of at most this many band differences instead of a network."""
    kind: str | None = _define_method_field("ks", flag="--kind")
    invariant: bool = _define_method_field(
        "ks", "vq", "gd", "array", flag="--absolute", default=True
    )
    """Whether the model must be provably invariant to the input gain."""
    codewords: int | None = _define_method_field("vq", "gd", flag="--codewords")
    """The number of codewords in each codebook."""
    parts: int | None = _define_method_field("vq", "gd", flag="--parts")
    """The number of states per word, each with its own codebook."""
    design: str | None = _define_method_field("vq", flag="--design")
    distortion: str | None = _define_method_field("vq", flag="--distortion")
    features: str | None = _define_method_field("vq", flag="--features")
    sigma: float | None = _define_method_field("gd", flag="--sigma")
    """The standard deviation of the geometric distance's Gaussian, in bands."""
    grammar: Path | str | None = None
    """A JSGF file. The model must fit `board` together with the decoder for this grammar."""
    progress: Progress = field(default_factory=Progress)

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"seed must be at least 0, got {self.seed}")
        if not 0 < self.effort <= MAX_EFFORT:
            raise InputError(f"effort must be in (0, {MAX_EFFORT}], got {self.effort}")
        for name in ("max_bytes", "terms", "sample_rate"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, got {value}")
        for name, (low, high) in VALUE_RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, got {value}")
        if self.split and self.frames is False:
            raise InputError("--split trains a frame classifier; omit --words")
        for name, choices in ALLOWED_VALUES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                listed = ", ".join(map(str, choices))
                raise InputError(f"{name} must be one of {listed}, got {value!r}")

    def check_applicable(self, method: str) -> None:
        """Raise `InputError` for a setting that `method` would ignore."""
        for setting in fields(self):
            methods = setting.metadata.get("methods", (method,))
            if method not in methods and getattr(self, setting.name) != setting.default:
                raise InputError(
                    f"{setting.metadata['flag']} has no effect on the {method} method; "
                    f"it is for {', '.join(methods)}"
                )

    def check_no_audio_options(self, path: Path) -> None:
        """Raise `InputError` for a setting that the precomputed features in `path` cannot use."""
        if self.frames is False or self.sample_rate:
            raise InputError(f"{path}: precomputed spectra have no words and no sample rate")

    def scale_by_effort(self, count: float) -> int:
        """`count` steps or trials multiplied by `effort`, and at least 1."""
        return max(round(count * self.effort), 1)
