"""Reads each run that has come to rest, whoever drove it, and counts what is new in it once among all servers."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple

from wardian.core.failures import StoreError, UsageError, needs_extra
from wardian.models import facts
from wardian.runtime.app import App
from wardian.runtime.driving.turns import changed
from wardian.runtime.records.spending import AMOUNTS, HOUR_MS, UNOBSERVED
from wardian.server.telemetry.activity import Activity, Request, activity_of
from wardian.server.telemetry.metrics import Metrics
from wardian.store.store import RUN_COLUMNS, Damaged, RunInfo, Store

if TYPE_CHECKING:
    from wardian.server.telemetry.spans import Exporter

BATCH, BATCHES = 50, 4
GATHER_SECONDS = 1
LOOK_AGAIN_SECONDS = 30
CLOSE_SECONDS = 2
_ADD_REQUEST = f"INSERT INTO usage_requests (user_id, at, model, {', '.join(AMOUNTS)}, run) VALUES ({'?, ' * 9}?)"
_ADD_TO_HOUR = f"""
    INSERT INTO usage_hours VALUES ({"?, " * 8}?) ON CONFLICT (user_id, at, model)
    DO UPDATE SET {", ".join(f"{name} = usage_hours.{name} + excluded.{name}" for name in AMOUNTS)}
"""
_MARK = "INSERT INTO counted VALUES (?, ?, ?, ?) ON CONFLICT (run, started) DO UPDATE SET seq = excluded.seq"
_log = logging.getLogger("wardian")


def _price(requests: list[Request]) -> None:
    for request in requests:
        request.cost = (request.cost or facts.cost(request.model, request.usage)) if request.paid else 0


def _exporting(store: Store) -> AbstractAsyncContextManager["Exporter | None"]:
    """Only when asked to: with no endpoint, the SDK would try a port of its own choosing."""

    def variable(*names: str) -> str:
        return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")

    kind, endpoint = variable("TRACES_EXPORTER"), variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    if variable("SDK_DISABLED") == "true" or kind == "none" or not (kind or endpoint):
        return nullcontext()
    protocol = variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if kind not in ("", "otlp", "console") or (kind != "console" and protocol not in ("", "http/protobuf")):
        raise UsageError(
            "Traces need OTEL_TRACES_EXPORTER=otlp or console, and OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
        )
    try:
        from wardian.server.telemetry.spans import Exporter
    except ImportError:
        raise UsageError(f"{needs_extra('Tracing', 'otel')}. Or set OTEL_TRACES_EXPORTER=none.") from None
    content = variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("true", "span_only", "span_and_event")
    return Exporter(store, kind == "console", content)


class Observer:
    def __init__(self, store: Store, app: App) -> None:
        self._store, self.metrics = store, Metrics(app.tools)
        self._exporter: Exporter | None = None
        self._turn = asyncio.Lock()

    async def catch_up(self, user: str | None = None) -> bool:
        """False if runs are left."""
        where, values = (f"user_id = ? AND {UNOBSERVED}", [user]) if user else (UNOBSERVED, [])
        # In no order, so that the index of what is left is the only one that helps.
        sql = f"SELECT {RUN_COLUMNS} FROM runs WHERE {where} LIMIT {BATCH}"
        for _ in range(BATCHES):
            async with self._turn:
                found = [RunInfo(*row) for row in await self._store.db.rows(sql, *values)]
                if found:
                    await self._count([await self._read(info) for info in found])
            if len(found) < BATCH:
                return True
        return False

    async def _read(self, info: RunInfo) -> Activity:
        await asyncio.sleep(0)
        try:
            return await activity_of(self._store, info)
        except Damaged as error:  # It must not hold up the rest.
            _log.error("Run %s is not counted. %s", info.id, error)
            return Activity(info)

    async def _count(self, runs: list[Activity]) -> None:
        db = self._store.db
        await asyncio.to_thread(_price, [request for run in runs for request in run.requests])
        async with db.transaction():
            await db.lock("observer")
            sql = f"SELECT run, started, seq FROM counted WHERE run IN ({', '.join('?' * len(runs))})"
            marks = {(run, started): seq for run, started, seq in await db.rows(sql, *(run.info.id for run in runs))}
            news = [(run, seq) for run in runs if (seq := marks.get((run.info.id, run.info.started), 0)) < run.seq]
            rows: list[tuple[Any, ...]] = [
                (run.info.user_id, each.ended, each.model, 1, *astuple(each.usage)[:3],
                 int(each.cost is None), each.cost or 0.0, run.info.id)
                for run, after in news for each in run.requests if each.paid and each.seq > after
            ]  # fmt: skip
            await db.many(_ADD_REQUEST, rows)
            await db.many(_ADD_TO_HOUR, [(user, at - at % HOUR_MS, *rest) for user, at, *rest, _ in rows])
            await db.many(_MARK, [(run.info.id, run.info.started, run.info.user_id, run.seq) for run, _ in news])
            await db.many("UPDATE runs SET observed = ? WHERE id = ?", [(r.info.updated, r.info.id) for r in runs])
        for run, after in news:
            self.metrics.count(run, after)
            if self._exporter and run.end:
                self._exporter.add(run.info)

    async def _follow(self) -> None:
        with self._store.watch("runs") as change:
            while True:
                try:
                    while not await self.catch_up():
                        pass
                except Exception as error:
                    _log.error("Runs are not being counted: %s", error, exc_info=not isinstance(error, StoreError))
                await changed(change, LOOK_AGAIN_SECONDS)
                await asyncio.sleep(GATHER_SECONDS)

    @asynccontextmanager
    async def observing(self) -> AsyncIterator[None]:
        async with _exporting(self._store) as self._exporter:
            task = asyncio.create_task(self._follow())
            try:
                yield
            finally:
                with suppress(StoreError, TimeoutError):  # What is left is counted at the next start.
                    await asyncio.wait_for(self.catch_up(), CLOSE_SECONDS)
                task.cancel()
                await asyncio.wait([task])
