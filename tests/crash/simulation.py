"""Crashing a run at every boundary.

The run goes undisturbed while the store, the folder and the outside world are copied after every change to any of
them. Each copy is what a kill at that moment leaves, with no `finally` having run; it is put back and resumed by a new
owner. A power cut also drops what was not synced. Recovery is copied in the same way, and so is crashed in its turn.
"""

import asyncio
import os
import re
from collections import Counter
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path

import apsw
from crash.disk import Disk, Folder
from crash.programs import FILES, TOOLS, outside_writes, script

from wardian import Agent
from wardian.core.events import CallFinished
from wardian.runtime.records.replay import replay
from wardian.runtime.resources import Resources
from wardian.runtime.runs import Runs
from wardian.store import sqlite
from wardian.store.store import Store
from wardian.store.upkeep import verify
from wardian.testing import ScriptedModel

OLDEST, NEWEST = itemgetter(0), itemgetter(-1)
_DRAWN = re.compile(rb"<[-0-9a-f. ]+>")


class Broken(AssertionError):
    """An invariant does not hold."""


def require(holds, what):
    if not holds:
        raise Broken(what)


@dataclass(frozen=True)
class Moment:
    """`commits` has the store as it was at its last synced commit, and after each one since.

    `in_flight` has the outside writes that were between intent and outcome, at this crash or at an earlier one.
    """

    commits: tuple
    disk: Disk
    ledger: tuple = ()
    in_flight: frozenset = frozenset()
    story: str = ""

    def cut(self, store, names, data):
        disk = self.disk.cut(names, data)
        return replace(self, commits=(store(self.commits),), disk=disk, story=f"{self.story} by a power cut")

    @property
    def key(self):
        return self.commits[-1], tuple(sorted(self.disk.tree.items())), self.ledger, self.in_flight


@dataclass
class World:
    """It watches the store and the folder from outside the product, and is the service that tools write to."""

    store: Path
    folder: Folder
    start: Moment = Moment((b"",), Disk())
    moments: list = field(default_factory=list)
    watching: bool = False

    def install(self, monkeypatch):
        world, fsync = self, os.fsync

        class Watched(apsw.Connection):
            def execute(self, sql, *values):
                cursor = super().execute(sql, *values)
                if world.watching and sql == "COMMIT":
                    world.committed(self.serialize("main"))
                return cursor

        def soon(_, work):
            """On the loop's next turn and not in a thread, so that a seed always gives the same moments."""
            done = Future()
            asyncio.get_running_loop().call_soon(lambda: done.set_result(work()))
            return done

        def watched(function):
            def call(*args, **kwargs):
                world.look()
                function(*args, **kwargs)
                world.look()

            return call

        def sync(fd):
            if (node := world.folder.node_of(fd)) is None:
                return fsync(fd)
            world.folder.disk = world.folder.disk.synced(node)
            return world.mark()

        monkeypatch.setattr(apsw, "Connection", Watched)
        monkeypatch.setattr(sqlite, "_submit", soon)
        monkeypatch.setattr(sqlite, "sync_data", world.synced)
        monkeypatch.setattr(os, "fsync", watched(sync))
        for name in "rename", "mkdir", "unlink", "rmdir":
            monkeypatch.setattr(os, name, watched(getattr(os, name)))

    def restore(self, moment):
        self.watching = False
        self.store.write_bytes(moment.commits[-1])
        self.folder.restore(moment.disk)
        self.start, self.commits, self.ledger = moment, moment.commits, moment.ledger
        self.moments, self.flying, self.landed, self.last_commit = [], set(), set(), {}

    def mark(self):
        if not self.watching:
            return
        story = f"{self.start.story}, stopped at {len(self.moments)}"
        in_flight = self.start.in_flight | self.flying | self.landed
        self.moments.append(Moment(self.commits, self.folder.disk, self.ledger, in_flight, story))

    def look(self):
        for _ in self.folder.catch_up() if self.watching else ():
            self.mark()

    def committed(self, image):
        self.look()
        if image != self.commits[-1]:
            self.commits = (*self.commits, image)
            self.last_commit[asyncio.current_task()] = len(self.moments)
            self.mark()

    def synced(self, fd):
        assert os.path.samestat(os.fstat(fd), os.stat(f"{self.store}-wal"))
        if self.watching and len(self.commits) > 1:
            self.look()
            self.commits = self.commits[-1:]
            self.landed.clear()
            self.mark()

    @property
    def received(self):
        return sorted(what for what, _ in self.ledger)

    async def send(self, what, key=None):
        self.flying.add(what)
        since = self.last_commit.get(asyncio.current_task(), len(self.moments))  # That commit holds its intent.
        self.moments[since:] = [replace(each, in_flight=each.in_flight | {what}) for each in self.moments[since:]]
        await asyncio.sleep(0)
        if key is None or (what, key) not in self.ledger:
            self.ledger += ((what, key),)
            self.mark()
        await asyncio.sleep(0)
        self.flying.remove(what)
        self.landed.add(what)
        return f"{what} done"


