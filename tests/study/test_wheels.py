"""The downloader of data, on a wheel that the test makes."""

import hashlib
from zipfile import ZipFile

import pytest

from kdml.study import wheels


@pytest.fixture
def toy_index(tmp_path, monkeypatch):
    """Offer pip one wheel in a folder, and no index."""
    wheel = tmp_path / "toy-1.0-py3-none-any.whl"
    with ZipFile(wheel, "w") as archive:
        archive.writestr("toy/data.txt", "rows")
        archive.writestr(
            "toy-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1.0"
        )
        archive.writestr("toy-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(wheels, "FOLDER", tmp_path / "downloads")
    return wheel


@pytest.fixture
def toy(toy_index):
    return wheels.Wheel("toy", "1.0", hashlib.sha256(toy_index.read_bytes()).hexdigest())


def test_a_wheel_is_downloaded_once_and_checked_at_every_use(toy_index, toy):
    with toy.open() as archive:
        assert archive.read("toy/data.txt") == b"rows"
    toy_index.unlink()
    with toy.open() as archive:
        assert archive.read("toy/data.txt") == b"rows"
    (wheels.FOLDER / "toy-1.0.whl").write_bytes(b"not the wheel")
    with pytest.raises(OSError, match="SHA-256"):
        toy.open()


def test_a_failed_download_names_the_package_and_leaves_nothing(toy_index, toy):
    toy_index.unlink()
    with pytest.raises(OSError, match="could not download toy==1.0"):
        toy.open()
    assert list(wheels.FOLDER.iterdir()) == []
