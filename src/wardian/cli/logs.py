"""The logs that a user can ask for. They hold prompts and results, so only their owner may read them."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardian.cli import show
from wardian.core.failures import UsageError, WardianError
from wardian.runtime.settings import Settings

if TYPE_CHECKING:
    from wardian.runtime.runs import Runs

FOLLOW_SECONDS = 0.1
_LOGS = {
    "transcript": ("transcript", "log", ""),
    "show_code": ("code", "log", "code_log"),
    "show_timing": ("timing", "jsonl", "timing_log"),
    "debug": ("debug", "jsonl", ""),
    "tune": ("tune", "jsonl", ""),
}
"""Each switch, with its log's name and ending, and the setting that can put it elsewhere."""


class Logs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paths: dict[str, Path] = {}
        self._logged: tuple[str, int, set[str]] = "", 0, set()

    def open(self) -> None:
        """Start the logs that are switched on, and end the others."""
        for switch, (name, ending, place) in _LOGS.items():
            named = place and self._settings[place]
            if not (self._settings[switch] or named):
                self._paths.pop(name, None)
            elif name not in self._paths:
                stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
                path = Path(named).expanduser() if named else self._settings.home / "logs" / f"{name}-{stamp}.{ending}"
                try:
                    self._settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
                    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    _append(path, "")
                except OSError as error:
                    raise UsageError(f"Cannot write the {name} log {path}: {error.strerror}.") from error
                self._paths[name] = path
                show.note(f"Logging to {path}", dim=True)

    def __contains__(self, name: str) -> bool:
        return name in self._paths

    def write(self, name: str, text: str, **style: Any) -> None:
        """A log that fails must not take the run with it. The transcript's plain twin keeps pace, in case of a kill."""
        if path := self._paths.get(name):
            try:
                _append(path, show.paint(text, **style))
                if name == "transcript":
                    _append(path.with_suffix(".txt"), show.harmless(text))
            except OSError as error:
                del self._paths[name]
                show.note(f"Cannot write the {name} log {path}: {error.strerror}.", fg="red")

    def record(self, name: str, *records: dict[str, Any]) -> None:
        if name in self._paths:
            now = datetime.now().astimezone().isoformat(timespec="milliseconds")
            self.write(name, "".join(f"{show.as_json({'timestamp': now} | record)}\n" for record in records))

    @asynccontextmanager
    async def following(self, runs: "Runs", current: Callable[[], str | None]) -> AsyncIterator[None]:
        """Copy a run's events to the debug log as they are stored, so that one that hangs or is killed leaves them."""
        if "debug" not in self._paths:
            yield
            return
        ended = asyncio.Event()

        async def follow() -> None:
            while True:
                last, began = ended.is_set(), time.monotonic()
                with suppress(WardianError):  # A run is heard of before it is stored.
                    if run := current():
                        await self._catch_up(runs, run)
                if last:
                    return
                with suppress(TimeoutError):  # Each pass reads the whole run, so a long one is read less often.
                    await asyncio.wait_for(ended.wait(), max(FOLLOW_SECONDS, 10 * (time.monotonic() - began)))

        follower = asyncio.create_task(follow())
        try:
            yield
        finally:
            ended.set()
            await follower

    async def _catch_up(self, runs: "Runs", run: str) -> None:
        """The effects of a call under way bear the last event's `seq`, so that alone does not tell what is new."""
        from wardian.runtime.records.trace import events_of

        _, seq, seen = self._logged if self._logged[0] == run else (run, 0, set[str]())
        new = []
        async for line in events_of(runs.store, await runs.find(run), derived=True):
            if line["seq"] > seq:
                seq, seen = line["seq"], set()
            if line["seq"] == seq and (text := show.as_json(line)) not in seen:
                seen.add(text)
                new.append({"run": run} | line)
        self._logged = run, seq, seen
        if new:
            self.record("debug", *new)


def _append(path: Path, text: str) -> None:
    with open(path, "a", encoding="utf-8", errors="replace", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
        file.write(text)
