import os
from pathlib import Path

import pytest

from kshw.errors import InputError
from kshw.files import (
    CACHE_FILE,
    NEW_FILE,
    OutputKind,
    append_checksum,
    check_new_directory,
    check_output,
    write_output,
)

NUMBER_FILE = OutputKind("a number", lambda path: int(path.read_text()) >= 0)


@pytest.mark.parametrize("existing", ["", "7"])
def test_output_replaces_own_kind_and_keeps_permissions(tmp_path, existing):
    path = tmp_path / "output"
    path.write_text(existing)
    path.chmod(0o600)
    write_output(path, "8", NUMBER_FILE)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("8", 0o600)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("existing", [b"-1", b"7 notes", b"\xff\xfe"])
def test_write_rejects_foreign_file_created_after_check(tmp_path, existing):
    path = tmp_path / "output"
    check_output(path, NUMBER_FILE)
    path.write_bytes(existing)
    with pytest.raises(InputError, match="output exists and is not a number"):
        write_output(path, "8", NUMBER_FILE)
    assert path.read_bytes() == existing


def test_new_file_does_not_replace_empty_file(tmp_path):
    path = tmp_path / "nested" / "labels.txt"
    write_output(path, "", NEW_FILE)
    with pytest.raises(InputError, match="exists"):
        write_output(path, "0\t1\tyes\n", NEW_FILE)


def test_symbolic_link_is_checked_and_written_through(tmp_path):
    link, target = tmp_path / "link", tmp_path / "target"
    link.symlink_to(target)
    write_output(link, "-1", NUMBER_FILE)
    assert link.is_symlink()
    with pytest.raises(InputError, match="exists"):
        write_output(link, "8", NUMBER_FILE)
    assert target.read_text() == "-1"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "directory or a device"),
        ("fifo", "directory or a device"),
        ("file/output", "is not a directory"),
        ("x" * 300, "too long"),
        ("loop", "symbolic links"),
    ],
    ids=lambda value: value[:20],
)
def test_check_rejects_unwritable_path(tmp_path, name, message):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, NUMBER_FILE)


def test_failed_write_keeps_previous_content(tmp_path, monkeypatch):
    def fail_write(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    path = tmp_path / "output"
    path.write_text("7")
    monkeypatch.setattr(Path, "write_bytes", fail_write)
    with pytest.raises(InputError, match="No space"):
        write_output(path, "8", NUMBER_FILE)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["7"]


def test_new_directory_must_be_empty_or_absent(tmp_path):
    check_new_directory(tmp_path)
    check_new_directory(tmp_path / "absent")
    (tmp_path / "notes").touch()
    with pytest.raises(InputError, match="not empty"):
        check_new_directory(tmp_path)
    with pytest.raises(InputError, match="not a directory"):
        check_new_directory(tmp_path / "notes")


@pytest.mark.parametrize("comment", ["// {}", "<!-- {} -->"])
@pytest.mark.parametrize("edit", ["note\n{}", "{}note\n"])
def test_edited_output_with_a_checksum_is_not_replaced(tmp_path, comment, edit):
    path, text = tmp_path / "output", append_checksum("first\nsecond", comment)
    path.write_text(text, newline="\r\n")
    write_output(path, text, CACHE_FILE)
    path.write_text(edit.format(text))
    with pytest.raises(InputError, match="output was edited"):
        write_output(path, text, CACHE_FILE)
