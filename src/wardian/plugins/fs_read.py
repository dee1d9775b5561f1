"""`host:fs-read`."""

import base64
import os
import stat as modes
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from wardian.core.events import Blob
from wardian.core.failures import Failure
from wardian.core.journal import FOLDER
from wardian.core.places import in_workspace
from wardian.documents.tables.options import Options
from wardian.documents.text import as_utf8
from wardian.gate import folders
from wardian.gate.context import Context, Output
from wardian.gate.jail import Jail, explained, open_file, open_folder, status_of
from wardian.gate.reuse import parsed
from wardian.gate.tool import builtin
from wardian.gate.versions import versions_of
from wardian.plugins.plugin import Plugin

Encoding = Literal["utf8", "utf-8", "base64"]
Count = Annotated[int, Meta(ge=0, le=2**53)]


class Config(Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    base_dir: str = ""
    max_file_size_kb: Count = 262_144
    max_read_chunk_kb: Count = 262_144
    max_list_results: Count = 100_000


def config_of(ctx: Context) -> Config:
    return msgspec.convert(ctx.state.holdings.usable["fs-read"], Config)


def root_of(ctx: Context) -> str:
    if not (folder := config_of(ctx).base_dir):
        names = ", ".join(ctx.state.holdings.attached)
        raise Failure(f"Access denied: only {names} can be read. For a folder, enable fs-read with manage_plugin.")
    return folder


def jail_of(ctx: Context) -> Jail:
    return Jail(root_of(ctx), ctx.gate.protected)


async def _locate(ctx: Context, path: str) -> tuple[str, Blob | None]:
    """Its place, and its bytes' name if the store has them. A link in an attached file's place is not followed."""
    if attached := ctx.state.holdings.attached:
        named = os.path.normpath(os.path.join(config_of(ctx).base_dir or ctx.state.options.cwd, path))
        if named in attached:
            return named, attached[named]
    if not in_workspace(place := await folders.resolve(ctx, root_of(ctx), path)):
        return place, None
    if (node := await folders.node(ctx, place)) is None:
        raise Failure(f"File not found: {path}")
    return place, Blob(node.hash, node.size)


async def read_bytes(ctx: Context, path: str, offset: int = 0, length: int | None = None) -> tuple[bytes, int]:
    """The bytes, and the size of the whole file. It becomes an input of what the run writes from now on."""
    config, versions, (place, blob) = config_of(ctx), versions_of(ctx), await _locate(ctx, path)
    if blob and blob.hash == FOLDER:
        raise Failure(f"A folder, not a file: {path}")
    stored = await folders.content(ctx, place, blob.hash) if blob and in_workspace(place) else None
    if blob and stored is None:
        stored = await ctx.gate.log.get(blob.hash)
    with explained(path), open_file(place) if stored is None else BytesIO(stored) as file:
        size = file.seek(0, os.SEEK_END)
        count = max(0, size - offset if length is None else min(length, size - offset))
        if length is None and size > config.max_file_size_kb * 1024:
            raise Failure(f"{path} has {size:,} bytes, over maxFileSizeKb. Read it in chunks, or raise that setting.")
        if count > config.max_read_chunk_kb * 1024:
            raise Failure(f"{count:,} bytes of {path} are over maxReadChunkKb. Read less, or raise that setting.")
        file.seek(offset)
        data = file.read(count)
        if blob:
            versions.read(ctx, place, blob.hash)
        else:
            versions.read(ctx, place, ctx.gate.log.digest(data) if count == size else versions.hash_on_disk(place))
    return data, size


@contextmanager
def _about(path: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        # Not its category: the same bytes would time out or run out of memory again.
        raise Failure(f"{path}: {failure}") from failure


def _base64(data: bytes) -> dict[str, Any]:
    return {"content": base64.b64encode(data).decode(), "encoding": "base64"}


@builtin("read", "readFile", plugin="fs-read", returns_errors=True)
async def read_file(ctx: Context, path: str, enc: str = "utf8") -> dict[str, Any]:
    """readFile(path, "base64"|encoding?) -> {content}"""
    data = (await read_bytes(ctx, path))[0]
    if enc == "base64":
        return _base64(data)
    # Models pass "utf8" out of habit, so that asks for text, not for that encoding.
    named = None if enc.lower() in ("utf8", "utf-8") else enc
    if not named and (text := as_utf8(data)) is not None:
        return {"content": text.removeprefix("\ufeff")}
    with _about(path):
        text, encoding = await ctx.gate.children.call(
            ctx.state.user, "wardian.documents.reading.read:text", data, named
        )
    return {"content": text, "encoding": encoding}


@builtin("read", "readFileChunk", plugin="fs-read", returns_errors=True)
async def read_file_chunk(ctx: Context, path: str, offset: Count, length: Count, enc: Encoding = "utf8") -> Any:
    """readFileChunk(path, offset, length) -> {content, totalSize, hasMore}"""
    data, size = await read_bytes(ctx, path, offset, length)
    place = {"totalSize": size, "hasMore": offset + length < size}
    if enc == "base64":
        return _base64(data) | place
    # A character belongs to the chunk in which it starts, so that chunks in a row join up exactly.
    data += (await read_bytes(ctx, path, offset + length, 3))[0]
    start, end = (_next_character(data, at) for at in (0, length))
    text = as_utf8(data[start:end])
    if text is None:
        raise Failure(f"{path} is not UTF-8 text, so it cannot be read in chunks. Use readFile or readFileChunkBinary.")
    return {"content": text if offset else text.removeprefix("\ufeff")} | place


def _next_character(data: bytes, at: int) -> int:
    stop = min(at + 3, len(data))
    while at < stop and data[at] & 0xC0 == 0x80:
        at += 1
    return at


@builtin("read", "readFileBinary", plugin="fs-read")
async def read_file_binary(ctx: Context, path: str) -> bytes:
    """readFileBinary(path) -> Uint8Array"""
    return (await read_bytes(ctx, path))[0]


@builtin("read", "readFileChunkBinary", plugin="fs-read")
async def read_file_chunk_binary(ctx: Context, path: str, offset: Count, length: Count) -> bytes:
    """readFileChunkBinary(path, offset, length)"""
    return (await read_bytes(ctx, path, offset, length))[0]


@builtin("read", "readTable", plugin="fs-read")
async def read_table(ctx: Context, path: str, options: dict[str, Any] | None = None) -> Output:
    """readTable(path, {sheet, totals: false, text: [column]}?) -> [{column: number|text|ISO date|null}]
    from CSV, TSV, JSONL, XLSX"""
    try:
        given = msgspec.to_builtins(msgspec.convert(options or {}, Options))
    except msgspec.ValidationError as error:
        known = ", ".join(Options.__struct_encode_fields__)
        raise Failure(f"Invalid options: {error}. readTable takes {known}.") from error
    data = (await read_bytes(ctx, path))[0]
    with _about(path):
        return Output(await parsed(ctx, "tool", "wardian.documents.tables.read:read", data, given))


@builtin("read", "readDocument", plugin="fs-read")
async def read_document(ctx: Context, path: str) -> Output:
    """readDocument(path) -> {text, pages|slides|sheets} from PDF, DOCX, PPTX, XLSX"""
    data = (await read_bytes(ctx, path))[0]
    with _about(path):
        return Output(await parsed(ctx, "observation", "wardian.documents.reading.read:read", data, path))


@builtin("read", "listDir", plugin="fs-read", returns_errors=True)
async def list_dir(ctx: Context, path: str = ".") -> list[dict[str, str]]:
    """listDir(path) -> [{name, type: "file"|"directory"}]"""
    config, jail = config_of(ctx), jail_of(ctx)
    place = await folders.resolve(ctx, jail.root, path)
    with explained(path):
        if in_workspace(place):
            nodes = (await folders.children(ctx, place))[0]
            found = [(name, "directory" if node.is_folder else "file") for name, node in nodes.items()]
        else:
            with open_folder(place) as folder, os.scandir(folder) as entries:
                kinds = ((entry.name, _kind(jail, f"{place}/{entry.name}", entry)) for entry in entries)
                found = list(islice(((name, kind) for name, kind in kinds if kind), config.max_list_results + 1))
    if len(found) > config.max_list_results:
        raise Failure(f"{path} has over {config.max_list_results:,} entries. Raise maxListResults.")
    return [{"name": name, "type": kind} for name, kind in sorted(found)]


def _kind(jail: Jail, path: str, entry: os.DirEntry[str]) -> str | None:
    """None for what cannot be opened from here."""
    if entry.name.startswith(".") or jail.protects(path):
        return None
    if entry.is_symlink():
        try:
            jail.resolve(path)
            entry.stat()
        except (Failure, OSError):
            return None
    return "directory" if entry.is_dir() else "file" if entry.is_file() else None


@builtin("read", plugin="fs-read", returns_errors=True)
async def stat(ctx: Context, path: str) -> dict[str, Any]:
    """stat(path) -> {size, isFile, isDirectory}"""
    place, blob = await _locate(ctx, path)
    if blob:
        return {"size": blob.size, "isFile": blob.hash != FOLDER, "isDirectory": blob.hash == FOLDER}
    with explained(path):
        status = status_of(place)
    if status is None:
        raise Failure(f"File not found: {path}")
    return {
        "size": status.st_size,
        "isFile": modes.S_ISREG(status.st_mode),
        "isDirectory": modes.S_ISDIR(status.st_mode),
    }


PLUGIN = Plugin(
    "fs-read",
    "Reads files in one folder.",
    "The model can read every file there that is not hidden, and so can its provider.",
    Config,
    (read_file, read_file_chunk, read_file_binary, read_file_chunk_binary, read_table, read_document, list_dir, stat),
)
