"""What must hold when a request comes again, or reaches one machine of several."""

import pytest

from wardian import Agent
from wardian.runtime.homes import Home
from wardian.runtime.users import own_folder
from wardian.skills.library import load
from wardian.testing import ScriptedModel, call

SKILL = "---\nname: ferns\ndescription: On ferns\n---\n%s\n"
SAVE = call(
    "use_tool",
    name="generate_skill",
    arguments={"name": "moss", "description": "On moss", "triggers": ["moss"], "guidance": "Damp."},
)


async def test_a_fork_that_is_sent_again_after_a_crash_is_the_same_fork(serve):
    api = await serve("One.")
    await api.data("PUT", "/runtime/sessions/s/files/a", content=b"old")
    path = f"/runtime/runs/{(await api.chat(sessionId='s'))['runId']}/fork"
    first = await api.post(path, once="k")
    await api.data("PUT", file := f"/runtime/sessions/{first['sessionId']}/files/a", content=b"new")
    await api.server.store.db.rows("DELETE FROM replies")  # As if the server had died before it kept its answer.
    assert await api.post(path, once="k") == first
    assert (await api.send("GET", file)).content == b"new"
    assert len(await api.get("/runtime/runs")) == 2
    assert await api.post(path, once="other") != first


@pytest.fixture
async def elsewhere(tmp_path, monkeypatch):
    """`await elsewhere(api)` makes a cluster of the store, and gives another machine's settings and home."""

    async def join(api):
        await api.server.store.db.rows("INSERT INTO chores VALUES ('join a cluster', 1)")
        with monkeypatch.context() as patch:
            patch.setenv("WARDIAN_HOME", str(tmp_path / "elsewhere"))
            settings = Agent(ScriptedModel()).settings
        return settings, Home(api.server.resources, settings)

    return join


async def test_a_skill_is_installed_disabled_and_deleted_on_every_machine(serve, elsewhere):
    settings, home = await elsewhere(api := await serve())

    async def there(*request):
        await api.data(*request)
        await home.catch_up()
        skill = load(settings["skills_dir"]).skills.get("ferns")
        return skill and skill.body.strip()

    for text in "Shade.", "Water.":
        assert await there("POST", "/skills/install", {"source": "inline", "content": SKILL % text}) == text
    (notes := settings.home / "skills/ferns/notes.txt").touch()
    assert await there("PATCH", "/skills/ferns", {"enabled": False}) is None
    assert await there("PATCH", "/skills/ferns", {"enabled": True}) == "Water."
    assert await there("DELETE", "/skills/install/ferns") is None
    assert notes.exists()


async def test_a_users_skill_reaches_every_machine_and_so_do_its_undo_and_their_erasure(serve, elsewhere):
    api = await serve(*[SAVE, "Saved."] * 2, multi_user=True, auto_approve=True)
    ada, (settings, home) = await api.user("ada"), await elsewhere(api)
    user = (await ada.get("/auth/me"))["id"]
    file = own_folder(settings, user) / "skills/moss/SKILL.md"

    async def save():
        run = await ada.chat()
        if run["status"] != "completed":
            await ada.post(f"/runtime/runs/{run['runId']}/decision", {"decision": "approve"})
            await ada.until(run["runId"], "completed")
        await home.catch_up()
        assert "Damp." in file.read_text()
        return run["runId"]

    await ada.post(f"/runtime/runs/{(run := await save())}/undo")
    assert (await ada.post(f"/runtime/runs/{run}/replay"))["difference"] is None
    await home.catch_up()
    assert not file.exists()
    await save()
    await api.data("DELETE", f"/auth/users/{user}")
    await Home(api.server.resources, settings).catch_up()  # That machine was down.
    assert not own_folder(settings, user).exists()
    assert await api.server.store.db.rows("SELECT 1 FROM shared_skills") == []
