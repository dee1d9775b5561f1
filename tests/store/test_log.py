from zlib import crc32

import pytest

from wardian import Agent, StoreError, tool
from wardian.core import events as ev
from wardian.core.fold import apply
from wardian.core.messages import AssistantMessage, Usage
from wardian.core.state import State
from wardian.models.model import Reply
from wardian.store.log import CHECKPOINT_EVENTS, own
from wardian.store.upkeep import verify
from wardian.testing import call

HEAD = CHECKPOINT_EVENTS + 12


@pytest.fixture
async def state(store):
    """That of a session with a checkpoint, and some events after it."""
    async with own(store, "s", "me") as log:
        log.append(ev.SessionCreated("me"))
        for n in range(HEAD - 1):
            log.append(ev.HandlerSet(f"h{n % 50}", f"code {n}"))
            await log.commit()
        return log.state


async def test_a_checkpoint_only_shortens_the_fold(store, state):
    assert await store.fold("s") == (state, HEAD, CHECKPOINT_EVENTS)
    assert (await store.fold("s", before=4))[0].holdings.handlers == {"h0": "code 0", "h1": "code 1"}


@pytest.mark.parametrize(
    "damage",
    [
        "body = substr(body, 2)",
        "body = 'text'",
        "seq = seq + 5",
        "version = version - 1",
        "version = version + 1",
        f"body = substr(body, 1, 1), crc = {crc32(b'{', CHECKPOINT_EVENTS)}",
    ],
    ids=["altered", "not bytes", "misplaced", "older", "newer", "of another shape"],
)
async def test_a_damaged_or_outdated_checkpoint_is_ignored_and_replaced(store, state, sql, damage):
    sql(f"UPDATE checkpoints SET {damage}")
    assert await store.fold("s") == (state, HEAD, 0)
    async with own(store, "s", "me") as log:
        log.append(ev.HandlerSet("h0", None))
        await log.commit()
    assert await store.fold("s") == (log.state, HEAD + 1, HEAD + 1)


async def test_each_event_goes_through_the_upcasters_after_its_own_version(store, state, sql, monkeypatch):
    def suffix(mark):
        return lambda event: event | {"code": event["code"] + mark} if "code" in event else event

    stored = sql("SELECT * FROM events ORDER BY seq")
    for upcasters in [suffix(" 2")], [suffix(" 2"), suffix(" 3")]:
        monkeypatch.setattr(ev, "UPCASTERS", upcasters)
        async with own(store, "s", "me") as log:
            log.append(ev.HandlerSet("new", "code"))
            await log.commit()
    codes = [stored.event.code async for stored in store.events("s", HEAD - 1)]
    assert codes == [f"code {HEAD - 2} 2 3", "code 3", "code"]
    assert sql(f"SELECT * FROM events WHERE seq <= {HEAD} ORDER BY seq") == stored

    monkeypatch.setattr(ev, "UPCASTERS", [])
    with pytest.raises(StoreError, match=r"newer Wardian\. Upgrade"):
        await store.fold("s")


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (f"UPDATE events SET crc = crc + 1 WHERE seq = {HEAD}", "altered"),
        (f"DELETE FROM events WHERE seq = {HEAD - 1}", f"event {HEAD - 1} of session s is missing"),
        (f"DELETE FROM events WHERE seq = {HEAD}", "lost its last events"),
    ],
    ids=["altered", "gap", "cut short"],
)
async def test_a_damaged_log_is_not_carried_on(store, state, sql, damage, problem):
    sql(damage)
    with pytest.raises(StoreError, match=problem):
        async with own(store, "s", "me"):
            pass
    (found,) = await verify(store)
    assert problem in found


class Turns:
    """Each turn is one call and an answer."""

    name = "turns"

    async def reply(self, prompt, on_delta):
        asked = prompt.tools and not hasattr(prompt.messages[-1], "results")
        return Reply(call("look_up") if asked else AssistantMessage("", "So it is. " * 20), Usage())


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
async def test_the_log_grows_in_step_with_the_turns(store, sql):
    @tool(effect="read", approval=True)
    async def look_up() -> str:
        return "A fact. " * 50

    def size():
        return sql("SELECT page_size * (page_count - freelist_count) FROM pragma_page_size, pragma_page_count, "
                   "pragma_freelist_count")[0][0]  # fmt: skip

    sizes = [size()]
    async with Agent(Turns(), tools=[look_up], context_window=4000).runs() as runs:
        for turn in range(1, 401):
            waiting = await runs.start("What is it?", "s")
            assert (await runs.decide(waiting.run_id, "approve")).status == "completed"
            sizes += [size()] * (turn % 200 == 0)
    assert 1.9 < (sizes[2] - sizes[0]) / (sizes[1] - sizes[0]) < 2.1

    state, compactions = State(), 0
    async for stored in store.events("s"):
        apply(state, stored.event, stored.at)
        compactions += isinstance(stored.event, ev.Compacted)
    assert compactions > 20
    folded, head, checkpoint = await store.fold("s")
    assert folded == state
    assert head - checkpoint < 2 * CHECKPOINT_EVENTS
