"""Every change to a file. Each is planned first, so that after a crash a look tells whether it happened."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import BinaryIO, Literal

from msgspec import Struct

from wardian.core.failures import Failure
from wardian.core.journal import FOLDER, FileChange
from wardian.gate.jail import explained, open_file, parent_of, status_of

MAX_IMAGE_BYTES = 512 << 20
MAX_DIFF_BYTES = 256 << 10
MAX_SHOWN_BYTES = 1 << 20
"""How much of an append is kept to know it by. Lines that others add to the same file often begin alike."""
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.EACCES)
"""Some shared file systems cannot sync a folder, and nor can anyone who may not list it."""
Content = bytes | Literal["folder"] | None
Look = Literal["before", "torn", "after", "neither"]


class Edit(Struct, frozen=True):
    """What a checkable tool returns. `path` and `to` are places; `name` is the path as the caller wrote it.

    `check` may refuse the edit once its consequences are known.
    """

    action: Literal["write", "append", "mkdir", "remove", "rename", "chmod"]
    path: str
    name: str
    data: bytes = b""
    to: str = ""
    mode: int | None = None
    check: Callable[[Sequence[FileChange]], None] | None = None


class Plan(Struct, frozen=True):
    """`images` holds the bytes that the edit would destroy. `base` is a workspace file's hash before an append."""

    changes: tuple[FileChange, ...]
    images: tuple[bytes, ...] = ()
    base: str | None = None


def digest(content: Content) -> str | None:
    return sha256(content).hexdigest() if isinstance(content, bytes) else content


def read(path: str) -> tuple[Content, int | None]:
    """What is at a path, and its mode."""
    status = status_of(path)
    if status is None:
        return None, None
    if stat.S_ISDIR(status.st_mode):
        return "folder", stat.S_IMODE(status.st_mode)
    if status.st_size > MAX_IMAGE_BYTES:
        raise Failure(
            f"{path} is over {MAX_IMAGE_BYTES >> 20} MB, too large to keep a copy for undo. Use another path."
        )
    with open_file(path) as file:
        return file.read(), stat.S_IMODE(status.st_mode)


def no_parent(edit: Edit) -> Failure:
    return Failure(f"The folder that would hold {edit.name} does not exist. Make it with mkdir first.")


def plan(edit: Edit) -> Plan:
    with explained(edit.name):
        target = edit.to or edit.path
        parent = status_of(os.path.dirname(target))
        if edit.action != "remove" and not (parent and stat.S_ISDIR(parent.st_mode)):
            raise no_parent(edit)
        if edit.action in ("write", "append") and os.path.isfile(target) and not os.access(target, os.W_OK):
            raise Failure(f"Access denied: {edit.name} is read-only. Write to another path.")
        if edit.action != "append":
            planned = plan_replace(edit, read)
        elif (status := status_of(edit.path)) and not stat.S_ISREG(status.st_mode):
            raise Failure(f"Not a regular file: {edit.name}")
        else:
            planned = plan_append(edit, status.st_size if status else None)
    if edit.check:
        edit.check(planned.changes)
    return planned


def plan_append(edit: Edit, size: int | None) -> Plan:
    return Plan(
        (FileChange(edit.path, "append", after=digest(edit.data), size=size, length=len(edit.data), head=edit.data),)
    )


def plan_replace(edit: Edit, read: Callable[[str], tuple[Content, int | None]]) -> Plan:
    content, mode = read(edit.path)
    before = digest(content)
    images = (content,) if isinstance(content, bytes) else ()
    if edit.action == "mkdir":
        if before:
            raise OSError(errno.EEXIST, "")
        return Plan((FileChange(edit.path, after=FOLDER),))
    if edit.action == "chmod" and before:
        return Plan((FileChange(edit.path, "replace", before, before, mode),), images)
    if before == FOLDER and edit.action != "remove":
        raise OSError(errno.EISDIR, "")
    if edit.action == "write":
        return Plan((FileChange(edit.path, "replace", before, digest(edit.data), mode, length=len(edit.data)),), images)
    if before is None:
        raise OSError(errno.ENOENT, "")
    gone = FileChange(edit.path, before=before, mode=mode)
    if edit.action == "remove":
        return Plan((gone,), images)
    if edit.to == edit.path:
        return Plan(())
    replaced, replaced_mode = read(edit.to)
    if replaced == FOLDER:
        raise Failure(f"Cannot rename {edit.name}: the new name is a folder. Give the whole new path.")
    arrived = FileChange(edit.to, "replace", digest(replaced), before, replaced_mode)
    return Plan((gone, arrived), (*images, replaced) if isinstance(replaced, bytes) else images)


