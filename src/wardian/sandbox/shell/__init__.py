"""Bash, on bashkit, in a confined child. It reads files from its host and only plans changes to them."""

from typing import Literal

from msgspec import Struct


class Setup(Struct):
    """`folder` is the real path of the base folder, or empty if there is none. `read_only` is the reason, if it is.

    `attached` are the absolute paths of the attached files, and `cwd` is the folder that the user was in.
    """

    folder: str
    read_only: str
    timezone: str
    can_fetch: bool
    attached: tuple[str, ...] = ()
    cwd: str = ""


class Status(Struct, array_like=True, gc=False):
    """What lies at a path. A link's `target` is relative to the base folder."""

    kind: Literal["file", "folder", "link"]
    size: int
    mode: int
    modified_ns: int
    writable: bool = True
    target: str = ""


class Listing(Struct, array_like=True):
    """`partial` means that the folder also holds something out of reach, such as a hidden file.

    If only names were asked for, regular files are in `names` instead of `entries`.
    """

    entries: dict[str, Status]
    partial: bool
    names: list[str] = []


class Request(Struct):
    """What `curl` asks for."""

    method: Literal["GET", "HEAD", "POST"]
    url: str
    headers: dict[str, str]
    body: bytes
    follow: bool


class Step(Struct, array_like=True, eq=False):
    """One change to make. Paths are relative to the base folder."""

    action: Literal["write", "append", "mkdir", "remove", "rename"]
    path: str
    data: bytearray = bytearray()
    to: str = ""


class Outcome(Struct):
    stdout: str
    stderr: str
    exit_code: int
    steps: list[Step]
