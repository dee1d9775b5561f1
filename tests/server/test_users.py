"""What users share: tokens, room in the store, and reviews."""

import asyncio
import os

import pytest
from msgspec.structs import replace
from packs.building import pack, stage

from wardian.core.messages import Usage
from wardian.testing import ScriptedModel, call

QUOTA = 429, "QUOTA_EXCEEDED"
APPROVE = {"decision": "approve"}


class Endless(ScriptedModel):
    """Each request takes 100 tokens, and none is answered until `go` is set."""

    def __init__(self):
        super().__init__(*(call("read_input", path=str(n)) for n in range(30)))
        self.go = asyncio.Event()

    async def reply(self, *asked):
        await self.go.wait()
        return replace(await super().reply(*asked), usage=Usage(90, 10))


async def test_runs_that_start_together_share_the_tokens_that_are_left(serve):
    owner = await serve(model=(model := Endless()), multi_user=True, user_tokens=1000)
    ada = await owner.user("ada")
    runs = [(await ada.post("/runtime/runs", {"prompt": "go"}))["runId"] for _ in range(4)]
    model.go.set()
    for run in runs:
        assert "--user-tokens" in (await ada.until(run, "failed"))["error"]
    assert 1000 <= (await ada.get("/usage/stats"))["totalTokens"] == 100 * model.requests < 1000 + 4 * 100
    assert (await ada.post(f"/runtime/runs/{runs[0]}/replay"))["difference"] is None
    assert await ada.refusal("POST", "/runtime/runs", {"prompt": "go"}) == QUOTA
    alone = await (bob := await owner.user("bob")).post("/runtime/runs", {"prompt": "go"})
    ended = await bob.until(alone["runId"], "failed")
    assert (ended["usage"]["totalTokens"], "--user-tokens" in ended["error"]) == (1000, True)


async def test_a_full_user_is_refused_until_they_delete_something(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.storage.FULL_SECONDS", 0)
    owner = await serve("Hi.", multi_user=True, user_mb=0.25)
    ada, bob, large = await owner.user("ada"), await owner.user("bob"), os.urandom(150_000).hex()
    session = (await ada.chat(large))["sessionId"]
    refused = await ada.send("POST", "/chat", {"message": "go"})
    assert (refused.status_code, "0.25 MB" in refused.text, "--user-mb" in refused.text) == (429, True, True)
    assert await ada.refusal("POST", "/memory/records", {"content": "Tea."}) == QUOTA
    for other in bob, owner:
        await other.chat()
    await ada.data("DELETE", f"/chat/{session}")
    await ada.chat()


async def test_memories_and_their_versions_take_room_too(serve, monkeypatch):
    for name in "FRESH_SECONDS", "FULL_SECONDS":
        monkeypatch.setattr(f"wardian.server.storage.{name}", 0)
    ada = await (await serve("Hi.", multi_user=True, user_mb=0.02)).user("ada")
    path = f"/memory/records/{(await ada.post('/memory/records', {'content': 'Tea.'}))['id']}"
    for revision in range(1, 12):
        reply = await ada.send("PATCH", path, {"expectedRevision": revision, "content": f"{revision} " * 2000})
        if not reply.is_success:
            break
    assert (reply.status_code, revision > 3) == (429, True)
    await ada.data("DELETE", path)
    (unlisted,) = (await ada.send("POST", "/chat", {"message": "go"})).json()["error"]["details"]["deletedMemories"]
    await ada.data("DELETE", f"/memory/records/{unlisted}?mode=hard")
    await ada.chat()


@pytest.fixture
async def office(serve):
    """Ada's run waits for finance. She and Bob hold that role, and Cy another."""
    owner = await serve("{}", "{}", multi_user=True)
    await owner.post("/workflows", pack(stage("Pay", humanReviewPolicy={"required": True, "approverRole": "finance"})))
    users = []
    for name, role in ("ada", "finance"), ("bob", "finance"), ("cy", "legal"):
        users.append(user := await owner.user(name))
        user.roles = f"/auth/users/{(await user.get('/auth/me'))['id']}/roles"
        assert (await owner.data("PUT", user.roles, {"roles": [role]}))["roles"] == [role]
    return owner, *users, (await users[0].post("/workflows/test/execute", {"input": {}}))["id"]


async def test_a_roles_holder_decides_its_reviews_and_sees_nothing_else_of_the_run(office):
    owner, ada, bob, _, run = office
    ((task,), path) = await bob.get("/runtime/reviews"), f"/runtime/runs/{run}"
    assert (task["runId"], task["username"], [task]) == (run, "ada", await owner.get("/runtime/reviews"))
    for method, rest in ("GET", ""), ("GET", "/events"), ("GET", "/stream"), ("POST", "/cancel"):
        assert await bob.refusal(method, path + rest) == (404, "RUN_NOT_FOUND")
    assert await bob.post(f"{path}/decision", APPROVE | {"subjectHash": task["subjectHash"]}) == {"id": run}
    await ada.until(run, "completed")
    assert await bob.refusal("POST", f"{path}/decision", APPROVE) == (404, "RUN_NOT_FOUND")


@pytest.mark.parametrize("who", [0, 2])
async def test_the_log_says_who_decided_a_review(office, who):
    ada, run, me = office[1], office[-1], await office[who].get("/auth/me")
    assert await office[who].post(f"/runtime/runs/{run}/decision", APPROVE) == {"id": run}
    await ada.until(run, "completed")
    events = await ada.get(f"/runtime/runs/{run}/events?trace=false")
    assert [each["by"] for each in events if each["type"] == "runtime.wait.resolved"] == [me["id"]]
    assert [each["decidedBy"] for each in await ada.get(f"/runtime/runs/{run}/human-tasks")] == [me["id"]]
    items = (await ada.get(f"/web/runs/{run}"))["items"]
    assert [each["by"] for each in items if each["type"] == "wait"] == [me["username"]]


async def test_nobody_else_sees_or_passes_a_review(office):
    owner, ada, bob, cy, run = office
    chatter = bob.using((await bob.post("/auth/api-key", {}))["apiKey"])

    async def tried(user):
        return await user.get("/runtime/reviews"), (
            await user.refusal("POST", f"/runtime/runs/{run}/decision", APPROVE)
        )[0]

    assert [await tried(user) for user in (ada, cy, chatter)] == [([], 403), ([], 404), ([], 404)]
    assert await cy.refusal("PUT", cy.roles, {"roles": ["finance"]}) == (403, "FORBIDDEN")
    await owner.data("PUT", bob.roles, {"roles": []})
    assert await tried(bob) == ([], 404)
    await ada.post(f"/runtime/runs/{run}/decision", {"decision": "deny"})
    await ada.until(run, "failed")
