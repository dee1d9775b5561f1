"""Undoing a run. An undo is a run too, so it is journaled, survives a kill, and can itself be undone."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from wardian.core.events import Compensated
from wardian.core.failures import Failure
from wardian.core.journal import FOLDER, Entry, FileChange
from wardian.gate import files, folders
from wardian.gate.context import Context
from wardian.gate.jail import explained
from wardian.gate.tool import Tool, builtin
from wardian.skills import shared
from wardian.tools import memory

CHANGED = "it has been changed since"


def _steps(writes: list[Entry]) -> list[Entry | str]:
    """Outside writes and paths, last first. A path stands where it was first touched, so folders go back in turn."""
    steps: dict[str, Entry | str] = {}
    for entry in writes:
        for change in entry.changes:
            steps.setdefault(change.path, change.path)
        if entry.effect != "checkable":
            steps[entry.address] = entry
    return list(steps.values())[::-1]


async def _as_it_was(ctx: Context, content: files.Content, history: list[tuple[FileChange, bool]]) -> files.Content:
    """Wind `content` back through the run's changes. One that is not `sure` may not have happened, or only in part."""
    now: Any = memoryview(content) if isinstance(content, bytes) else content
    for change, sure in reversed(history):
        is_file = isinstance(now, memoryview)
        if change.kind == "append":
            start, size = change.size or 0, len(now) if is_file else None
            look = files.look_at_tail(change, size, bytes(now[start:]) if is_file else b"")
            if now == FOLDER or look == "neither" or (sure and look != "after"):
                raise Failure(CHANGED)
            now = None if change.size is None else now[:start]
        elif (found := files.digest(bytes(now) if is_file else now)) == change.after:
            before = change.before
            now = before if before is None or before == FOLDER else memoryview(await ctx.gate.log.get(before))
        elif sure or found != change.before:
            raise Failure(CHANGED)
    original: files.Content = bytes(now) if isinstance(now, memoryview) else now
    return original


async def _untouched(ctx: Context, content: files.Content, changes: list[FileChange]) -> bool:
    first = changes[0]
    if first.kind == "replace":
        return files.digest(content) == first.before
    if not isinstance(content, bytes) or len(content) != first.size:
        return content is None and first.size is None
    # An append keeps no copy of the file, but whatever replaced the file later does.
    image = next((change.before for change in changes if change.kind == "replace"), None)
    return image is None or (await ctx.gate.log.get(image)).startswith(content)


def _compensator(ctx: Context, entry: Entry) -> Tool[..., Any]:
    tool = ctx.gate.tools.get(entry.tool) or memory.TOOLS.get(entry.tool)
    if not (tool and tool.compensate):
        known = tool or entry.tool not in [contract.name for contract in ctx.state.agent.tools]
        raise Failure("it has no compensator" if known else "its tool is not loaded; pass --app MODULE:AGENT")
    return tool


@builtin("checkable")
async def put_back(ctx: Context, path: str, now: str | None, then: str | None, mode: int | None) -> files.Edit:
    def check(changes: Sequence[FileChange]) -> None:
        if changes[0].before != now:
            raise Failure(CHANGED)

    if now == then:
        return files.Edit("chmod", path, path, mode=mode, check=check)
    if then is None or then == FOLDER:
        return files.Edit("mkdir" if then else "remove", path, path, mode=mode, check=check)
    return files.Edit("write", path, path, await ctx.gate.log.get(then), mode=mode, check=check)


@builtin("composite")
async def undo(ctx: Context, run: str) -> dict[str, Any]:
    log = ctx.gate.log
    (info,) = await log.store.runs("id = ?", run)
    entries = await log.store.journal(log.session, info.first_call, info.last_call, writes_only=True)
    writes = [entry for entry in entries if (entry.committed or entry.in_doubt) and not entry.took]
    by_address = {entry.address: entry for entry in writes}
    histories = defaultdict(list)
    displaced = set()  # Any other path has kept its mode through the run, and a person may have changed that since.
    for entry in writes:
        for change in entry.changes:
            histories[change.path].append((change, not entry.in_doubt))
            if entry.changes[0].after is None or entry.tool == put_back.name:
                displaced.add(change.path)

    @builtin("read")
    async def compare(path: str) -> tuple[str | None, str | None, int | None]:
        """What is there, what was there, and the mode to set, if any."""
        with explained(path):
            now, mode = await folders.read(ctx, path)
        changes = [change for change, _ in histories[path]]
        then = now if await _untouched(ctx, now, changes) else await _as_it_was(ctx, now, histories[path])
        old_mode = next((change.mode for change in changes if change.mode is not None), None)
        if then is None or path not in displaced or (now, mode) == (then, old_mode):
            old_mode = None
        return files.digest(now), log.put(then, expiring=True).hash if isinstance(then, bytes) else then, old_mode

    @builtin("read")
    async def needs_compensation(address: str) -> bool:
        """Apart from `compensate`, so that a kill here needs no person."""
        if address in ctx.state.compensated:
            return False
        if by_address[address].in_doubt:
            raise Failure("nobody knows whether it happened")
        if address in doubtful:
            raise Failure("nobody knows whether an earlier undo compensated it")
        _compensator(ctx, by_address[address])
        return True

    @builtin("write")
    async def compensate(attempt: Context, address: str, call: str) -> None:
        entry = by_address[address]
        tool = _compensator(ctx, entry)
        data = await log.get(entry.blob) if entry.blob else entry.data
        result = data if entry.binary else msgspec.json.decode(data)
        await tool.run(attempt, {"result": result} | tool.check(msgspec.json.decode(entry.arguments)), tool.compensate)
        log.append(Compensated(address))

    since = await log.store.journal(log.session, info.last_call + 1, ctx.frame.call.request.id - 1, writes_only=True)
    cut_off = [entry for entry in since if entry.tool == compensate.name and entry.in_doubt]
    doubtful = {msgspec.json.decode(entry.arguments).get("address") for entry in cut_off}
    report: dict[str, list[Any]] = {"restored": [], "compensated": [], "left": []}
    for step in _steps(writes):
        try:
            if isinstance(step, Entry):
                if await ctx.call(needs_compensation, address=step.address):
                    await ctx.call(compensate, address=step.address, call=step.shown)
                    if step.address not in ctx.state.compensated:  # A person has resolved it as done.
                        log.append(Compensated(step.address))
                    report["compensated"].append(step.shown)
                continue
            now, then, mode = await ctx.call(compare, path=step)
            if now != then or mode is not None:
                if now and then and (now == FOLDER) != (then == FOLDER):
                    await ctx.call(put_back, path=step, now=now, then=None, mode=None)
                    now = None
                await ctx.call(put_back, path=step, now=now, then=then, mode=mode)
                if then == FOLDER != now and mode is not None:  # The umask has narrowed it.
                    await ctx.call(put_back, path=step, now=then, then=then, mode=mode)
                report["restored"].append(step)
                live = ctx.state.options.served and not ctx.gate.replaying
                if live and shared.is_skill(step, ctx.gate.config["skills_dir"]):
                    await shared.publish(log.store, ctx.state.user, Path(step), await log.get(then) if then else None)
        except Failure as failure:
            report["left"].append({"what": step.shown if isinstance(step, Entry) else step, "why": str(failure)})
    return {"result": report}
