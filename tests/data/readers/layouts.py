"""Generated data set layouts."""

from kshw.data.dataset import load_dataset
from tests.data.synthetic import write_audio


def make_tree(root, audio_names="", texts=None):
    """Write a one-second WAV file for each name in `audio_names`, and the files in `texts`."""
    for name in audio_names.split():
        write_audio(root / f"{name}.wav")
    for name, text in (texts or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return root


def load_labels(path, **options):
    return " ".join(example.label for example in load_dataset(path, **options).examples)


def load_speakers(path, **options):
    return [example.speaker for example in load_dataset(path, **options).examples]


def load_intervals(path, **options):
    examples = load_dataset(path, **options).examples
    return [(example.label, example.start, example.end) for example in examples]


def load_skipped_files(root, **options):
    skipped_files = load_dataset(root, **options).skipped_files
    return {path.relative_to(root).as_posix(): reason for path, reason in skipped_files}
