import json
import os
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import pytest
from click.testing import CliRunner

from wardian import Agent
from wardian.cli.main import wardian
from wardian.core.failures import StoreError, UsageError
from wardian.gate import files
from wardian.runtime.driving import turns
from wardian.store import upkeep
from wardian.store.artifacts import Artifacts, collect
from wardian.store.workspaces import Workspace
from wardian.testing import ScriptedModel, call, js

FS = 'import * as r from "host:fs-read"; import * as w from "host:fs-write";'


def handler(body):
    return f"{FS} export default () => {{ {body} }}"


@pytest.fixture(params=["folder", "workspace"])
def where(request, base):
    return {"base_dir": base} if request.param == "folder" else {"workspace": "w"}


async def left(kept, **filters):
    return {each.name: await kept.read(each.id) for each in await kept.list(**filters)}


async def stored_bytes(store):
    ((blobs,),) = await store.db.rows("SELECT sum(length(data)) FROM blobs")
    ((tails,),) = await store.db.rows("SELECT sum(length(tail)) FROM contents")
    return (blobs or 0) + (tails or 0)


async def test_every_way_of_writing_leaves_a_version(worker, where):
    model = ScriptedModel(
        call("write_output", path="out/a.txt", content="one"),
        call("execute_bash", command="echo two > b.txt; echo three >> b.txt; cat out/a.txt > c.txt"),
        js(handler('w.appendFile("b.txt", "four"); w.writeFile("t", "five"); w.rename("t", "d.txt");')),
        js(handler('w.writeFile("scratch", "x"); w.remove("scratch"); w.writeFile("empty", "");')),
        "done",
    )
    async with worker(model, **where) as runs:
        result, kept = await runs.start("go"), Artifacts(runs.store, runs.user)
        wanted = {"a.txt": b"one", "b.txt": b"two\nthree\nfour", "c.txt": b"one", "d.txt": b"five", "empty": b""}
        assert await left(kept, run=result.run_id) == wanted
        assert {each.path for each in await kept.list()} <= set(result.files)
        assert all(each.hash == sha256(wanted[each.name]).hexdigest() for each in await kept.list())
        assert await left(kept, every=True) == wanted | {"b.txt": b"two\nthree\n", "t": b"five", "scratch": b"x"}

        second = await runs.execute(handler('w.writeFile("c.txt", "new")'), None, "again")
        undone = await runs.undo(second.run_id)
        (version,) = await kept.list(run=undone.run_id)
        assert (version.version, version.tool, await kept.read(version.id)) == (3, "undo", b"one")
        assert await upkeep.verify(runs.store) == []


async def test_lineage_names_the_code_and_what_had_been_read(worker, where):
    code = handler('w.writeFile("sum.txt", r.readFile("a.txt").content + "!"); r.readFile("later.txt");')
    model = ScriptedModel(call("read_input", path="notes.txt"), js(code), "done")
    async with worker(model, **where) as runs:
        kept = Artifacts(runs.store, runs.user)
        await runs.execute(handler('for (const n of ["a", "notes", "later"]) w.writeFile(n + ".txt", n)'), None, "x")
        made = {each.name: each for each in await kept.list()}
        result = await runs.start("go")
        lineage = await kept.lineage((await kept.list(run=result.run_id))[0].id)
    assert (lineage.code, lineage.artifact.session) == (code, result.session_id)
    assert [(each.artifact, each.hash, each.direct) for each in lineage.inputs] == [
        (made["notes.txt"].id, sha256(b"notes").hexdigest(), False),
        (made["a.txt"].id, sha256(b"a").hexdigest(), True),
    ]


def test_lineage_names_outside_sources_and_a_file_read_in_chunks(base):
    from wardian import Context, tool

    @tool(effect="read")
    async def rate(ctx: Context) -> int:
        ctx.read_from("rates.example")
        return 2

    (base / "not-utf8-\udcff").write_bytes(b"0123456789")
    (base / "big").symlink_to("not-utf8-\udcff")
    model = ScriptedModel(call("rate"), js(handler('w.writeFile("o", r.readFileChunk("big", 2, 2).content)')), "ok")
    agent = Agent(model, tools=[rate], base_dir=base)
    agent.run("go")
    lineage = agent.artifacts.lineage(agent.artifacts.list()[0].id)
    assert lineage.sources == ["rates.example"]
    assert [(each.hash, each.artifact) for each in lineage.inputs] == [(sha256(b"0123456789").hexdigest(), None)]


