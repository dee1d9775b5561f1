"""Prometheus metrics. No label takes a user, a session or a name that a model made up."""

from collections import defaultdict
from collections.abc import Container
from itertools import product
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from wardian.core import events as ev
from wardian.core.messages import Usage
from wardian.server.telemetry.activity import Activity, tool_of
from wardian.store import stalls
from wardian.store.store import NEEDS_A_PERSON, Store

MAX_MODELS = 50
SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600, 86_400)
_OPEN = {"running": "status = 'running'", "waiting_human": NEEDS_A_PERSON}


class Metrics:
    """`answered` counts the HTTP answers since the last scrape, by status. It is a dict because that costs least."""

    def __init__(self, tools: Container[str]) -> None:
        self._tools, self._models = tools, set[str]()
        self.answered = defaultdict[int, int](int)
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        disable_created_metrics()  # type: ignore[no-untyped-call]

        def seconds(name: str, about: str, *labels: str) -> Histogram:
            return Histogram(f"wardian_{name}_duration_seconds", about, labels, buckets=SECONDS, registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"wardian_{name}", about, labels, registry=registry)

        self._runs = seconds("run", "Finished runs, without their waits.", "kind", "status")
        self._requests = seconds("model_request", "Requests for a next step.", "model", "outcome")
        self._calls = seconds("tool_call", "Tool calls, without their waits.", "tool", "outcome")
        self._waits = seconds("wait", "Waits that have ended.", "kind")
        self._tokens = counter("tokens", "Each token is of one type.", "model", "type")
        self._cost = counter("cost_dollars", "At list prices, where those are known.", "model")
        self._open = Gauge("wardian_open_runs", "In the whole store.", ["status"], registry=registry)
        self._queued = Gauge("wardian_queued_commands", "In the whole store.", registry=registry)
        self._stalled = Gauge("wardian_stalled_sessions", "In the whole store.", registry=registry)
        self._answers = counter("http_responses", "By status code.", "code")
        # rate() misses the event that brings a series into being, which may be the first failure.
        for labels in product(get_args(ev.RunKind), get_args(ev.Ending)):
            self._runs.labels(*labels)
        for kind in get_args(ev.WaitKind):
            self._waits.labels(kind)
        for code in 200, 401, 429, 500, 502, 503:
            self._answers.labels(code)

    def _model(self, name: str) -> str:
        if len(self._models) < MAX_MODELS:
            self._models.add(name)
        return name if name in self._models else "other"

    def count(self, run: Activity, after: int) -> None:
        for request in (each for each in run.requests if each.seq > after):
            model = self._model(request.model)
            if request.purpose == "step":
                outcome = request.error or ("ok" if request.paid else "cached")
                self._requests.labels(model, outcome).observe(_seconds(request.ended - request.began))
            for kind, tokens in _by_type(request.usage).items() if request.paid else ():
                self._tokens.labels(model, kind).inc(max(0, tokens))
            self._cost.labels(model).inc(request.cost or 0)
        for call in (each for each in run.calls if each.seq > after):
            tool = tool_of(call.request, self._tools)
            outcome = "failed" if call.outcome.failed else "ok"
            self._calls.labels(tool, outcome).observe(_seconds(call.ended - call.began - call.waited))
        for pause in (each for each in run.pauses if each.seq > after):
            self._waits.labels(pause.kind).observe(_seconds(pause.ended - pause.began))
        if run.end:
            worked = run.ended - run.info.started - sum(each.ended - each.began for each in run.pauses)
            self._runs.labels(run.info.kind, run.end.status).observe(_seconds(worked))

    async def text(self, store: Store) -> bytes:
        for status, where in _OPEN.items():
            self._open.labels(status).set((await store.db.rows(f"SELECT count(*) FROM runs WHERE {where}"))[0][0])
        self._queued.set((await store.db.rows("SELECT count(*) FROM mail WHERE state = 'queued' AND box = 'in'"))[0][0])
        noted = await store.db.rows("SELECT session FROM stalls")
        self._stalled.set(len([session for (session,) in noted if await stalls.explain(store, session)]))
        while self.answered:
            code, count = self.answered.popitem()
            self._answers.labels(code).inc(count)
        return generate_latest(self._registry)


def _by_type(usage: Usage) -> dict[str, int]:
    """They do not overlap, so that a sum over the label is the whole."""
    cache = {"cache_read": usage.cached_tokens, "cache_write": usage.cache_write_tokens}
    return {"input": usage.input_tokens - sum(cache.values()), "output": usage.output_tokens, **cache}


def _seconds(ms: int) -> float:
    return max(0, ms) / 1000  # Two workers' clocks may disagree.
