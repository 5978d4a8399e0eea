import hashlib
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from kshw.data.dataset import load_dataset
from kshw.data.fetch import CATALOGUE, fetch_dataset
from kshw.errors import InputError
from tests.data.synthetic import generate_silence, generate_tone, write_audio


@pytest.fixture
def publish_archive(tmp_path, monkeypatch):
    """Points the whole catalogue at a server on loopback, and publishes archives there."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    server = HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, source in CATALOGUE.items():
        url = f"http://127.0.0.1:{server.server_port}/{name}.tar.gz"
        monkeypatch.setitem(CATALOGUE, name, replace(source, url=url))

    def create_archive(name, audio_names, texts=(), has_valid_checksum=True):
        two_words = np.concatenate([generate_tone(500), generate_silence(0.5), generate_tone(900)])
        for name_in_archive in audio_names:
            write_audio(tmp_path / "source" / name_in_archive, two_words)
        for path, text in texts:
            (tmp_path / "source" / path).write_text(text)
        with tarfile.open(tmp_path / f"{name}.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "source", ".")
        if has_valid_checksum:
            digest = hashlib.sha256((tmp_path / f"{name}.tar.gz").read_bytes()).hexdigest()
            monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], sha256=digest))

    yield create_archive
    server.shutdown()
    server.server_close()


def load_examples(tables):
    return {
        table.stem: [(each.label, each.speaker) for each in load_dataset(table).examples]
        for table in tables
    }


def test_fsdd_is_split_by_recording_index(publish_archive, tmp_path):
    publish_archive("fsdd", ["fsdd/recordings/7_theo_4.wav", "fsdd/recordings/0_theo_5.wav"])
    actual = load_examples(fetch_dataset("fsdd", tmp_path / "out"))
    assert actual == {"test": [("seven", "theo")], "train": [("zero", "theo")]}


def test_speech_commands_is_split_by_its_lists(publish_archive, tmp_path):
    audio_names = [
        "yes/a_nohash_0.wav",
        "no/b_nohash_0.wav",
        "no/c_nohash_0.wav",
        "_noise_/a_b.wav",
    ]
    lists = [("testing_list.txt", audio_names[0]), ("validation_list.txt", audio_names[1])]
    publish_archive("speech-commands", audio_names, lists)
    assert load_examples(fetch_dataset("speech-commands", tmp_path / "out")) == {
        "test": [("yes", "a")],
        "validation": [("no", "b")],
        "train": [("_noise_", None), ("no", "c")],
    }


def test_openslr_1_has_transcripts(publish_archive, tmp_path):
    publish_archive("openslr-1", ["waves_yesno/1_0.wav"])
    actual = load_examples(fetch_dataset("openslr-1", tmp_path / "out"))
    assert actual == {"train": [("yes", None), ("no", None)]}


@pytest.mark.parametrize(
    ("name", "message"), [("fsdd", "wrong checksum"), ("openslr-1", "404"), ("x", "one of fsdd")]
)
def test_failed_download_leaves_no_files(publish_archive, tmp_path, name, message):
    publish_archive("fsdd", ["a.wav"], has_valid_checksum=False)
    (tmp_path / "data").mkdir()
    with pytest.raises(InputError, match=message):
        fetch_dataset(name, tmp_path / "data" / "out")
    assert not list((tmp_path / "data").iterdir())


def test_non_empty_directory_is_rejected(publish_archive, tmp_path):
    write_audio(tmp_path / "out" / "mine.wav")
    with pytest.raises(InputError, match="not empty"):
        fetch_dataset("fsdd", tmp_path / "out")
