"""The column names that public corpora and annotation tools use for each role."""

from kshw.data.readers.entries import normalize_name


def _expand_names(text: str) -> frozenset[str]:
    """Spell each name with underscores, with spaces, with hyphens and without separators."""
    return frozenset(
        name.replace("_", separator) for name in text.split() for separator in ("_", " ", "-", "")
    )


ALIASES = {
    "path": _expand_names(
        "file file_name file_path fname slice_file_name audio audio_file audio_file_name "
        "audio_path audio_file_path wav wav_file_name wav_path recording clip"
    ),
    "label": _expand_names(
        "class class_name class_id class_label category target annotation tag species common_name "
        "call_type word keyword command event_label scene_label primary_label"
    ),
    "transcript": _expand_names("sentence text transcription"),
    "speaker": _expand_names("speaker_id speaker_name spk spk_id client_id"),
    "split": _expand_names("split set subset partition usage fold data_set data_split split_name"),
}
"""For each role, the names that select a column when none has the role's own name."""

KNOWN_COLUMNS = frozenset(ALIASES).union(*ALIASES.values()) - ALIASES["split"]

DESCRIPTIVE_COLUMNS = _expand_names(
    "split set subset fold take session date time gender sex age accent locale language "
    "mic microphone device license licence author source url note notes comment comments"
)
"""Columns that describe a recording, and are never assumed to contain its label."""


def normalize_column(name: str) -> str:
    return normalize_name(name).lower()
