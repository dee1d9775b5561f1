"""Reading and writing text without writing code."""

from typing import Any

from wardian.core.failures import Failure
from wardian.core.values import encode
from wardian.gate.context import Context
from wardian.gate.preview import fold_lines
from wardian.gate.tool import builtin
from wardian.plugins import fs_read, fs_write
from wardian.plugins.plugin import folder_of
from wardian.tools.handlers import Line

ENVELOPE_BYTES = 200
DOCUMENTS = (".pdf", ".docx", ".pptx", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


async def _text(ctx: Context, path: str) -> str:
    if not path.lower().endswith(DOCUMENTS):
        return str((await ctx.call(fs_read.read_file, path=path))["content"])
    found = await ctx.call(fs_read.read_document, path=path)
    return "\n\n".join([*(f"[Warning: {warning}]" for warning in found.get("warnings", ())), found["text"]])


def _room(ctx: Context, path: str) -> int:
    return ctx.state.options.output_threshold - ENVELOPE_BYTES - len(encode(path))


def _clip(text: str, room: int) -> str:
    """As much of it as takes no more than `room` bytes in JSON."""
    text = text[: max(room, 0)]
    while text and (size := len(encode(text))) > room:
        text = text[: min(len(text) - 1, len(text) * max(room, 0) // size)]
    return text


@builtin("composite", plugin="fs-read")
async def read_input(ctx: Context, path: str) -> dict[str, Any]:
    """Read a text, PDF or Office file, or the start of a long one."""
    text = await _text(ctx, path)
    shown = _clip(text, _room(ctx, path))
    cut = {"totalChars": len(text), "truncated": True} if len(shown) < len(text) else {}
    return {"content": shown, "path": path, "bytes": len(text.encode()), **cut}


@builtin("composite", plugin="fs-write")
async def write_output(ctx: Context, path: str, content: str) -> dict[str, Any]:
    """Write a text file, and any folders that it needs."""
    for folder in await ctx.call(fs_write.missing_folders, path=path):
        await ctx.call(fs_write.mkdir, path=folder)
    await ctx.call(fs_write.write_file, path=path, text=content)
    directory = folder_of(ctx.state.holdings.plugins["fs-write"])
    return {"success": True, "path": path, "bytes": len(content.encode()), "directory": directory}


@builtin("composite")
async def read_output(ctx: Context, path: str, start_line: Line = 1, end_line: Line | None = None) -> dict[str, Any]:
    """Read lines of a file, or of a result that was too large to show."""
    if kept := ctx.state.holdings.outputs.get(path):
        text = (await ctx.gate.log.get(kept.hash)).decode()
    else:
        text = await _text(ctx, path)
    room, limit = _room(ctx, path), ctx.state.options.output_threshold
    lines = [
        piece
        for line in text.split("\n")
        for piece in ([line] if len(encode(line)) <= room else fold_lines([line], limit))
    ]
    last = min(end_line or len(lines), len(lines))
    if start_line > last:
        raise Failure(f"There are no such lines: {path} has {len(lines)}.")
    end = start_line - 1
    while end < last and (room := room - len(encode(lines[end]))) >= 0:
        end += 1
    end = max(end, start_line)
    page = {"content": "\n".join(lines[start_line - 1 : end]), "path": path, "totalLines": len(lines)}
    if len(lines) > text.count("\n") + 1:
        page["note"] = "Long lines are split."
    return (
        page
        | {"range": {"start": start_line, "end": end}, "bytes": len(text.encode())}
        | ({"truncated": True} if end < last else {})
    )
