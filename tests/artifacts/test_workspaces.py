import asyncio
import json
import os
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from itertools import count

import docx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wardian import Agent
from wardian.core.failures import StoreError, UsageError
from wardian.runtime.records.replay import replay
from wardian.store import upkeep
from wardian.store.artifacts import Artifacts
from wardian.store.log import Log
from wardian.store.workspaces import Refused, Rules, Workspace, workspaces
from wardian.testing import ScriptedModel, call, js

FS = 'import * as r from "host:fs-read"; import * as w from "host:fs-write";'


def handler(body):
    return f"{FS} export default () => {{ {body} }}"


def opened(runs, name="w"):
    return Workspace(runs.store, runs.user, name)


async def tree(workspace):
    return {node.path: None if node.is_folder else await workspace.read(node.path) for node in await workspace.files()}


async def outcomes(runs, *calls):
    return (await runs.execute(handler(f"return [{', '.join(calls)}]"), None, "x")).output


def test_code_and_bash_give_what_they_give_in_a_folder(base):
    calls = """[w.mkdir("d"), w.mkdir("d"), w.writeFile("d/é.csv", "n\\n1\\n"), w.appendFile("d/é.csv", "2\\n"),
        w.writeFile("no/x", ""), w.writeFile("d", ""), w.appendFile("d", ""), w.remove("d"), w.remove("nil"),
        w.remove("."), w.appendFile("e", ""), w.appendFile("e", ""), w.rename("e", "d"), w.rename("e", "e"),
        w.rename("e", "d/./f"), w.writeFile("d/f/x", ""), r.readTable("d/é.csv"), r.readFileChunk("d/é.csv", 2, 1),
        r.readDocument.length, r.listDir("d"), r.listDir(), r.listDir("nil"), r.listDir("d/f"), r.readFile("d"),
        r.readFile("e"), r.stat("d/f"), r.stat("d").isDirectory, r.stat("e")]"""
    command = "cp -r d c; mv c/f c/g; echo 3 >> c/é.csv; rm d/f; find . | sort; wc -l c/*; cat ~/c/é.csv; cat nil"
    seen = []
    for where in {"base_dir": base}, {"workspace": "w"}:
        bash = [call("execute_bash", command=each) for each in (command, "ls -R; grep -r 3 .")]
        model = ScriptedModel(js(handler(f"return {calls}")), *bash, "ok")
        assert Agent(model, **where).run("go").status == "completed"
        seen.append([json.loads(text) for text in model.results])
    assert seen[0] == seen[1]
    assert "c/é.csv:3" in seen[1][2]["stdout"]


def test_a_document_is_written_and_read_back():
    agent = Agent(workspace="w")
    code = 'import { tableToWorkbook, exportToFile } from "ha:xlsx";' + handler(
        'exportToFile(tableToWorkbook({data: [{n: 7}]}), "b.xlsx", w); return r.readTable("b.xlsx")'
    )
    assert agent.execute(code).output == [{"n": 7}]
    assert agent.workspace().read("b.xlsx") == agent.artifacts.read(agent.artifacts.list()[0].id)


