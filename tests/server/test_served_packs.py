from importlib.resources import files

import pytest
import yaml

from wardian.core.failures import UsageError

STEPS = '{"urgent": true}', '{"reply": "On it."}'
TASK = {"input": {"message": "Help."}}


def pack(**changes):
    starter = yaml.safe_load((files("wardian.packs") / "starter.yaml").read_text())
    return starter | {"id": "desk"} | changes


@pytest.fixture
def folder(tmp_path):
    def write(*packs):
        for number, each in enumerate(packs):
            (tmp_path / f"{number}.domain.yaml").write_text(yaml.safe_dump(each))
        return tmp_path

    return write


async def test_a_user_runs_the_operators_pack(serve, folder):
    owner = await serve(*STEPS, packs=(place := folder(pack(version="1.9"), pack(version="1.10"))), multi_user=True)
    ada = await owner.user("ada")
    assert (await ada.get("/workflows/desk"))["version"] == "1.10"
    assert str(place) not in str(listed := await ada.get("/workflows"))
    assert len(listed) == 2
    done = await ada.post("/workflows/desk/execute", {"context": {"variables": TASK["input"]}, "version": "1.9"})
    assert (done["output"], done["stagePath"][:2]) == ({"reply": "On it."}, ["Triage", "Escalate"])
    assert await ada.get(f"/workflows/executions/{done['id']}") == done
    assert (await owner.refusal("GET", f"/workflows/executions/{done['id']}"))[0] == 404
    for body, named in (
        ({"input": {}}, "message"),
        ({"input": "text", "context": {"messages": [1]}}, "messages"),
        ({"task": "t"}, "task"),
    ):
        reply = await ada.send("POST", "/workflows/desk/execute", body)
        assert reply.status_code == 400
        assert named in reply.json()["error"]["message"]
    assert (await owner.refusal("DELETE", "/workflows/desk"))[0] == 409
    started = await ada.post("/runtime/sessions/s/commands/start-run", TASK | {"workflowRef": "desk"}, "k")
    assert (await ada.until(started["runId"], "completed"))["output"] == done["output"]


async def test_a_posted_pack_is_kept_and_its_runs_outlive_it(location, serve):
    api, reviewed = await serve(), pack()
    reviewed["workflows"][0]["states"][0]["humanReviewPolicy"] = {"required": True}
    for _ in range(2):
        await api.post("/workflows", reviewed)
    assert (await api.refusal("POST", "/workflows", pack()))[0] == 409
    for broken in pack(workflow=[]), pack(id="a/b"), {}:
        assert (await api.refusal("POST", "/workflows", broken))[0] == 400
    api = await serve(*STEPS)
    first = await api.post("/workflows/desk/execute", TASK)
    second = await api.post("/workflows/desk@0.1.0/execute", TASK | {"wait": False})
    await api.data("DELETE", "/workflows/desk")
    assert (first["status"], await api.get("/workflows")) == ("waiting_human", [])
    assert (await api.post(f"/workflows/executions/{second['id']}/cancel"))["status"] == "cancelled"
    await api.post(f"/runtime/runs/{first['id']}/decision", {"decision": "approve"})
    await api.until(first["id"], "completed")


async def test_a_pack_for_one_user_is_refused_by_a_server_for_many(serve, folder):
    single = pack(deploymentProfile={"id": "d", "version": "1", "mode": "local", "runtimeMode": "single-user"})
    with pytest.raises(UsageError, match="single user"):
        await serve(packs=folder(single), multi_user=True)
    await (await serve()).post("/workflows", single)
    api = await serve(multi_user=True)
    for path, body in ("/workflows", single | {"version": "2"}), ("/workflows/desk/execute", TASK):
        assert "single user" in (await api.send("POST", path, body)).text


async def test_a_user_gets_none_of_a_packs_servers_or_paths(serve, folder, home):
    profile = {"id": "p", "version": "1", "servers": [{"id": "crm", "mode": "local", "command": "/opt/crm"}]}
    lookup = {"id": "crm.find", "version": "1", "description": "Find.", "inputSchema": {}, "sideEffectLevel": "read"}
    wired = pack(mcpProfiles=[profile], tools=[lookup])
    wired["workflows"][0]["states"][0]["allowedTools"] = ["crm.find"]
    (prompt := home / "prompts/tone.md").parent.mkdir()
    prompt.write_text("Be kind.")
    refs = [{"id": "tone", "required": True}]
    toned = pack(id="toned", allowedPromptRefs=refs, defaultPromptRefs=refs)
    ada = await (await serve(packs=folder(wired, toned), multi_user=True)).user("ada")
    assert "/opt/crm" not in str(await ada.get("/workflows"))
    assert (await ada.refusal("POST", "/workflows/desk/execute", TASK))[0] == 403
    prompt.write_text("x" * 300_000)
    reply = await ada.send("POST", "/workflows/toned/execute", TASK)
    assert reply.status_code == 409
    assert str(home) not in reply.text
