import asyncio
import sys

import pytest
from loopback import say
from packs.building import pack, spec, stage

from wardian import UsageError
from wardian.store.store import now_ms
from wardian.testing import ScriptedModel, call

ADA = {"email": "Ada@example.com", "password": "correct horse"}
START = "/runtime/sessions/s/commands/start-run"


async def test_only_the_owner_registers_users_unless_registration_is_open(serve):
    body = ADA | {"username": "ada"}
    assert await (await serve()).refusal("POST", "/auth/register", body) == (403, "FORBIDDEN")
    owner = await serve(multi_user=True)
    assert await owner.using(None).refusal("POST", "/auth/register", body) == (403, "FORBIDDEN")
    assert await (await owner.user("bob")).refusal("POST", "/auth/register", body) == (403, "FORBIDDEN")
    stranger = (await serve(multi_user=True, open_registration=True)).using(None)
    assert (await stranger.post("/auth/register", body))["user"]["isAdmin"] is False
    assert await stranger.refusal("POST", "/auth/register", body | {"username": "other"}) == (409, "CONFLICT")


async def test_tokens_are_refreshed_once_and_end_with_the_sign_in(serve, monkeypatch):
    owner = await serve(multi_user=True)
    await owner.user("ada")
    stranger = owner.using(None)
    assert (await stranger.refusal("POST", "/auth/login", ADA | {"password": "wrong"}))[0] == 401
    first = await stranger.post("/auth/login", ADA)
    assert await owner.using(first["refreshToken"]).refusal("GET", "/auth/me") == (401, "AUTH_TOKEN_INVALID")
    assert (await stranger.refusal("POST", "/auth/refresh", {"refreshToken": first["accessToken"]}))[0] == 401
    second = await stranger.post("/auth/refresh", {"refreshToken": first["refreshToken"]})
    assert (await stranger.refusal("POST", "/auth/refresh", {"refreshToken": first["refreshToken"]}))[0] == 401
    assert (await owner.using(second["accessToken"]).refusal("GET", "/auth/me"))[0] == 401
    second = await stranger.post("/auth/login", ADA)
    ada = owner.using(second["accessToken"])
    assert (await ada.data("PUT", "/auth/me", {"displayName": "Ada L"}))["displayName"] == "Ada L"
    await ada.post("/auth/logout")
    assert await ada.refusal("GET", "/auth/me") == (401, "AUTH_TOKEN_INVALID")
    assert (await stranger.refusal("POST", "/auth/refresh", {"refreshToken": second["refreshToken"]}))[0] == 401
    monkeypatch.setattr("wardian.server.accounts.now_ms", lambda: now_ms() - 2 * 86_400_000)
    old = owner.using((await stranger.post("/auth/login", ADA))["accessToken"])
    assert await old.refusal("GET", "/auth/me") == (401, "AUTH_TOKEN_EXPIRED")


async def test_the_owner_has_no_password_unless_one_is_set_and_a_new_key_ends_their_tokens(serve, monkeypatch):
    monkeypatch.setenv("HYPHA_OWNER_EMAIL", ADA["email"])
    api = await serve()
    assert (await api.refusal("POST", "/auth/login", ADA | {"password": ""}))[0] == 401
    token = (await api.post("/auth/login", {"apiKey": api.key}))["accessToken"]
    assert (await api.using(token).get("/auth/me"))["isAdmin"]
    monkeypatch.setenv("HYPHA_OWNER_PASSWORD", ADA["password"])
    monkeypatch.setenv("WARDIAN_API_KEY", "another-key-for-the-tests")
    api = await serve()
    assert (await api.using(token).refusal("GET", "/auth/me"))[0] == 401
    token = (await api.post("/auth/login", ADA))["accessToken"]
    assert (await (await serve()).using(token).get("/auth/me"))["id"] == "owner"
    monkeypatch.setenv("HYPHA_OWNER_PASSWORD", "another pass phrase")
    assert (await (await serve()).using(token).refusal("GET", "/auth/me"))[0] == 401
    monkeypatch.setenv("WARDIAN_API_KEY", "short")
    with pytest.raises(UsageError, match="16 or more"):
        await serve()


async def test_a_key_does_what_it_was_given_and_the_store_holds_no_secret(serve):
    owner = await serve("Hi.", multi_user=True)
    ada = await owner.user("ada")
    made = await ada.post("/auth/api-key", {"permissions": ["chat:read", "account:write"]}, "k")
    reader = owner.using(made["apiKey"])
    assert await reader.get("/runtime/runs") == []
    assert await reader.refusal("POST", "/chat", {"message": "go"}) == (403, "FORBIDDEN")
    assert await reader.refusal("POST", "/auth/api-key", {"permissions": ["*"]}) == (403, "FORBIDDEN")
    assert await reader.refusal("POST", "/auth/login", {"apiKey": made["apiKey"]}) == (403, "FORBIDDEN")
    admin = owner.using((await ada.post("/auth/api-key", {"permissions": ["*", "admin"]}))["apiKey"])
    assert await admin.refusal("GET", "/auth/users") == (403, "FORBIDDEN")
    db = owner.server.store.db
    stored = repr([await db.rows(f"SELECT * FROM {table}") for table in await db.tables()])
    assert "$argon2id$" in stored
    assert not [secret for secret in (made["apiKey"], owner.key, ADA["password"]) if secret in stored]
    await ada.data("DELETE", f"/auth/api-key/{made['keyId']}")
    assert (await reader.refusal("GET", "/runtime/runs"))[0] == 401


