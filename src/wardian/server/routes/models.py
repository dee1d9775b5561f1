"""/models: what a user may choose from, and what they have chosen."""

import asyncio
import os
from typing import Annotated

from fastapi import Path, Query, Response

from wardian.core.failures import WardianError
from wardian.models import facts
from wardian.models.providers import PREFIXES, configured, resolve
from wardian.server.callers import Caller
from wardian.server.http import Body, Line, Refusal, ok
from wardian.server.routing import Who, routes
from wardian.server.views import View

router = routes("models", "/models")
HEALTH_SECONDS = 5


def split(model: str) -> tuple[str, str]:
    """A model that is a Python object has no provider."""
    provider, _, name = model.partition(":")
    return (provider, name) if provider in PREFIXES else ("", model)


def _full(caller: Caller, name: str | None) -> str:
    return name if name and name in [each.name for each in caller.server.app.models] else resolve(name, os.environ)


async def _current(caller: Caller) -> str:
    return _full(caller, await caller.chosen_model() or caller.server.settings["model"])


async def offered(caller: Caller) -> list[str]:
    """The user's own choice is first."""
    settings, own = caller.server.settings, [model.name for model in caller.server.app.models]
    names = [settings["model"], *own, *(settings["user_models"] or "").replace(",", " ").split()]
    return [*dict.fromkeys([await _current(caller), *(_full(caller, name) for name in names)])]


async def _described(models: list[str]) -> list[View]:
    windows = await asyncio.to_thread(lambda: [*map(facts.context_window, models)])
    return [
        {"id": model, "provider": split(model)[0], "model": split(model)[1], "contextWindow": window}
        for model, window in zip(models, windows, strict=True)
    ]


@router.get("")
async def list_models(
    caller: Who, provider: Annotated[Line | None, Query(description="For the owner, all that it lists.")] = None
) -> Response:
    if provider and caller.may("admin"):
        listed = await caller.server.resources.models.described(provider)
        return ok([each | {"abilities": listed[each["id"]]} for each in await _described([*listed])])
    return ok(await _described([model for model in await offered(caller) if provider in (None, split(model)[0])]))


async def _providers(caller: Caller) -> list[str]:
    others = configured(os.environ) if caller.may("admin") else ()
    return sorted({*(split(model)[0] for model in await offered(caller)), *others} - {""})


@router.get("/providers/list")
async def list_providers(caller: Who) -> Response:
    return ok(await _providers(caller))


@router.get("/health")
async def model_health(caller: Who) -> Response:
    """Whether each provider lists its models when asked. Only the owner is told why not."""

    async def probe(provider: str) -> View:
        try:
            await asyncio.wait_for(caller.server.resources.models.list(provider), HEALTH_SECONDS)
        except (WardianError, TimeoutError) as error:
            why = {"error": str(error) or f"No answer in {HEALTH_SECONDS} s."} if caller.may("admin") else {}
            return {"provider": provider, "healthy": False} | why
        return {"provider": provider, "healthy": True}

    return ok(await asyncio.gather(*map(probe, await _providers(caller))))


@router.get("/defaults/current")
async def current_model(caller: Who) -> Response:
    return ok((await _described([await _current(caller)]))[0])


class Switch(Body):
    model: Line | None
    provider: Line | None = None


@router.post("/switch")
async def switch_model(body: Switch, caller: Who) -> Response:
    """For this user's later runs, unless one names its own. A `model` of null goes back to the server's."""
    prefix, db = f"{body.provider}:" if body.provider else "", caller.store.db
    if model := caller.model(body.model and prefix + body.model.removeprefix(prefix)):
        model = caller.runs.model(model)
        if split(model)[0] and model not in await offered(caller):
            await caller.server.resources.models.check(model)
    async with db.transaction(sync=True):
        await db.lock(f"model {caller.user}")
        await db.rows("DELETE FROM chosen_models WHERE user_id = ?", caller.user)
        await db.many("INSERT INTO chosen_models VALUES (?, ?)", [(caller.user, model)] if model else [])
    return await current_model(caller)


@router.get("/{name:path}")
async def get_model(name: Annotated[Line, Path()], caller: Who) -> Response:
    for model in await offered(caller):
        if name in (model, split(model)[1]):
            return ok((await _described([model]))[0])
    raise Refusal(404, f"This server does not offer {name!r}. /models shows what it does.", "MODEL_NOT_FOUND")