def diff(edit: Edit, planned: Plan) -> str:
    """For the person who approves the edit."""
    from difflib import unified_diff

    old = b"" if edit.action == "append" else b"".join(planned.images[:1])
    if edit.action in ("mkdir", "rename"):
        return ""
    with suppress(UnicodeDecodeError):
        if max(len(old), len(edit.data)) <= MAX_SHOWN_BYTES:
            before, after = ([line.decode() for line in data.splitlines(keepends=True)] for data in (old, edit.data))
            lines: Iterable[str] = unified_diff(before, after, edit.path, edit.path)
            if len(old) + len(edit.data) > MAX_DIFF_BYTES:  # Matching lines can take quadratic time.
                lines = [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
            return "\n".join(line.removesuffix("\n") for line in lines)
    return f"{len(old):,} bytes go and {len(edit.data):,} come; they are too many, or not text, to show."


def act(edit: Edit, changes: Sequence[FileChange], key: str) -> None:
    """Do it and make it durable. If it fails, nothing has changed, unless the failure says that nobody knows."""
    if not changes:
        return
    change = changes[0]
    with explained(edit.name), parent_of(edit.path) as (folder, name):
        try:
            match edit.action:
                case "append":
                    _append(change, edit.data)
                case "write":
                    _replace(folder, name, edit.data, change.mode if edit.mode is None else edit.mode, key)
                case "mkdir":
                    os.mkdir(name, edit.mode or 0o700, dir_fd=folder)
                case "remove":
                    (os.rmdir if change.before == FOLDER else os.unlink)(name, dir_fd=folder)
                case "rename":
                    with parent_of(edit.to) as (new_folder, new_name):
                        os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)
                case "chmod":
                    with _opened(folder, name) as fd:
                        os.fchmod(fd, edit.mode or 0)
                        os.fsync(fd)
        except OSError:
            tidy(changes, key)
            raise
    if edit.action != "append" or change.creates:
        _sync_names(changes)


def _temporary(key: str) -> str:
    return f".wardian-{key}.tmp"


def _write(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


def _append(change: FileChange, data: bytes) -> None:
    file = open_file(change.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        with file:
            _write(file, data)
    except OSError:
        if look(change) == "after":  # Some file systems find that they are full only when they sync.
            _cut_back(change)
        raise


def _cut_back(change: FileChange) -> None:
    if change.size is None:
        with parent_of(change.path) as (folder, name):
            os.unlink(name, dir_fd=folder)
    else:
        with open_file(change.path, os.O_WRONLY) as file:
            file.truncate(change.size)


def _replace(folder: int, name: str, data: bytes, mode: int | None, key: str) -> None:
    fd = os.open(_temporary(key), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(fd, "wb") as file:
        with suppress(OSError):  # There may be no earlier file, or it may be another user's.
            old = os.stat(name, dir_fd=folder, follow_symlinks=False)
            os.fchown(fd, old.st_uid, old.st_gid)
        if mode is not None:
            os.fchmod(fd, mode)
        _write(file, data)
    os.rename(_temporary(key), name, src_dir_fd=folder, dst_dir_fd=folder)


@contextmanager
def _opened(folder: int, name: str) -> Iterator[int]:
    fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        yield fd
    finally:
        os.close(fd)


def _sync_names(changes: Sequence[FileChange]) -> None:
    for path in {os.path.dirname(change.path): change.path for change in changes}.values():
        try:
            with parent_of(path) as (folder, _), _opened(folder, ".") as fd:
                os.fsync(fd)
        except OSError as error:
            if error.errno not in _CANNOT_SYNC:
                raise Failure(
                    f"{path} changed, but the disk then failed: {error.strerror}", effect="unknown"
                ) from error


def look_at_tail(change: FileChange, size: int | None, tail: bytes) -> Look:
    """`size` is the file's, and `tail` is what it holds where the append went."""
    start = change.size or 0
    if size is not None and size >= start + change.length and digest(tail) == change.after:
        return "after"
    if size == change.size:
        return "before"
    if size is None or not start <= size <= start + change.length:
        return "neither"
    written = tail.rstrip(b"\0")  # After a power cut, what did not reach the disk may read as zeros.
    return "torn" if len(written) < change.length and change.head.startswith(written) else "neither"


def look(change: FileChange) -> Look:
    with suppress(OSError, Failure):
        if change.kind == "replace":
            now = digest(read(change.path)[0])
            return "after" if now == change.after else "before" if now == change.before else "neither"
        status = status_of(change.path)
        if status is None:
            return look_at_tail(change, None, b"")
        with open_file(change.path) as file:
            file.seek(change.size or 0)
            return look_at_tail(change, status.st_size, file.read(change.length))
    return "neither"


def tidy(changes: Sequence[FileChange], key: str) -> None:
    """Take away what an edit that was cut off left behind: a temporary file, or a torn tail."""
    for change in changes:
        with suppress(OSError), parent_of(change.path) as (folder, _):
            if change.kind == "replace":
                os.unlink(_temporary(key), dir_fd=folder)
            elif look(change) == "torn":
                _cut_back(change)


def reconcile(changes: Sequence[FileChange], key: str) -> bool | None:
    """Whether an edit that was cut off happened, or None if the files are neither as before nor as after."""
    tidy(changes, key)
    looks = {look(change) for change in changes if change.kind == "append" or change.before != change.after}
    # An edit that leaves the bytes as they are may still have a mode to set, and doing it again is harmless.
    if looks == {"before"} or (not looks and all(look(change) == "after" for change in changes)):
        return False
    if looks - {"after"}:
        return None
    for change in changes:  # The process may have died before it synced them.
        if change.kind == "append":
            with explained(change.path), open_file(change.path) as file:
                os.fsync(file.fileno())
    _sync_names(changes)
    return True
