"""`host:fs-write`. Each function only describes an edit; the gate plans, records and makes it."""

import base64
import binascii
import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from wardian.core.failures import Failure
from wardian.core.journal import FileChange
from wardian.core.places import in_workspace
from wardian.gate import folders
from wardian.gate.context import Context
from wardian.gate.files import Edit
from wardian.gate.jail import explained, status_of
from wardian.gate.tool import builtin
from wardian.plugins.fs_read import Count, Encoding
from wardian.plugins.plugin import Plugin


class Config(Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    base_dir: str = ""
    max_write_size_kb: Count = 262_144
    max_write_chunk_kb: Count = 262_144
    max_entries: Count = 10_000


def _config(ctx: Context) -> Config:
    return msgspec.convert(ctx.state.holdings.plugins["fs-write"], Config)


async def _edit(ctx: Context, action: Any, path: str, data: bytes = b"", to: str | None = None) -> Edit:
    config = _config(ctx)
    if len(data) > config.max_write_chunk_kb * 1024:
        raise Failure(f"{len(data):,} bytes are over maxWriteChunkKb. Append in pieces, or raise that setting.")

    def check(changes: Sequence[FileChange]) -> None:
        for change in changes if action in ("write", "append", "mkdir") else ():
            if (change.size or 0) + change.length > config.max_write_size_kb * 1024:
                raise Failure(f"{path} would be over maxWriteSizeKb. Write less, or raise that setting.")
            if change.creates and ctx.state.created_files + ctx.frame.created >= config.max_entries:
                raise Failure(f"{config.max_entries:,} files and folders have been made. Raise maxEntries.")

    root = config.base_dir
    place = await folders.resolve(ctx, root, path, writing=True)
    if action in ("remove", "rename"):
        if place == root:
            raise Failure("Access denied: the base folder itself cannot be removed or renamed.")
        # Following the link here would take away the file that it points to, which nobody means.
        if not in_workspace(root) and os.path.islink(os.path.join(root, path.rstrip("/"))):
            raise Failure(f"Access denied: {path} is a link. Only files and empty folders can be removed or renamed.")
    target = "" if to is None else await folders.resolve(ctx, root, to, writing=True)
    return Edit(action, place, path, data, target, check=check)


def _bytes(text: str, enc: Encoding) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True) if enc == "base64" else text.encode()
    except (binascii.Error, ValueError) as error:
        raise Failure(f"The text is not base64: {error}.") from error


@builtin("checkable", "writeFile", plugin="fs-write", returns_errors=True)
async def write_file(ctx: Context, path: str, text: str, enc: Encoding = "utf8") -> Edit:
    """writeFile(path, text, "utf8"|"base64"?) -> {ok}"""
    return await _edit(ctx, "write", path, _bytes(text, enc))


@builtin("checkable", "appendFile", plugin="fs-write", returns_errors=True)
async def append_file(ctx: Context, path: str, text: str, enc: Encoding = "utf8") -> Edit:
    """appendFile(path, text)"""
    return await _edit(ctx, "append", path, _bytes(text, enc))


@builtin("checkable", "writeFileBinary", plugin="fs-write")
async def write_file_binary(ctx: Context, path: str, data: bytes) -> Edit:
    """writeFileBinary(path, bytes)"""
    return await _edit(ctx, "write", path, data)


@builtin("checkable", "appendFileBinary", plugin="fs-write")
async def append_file_binary(ctx: Context, path: str, data: bytes) -> Edit:
    """appendFileBinary(path, bytes)"""
    return await _edit(ctx, "append", path, data)


@builtin("checkable", plugin="fs-write", returns_errors=True)
async def mkdir(ctx: Context, path: str) -> Edit:
    """mkdir(path), one level"""
    return await _edit(ctx, "mkdir", path)


@builtin("checkable", plugin="fs-write", returns_errors=True)
async def remove(ctx: Context, path: str) -> Edit:
    """remove(path), a file or an empty folder"""
    return await _edit(ctx, "remove", path)


@builtin("checkable", plugin="fs-write", returns_errors=True)
async def rename(ctx: Context, path: str, to: str) -> Edit:
    """rename(path, to), a file"""
    return await _edit(ctx, "rename", path, to=to)


@builtin("read", plugin="fs-write")
async def missing_folders(ctx: Context, path: str) -> list[str]:
    """The folders that have to be made before `path` can be written, outermost first."""
    root = _config(ctx).base_dir
    folder, missing = os.path.dirname(await folders.resolve(ctx, root, path, writing=True)), []
    with explained(path):
        while len(folder) > len(root) and not (
            await folders.node(ctx, folder) if in_workspace(root) else status_of(folder)
        ):
            missing.append(folder.removeprefix(root).lstrip("/"))
            folder = os.path.dirname(folder)
    return missing[::-1]


PLUGIN = Plugin(
    "fs-write",
    "Writes, renames and removes files in one folder.",
    "The model can read and change every file there that is not hidden. `runs undo` puts changes back.",
    Config,
    (write_file, append_file, write_file_binary, append_file_binary, mkdir, remove, rename),
    companions=("fs-read",),
)
