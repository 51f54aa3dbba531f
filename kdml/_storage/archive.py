"""The container of every saved estimator: a JSON header and NumPy arrays in a ZIP archive.

There is no pickle in it, so loading runs nothing. ``docs/model-file.md`` describes the contents.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from kdml import __version__
from kdml._core.files import replacing
from kdml._storage import FORMAT

_HEADER = "kdml.json"
_FIRST_NAME_AT = 30  # the byte at which a ZIP archive names its first member
_MAX_DEFLATION = 1032  # no deflated stream unpacks to more than this many times its size
_MAX_UNPACKED = 2**35  # 32 GB, some eight times a model of a million rows and 500 columns
_FOREIGN_STARTS = {
    b"\x80": "it looks like a pickle, and models are written by model.save(path)",
    b"\x1f\x8b": "it is gzipped, so unpack it first",
    b"version https://git-lfs": "it is a Git LFS pointer, so run `git lfs pull`",
}

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]
Built = TypeVar("Built")


class Refusal(ValueError):
    """A file is not to be read, for a reason other than damage. The text follows its name."""


def write_archive(path: str | os.PathLike[str], header: Header, arrays: Arrays) -> None:
    """Write an archive, whole or not at all.

    Parameters
    ----------
    path : str or path
    header : dict
        JSON values, with the file's ``format`` and the version of ``kdml``.
    arrays : dict from name to array
        Each becomes the member ``NAME.npy``.
    """
    text = json.dumps(header, allow_nan=False)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_entry(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(_entry(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: str | os.PathLike[str], build: Callable[[Header, Arrays], Built]) -> Built:
    """Read an archive, and return ``build(header, arrays)``.

    Raises
    ------
    ValueError
        If the file is no such archive, has a newer format, or is cut short or damaged. Any error
        in `build` counts as damage, except a `Refusal`, whose words are passed on.
    """
    with open(Path(path).expanduser(), "rb") as file:
        try:
            _refuse_foreign(file)
            with zipfile.ZipFile(file) as archive:
                _check_sizes(archive, file.seek(0, os.SEEK_END))
                header = _read_header(archive)
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                arrays = {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
            return build(header, arrays)
        except Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except MemoryError:
            raise ValueError(f"{path} needs more memory than this machine has free.") from None
        except Exception as error:  # zipfile, zlib, json and NumPy each have their own
            raise ValueError(
                f"{path} is cut short or damaged. Copy it again, as a binary file, or save the "
                "model again."
            ) from error


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980, so that one model always gives the same bytes
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = 0o644 << 16  # Unix permissions, for `unzip`
    return entry


def _refuse_foreign(file: BinaryIO) -> None:
    """Raise unless the file is a model, or what is left of one."""
    start = file.read(64)
    if not start:
        raise Refusal("is not a kdml model file: it is empty.")
    first_name = start[_FIRST_NAME_AT : _FIRST_NAME_AT + len(_HEADER)]
    if start.startswith(b"PK") and _HEADER.encode().startswith(first_name):
        return  # this shows even if the archive's end is lost
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if _HEADER in archive.namelist():
                return
        raise Refusal(f"is not a kdml model file: it is an archive without {_HEADER}.")
    for sign, hint in _FOREIGN_STARTS.items():
        if start.startswith(sign):
            raise Refusal(f"is not a kdml model file: {hint}.")
    raise Refusal("is not a kdml model file.")


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    """Raise, before anything is unpacked, if the members claim more than they can or may hold."""
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > _MAX_DEFLATION * file_size:
        raise ValueError("The members claim more bytes than the file can hold.")
    if unpacked > _MAX_UNPACKED:
        raise Refusal(f"unpacks to over {_MAX_UNPACKED >> 30} GB, the limit for a model file.")


def _read_header(archive: zipfile.ZipFile) -> Header:
    header = json.loads(archive.read(_HEADER))
    if header["format"] > FORMAT:
        raise Refusal(
            f"is in the newer format {header['format']} (written by kdml {header.get('kdml')}), "
            f"and kdml {__version__} reads up to format {FORMAT}. Upgrade kdml."
        )
    return header


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    content = archive.read(name)  # to the end, since only then is the checksum compared
    stream = io.BytesIO(content)
    # NumPy allocates the shape that a member claims before it reads, so check the claim first.
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError(f"{name} is not in the NPY version that kdml writes.")
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"{name} does not have the size that it claims.")
    stream.seek(0)
    return np.load(stream, allow_pickle=False)
