"""Keeping paths inside a folder.

A path is first resolved to a real one and checked. It is then opened one component at a time without following links,
so a link that is swapped in after the check makes the call fail instead of leading elsewhere.
"""

import errno
import os
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import BinaryIO

from msgspec import Struct

from wardian.core.failures import Failure

_REASONS = {
    errno.ENOENT: "File not found",
    errno.ENOTDIR: "Not a folder",
    errno.EISDIR: "A folder, not a file",
    errno.EEXIST: "Already exists",
    errno.ELOOP: "Access denied: a link that loops or has just been changed",
    errno.ENOSPC: "The disk is full; the user must free some space",
}


def _folded(path: str) -> str:
    """It ends in one slash. Some file systems ignore case and Unicode form."""
    return unicodedata.normalize("NFC", path).casefold().rstrip("/") + "/"


@lru_cache(64)
def _all_folded(paths: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_folded, paths))


def inside(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


class Jail(Struct, frozen=True):
    """`root` and `protected` are real paths. What is protected stays out of reach even below the root."""

    root: str
    protected: tuple[str, ...]

    def resolve(self, path: str) -> str:
        if "\0" in path or len(path) > 4096:
            raise Failure("Access denied: a path cannot hold NUL or be longer than 4096 characters.")
        with explained(path):
            real = os.path.realpath(os.path.join(self.root, path))
        if not inside(real, self.root):
            raise Failure(f"Access denied: {path} is outside the base folder. Use a path relative to it.")
        if "/." in "/" + real[len(self.root) :]:
            raise Failure(f"Access denied: {path} has a part that starts with a dot. Hidden files are out of reach.")
        if self.protects(real):
            raise Failure(f"Access denied: {path} belongs to Wardian itself. Use another path.")
        return real

    def protects(self, real: str) -> bool:
        return _folded(real).startswith(_all_folded(self.protected))


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"{_REASONS.get(error.errno or 0, error.strerror)}: {path}") from error


@contextmanager
def parent_of(real: str) -> Iterator[tuple[int, str]]:
    """A descriptor of the folder that holds `real`, and its name there."""
    if not real.startswith("/"):
        raise OSError(errno.EINVAL, "Not a path on this machine")
    *folders, name = real.split("/")
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    fd = os.open("/", flags)
    try:
        for folder in folders[1:]:
            fd, previous = os.open(folder, flags, dir_fd=fd), fd
            os.close(previous)
        yield fd, name or "."
    finally:
        os.close(fd)


@contextmanager
def open_folder(real: str) -> Iterator[int]:
    with parent_of(real) as (parent, name):
        fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield fd
    finally:
        os.close(fd)


def open_file(real: str, flags: int = os.O_RDONLY) -> BinaryIO:
    """Regular files only. O_NONBLOCK keeps a pipe from hanging the call before it is refused."""
    with parent_of(real) as (folder, name):
        fd = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)
    mode = os.fstat(fd).st_mode
    if not stat.S_ISREG(mode):
        os.close(fd)
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "Not a regular file")
    return open(fd, "rb" if flags == os.O_RDONLY else "wb")


def status_of(real: str) -> os.stat_result | None:
    try:
        with parent_of(real) as (folder, name):
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except (FileNotFoundError, NotADirectoryError):
        return None
