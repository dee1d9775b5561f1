"""`ls`. bashkit's own has other columns, so that `ls -l | awk '{print $5}'` prints names instead of sizes."""

import math
import os
import stat
import time
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from wardian.sandbox.shell import Status
from wardian.sandbox.shell.command import Invocation, command

_TYPES = {"file": stat.S_IFREG, "folder": stat.S_IFDIR, "link": stat.S_IFLNK}
_HALF_A_YEAR = 15_778_476
_Entries = list[tuple[str, Status]]


def _size(call: Invocation, size: float) -> str:
    if not call.has("h") or size < 1024:
        return str(size)
    power = min(4, (int(size).bit_length() - 1) // 10)
    size /= 1024**power
    return f"{math.ceil(size * 10) / 10 if size <= 9.9 else math.ceil(size)}{' KMGT'[power]}"


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        return UTC


def _sorted(call: Invocation, entries: _Entries) -> _Entries:
    def key(entry: tuple[str, Status]) -> tuple[int, str]:
        return -entry[1].size if call.has("S") else -entry[1].modified_ns if call.has("t") else 0, entry[0]

    return sorted(entries, key=key, reverse=call.has("r"))


def _show(call: Invocation, entries: _Entries, folder: str = "") -> None:
    width = max((len(_size(call, status.size)) for _, status in entries), default=0)
    zone = _zone(call.env.get("TZ", "UTC")) if call.has("l") else UTC
    for name, status in entries:
        line = name
        if status.kind == "folder":
            line += "/" * (call.has("F", "p") and not name.endswith("/"))
        elif status.kind == "file":
            line += "*" * (call.has("F") and bool(status.mode & 0o111))
        elif call.has("l"):
            line += f" -> {call.files.read_link(call.path(os.path.join(folder, name), follow=False)).decode()}"
        else:
            line += "@" * call.has("F")
        if call.has("l"):
            at = datetime.fromtimestamp(status.modified_ns // 10**9, zone)
            when = f"{at:%b} {at.day:2} " + (
                f"{at:%H:%M}" if time.time() - at.timestamp() < _HALF_A_YEAR else f" {at:%Y}"
            )
            mode = stat.filemode(_TYPES[status.kind] | status.mode)
            line = f"{mode} 1 user user {_size(call, status.size):>{width}} {when} {line}"
        call.lines.append(line)


def _show_folder(call: Invocation, folder: str) -> None:
    with call.attempt(f"cannot open directory '{folder}'"):
        heading = (["", f"{folder}:"] if call.lines else [f"{folder}:"]) * (len(call.operands) > 1 or call.has("R"))
        dots = dict.fromkeys((".", ".."), call.status(folder)) if call.has("a") else {}
        if not call.has(*"lRtSFp"):
            call.lines += heading + sorted([*dots, *call.files.names(call.path(folder))], reverse=call.has("r"))
            return
        found = call.files.entries(call.path(folder))
        entries = _sorted(call, [*dots.items(), *found.items()])
        call.lines += heading
        if call.has("l"):
            blocks = sum(math.ceil(status.size / 4096) for _, status in entries)
            call.lines.append(f"total {_size(call, blocks * 4096) if call.has('h') else blocks * 4}")
        _show(call, entries, folder)
        for name, status in entries if call.has("R") else ():
            if status.kind == "folder" and name in found:
                _show_folder(call, os.path.join(folder, name))


@command("1laAhRdtSrFp", "all:a almost-all:A human-readable:h recursive:R directory:d reverse:r", trouble=2)
def ls(call: Invocation) -> None:
    files: _Entries = []
    folders: _Entries = []
    for name in call.operands or ["."]:
        with call.attempt(f"cannot access '{name}'"):
            status = call.status(name, follow=not call.has("l", "d", "F"))
            (folders if status.kind == "folder" and not call.has("d") else files).append((name, status))
    _show(call, _sorted(call, files))
    for name, _ in _sorted(call, folders):
        _show_folder(call, name)