async def test_a_deleted_user_leaves_nothing_and_no_user_gets_in_without_multi_user(serve):
    steps = call("write_output", path="a.txt", content="Ada's"), call("ask_user", question="Which?")
    owner = await serve(*steps, multi_user=True)
    ada, bob = await owner.user("ada"), await owner.user("bob")
    await ada.chat()
    await owner.server.runs_of(user := (await ada.get("/auth/me"))["id"]).memory.add("Ada likes ferns.")
    key = (await bob.post("/auth/api-key", {}))["apiKey"]
    await owner.data("DELETE", f"/auth/users/{user}")
    db = owner.server.store.db
    owned = [
        table for table, columns in (await db.tables()).items() if "user_id" in columns and table != "erased_users"
    ]
    assert [table for table in owned if await db.rows(f"SELECT 1 FROM {table} WHERE user_id = ?", user)] == []
    assert (await ada.refusal("GET", "/auth/me"))[0] == 401
    owner = await serve()
    assert [(await owner.using(each).refusal("GET", "/auth/me"))[0] for each in (bob.key, key)] == [401, 401]


async def test_a_user_has_only_what_the_operator_shares(serve, base, home, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-secret-value")
    (base / "private.txt").write_text("the owner's")
    (home / "skills/mine").mkdir(parents=True)
    (home / "skills/mine/SKILL.md").write_text("---\nname: mine\ndescription: Mine.\n---\nPrivate.")
    (home / "plugins/theirs").mkdir(parents=True)
    (home / "plugins/theirs/plugin.json").write_text("{}")
    steps = call("read_input", path="private.txt"), call("use_tool", name="configure_sandbox", arguments={"heap": 4000})
    model = ScriptedModel(*steps, "Done.")
    servers = {name: {"command": sys.executable} for name in ("ledger", "payroll")}
    secrets = {"TOKEN": {"host": "api.example.com"}}
    owner = await serve(model=model, multi_user=True, base_dir=base, mcp=servers, secrets=secrets, share="ledger")
    ada = await owner.user("ada")
    assert (await ada.chat())["status"] == "completed"
    assert all("error" in result for result in model.results)
    seen = model.prompt.messages[0].text
    assert "ledger" in seen
    assert not [word for word in ("payroll", "example.com", "theirs", "mine", str(base)) if word in seen]
    assert (await ada.refusal("POST", "/chat", {"message": "go", "skills": ["mine"]}))[0] == 400
    assert (await ada.refusal("POST", "/chat", {"message": "go", "model": "local:tiny"}))[0] == 403
    await owner.chat()
    assert "the owner's" in model.results[0]
    assert all(word in model.prompt.messages[0].text for word in ("payroll", "example.com", "theirs", "mine"))


async def test_a_user_may_choose_the_models_on_offer(serve, loopback):
    loopback.script(say("Hi."))
    ada = await (await serve(multi_user=True, user_models="openai:small")).user("ada")
    assert (await ada.chat(provider="openai", model="small"))["model"] == "small"
    assert await ada.refusal("POST", "/chat", {"message": "go", "model": "openai:large"}) == (403, "FORBIDDEN")


async def test_a_pack_that_is_sent_starts_no_program_and_reads_no_host_file(serve, home, tmp_path):
    (home / "prompts").mkdir()
    (home / "prompts/private.md").write_text("Private.")
    api = await serve(multi_user=True)
    program = {"id": "own", "mode": "local", "command": "touch", "args": [str(tmp_path / "started")]}
    profile = {"id": "mcp", "version": "1.0.0", "servers": [program]}
    starting = pack(stage("Go", allowedMCPProfiles=["mcp"]), mcpProfiles=[profile], tools=[spec("execute_javascript")])
    assert await api.refusal("POST", START, {"input": {}, "domainPack": starting}, "a") == (403, "FORBIDDEN")
    reading = pack(stage("Go", requiredPromptRefs=[{"id": "private", "required": True}]))
    ada = await api.user("ada")
    reply = await ada.send("POST", START, {"input": {}, "domainPack": reading}, {"Idempotency-Key": "b"})
    assert "needs the prompt private" in reply.json()["error"]["message"]


async def test_a_user_is_held_to_their_runs_and_tokens(serve):
    ada = await (await serve(multi_user=True, user_runs=2, hand_over=lambda *_: None)).user("ada")
    sent = (ada.send("POST", START, {"input": "go"}, {"Idempotency-Key": key}) for key in "abcd")
    assert sorted(reply.status_code for reply in await asyncio.gather(*sent)) == [202, 202, 429, 429]
    owner = await serve("Hi.", "Ho.", multi_user=True, user_tokens=1)
    bob = await owner.user("bob")
    await bob.data("DELETE", f"/chat/{(await bob.chat())['sessionId']}")
    assert await bob.refusal("POST", "/chat", {"message": "go"}) == (429, "QUOTA_EXCEEDED")
    await owner.chat()
