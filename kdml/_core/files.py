"""Write a file whole or not at all, and one writer at a time."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

_NAME_LENGTH = 60  # so many characters and a suffix fit into the 255 bytes of a file's name
# Windows refuses to replace a file while a reader or a virus scanner has it open.
_SECONDS_BETWEEN_TRIES = (0.01, 0.03, 0.1, 0.3, 1, 2)

_held: ContextVar[tuple[Path, ...]] = ContextVar("the locks that this thread holds", default=())


def check_writable(path: Path) -> None:
    """Raise a PermissionError if the file is write-protected, or its folder takes no new file.

    Renaming a draft over a file ignores that file's own protection, and so does an administrator's
    account. A file that nobody may write was protected on purpose, so it is refused to both.
    """
    if path.exists():
        anyone_may_write = path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
        if not (anyone_may_write and os.access(path, os.W_OK)):
            raise PermissionError(errno.EACCES, "The file is write-protected", str(path))
        if _is_written_in_place(path):
            return
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, "Its folder cannot be written to", str(path))


@contextmanager
def sole_writer(path: str | os.PathLike[str]) -> Iterator[None]:
    """Make every other thread and process wait before it writes `path`.

    Whoever reads a file, changes it and writes it back must do all three in this block. Otherwise
    the write would undo another's that came in between.
    """
    path = Path(path).expanduser()
    check_writable(path)
    lock = _hidden_beside(path.resolve(), "lock")
    if lock in _held.get() or _is_written_in_place(path):
        yield
        return
    # The lock's file is empty. Any account may take it over from a writer that was killed.
    with FileLock(lock, mode=0o666):
        token = _held.set((*_held.get(), lock))
        try:
            yield
        finally:
            _held.reset(token)
            # A waiter notices, and locks a new file. On Windows, filelock removes it afterwards.
            with suppress(OSError):
                lock.unlink()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block ends without error.

    A link is followed, and a file that is replaced keeps its owner, group and permissions.
    """
    path = Path(path).expanduser()
    with sole_writer(path):
        if _is_written_in_place(path):
            with open(path, "wb") as file:
                yield file
            return
        target = path.resolve()
        draft = _hidden_beside(target, "part")
        try:
            draft.unlink(missing_ok=True)  # what a killed writer left
            with _open_draft(draft, target) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _rename(draft, target)
            _sync_folder(target.parent)
        except OSError as error:
            if error.errno and error.filename in (None, str(draft)):
                raise OSError(error.errno, error.strerror, str(path)) from None
            raise
        finally:
            draft.unlink(missing_ok=True)


def _is_written_in_place(path: Path) -> bool:
    """Tell a pipe or a device, which must stay one, or a folder, which `open` refuses."""
    return path.exists() and not path.is_file()


def _hidden_beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name[:_NAME_LENGTH]}.{suffix}")


@contextmanager
def _open_draft(draft: Path, target: Path) -> Iterator[BinaryIO]:
    """Create a draft that nobody can open who cannot open the `target`."""
    is_rewrite = target.exists()
    mode = 0o600 if is_rewrite else 0o666
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if is_rewrite:
            _copy_access(target, draft)
        yield file


def _copy_access(target: Path, draft: Path) -> None:
    """Give the draft the target's owner, group and permissions, as far as this account may."""
    wanted = target.stat()
    if hasattr(os, "chown"):  # Windows has none
        with suppress(OSError):  # only the group's members may
            os.chown(draft, -1, wanted.st_gid)
        with suppress(OSError):  # only an administrator may
            os.chown(draft, wanted.st_uid, -1)
    shutil.copystat(target, draft)  # on Linux, with any access control list
    os.utime(draft)
    if draft.stat().st_gid != wanted.st_gid:  # this other group may do only what everyone may
        as_everyone = (wanted.st_mode & stat.S_IRWXO) << 3
        draft.chmod(wanted.st_mode & ~stat.S_IRWXG | as_everyone)


def _rename(draft: Path, target: Path) -> None:
    for seconds in _SECONDS_BETWEEN_TRIES:
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(seconds)
    os.replace(draft, target)


def _sync_folder(folder: Path) -> None:
    """Make a renaming outlast a power cut, on the systems that can open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
