"""/usage and /metrics."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Query, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import Field

from wardian.core.places import OWNER
from wardian.runtime.records.spending import AMOUNTS, Ledger, amounts_view, of_session, price_view
from wardian.server.callers import Caller
from wardian.server.http import Refusal, SessionId, iso, ok
from wardian.server.routes.models import offered
from wardian.server.routing import Who, routes
from wardian.server.views import View
from wardian.store.upkeep import DAY_MS

router = routes("usage")
Moment = Annotated[str, Field(max_length=40, description="An ISO 8601 date or time. Default zone: UTC.")]


def _moment(text: str, name: str, day_ends: bool) -> int:
    try:
        moment = datetime.fromisoformat(text)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000) + DAY_MS * (
            day_ends and len(text) <= 10
        )
    except (ValueError, OverflowError):
        raise Refusal(400, f"{name} must be like 2026-01-31 or 2026-01-31T12:00:00Z.") from None


@router.get("/usage/stats")
async def stats(
    caller: Who,
    first: Annotated[Moment, Query(alias="startDate")] = "1970-01-01",
    last: Annotated[Moment, Query(alias="endDate")] = "9999-01-01",
) -> Response:
    """An endDate with no time includes that day."""
    start, end = _moment(first, "startDate", False), _moment(last, "endDate", True)
    if start > end:
        raise Refusal(400, "startDate is after endDate.")
    return ok(await Ledger(caller.store, caller.user).usage(start, end))


@router.get("/usage/conversation/{sessionId}")
async def conversation_usage(session: SessionId, caller: Who) -> Response:
    return ok(await of_session(caller.store, await caller.session(session)))


async def _requests(caller: Caller, limit: int, offset: int = 0) -> list[View]:
    await caller.server.observer.catch_up(caller.user)
    sql = f"""
        SELECT run, at, model, {", ".join(AMOUNTS)} FROM usage_requests WHERE user_id = ?
        ORDER BY at DESC, n DESC LIMIT ? OFFSET ?
    """
    rows = await caller.store.db.rows(sql, caller.user, limit, offset)
    return [
        {"runId": run, "timestamp": iso(at), "model": model} | amounts_view(*rest) for run, at, model, *rest in rows
    ]


@router.get("/usage/recent")
async def recent_usage(caller: Who, limit: Annotated[int, Query(ge=1, le=1000)] = 20) -> Response:
    """Requests to models, newest first."""
    return ok(await _requests(caller, limit))


@router.get("/usage/page")
async def usage_page(
    caller: Who,
    page: Annotated[int, Query(ge=1, le=100_000)] = 1,
    size: Annotated[int, Query(ge=1, le=200, alias="pageSize")] = 20,
) -> Response:
    found = await _requests(caller, size + 1, (page - 1) * size)
    return ok({"items": found[:size], "page": page, "pageSize": size, "hasMore": len(found) > size})


@router.get("/usage/pricing")
async def pricing(caller: Who) -> Response:
    """List prices for a short prompt, or null where they are not known."""
    models = await offered(caller)
    return ok(
        await asyncio.to_thread(lambda: [{"model": model, "currency": "USD"} | price_view(model) for model in models])
    )


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(caller: Who) -> Response:
    """For Prometheus. They cover every user, so it takes a key of the owner's; usage:read is enough."""
    if caller.user != OWNER:
        raise Refusal(403, "Only the owner may do that.")
    await caller.server.observer.catch_up()
    return Response(await caller.server.observer.metrics.text(caller.store), media_type=CONTENT_TYPE_PLAIN_0_0_4)
