"""Downloading public data sets, and listing their published splits as tables."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from kshw.errors import InputError
from kshw.files import NEW_FILE, check_new_directory, write_output

Rows = Iterator[tuple[str, Path, dict[str, str]]]
"""For each audio file: its split, its path and its other columns."""

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
FSDD_TEST_RECORDING_COUNT = 5
YESNO_TRAIN_FILE_COUNT = 31


@dataclass(frozen=True)
class PublicDataset:
    url: str
    sha256: str
    megabytes: int
    credit: str
    list_rows: Callable[[Path], Rows]


def _list_fsdd_rows(directory: Path) -> Rows:
    for path in sorted(directory.glob("*/recordings/[0-9]_*.wav")):
        digit, speaker, index = path.stem.split("_")
        split = "test" if int(index) < FSDD_TEST_RECORDING_COUNT else "train"
        yield split, path, {"label": DIGITS[int(digit)], "speaker": speaker}


def _list_speech_commands_rows(directory: Path) -> Rows:
    list_files = {"validation": "validation_list.txt", "test": "testing_list.txt"}
    splits = {
        name: split
        for split, list_file in list_files.items()
        for name in (directory / list_file).read_text("utf-8").split()
    }
    for path in sorted(directory.glob("*/*.wav")):
        label = path.parent.name
        speaker = path.stem.split("_")[0] if "_nohash_" in path.stem else ""
        yield (
            splits.get(f"{label}/{path.name}", "train"),
            path,
            {"label": label, "speaker": speaker},
        )


def _list_yesno_rows(directory: Path) -> Rows:
    for index, path in enumerate(sorted(directory.glob("*/[01]_*.wav"))):
        words = " ".join("yes" if bit == "1" else "no" for bit in path.stem.split("_"))
        yield "train" if index < YESNO_TRAIN_FILE_COUNT else "test", path, {"transcript": words}


# torchaudio publishes the checksums of Speech Commands and OpenSLR 1. FSDD's is the SHA-256 of
# `git archive --prefix=free-spoken-digit-dataset-1.0.10/ v1.0.10 | gzip -cn`. For v1.0.9, that
# command reproduces the checksum that TensorFlow Datasets publishes for GitHub's archive.
CATALOGUE = {
    "fsdd": PublicDataset(
        "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/v1.0.10.tar.gz",
        "feb479fad3a37883c3d21ed7f982281c2dd1c18d5aefd7e8a5d50f58023392aa",
        16,
        "Free Spoken Digit Dataset 1.0.10, by Zohar Jackson and contributors. CC BY-SA 4.0",
        _list_fsdd_rows,
    ),
    "speech-commands": PublicDataset(
        "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
        "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58",
        2400,
        "Speech Commands 0.02, by Pete Warden. CC BY 4.0",
        _list_speech_commands_rows,
    ),
    "openslr-1": PublicDataset(
        "https://www.openslr.org/resources/1/waves_yesno.tar.gz",
        "c3f49e0cca421f96b75b41640749167b52118f232498667ca7a5f9416aef8e73",
        5,
        "OpenSLR 1 (yes and no in Hebrew), from an anonymous Kaldi contributor. No formal licence",
        _list_yesno_rows,
    ),
}


def fetch_dataset(name: str, directory: Path | str) -> list[Path]:
    """Download and extract a data set of the `CATALOGUE` into a new directory; return its tables.

    The directory appears only when it is complete.
    """
    import pooch  # slow to import, and the catalogue is read for --help

    if name not in CATALOGUE:
        raise InputError(f"the data set must be one of {', '.join(CATALOGUE)}, got {name!r}")
    source, directory = CATALOGUE[name], Path(directory).absolute()
    check_new_directory(directory)
    pooch.get_logger().setLevel("WARNING")
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=directory.parent, prefix=f".{name}.") as temporary_directory:
            extractor = pooch.Untar(extract_dir="extracted")
            try:
                pooch.retrieve(
                    source.url, source.sha256, "archive.tar.gz", temporary_directory, extractor
                )
            except ValueError:
                raise InputError(f"{source.url}: the download has the wrong checksum") from None
            extracted = Path(temporary_directory) / "extracted"
            names = _write_tables(extracted, source.list_rows(extracted))
            if directory.exists():
                directory.rmdir()
            extracted.rename(directory)
    # The exceptions of the requests library derive from OSError.
    except OSError as error:
        raise InputError(f"cannot fetch {source.url} into {directory}: {error}") from None
    return [directory / name for name in names]


def _write_tables(directory: Path, rows: Rows) -> list[str]:
    tables: dict[str, list[dict[str, str]]] = {}
    for split, path, columns in rows:
        row = {"path": path.relative_to(directory).as_posix(), **columns}
        tables.setdefault(f"{split}.csv", []).append(row)
    for name, records in tables.items():
        text = io.StringIO()
        writer = csv.DictWriter(text, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
        write_output(directory / name, text.getvalue(), NEW_FILE)
    return sorted(tables)
