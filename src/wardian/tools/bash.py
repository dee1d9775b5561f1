"""Running bash.

The shell has a clock, random numbers and background jobs, so it would not repeat itself. It is therefore one read,
which changes nothing and whose outcome lists the changes to make. Once the journal has that, the changes follow from
it, each through the gate.

A POST from `curl` cannot wait until the end, since the command needs its answer. It is a write inside that read: after
a crash the shell has to ask for the same things again up to there, or the call is quarantined.
"""

import os
import stat
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from wardian.core.failures import Failure
from wardian.core.options import WRITES
from wardian.core.places import in_workspace
from wardian.gate import folders
from wardian.gate.context import Abort, Context
from wardian.gate.jail import Jail, explained, open_folder, status_of
from wardian.gate.tool import builtin
from wardian.plugins import fs_read, fs_write
from wardian.plugins.fetch import requests
from wardian.plugins.fetch.response import Response
from wardian.sandbox.shell import Listing, Outcome, Request, Setup, Status, Step
from wardian.store.workspaces import Node
from wardian.tools.execute import local_timezone


@cache
def _user() -> int:
    return os.geteuid()


def _status(jail: Jail, path: str, found: os.stat_result) -> Status | None:
    """None for a device, pipe or socket."""
    if stat.S_ISLNK(found.st_mode):
        target = os.path.relpath(jail.resolve(path), jail.root)
        return Status("link", found.st_size, 0o777, found.st_mtime_ns, target=target)
    if not (is_file := stat.S_ISREG(found.st_mode)) and not stat.S_ISDIR(found.st_mode):
        return None
    mode = stat.S_IMODE(found.st_mode)
    # Asking for each of one's own writable files would double the cost of a listing. The write itself asks.
    writable = (is_file and bool(mode & stat.S_IWUSR) and found.st_uid == _user()) or os.access(path, os.W_OK)
    return Status("file" if is_file else "folder", found.st_size, mode, found.st_mtime_ns, writable)


def _stored(node: Node) -> Status:
    return Status(
        "folder" if node.is_folder else "file", node.size, 0o700 if node.is_folder else 0o600, node.modified * 10**6
    )


def _attached(ctx: Context, path: str) -> Status | None:
    if piped := ctx.state.holdings.attached[path]:
        return Status("file", piped.size, 0o400, ctx.state.run.started_at * 10**6 if ctx.state.run else 0, False)
    with explained(path):
        found = status_of(path)
    is_file = found and stat.S_ISREG(found.st_mode)
    return Status("file", found.st_size, 0o400, found.st_mtime_ns, False) if found and is_file else None


@builtin("read", plugin="fs-read")
async def look_at_path(ctx: Context, path: str) -> Status | None:
    if path in ctx.state.holdings.attached:
        return _attached(ctx, path)
    jail = fs_read.jail_of(ctx)
    if in_workspace(real := await folders.resolve(ctx, jail.root, path)):
        node = await folders.node(ctx, real)
        return _stored(node) if node else None
    if real != os.path.join(jail.root, path):  # The link itself is wanted.
        real = os.path.join(jail.resolve(os.path.dirname(path)), os.path.basename(path))
    with explained(path):
        found = status_of(real)
    return _status(jail, real, found) if found else None


@builtin("read", plugin="fs-read")
def look_in_folder(ctx: Context, path: str, brief: bool = False) -> Listing:
    config, jail = fs_read.config_of(ctx), fs_read.jail_of(ctx)
    real, entries, names = jail.resolve(path), {}, []
    holds_protected = any(map(Jail(real, (real,)).protects, jail.protected))
    with explained(path), open_folder(real) as folder:
        found = list(os.scandir(folder))
        if len(found) > config.max_list_results:
            raise Failure(f"{path} has over {config.max_list_results:,} entries. Raise maxListResults.")
        for entry in found:
            if (name := entry.name).startswith(".") or (holds_protected and jail.protects(f"{real}/{name}")):
                continue
            if brief and entry.is_file(follow_symlinks=False):
                names.append(name)
                continue
            with suppress(Failure, FileNotFoundError):  # A link that leads outside, or a file that just went.
                if status := _status(jail, f"{real}/{name}", os.stat(name, dir_fd=folder, follow_symlinks=False)):
                    entries[name] = status
    return Listing(entries, len(entries) + len(names) < len(found), names)


@builtin("read", plugin="fs-read")
async def look_in_workspace(ctx: Context, path: str) -> Listing:
    with explained(path):
        nodes, partial = await folders.children(ctx, await folders.resolve(ctx, fs_read.root_of(ctx), path))
    return Listing({name: _stored(node) for name, node in nodes.items()}, partial)


async def _ask_to_post(host: str) -> dict[str, Any]:
    return {
        "message": f"Let this command POST to {host}?",
        "risk": "It changes something outside. It cannot be undone.",
    }