def test_no_folder_of_the_machine_can_be_reached(base):
    (base / "secret").write_text("secret")
    folders = [str(base), "..", "~", "workspace:other", "workspace:w/../.modules"]
    paths = [f"{base}/secret", "../other/a", "workspace:w/../other/a", "workspace:other/a", "a\0"]
    model = ScriptedModel(
        *(call("manage_plugin", action="enable", name="fs-write", config={"baseDir": each}) for each in folders),
        *(call("read_input", path=each) for each in paths),
        call("manage_plugin", action="disable", name="fs-read"),
        call("manage_plugin", action="enable", name="fs-read"),
        call("read_input", path="workspace:w/a"),
        "ok",
    )
    agent = Agent(model, workspace="w", auto_approve=True, max_repeats=99)
    agent.workspace("other").write("a", b"secret")
    agent.workspace().write("a", b"mine")
    assert agent.run("go").status == "completed"
    results = [json.loads(text) for text in model.results]
    assert all("no other folder" in each["error"] for each in results[:5])
    assert all("error" in each for each in results[5:10])
    assert results[-1]["content"] == "mine"
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("rules", "attempt", "words"),
    [
        ({"max_bytes": 5}, 'w.appendFile("in/a.txt", "456")', "5 bytes"),
        ({"max_files": 2}, 'w.mkdir("d")', "2 files and folders"),
        ({"max_file_bytes": 4}, 'w.appendFile("in/a.txt", "45")', "for one file"),
        ({"max_depth": 1}, 'w.writeFile("in/b.txt", "")', "deeper"),
        ({"denied": ["IN"]}, 'r.readFile("x/../in/a.txt")', "deny"),
        ({"read_only": ["in/"]}, 'w.rename("in/a.txt", "b.txt")', "read-only"),
        ({"read_only": ["*.db"]}, 'w.rename("in/a.txt", "in/b.db")', "read-only"),
        ({}, 'w.writeFile("in/.env", "")', "hidden"),
        ({"allowed_extensions": ["txt"]}, 'w.rename("in/a.txt", "a.sh")', "only .txt"),
        ({"denied_extensions": [".exe"]}, 'w.writeFile("a.EXE", "")', "no .exe"),
    ],
)
async def test_what_the_rules_refuse_changes_nothing(worker, rules, attempt, words):
    async with worker(workspace="w") as runs:
        await opened(runs).write("in/a.txt", b"123")
        before = await opened(runs).configure(**rules)
        refused, listed = await outcomes(runs, attempt, "r.listDir()")
        assert words in refused["error"]
        assert len(listed) == ("denied" not in rules)
        assert (await tree(opened(runs)), await opened(runs).summary()) == ({"in": None, "in/a.txt": b"123"}, before)
        assert await Artifacts(runs.store, runs.user).list(every=True) == []


@pytest.mark.parametrize(
    ("pattern", "covered", "spared"),
    [
        ("keys", "a/keys/b", "monkeys"),
        ("/keys", "keys/b", "a/keys"),
        ("./a/b/", "a/b/c", "x/a/b"),
        ("a/**", "a/b/c", "x/a/b"),
        ("**/*.pem", "k.pem", "k.pem.txt"),
        ("a/**/b", "a/b", "ax/b"),
    ],
)
def test_a_pattern_covers_whole_names_and_what_is_below_them(pattern, covered, spared):
    assert Rules(denied=(pattern,)).hides(covered)
    assert not Rules(denied=(pattern,)).hides(spared)


async def test_undo_snapshot_and_restore_bring_files_back(worker):
    async with worker(workspace="w") as runs:
        workspace = opened(runs)
        for name in "a", "b", "d/c":
            await workspace.write(name, name.encode())
        before, first = await tree(workspace), await workspace.snapshot("first")
        body = 'w.appendFile("a", "+"); w.mkdir("n"); w.rename("b", "n/b"); w.remove("d/c"); w.remove("d")'
        result = await runs.execute(handler(body), None, "x")
        after = {"a": b"a+", "n": None, "n/b": b"b"}
        assert await tree(workspace) == after
        assert (await replay(runs, result.run_id)).difference is None
        await workspace.restore("first")
        assert await tree(workspace) == before
        await workspace.restore("before-restore")
        assert await tree(workspace) == after
        assert (await runs.undo(result.run_id)).output["left"] == []
        again = await workspace.snapshot("again")
        assert (again.tree, again.size, again.entries) == (first.tree, 5, 4)

        await workspace.remove("d")
        await upkeep.collect(runs.store, upkeep.Retention(0, 0, 0, 0))
        await workspace.restore("first")
        assert await tree(workspace) == before
        await workspace.delete()
        await upkeep.collect(runs.store, upkeep.Retention(0, 0, 0, 0))
        assert await runs.store.db.rows("SELECT 1 FROM contents") == []


async def test_uploads_at_once_keep_to_the_quota(worker):
    async with worker() as runs:
        workspace = opened(runs)
        await workspace.configure(max_bytes=5)
        done = await asyncio.gather(*(workspace.write(f"d/{n}", b"x") for n in range(9)), return_exceptions=True)
        assert sum(isinstance(each, Refused) for each in done) == 4
        assert len(await workspace.files()) == (await workspace.summary()).entries == 6
        for path in "d", "", f"{(await workspace.files('d'))[0].path}/x", "/x", "../x", "\ud800":
            with pytest.raises(Refused):
                await workspace.write(path, b"")