async def test_appends_store_and_read_only_their_own_bytes(worker, where, monkeypatch):
    reads = []
    monkeypatch.setattr(files, "read", lambda path, read=files.read: reads.append(path) or read(path))
    code = handler('for (let i = 0; i < 60; i++) w.appendFile("log", String(i).padEnd(1000))')
    async with worker(**where) as runs:
        for _ in range(2):
            await runs.execute(code, None, "log")
        kept, whole = Artifacts(runs.store, runs.user), b"".join(str(i).ljust(1000).encode() for i in range(60)) * 2
        versions = await kept.list(every=True, limit=200)
        assert [each.version for each in versions] == list(range(120, 0, -1))
        for each in versions[::17]:
            assert await kept.read(each.id) == whole[: each.version * 1000]
        assert await stored_bytes(runs.store) < 1.1 * len(whole)
        assert len(reads) <= 2


def test_an_append_sees_what_others_did_to_the_file_meanwhile(base):
    from wardian import tool

    @tool(effect="read")
    def meddle() -> None:
        (base / "log").write_text("A")
        os.utime(base / "log", (1, 1))

    body = 'w.appendFile("log", "a"); meddle(); w.appendFile("log", "b");'
    agent = Agent(tools=[meddle], base_dir=base)
    agent.execute('import { meddle } from "host:tools";' + handler(body))
    assert [agent.artifacts.read(each.id) for each in agent.artifacts.list(every=True)] == [b"Ab", b"a"]


async def test_a_hold_outlasts_collection_and_its_session(worker, base):
    (base / "in").write_text("input")
    code = handler('r.readFile("in"); w.appendFile("held", "h1"); w.appendFile("held", "h2"); w.writeFile("x", "xx")')
    async with worker(base_dir=base) as runs:
        store, kept = runs.store, Artifacts(runs.store, runs.user)
        result = await runs.execute(code, None, "x")
        other, held = await kept.list()
        await kept.hold(held.id[:12])
        with pytest.raises(UsageError, match="legal hold"):
            await kept.delete(held.id)
        await upkeep.delete_session(store, runs.user, result.session_id)
        await upkeep.collect(store, upkeep.Retention(0, 0, 0, 0))
        assert await left(kept, every=True) == {"held": b"h1h2"}
        lineage = await kept.lineage(held.id)
        assert (lineage.code, [each.path for each in lineage.inputs]) == (code, [str(base / "in")])
        with pytest.raises(StoreError):
            await store.blob(runs.user, other.hash)

        await kept.hold(held.id, False)
        await upkeep.collect(store, upkeep.Retention(0, 0, 0, 0))
        assert await stored_bytes(store) == 0
        assert await store.db.rows("SELECT 1 FROM artifact_inputs") == []


async def test_collection_spares_what_is_retained_in_use_or_still_a_workspace_file(worker):
    waits = 'import { waitForSignal } from "ha:runtime";' + handler('w.writeFile("busy", "3"); waitForSignal("x")')
    async with worker(workspace="w") as runs:
        kept = Artifacts(runs.store, runs.user)
        await runs.execute(handler('w.writeFile("a", "1"); w.writeFile("same", "1"); w.writeFile("b", "2")'), None, "x")
        await kept.retain((await kept.list())[0].id, 5)
        await runs.execute(waits, None, "x")
        assert await collect(runs.store, days=1, mb=0) == 0
        assert await collect(runs.store, days=0, mb=100) == 2
        await upkeep.collect(runs.store, upkeep.Retention(0, 0, 0, 0))
        assert await left(kept) == {"b": b"2", "busy": b"3"}
        assert await Workspace(runs.store, runs.user, "w").read("same") == b"1"


async def test_the_size_cap_takes_the_oldest_and_counts_equal_bytes_once(worker, base):
    body = 'for (const n of ["a", "b", "c1", "c2"]) w.writeFile(n, n[0].repeat(4000))'
    async with worker(base_dir=base) as runs:
        await runs.execute(handler(body), None, "x")
        await runs.store.db.rows("UPDATE artifacts SET created = created - 7200000")
        await collect(runs.store, days=1, mb=9000 / 2**20)
        assert set(await left(Artifacts(runs.store, runs.user))) == {"b", "c1", "c2"}