@builtin("read", "curl", approval=_ask_to_post)
async def _may_post(host: str, command: str) -> None:
    """The command is approved, not the body: the shell runs again after the wait, and `date` would change that."""


async def _curl(ctx: Context, command: str, request: Request) -> Response:
    if request.method != "POST":
        return await requests.read(ctx, request.url, request.headers, request.method, request.follow)
    host = requests.check_post(ctx, request.url, request.body)
    await ctx.call(replace(_may_post, standing=requests.standing_for(host)), host=host, command=command)
    return await requests.write(ctx, request.url, request.headers, request.body, request.follow)


def _setup(ctx: Context) -> Setup:
    plugins = ctx.state.holdings.plugins
    folder, writable = (plugins.get(name, {}).get("baseDir", "") for name in ("fs-read", "fs-write"))
    refusal = "Access denied: enable the fs-write plugin on this folder with manage_plugin"
    read_only, attached = "" if writable == folder else refusal, tuple(ctx.state.holdings.attached)
    return Setup(folder, read_only, local_timezone(), "fetch" in plugins, attached, ctx.state.options.cwd)


def _forget_reads(ctx: Context) -> None:
    """An attempt that was cut off after reading has changed nothing, and the next one need not follow it."""
    recorded = ctx.frame.recorded
    earlier = [address for address in recorded if address.startswith(f"{ctx.address}.")]
    if not any(recorded[address].effect in WRITES for address in earlier):
        for address in earlier:
            del recorded[address]


@builtin("read")
async def run_shell(ctx: Context, command: str) -> bytes:
    _forget_reads(ctx)
    inner = Context(ctx.gate, ctx.frame, ctx.address)

    async def answer(question: str, subject: Any) -> Any:
        if question == "curl":
            return await _curl(inner, command, msgspec.convert(subject, Request))
        if question in ("look", "read"):
            return await inner.call(look_at_path if question == "look" else fs_read.read_file_binary, path=subject)
        if in_workspace(fs_read.config_of(ctx).base_dir):
            return await inner.call(look_in_workspace, path=subject)
        return await inner.call(look_in_folder, path=subject, brief=question == "names")

    wall_ms = ctx.state.limits.wall_ms
    try:
        target = "wardian.sandbox.shell.run:run"
        outcome = await ctx.gate.children.call(
            ctx.state.user, target, command, _setup(ctx), host=answer, seconds=wall_ms / 1000
        )
    except Abort:
        ctx.frame.unrepeatable = True
        raise
    except Failure as failure:
        ctx.frame.unrepeatable = failure.category in ("timeout", "resource_exhausted")
        reason = str(failure)
        if failure.category == "timeout":
            reason = f"Execution timed out: the command took over {wall_ms} ms. Do less, or raise --wall-timeout."
        raise Failure(f"{reason} No file was changed.") from failure
    return msgspec.msgpack.encode(outcome)


def _adopt_posts(ctx: Context) -> None:
    """A shell whose outcome is on record does not run again, so nothing else will catch up with its writes."""
    frame, shell = ctx.frame, f"{ctx.address}.0"
    if shell in frame.recorded and frame.recorded[shell].done:
        for address, entry in list(frame.recorded.items()):
            if address.startswith(f"{shell}.") and entry.effect in WRITES and entry.done:
                frame.journal_bytes += frame.recorded.pop(address).size
                frame.writes += [entry] * (entry.committed or entry.in_doubt)


async def _perform(ctx: Context, step: Step) -> None:
    match step.action:
        case "write":
            await ctx.call(fs_write.write_file_binary, path=step.path, data=step.data)
        case "append":
            await ctx.call(fs_write.append_file_binary, path=step.path, data=step.data)
        case "mkdir":
            await ctx.call(fs_write.mkdir, path=step.path)
        case "remove":
            await ctx.call(fs_write.remove, path=step.path)
        case "rename":
            await ctx.call(fs_write.rename, path=step.path, to=step.to)


@builtin("composite")
async def execute_bash(ctx: Context, command: str) -> dict[str, Any]:
    """Run bash in the base folder, in a fresh sandboxed shell: coreutils, grep, rg, sed, awk, find, jq, yq, tar.
    curl needs the fetch plugin. Attached files are in /attached. No python, node or git."""
    _adopt_posts(ctx)
    outcome = msgspec.msgpack.decode(await ctx.call(run_shell, command=command), type=Outcome)
    stderr, exit_code = outcome.stderr, outcome.exit_code
    for done, step in enumerate(outcome.steps):
        try:
            await _perform(ctx, step)
        except Failure as failure:
            stderr += f"bash: cannot {step.action} {step.path}: {failure}\n"
            if left := [f"{later.action} {later.path}" for later in outcome.steps[done + 1 :]]:
                stderr += f"bash: {len(left)} later changes were not made either: {', '.join(left[:10])}\n"
            exit_code = exit_code or 1
            break
    return {"stdout": outcome.stdout, "stderr": stderr, "exitCode": exit_code}