async def test_parallel_appends_all_arrive_and_fixed_code_does_not_repeat_them(worker):
    code = 'import { all } from "ha:runtime";' + handler('all([..."abcdef"].map((c) => [w.appendFile, "log", c])); X')
    model = ScriptedModel(js(code), js(code.replace("X", "")), "ok")
    async with worker(model, workspace="w") as runs:
        await runs.start("go")
        assert sorted(await opened(runs).read("log")) == list(b"abcdef")
        assert "notRepeated" in model.results[1]


async def test_sessions_share_a_workspace_while_another_process_collects(worker):
    body = 'for (let i = 0; i < 8; i++) { w.appendFile("log", "N"); w.writeFile("N", "same" + i % 2); }'
    async with worker(workspace="w") as runs, worker() as other:
        writers = asyncio.gather(*(runs.execute(handler(body.replace("N", n)), None, "x") for n in "ab"))
        while not writers.done():
            await upkeep.collect(other.store, upkeep.Retention(0, 0, 0, 0))
            await asyncio.sleep(0.01)
        assert [result.status for result in await writers] == ["completed"] * 2
        files = await tree(opened(runs))
        assert (bytes(sorted(files.pop("log"))), files) == (b"a" * 8 + b"b" * 8, {"a": b"same1", "b": b"same1"})
        assert await upkeep.verify(runs.store) == []


@pytest.mark.cluster
def test_files_can_live_in_a_bucket(bucket):
    agent = Agent(workspace="w")
    agent.workspace().write("a", b"1" * 10_000)
    agent.execute(handler('w.appendFile("a", "2"); w.writeFile("b", r.readFile("a").content + "3")'))
    assert agent.artifacts.read(agent.artifacts.list()[0].id) == agent.workspace().read("b") == b"1" * 10_000 + b"23"


async def test_an_upload_between_plan_and_commit_is_not_lost(worker, monkeypatch):
    async with worker(workspace="w") as runs:
        commit, uploads = Log.commit, [b"uploaded"]

        async def late(log, *, sync=False):
            if log._batch.steps and log._batch.entries and uploads:
                await opened(runs).write("a", uploads.pop())
            await commit(log, sync=sync)

        monkeypatch.setattr(Log, "commit", late)
        (refused,) = await outcomes(runs, 'w.writeFile("a", "mine")')
        assert "someone else" in refused["error"]
        assert await tree(opened(runs)) == {"a": b"uploaded"}


STEPS = 'w.appendFile("log", "1"); w.mkdir("d"); w.writeFile("t", r.readFile("log").content); w.rename("t", "d/f");'


@pytest.mark.parametrize(
    ("fault", "on_disk"), [("killed", False), ("fenced", False), ("killed", True)], ids=["killed", "fenced", "disk"]
)
async def test_another_worker_takes_over_after_any_commit(worker, monkeypatch, base, fault, on_disk):
    commit = Log.commit
    async with worker() as second:
        for point in count(1):
            commits, name = count(), f"w{point}"
            where = {"base_dir": base / name} if on_disk else {"workspace": name}

            async def failing(log, *, sync=False, point=point, commits=commits):
                if next(commits) >= point and log.store is not second.store:
                    if fault == "killed":
                        raise StoreError("killed")
                    await second.store.db.rows("UPDATE sessions SET token = token + 1 WHERE id = ?", log.session)
                await commit(log, sync=sync)

            monkeypatch.setattr(Log, "commit", failing)
            async with worker(**where) as first:
                first.resources.pool, own_pool = second.resources.pool, first.resources.pool  # Starting one is slow.
                finished = None
                with suppress(StoreError):
                    finished = await first.execute(handler(f'{STEPS} w.appendFile("log", "2")'), None, "x", name)
                first.resources.pool = own_pool
            result = await second.resume(name)
            assert result.status == "completed", (point, result)
            kept = Artifacts(second.store, second.user)
            versions = [(each.name, await kept.read(each.id)) for each in await kept.list(session=name, every=True)]
            assert versions == [("log", b"12"), ("f", b"1"), ("t", b"1"), ("log", b"1")], point
            if not on_disk:
                assert await tree(opened(second, name)) == {"log": b"12", "d": None, "d/f": b"1"}
            if finished:
                break
        assert point > 10


