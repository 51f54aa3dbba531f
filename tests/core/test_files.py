"""A file is replaced whole, by one writer at a time, and keeps who may read it."""

import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kdml._core import files
from kdml._core.files import replacing, sole_writer

needs_root = pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid(), reason="only an administrator can give a file away"
)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").write_bytes(b"0")
    return tmp_path / "model"


def write(path, content):
    with replacing(path) as file:
        file.write(content)


def access(path):
    about = path.stat()
    return about.st_uid, about.st_gid, stat.S_IMODE(about.st_mode)


def test_no_change_is_lost_between_writers_that_read_first(path):
    def count_up(_):
        with sole_writer(path):
            write(path, b"%d" % (int(path.read_bytes()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(40)))
    assert path.read_bytes() == b"40"
    assert list(path.parent.iterdir()) == [path]


def test_a_plain_write_waits_for_an_edit_even_through_a_link(path):
    link = path.with_name("link")
    link.symlink_to(path)
    other = threading.Thread(target=write, args=(link, b"new fit"))
    with sole_writer(path):
        other.start()
        other.join(0.2)
        write(path, b"old fit, edited")
    other.join()
    assert path.read_bytes() == b"new fit"


def test_the_next_write_clears_what_a_killed_one_left(path):
    code = (
        "import os, sys; from kdml._core.files import replacing\n"
        "with replacing(sys.argv[1]) as file: file.write(b'rows'); file.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert {file.read_bytes() for file in path.parent.iterdir()} >= {b"0", b"rows"}
    write(path, b"1")
    assert list(path.parent.iterdir()) == [path]


def test_the_longest_name_can_be_written(tmp_path):
    write(tmp_path / ("é" * 127), b"1")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"1"]


@needs_root
def test_a_file_keeps_its_owner_group_and_mode_but_not_its_date(path):
    os.chown(path, 12345, 23456)
    os.utime(path, (0, 0))
    path.chmod(0o640)
    write(path, b"")
    assert access(path) == (12345, 23456, 0o640)
    assert path.stat().st_mtime > 0


@needs_root
def test_a_group_that_cannot_be_kept_passes_no_rights_to_another(path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    os.chown(path, -1, 23456)
    path.chmod(0o660)
    monkeypatch.setattr(os, "chown", refuse)
    write(path, b"1")
    assert access(path)[2] == 0o600


def test_a_reader_that_blocks_the_renaming_as_on_windows_is_waited_for(path, monkeypatch):
    def replace_unless_open(draft, target):
        if next(is_open):
            raise PermissionError(13, "Access is denied", str(draft))
        os.rename(draft, target)

    monkeypatch.setattr(os, "replace", replace_unless_open)
    monkeypatch.setattr(files, "_SECONDS_BETWEEN_TRIES", (0, 0))
    is_open = iter([True, True, False, True, True, True])
    write(path, b"1")
    with pytest.raises(PermissionError, match="model"):
        write(path, b"2")
    assert path.read_bytes() == b"1"
    assert list(path.parent.iterdir()) == [path]
