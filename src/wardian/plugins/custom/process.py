"""A plugin's process. It runs a private copy of the files that were hashed, and nothing that it sends is trusted.

Messages are framed as the sandbox's are. A request is {id, module, name, args, binary}, where `binary` says which
arguments are which slices of the body; one with no module starts the plugin. A reply's body is the result.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import psutil
from msgspec import Struct

from wardian.core.failures import EffectState, Failure
from wardian.core.places import in_workspace
from wardian.core.values import encode
from wardian.gate.context import Context, Output
from wardian.plugins.custom import reach
from wardian.plugins.custom.package import Package, Permissions, load, unpack
from wardian.plugins.hiding import Hider
from wardian.plugins.tether import tethered
from wardian.sandbox.protocol import MAX_MESSAGE, PREFIX, Breach, checked_result, frame

MAX_IDLE = 16
START_SECONDS = 60
_HERE = Path(__file__).parent
_PLAIN_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TZ", "SYSTEMROOT", "SSL_CERT_FILE")
_DENO_OPTIONS = (
    *("--no-config", "--no-lock", "--no-remote", "--no-prompt", "--no-code-cache", "--node-modules-dir=manual"),
    "--unstable-sloppy-imports",  # TypeScript for Node imports ./a.ts as ./a.js.
    "--ignore-env",  # Other variables are unset, not errors.
    "--v8-flags=--disallow-code-generation-from-strings",
)


class Launch(Struct, frozen=True):
    """The part of a grant that says what is to run."""

    hash: str
    config: dict[str, Any]
    permissions: Permissions


class _Reply(Struct):
    id: int
    binary: bool = False
    error: str | None = None
    effect: EffectState = "none"


def approved_package(ctx: Context, name: str, hash: str) -> Package:
    package = load(ctx.gate.config, name)
    if package.hash != hash:
        raise Failure(f"The plugin {name} has changed since its audit. Enable it again with manage_plugin.")
    return package


def _command(ctx: Context, package: Package, granted: Permissions, folder: Path) -> tuple[list[str], dict[str, str]]:
    """The program and its environment, with its files put in `folder`."""
    reach.check(ctx, package.name, granted)
    unpack(package, folder / "plugin")
    host = str(shutil.copy(_HERE / ("host.py" if package.is_python else "host.js"), folder))
    environment = {name: os.environ[name] for name in (*_PLAIN_VARIABLES, *granted.env) if name in os.environ}
    if package.is_python:
        return [sys.executable, "-PBu", "-X", "utf8", host], environment
    from deno import find_deno_bin  # type: ignore[import-untyped]

    lists = {f"allow-{kind}": entries for kind, entries in msgspec.structs.asdict(granted).items()}
    lists["allow-read"] += (str(folder / "plugin").replace(",", ",,"),)
    lists["deny-read"] = reach.outward_links(ctx, package.name, granted.read)
    lists["deny-write"] = reach.outward_links(ctx, package.name, granted.write)
    flags = [f"--{flag}={','.join(entries)}" for flag, entries in lists.items() if entries]
    environment |= {"DENO_DIR": str(folder / "deno"), "DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}
    return [find_deno_bin(), "run", *_DENO_OPTIONS, *flags, host], environment


def _new_folder(home: Path) -> Path:
    """It also clears away the copies that killed processes have left."""
    copies = home / "cache" / "plugins"
    copies.mkdir(parents=True, exist_ok=True)
    for old in copies.glob("[0-9]*-*"):
        if not psutil.pid_exists(int(old.name.partition("-")[0])):
            shutil.rmtree(old, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=copies))


async def _drain(stream: asyncio.StreamReader, tail: bytearray) -> None:
    while chunk := await stream.read(1 << 20):
        tail[:] = (tail + chunk)[-16_384:]


class Process:
    """It starts with the first call, and again with the next after it has ended."""

    def __init__(self, name: str, launch: Launch) -> None:
        self.name, self.launch = name, launch
        self._hider = Hider((each, os.environ.get(each, "")) for each in launch.permissions.env)
        self.functions: list[tuple[str, str, str, str]] = []
        self._child: asyncio.subprocess.Process | None = None
        self._listener: asyncio.Task[None] | None = None
        self._waiting: dict[int, asyncio.Future[tuple[_Reply, bytes]]] = {}
        self._ids, self._turn, self._serial = count(), asyncio.Lock(), False

    @property
    def busy(self) -> bool:
        return self._turn.locked() or bool(self._waiting)

    async def start(self, ctx: Context) -> None:
        async with self._turn:
            await self._start(ctx)

    async def call(self, ctx: Context, module: str, name: str, args: list[Any]) -> Output:
        """Python takes one call at a time. One that waits is not yet sent, so a death leaves it in no doubt."""
        seconds = ctx.state.limits.host_ms / 1000
        async with self._turn:
            await self._start(ctx)
            if self._serial:
                return await self._ask(module, name, args, seconds)
        return await self._ask(module, name, args, seconds)

    async def stop(self) -> None:
        self._kill()
        if self._listener:
            await asyncio.wait([self._listener])

    def _kill(self) -> None:
        child, self._child = self._child, None
        if child and child.returncode is None:
            with suppress(OSError):
                os.kill(child.pid if sys.platform == "win32" else -child.pid, 9)

    async def _start(self, ctx: Context) -> None:
        if self._child:
            return
        await self.stop()
        package = await asyncio.to_thread(approved_package, ctx, self.name, self.launch.hash)
        folder, options, pipe = _new_folder(ctx.gate.home), ctx.state.options, asyncio.subprocess.PIPE
        try:
            argv, environment = await asyncio.to_thread(_command, ctx, package, self.launch.permissions, folder)
            self._child = await asyncio.create_subprocess_exec(
                *tethered(argv),
                stdin=pipe, stdout=pipe, stderr=pipe, limit=1 << 20,
                cwd=folder if in_workspace(options.base_dir) else options.base_dir or options.cwd,
                env=environment, start_new_session=True,
            )  # fmt: skip
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._listener, self._serial = asyncio.create_task(self._listen(self._child, folder)), package.is_python
        try:
            opening = [package.entry, package.manifest.host_modules, self.launch.config]
            listed = await self._ask("", "", opening, min(START_SECONDS, ctx.state.limits.host_ms / 1000))
            self.functions = msgspec.json.decode(listed.data, type=list[tuple[str, str, str, str]])
        except (Failure, ValueError) as error:
            await self.stop()
            raise Failure(f"The plugin {self.name} did not start: {error}") from error

    async def _ask(self, module: str, name: str, args: list[Any], seconds: float) -> Output:
        if not (self._child and self._child.stdin):
            raise Failure(f"The plugin {self.name} ended before the call was sent. Make it again.")
        number, body, binary = next(self._ids), bytearray(), []
        for position, arg in enumerate(args):
            if isinstance(arg, bytes):
                binary.append((position, len(body), len(body) + len(arg)))
                body += arg
        plain = [None if isinstance(arg, bytes) else arg for arg in args]
        header = encode({"id": number, "module": module, "name": name, "args": plain, "binary": binary})
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._child.stdin.write(frame(header, bytes(body)))
        try:
            reply, data = await asyncio.wait_for(self._waiting[number], seconds)
        except TimeoutError:
            self._kill()
            message = f"The plugin {self.name} gave no answer in {seconds:g} s (--host-timeout), so it was stopped"
            raise Failure(message, "timeout", effect="unknown") from None
        except asyncio.CancelledError:
            self._kill()
            raise
        finally:
            del self._waiting[number]
        if reply.error is not None:
            raise Failure(self._hider.error(reply.error)[:2000], effect=reply.effect)
        hidden = self._hider.credentials.binary(data)
        if reply.binary or hidden == data:
            return Output(hidden, reply.binary)
        return Output.of(self._hider.data(msgspec.json.decode(data)))

    async def _listen(self, child: asyncio.subprocess.Process, folder: Path) -> None:
        """Hands out the replies. When the process ends, every call that is still with it fails."""
        assert child.stdout
        assert child.stderr
        said, why = bytearray(), "ended before it answered"
        drained = asyncio.create_task(_drain(child.stderr, said))
        try:
            while True:
                sizes = PREFIX.unpack(await child.stdout.readexactly(PREFIX.size))
                if sum(sizes) > MAX_MESSAGE:
                    raise Breach(f"over {MAX_MESSAGE >> 20} MB at once, or text that is no reply")
                reply = msgspec.json.decode(await child.stdout.readexactly(sizes[0]), type=_Reply)
                body = await child.stdout.readexactly(sizes[1])
                data = body if reply.binary or reply.error is not None else checked_result(body)
                if (future := self._waiting.get(reply.id)) and not future.done():
                    future.set_result((reply, data))
        except asyncio.IncompleteReadError:
            pass
        except (Breach, ValueError, RecursionError) as error:
            why = f"was stopped for sending {error}"
        finally:
            self._kill()
            shutil.rmtree(folder, ignore_errors=True)
            ends = drained, _drain(child.stdout, bytearray()), child.wait()
            with suppress(TimeoutError):  # Something that has left its process group may hold the pipes.
                await asyncio.wait_for(asyncio.gather(*ends, return_exceptions=True), 2)
            words = self._hider.error(said.decode(errors="replace")).replace(f"{folder}/plugin/", "")[-600:].strip()
            for future in self._waiting.values():
                if not future.done():
                    future.set_exception(Failure(f"The plugin {self.name} {why}. {words}".strip(), effect="unknown"))


class Processes:
    """One for each session and plugin, since a plugin may keep state. Idle ones give way to newer ones."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str], Process] = {}

    async def get(self, ctx: Context, name: str, launch: Launch) -> Process:
        known = self._open.pop((ctx.session_id, name), None)
        process = known if known and known.launch == launch else Process(name, launch)
        idle = [key for key, other in self._open.items() if not other.busy]
        stale = [known, *map(self._open.pop, idle[:-MAX_IDLE])]
        self._open[ctx.session_id, name] = process
        for other in stale:
            if other and other is not process:
                await other.stop()
        return process

    async def stop(self, session: str, name: str) -> None:
        if process := self._open.pop((session, name), None):
            await process.stop()

    async def close(self) -> None:
        for key in list(self._open):
            await self.stop(*key)