class Simulation:
    def __init__(self, base, monkeypatch):
        self.counts = Counter()
        self._loop = asyncio.new_event_loop()
        self._base = base
        settings = Agent(ScriptedModel()).settings
        self._resources = Resources(settings)
        self._resources.store.close()
        self.world = World(settings.store, Folder(base))
        self.world.folder.restore(Disk())
        for name, (mode, data) in FILES.items():
            (base / name).mkdir() if data is None else (base / name).write_bytes(data)
            (base / name).chmod(mode)
        list(self.world.folder.catch_up())
        self._blank = Moment((settings.store.read_bytes(),), self.world.folder.disk.cut(NEWEST, NEWEST), story="Begun")
        self.world.install(monkeypatch)

    def close(self):
        self._loop.run_until_complete(self._resources.close())
        self._loop.close()
        self.world.folder.close()

    def check(self, program, random, power_cuts=True, again=0.3, afterwards=1.0):
        """`again` is the share of recoveries that crash too, and `afterwards` of those that are replayed and undone."""
        self._load(program, random, power_cuts, again, afterwards)
        self._explore(self._run, self._blank)

    def check_undo(self, program, random):
        self._load(program, random, power_cuts=True, again=0.2, afterwards=0)
        self._explore(self._undo, replace(self._live(self._run, self._blank)[-1], story="Undone"))

    def _load(self, program, random, power_cuts, again, afterwards):
        self._agent = Agent(ScriptedModel(*script(program)), tools=TOOLS, base_dir=self._base, max_repeats=9)
        self._random, self._power_cuts, self._again, self._afterwards = random, power_cuts, again, afterwards
        self._sent, self._expected = outside_writes(program), None
        # Fixed code writes whole files afresh, so text that it had moved elsewhere can rightly be there twice.
        self._rewrites = "'throw'" in repr(program) and "'write'" in repr(program)

    def _explore(self, work, start):
        seen = set()
        for moment in self._live(work, start):
            for crash in self._crashes(moment):
                if crash.key not in seen:
                    seen.add(crash.key)
                    self._recover(work, crash)

    def _crashes(self, moment):
        if not self._power_cuts:
            return [moment]
        anyhow = self._random.choice
        picks = (OLDEST, NEWEST, NEWEST), (NEWEST, OLDEST, OLDEST), (NEWEST, NEWEST, OLDEST), (anyhow,) * 3
        return [moment, *(moment.cut(*pick) for pick in picks)]

    def _recover(self, work, crash):
        self.counts["power cuts" if crash.story.endswith("cut") else "kills"] += 1
        moments = self._live(work, crash)
        if moments and self._random.random() < self._again:
            self.counts["crashes in recovery"] += 1
            early = moments[: self._random.choice([12, 12, len(moments)])]
            self._recover(work, self._random.choice(self._crashes(self._random.choice(early))))

    def _live(self, work, moment):
        """One process's life, from a moment to the end. Returns the moments that it went through."""
        world, agent = self.world, self._agent
        world.restore(moment)
        self._resources.store = Store(world.store)
        with closing(self._resources.store):
            world.watching = True
            try:
                return self._loop.run_until_complete(work(Runs(self._resources, agent.settings, agent.app, world)))
            except Broken as broken:
                raise Broken(f"{broken} ({moment.story})") from None
            finally:
                world.watching = False

    async def _settled(self, runs, result):
        """Play the person who looks at the outside world and resolves each quarantine, and who approves."""
        for _ in range(50):
            if not result.pending:
                break
            if result.pending.kind == "approval":
                result = await runs.decide(result.run_id, "approve")
                continue
            detail = result.pending.detail
            require(detail["tool"] in ("pay", "sign", "compensate"), f"needless quarantine: {result.pending.message}")
            tag = re.search(r"t\d+", str(detail["arguments"]))[0]
            what = f"{detail['tool'].replace('compensate', 'recall')} {tag}"
            require(what in self.world.start.in_flight, f"quarantined though not in flight: {what}")
            self.counts["quarantines"] += 1
            result = await runs.decide(result.run_id, "done" if what in self.world.received else "retry")
        require(result.status == "completed", f"not completed: {result}")
        return result

    def _stop_watching(self):
        world = self.world
        world.look()
        world.watching = False
        last = Moment(world.commits, world.folder.disk)
        require(last.cut(OLDEST, OLDEST, OLDEST).disk.tree == last.disk.tree, "files not durable when reported")
        return world.moments

    async def _run(self, runs):
        world, started = self.world, await runs.store.runs("1")
        result = await self._settled(runs, await (runs.resume() if started else runs.start("Go.")))
        moments = self._stop_watching()
        require(world.received == self._sent, f"outside writes repeated or lost: {world.received}")
        require(b'"run.finished"' in world.commits[0], "run not durable when reported")

        tree = world.folder.disk.tree
        require(tree.get("drawn") == tree.get("drawn again"), "files differ: a random number or the time changed")
        files = {path: (mode, data and _DRAWN.sub(b"<>", data)) for path, (mode, data) in tree.items()}
        tags = re.findall(rb"\[t\d+\]", b"".join(data for _, data in files.values() if data))
        require(self._rewrites or len(tags) == len(set(tags)), f"files differ: a write is there twice in {tags}")
        events = [stored.event async for stored in runs.store.events(result.session_id)]
        # A call that is resolved as done has no data, so the model reads null in place of the receipt.
        told = [_DRAWN.sub(b"<>", e.text.encode()) for e in events if isinstance(e, CallFinished)]
        told = [re.sub(rb"^(pay|sign) t\d+ done$", b"null", text) for text in told]
        first = self._expected is None
        self._expected = self._expected or (files, told, sorted(result.files))
        require(files == self._expected[0], f"files differ: {_difference(files, self._expected[0])}")
        require(told == self._expected[1], f"the model was told otherwise: {_difference(told, self._expected[1])}")
        require(sorted(result.files) == self._expected[2], "other files are reported")

        if self._afterwards and (first or self._random.random() < self._afterwards):
            self.counts["replayed and undone"] += 1
            require(not (difference := (await replay(runs, result.run_id)).difference), f"replay: {difference}")
            await runs.undo(result.run_id)
            await self._require_undone(runs)
        return moments

    async def _undo(self, runs):
        *undos, run = await runs.store.runs("1")
        unfinished = undos and not undos[0].finished
        if unfinished or not undos:
            await self._settled(runs, await (runs.resume() if unfinished else runs.undo(run.id)))
        moments = self._stop_watching()
        require(self.world.folder.disk.tree == FILES, f"undo left {_difference(self.world.folder.disk.tree, FILES)}")
        await runs.undo(run.id)  # A second undo finds nothing to do.
        await self._require_undone(runs)
        return moments

    async def _require_undone(self, runs):
        world = self.world
        list(world.folder.catch_up())
        tree = world.folder.disk.tree
        require(tree == FILES, f"undo left {_difference(tree, FILES)}")
        recalls = [what.replace("ship", "recall") for what in self._sent if what.startswith("ship")]
        require(world.received == sorted(self._sent + recalls), f"compensation repeated or lost: {world.received}")
        require(not (problems := await verify(runs.store)), f"verify: {problems}")


def _difference(found, wanted):
    found, wanted = (side if isinstance(side, dict) else dict(enumerate(side)) for side in (found, wanted))
    keys = [key for key in {**found, **wanted} if found.get(key) != wanted.get(key)]
    return "; ".join(f"{key}: {found.get(key)!r:.400} instead of {wanted.get(key)!r:.400}" for key in keys)