@pytest.mark.parametrize("damage", ["UPDATE blobs SET data = ?", "UPDATE contents SET tail = ? WHERE base != ''"])
async def test_damaged_bytes_are_named_and_never_served(worker, damage):
    async with worker(workspace="w") as runs:
        kept = Artifacts(runs.store, runs.user)
        await runs.execute(handler('w.writeFile("a.txt", "1"); w.appendFile("a.txt", "2")'), None, "x")
        await runs.store.db.rows(damage, b"9")
        with pytest.raises(StoreError, match=r"workspace:w/a\.txt .* missing or altered"):
            await kept.read((await kept.list())[0].id)
        result = await runs.execute(handler('return r.readFile("a.txt")'), None, "x")
        assert "a.txt" in result.output["error"]
        assert await upkeep.verify(runs.store)
        await Workspace(runs.store, runs.user, "w").write("a.txt", b"12")
        await upkeep.collect(runs.store, upkeep.Retention())
        assert await Workspace(runs.store, runs.user, "w").read("a.txt") == b"12"
        assert await kept.read((await kept.list())[0].id) == b"12"


def test_the_commands(base):
    def run(*words):
        result = CliRunner().invoke(wardian, words, catch_exceptions=False)
        return result.stdout

    Path("data").mkdir()
    Path("data/n.csv").write_text("n\n1\n2\n")
    Path("sum.js").write_text(handler('w.writeFile("sum.txt", String(r.readTable("data/n.csv").length))'))
    run("workspaces", "put", "w", "data")
    run("workspaces", "snapshot", "w", "start")
    run("exec", "sum.js", "--workspace", "w")
    (listed,) = json.loads(run("artifacts", "list", "--json"))
    assert "workspace:w/data/n.csv" in run("artifacts", "show", listed["id"])
    run("artifacts", "get", listed["id"])
    assert Path("sum.txt").read_text() == run("workspaces", "get", "w", "sum.txt", "-") == "2"
    with pytest.raises(UsageError, match="--force"):
        run("artifacts", "get", listed["id"])
    run("workspaces", "restore", "w", "start")
    assert "sum.txt" not in run("workspaces", "list", "w")
    rules = json.loads(run("workspaces", "rules", "w", "max-files=5", "read_only=data, *.db", "--json"))
    assert (rules["max_files"], rules["read_only"]) == (5, ["data", "*.db"])
    for words, cause in [
        (("workspaces", "list", "nope"), "no workspace"),
        (("workspaces", "rules", "w", "max_file=1"), "max_files"),
        (("workspaces", "put", "a/b", "data"), "name"),
        (("artifacts", "show", "art_\0"), "no artifact"),
        (("exec", "sum.js", "--workspace", "w", "--base-dir", str(base)), "only one"),
    ]:
        with pytest.raises(UsageError, match=cause):
            run(*words)


async def test_runs_that_wait_in_line_each_name_the_sessions_sources(base):
    from wardian import Context, tool

    @tool(effect="read")
    async def rate(ctx: Context) -> int:
        ctx.read_from("rates.example")
        return 2

    code = 'import { rate } from "host:tools";' + handler('w.writeFile("o", String(rate()))')
    async with Agent(tools=[rate], base_dir=base).runs() as runs:
        for _ in range(2):
            await replace(runs, hand_over=lambda *_: None).execute(code, None, "x", "s")
        await turns.advance(runs, "s")
        kept = Artifacts(runs.store, runs.user)
        assert [(await kept.lineage(each.id)).sources for each in await kept.list()] == [["rates.example"]] * 2


def test_a_write_that_a_person_says_was_done_leaves_what_is_there(base, monkeypatch):
    def cut_off(edit, *_):
        Path(edit.path).write_text("neither before nor after")
        raise StoreError("killed")

    agent = Agent(base_dir=base)
    with monkeypatch.context() as patch:
        patch.setattr(files, "act", cut_off)
        with pytest.raises(StoreError):
            agent.execute(handler('w.writeFile("a", "meant")'))
    waiting = agent.resume()
    assert (waiting.status, agent.artifacts.list()) == ("quarantined", [])
    assert agent.resolve(waiting.run_id, "done").status == "completed"
    assert [agent.artifacts.read(each.id) for each in agent.artifacts.list()] == [b"neither before nor after"]


async def test_a_version_that_goes_frees_its_space_while_its_run_can_still_be_undone(worker, base):
    async with worker(base_dir=base) as runs:
        result = await runs.execute(handler('w.writeFile("big", "x".repeat(500000))'), None, "x")
        assert await stored_bytes(runs.store) > 500_000
        await upkeep.collect(runs.store, upkeep.Retention(artifact_days=0))
        assert await stored_bytes(runs.store) < 5000
        assert (await runs.undo(result.run_id)).output["left"] == []
        assert await upkeep.verify(runs.store) == []
