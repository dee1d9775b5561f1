"""Writes that a failed call left behind.

Code pays, throws, is fixed and runs again. Within the run, an identical write then takes over the earlier outcome,
once, instead of happening twice. Identical means the same effect, however its arguments are spelled.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from wardian.core.failures import Failure
from wardian.core.journal import FOLDER, Entry, FileChange
from wardian.core.state import call_of
from wardian.core.values import encode
from wardian.gate import files, folders
from wardian.gate.context import Context
from wardian.gate.tool import Tool


@dataclass
class _Orphan:
    """`trace` tells whether a change to a file still stands."""

    entry: Entry
    trace: FileChange | None
    void: bool = False


def _rewrites(entry: Entry) -> bool:
    """Writing a whole file twice does no harm, and what follows may count on the fresh start."""
    return [change.kind == "replace" and change.after not in (None, FOLDER) for change in entry.changes] == [True]


def _left_by(entry: Entry) -> Hashable:
    return tuple(change.path for change in entry.changes), len(entry.changes) == 1 and entry.changes[0].after


def _asked_by(edit: files.Edit) -> Hashable:
    if edit.to:
        return (edit.path, edit.to), False
    return (edit.path,), files.digest(edit.data) if edit.action == "append" else {"mkdir": FOLDER}.get(edit.action)


def _meaning(tool: Tool[..., Any], entry: Entry) -> Hashable:
    try:
        return tool.name, encode(tool.check(msgspec.json.decode(entry.arguments)))
    except Failure:  # Bytes, which the journal holds as text.
        return tool.name, entry.arguments


class Orphans:
    def __init__(self, writes: list[Entry], failed_calls: Collection[int]) -> None:
        self.failed_calls = set(failed_calls)
        self._free: defaultdict[Hashable, deque[_Orphan]] = defaultdict(deque)
        self._outside: defaultdict[str, list[_Orphan]] = defaultdict(list)
        self._appended_to: defaultdict[str, list[_Orphan]] = defaultdict(list)
        self._renamed_from: defaultdict[str, list[_Orphan]] = defaultdict(list)
        taken = {entry.took for entry in writes}
        for entry in writes:
            self.notice(entry)
            left = entry.committed and entry.address not in taken and call_of(entry.address) in self.failed_calls
            if left and not _rewrites(entry):
                orphan = _Orphan(entry, entry.changes[-1] if entry.changes else None)
                (self._free[_left_by(entry)] if entry.changes else self._outside[entry.tool]).append(orphan)
                if len(entry.changes) == 2:
                    self._renamed_from[entry.changes[0].path].append(orphan)
                elif orphan.trace and orphan.trace.kind == "append":
                    self._appended_to[orphan.trace.path].append(orphan)

    def notice(self, entry: Entry) -> None:
        """What was appended goes where its file goes. A rename is due again once a later call refills its source."""
        if not (entry.committed and entry.changes):
            return
        call, source, target = call_of(entry.address), entry.changes[0], entry.changes[-1]

        def reached(path: str) -> list[_Orphan]:
            orphans = self._appended_to.pop(path, [])
            if entry.took:  # It changed nothing now, and so matters only to the writes of its own call.
                self._appended_to[path] = [orphan for orphan in orphans if call_of(orphan.entry.address) != call]
            return [orphan for orphan in orphans if not entry.took or call_of(orphan.entry.address) == call]

        for orphan in () if entry.took else self._renamed_from[target.path]:
            orphan.void |= call_of(orphan.entry.address) != call
        for orphan in reached(target.path) if target.kind == "replace" else ():
            orphan.void = True
        for orphan in reached(source.path) if source is not target else ():
            orphan.trace = replace(orphan.entry.changes[0], path=target.path)
            self._appended_to[target.path].append(orphan)

    async def take(self, ctx: Context, tool: Tool[..., Any], values: dict[str, Any], entry: Entry) -> Entry | None:
        if tool.effect == "checkable":
            edit: files.Edit = await tool.run(ctx, values)
            candidates = None if edit.action == "write" else self._free.get(_asked_by(edit))
        else:
            for orphan in self._outside.pop(tool.name, ()):
                self._free[_meaning(tool, orphan.entry)].append(orphan)
            candidates = self._free.get(_meaning(tool, entry))
        while candidates:
            orphan = candidates.popleft()
            if not orphan.void and (orphan.trace is None or await folders.look(ctx, orphan.trace) == "after"):
                return orphan.entry
        return None
