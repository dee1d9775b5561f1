import os
from hashlib import sha256

import trustme
from fetch import web as stubs

from wardian.testing import ScriptedModel, call

RECORDS = "/memory/records"
SKILL = "---\nname: haiku\ndescription: Short poems.\ntriggers: poem\n---\nCount the syllables.\n"
INLINE = {"source": "inline", "content": SKILL}


async def test_a_memory_is_added_found_revised_and_erased(serve):
    owner = await serve(model=(model := ScriptedModel("ok")), multi_user=True)
    ada = await owner.user("ada")
    added = await ada.post(RECORDS, {"content": "My cat is Tom.", "tags": ["pets"], "ttl": 600})
    at = f"{RECORDS}/{added['id']}"
    assert [hit["id"] for hit in await ada.get(f"{RECORDS}/search?q=cat&tag=pets")] == [added["id"]]
    assert await ada.get(f"{RECORDS}?tag=work") == await owner.get(f"{RECORDS}/search?q=cat") == []
    change = {"content": "My cat is Felix.", "expectedRevision": 1}
    changed = await ada.data("PATCH", at, change)
    assert (changed["revision"], changed["tags"], changed["expiresAt"]) == (2, ["pets"], added["expiresAt"])
    assert await ada.refusal("PATCH", at, change) == (409, "MEMORY_CONFLICT")
    chat = await ada.chat("What is my cat called?")
    assert "Felix" in model.prompt.messages[0].text
    await ada.data("DELETE", at)
    assert await ada.refusal("GET", at) == (404, "MEMORY_NOT_FOUND")
    assert len(await ada.get(f"{at}/history")) == 3
    assert [await ada.post(f"{at}/restore")] == await ada.get(RECORDS)
    assert (await ada.data("DELETE", f"{at}?mode=hard"))["quotedIn"] == [chat["sessionId"]]
    assert (await ada.refusal("GET", f"{at}/history"))[0] == 404


async def test_an_installed_skill_guides_the_owners_runs_while_it_is_enabled(serve, home):
    api = await serve(model=(model := ScriptedModel("ok")), multi_user=True)

    async def guided():
        await api.chat("A poem, please.")
        return "syllables" in model.prompt.messages[0].text

    await api.post("/skills/install", INLINE | {"activate": False})
    assert not await guided()
    await api.data("PATCH", "/skills/haiku", {"enabled": True})
    assert await guided()
    assert str(home) not in str(await api.get("/skills"))
    ada = await api.user("ada")
    assert await ada.get("/skills/installed") == []
    assert (await ada.refusal("POST", "/skills/install", INLINE))[0] == 403
    assert "priority" in (await api.send("PATCH", "/skills/haiku", {"enabled": True, "priority": 1})).text
    for bad in SKILL.replace("haiku", "../up"), SKILL.replace("name: haiku\n", ""), SKILL.split("Count")[0], "":
        assert await api.refusal("POST", "/skills/install", INLINE | {"content": bad}) == (400, "SKILL_INVALID")
    (file := home.parent / "new.md").write_text(SKILL.replace("Count", "Weigh"), encoding="utf-16")
    await api.post("/skills/install", {"source": "path", "path": str(file), "activate": False})
    assert (await api.get("/skills/haiku"))["content"] == "Weigh the syllables."
    assert not await guided()
    await api.data("DELETE", "/skills/install/haiku")
    assert await api.get("/skills/installed") == []
    assert (await api.post("/skills/reload"))["problems"] == []


async def test_a_skill_comes_only_from_a_public_address_and_with_its_hash(serve, monkeypatch, tmp_path):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    api = await serve()
    with stubs.Server(authority, ["a.test"]) as site:
        network = stubs.Network(monkeypatch.setattr, site.port)
        network.answers |= {"inside.test": [["10.0.0.1"]], "127.0.0.1": [["127.0.0.1"]]}
        site.routes = {"/s": stubs.reply(SKILL), "/big": stubs.reply(SKILL * 9999), "/on": stubs.redirect("/s")}
        good = {"source": "url", "url": "https://a.test/s", "expectedSha256": sha256(SKILL.encode()).hexdigest()}
        for change, why in (
            ({"expectedSha256": None}, "needs expectedSha256"),
            ({"expectedSha256": "0" * 64}, "SHA-256"),
            ({"url": "https://inside.test/s"}, "not public"),
            ({"url": "http://a.test/s"}, "only HTTPS"),
            ({"url": "https://a.test/big"}, "256 KB"),
            ({"url": "https://a.test/on"}, "302"),
        ):
            assert why in (await api.send("POST", "/skills/install", good | change)).json()["error"]["message"]
        assert await api.get("/skills/installed") == []
        assert "10.0.0.1" not in network.dialled
        assert (await api.post("/skills/install", good))["id"] == "haiku"


async def test_a_user_who_saves_a_skill_is_not_told_where_the_operator_keeps_it(serve, home):
    saving = call(
        "use_tool",
        name="generate_skill",
        arguments={"name": "s", "description": "d", "triggers": ["t"], "guidance": "g"},
    )
    ada = await (await serve(model=(model := ScriptedModel(saving, "ok")), multi_user=True)).user("ada")
    chat = await ada.chat()
    run = f"/runtime/runs/{chat['runId']}"
    await ada.post(f"{run}/decision", {"decision": "approve"})
    done = await ada.until(chat["runId"], "completed")
    assert done["files"] == ["~/skills/s/SKILL.md"]
    shown = [chat, model.results, [each async for each in ada.events(f"{run}/stream")], await ada.get("/artifacts")]
    shown += [await ada.get(f"{run}/events"), await ada.post(f"{run}/undo")]
    assert await ada.get("/skills/installed") == []
    (broken := next(home.glob("users/*/skills")) / "b/SKILL.md").parent.mkdir()
    broken.write_text("No front matter.")
    refusal = await ada.send("POST", "/chat", {"message": "go", "skills": ["b"]})
    assert "cannot be loaded" in refusal.text
    assert str(home) not in str([*shown, refusal.text])