async def test_a_handler_goes_on_in_another_home_with_its_files_and_modules(worker):
    module = {"name": "twice", "source": "export const twice = (s) => s + s;", "description": "Twice"}
    imports = 'import { waitForSignal } from "ha:runtime"; import { twice } from "ha:twice";'
    body = 'w.appendFile("a", "1"); waitForSignal("go"); w.appendFile("a", twice(r.readFile("b").content));'
    model = ScriptedModel(call("use_tool", name="register_module", arguments=module), js(imports + handler(body)), "ok")
    async with worker(model, workspace="w", auto_approve=True) as first:
        waiting = await first.start("go")
        await opened(first).write("b", b"2")
    async with worker(model, workspace="w") as second:
        result = await second.signal(waiting.run_id, "go")
        assert result.files == ("workspace:.modules/twice.js", "workspace:w/a")
        assert await opened(second).read("a") == b"122"
        later = await second.execute(f"{imports} export default () => twice('x')", None, "x")
        assert later.output == "xx"
        assert str(first.settings.home) not in repr([each async for each in second.store.events(result.session_id)])
        assert not (first.settings.home / "modules").exists()


USERS = ["owner", "ann", "ann\tb"]
_action = st.tuples(st.sampled_from(USERS), st.sampled_from(["put", "run", "module", "drop"]), st.sampled_from("xy"))


async def test_nothing_crosses_between_users(worker):
    async with worker(workspace="w", auto_approve=True) as base:
        store, rounds, loop = base.store, count(), asyncio.get_running_loop()

        async def play(actions):
            number = next(rounds)
            everyone = {name: replace(base, user=f"{name}{number or ''}") for name in USERS}
            files, written, modules = {}, {name: [] for name in USERS}, {}
            for name, action, text in actions:
                runs = everyone[name]
                if action == "put":
                    files[name] = text
                    await opened(runs).write("f", text.encode())
                elif action == "run":
                    files[name] = files.get(name, "") + text
                    written[name].insert(0, files[name].encode())
                    await outcomes(runs, f'w.appendFile("f", "{text}")')
                elif action == "module":
                    modules[name] = text
                    module = {"name": "m", "source": f"export default '{text}'", "description": "m"}
                    await runs.call("register_module", module, "x")
                else:
                    files.pop(name, None)
                    await opened(runs).delete()
                    await upkeep.collect(store, upkeep.Retention())
            for name, runs in everyone.items():
                kept = Artifacts(store, runs.user)
                assert (await outcomes(runs, 'r.readFile("f")'))[0].get("content") == files.get(name)
                imported = await runs.execute('import m from "ha:m"; export default () => m', None, "x")
                assert (imported.output if imported.status == "completed" else None) == modules.get(name)
                assert ("w" in [each.name for each in await workspaces(store, runs.user)]) == (name in files)
                mine = await kept.list(path="workspace:w/f")
                assert [await kept.read(each.id) for each in mine] == written[name]
                for other in (each for each in everyone.values() if each is not runs and mine):
                    theirs = Artifacts(store, other.user)
                    assert await theirs.list(run=mine[0].run) == await theirs.list(session=mine[0].session) == []
                    for method in theirs.read, theirs.lineage, theirs.hold, theirs.delete:
                        with pytest.raises(UsageError, match="no artifact"):
                            await method(mine[0].id)

        @settings(max_examples=4, suppress_health_check=list(HealthCheck))
        @given(st.lists(_action, min_size=8, max_size=12))
        def check(actions):
            asyncio.run_coroutine_threadsafe(play(actions), loop).result()

        await asyncio.to_thread(check)


async def test_trying_one_snapshot_after_another_keeps_the_files_from_before(worker):
    async with worker() as runs:
        workspace = opened(runs)
        for name in "one", "two":
            await workspace.write("a", name.encode())
            await workspace.snapshot(name)
        await workspace.write("a", b"unsaved work")
        replaced = [await workspace.restore(name) for name in ("one", "two", "before-restore")]
        assert replaced == ["before-restore", "one", "two"]
        assert await tree(workspace) == {"a": b"unsaved work"}


def test_a_document_is_read_in_a_workspace():
    document, saved, agent = docx.Document(), BytesIO(), Agent(workspace="w")
    document.add_paragraph("Ferns travel well")
    document.save(saved)
    agent.workspace().write("notes/d.docx", saved.getvalue())
    assert "Ferns travel well" in agent.execute(handler('return r.readDocument("notes/d.docx").text')).output
