"""The WorkCache, in runs."""

import os

import docx
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from packs.building import pack, policy, spec, stage

from wardian import Agent, Failure, tool
from wardian.core.recovery import Retry
from wardian.runtime.driving import consultant
from wardian.store.artifacts import Artifacts
from wardian.testing import ScriptedModel, call, js

IMPORTS = """import * as fs from "host:fs-read"; import * as out from "host:fs-write";
import * as shared from "ha:shared-state"; import { all, sleep } from "ha:runtime";"""


def handler(body):
    return f"{IMPORTS} export default (event) => {{ {body} }}"


@pytest.fixture
def run(base, trace):
    """Runs a handler's body, checks that the run replays, and gives its result and the trees that hit."""

    def run(body, event=None, session=None, **options):
        agent = Agent(base_dir=base, **options)
        result = agent.execute(handler(body), event, session_id=session)
        assert agent.replay(result.run_id).difference is None
        return result.error or result.output, [line["tree"] for line in trace(agent, result, "workcache.hit")]

    return run


HIT = ["computation"]


def test_a_handler_runs_again_only_when_a_files_content_changes(kind, base, run):
    body, file = "return fs.readFile('a').content + fs.readFile('b').content", base / "b"
    (base / "a").write_text("1")
    file.write_text("2")
    assert [run(body), run(body)] == [("12", []), ("12", HIT)]
    before = file.stat()
    file.write_text("3")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [run(body), run(body)] == [("13", []), ("13", HIT)]


def test_a_hit_starts_no_code_and_leaves_the_journal_of_a_miss(base, trace, monkeypatch):
    (base / "a").write_text("1")
    code = handler("console.log('seen'); return all([[fs.readFile, 'a'], [fs.listDir, '.']])")
    model = ScriptedModel(js(code), "ok")
    agent = Agent(model, base_dir=base)
    miss, told = agent.run("go"), model.results
    with monkeypatch.context() as patch:
        patch.delattr("wardian.sandbox.pool.Pool.run")
        hit = agent.run("go")
    assert model.results == told
    assert [event["source"] for event in trace(agent, hit, "workcache.hit")] == [miss.run_id]
    missed, reused = ([(e["address"], e["call"]) for e in trace(agent, r, "effect.")] for r in (miss, hit))
    assert missed == reused
    assert agent.execute(agent.export(hit.run_id)).output == [{"content": "1"}, [{"name": "a", "type": "file"}]]


def test_the_event_the_zone_the_limits_and_imported_modules_count(home, base, run, trace, monkeypatch):
    body = "return event.n"
    assert [run(body, {"n": n}) for n in (1, 2, 1)] == [(1, []), (2, []), (1, HIT)]
    assert run(body, {"n": 1}, cpu_timeout=4000) == (1, [])
    monkeypatch.setattr("wardian.tools.execute.local_timezone", lambda: "Pacific/Chatham")
    assert run(body, {"n": 1}) == (1, [])
    (home / "modules").mkdir()
    for rate in 1, 2:
        (home / "modules" / "rates.js").write_text(f"export const rate = {rate}")
        assert Agent().execute('import { rate } from "ha:rates"; export default () => rate').output == rate


def test_shared_state_counts_by_its_value(run):
    for session, value in ("a", 1), ("b", 1), ("c", 2):
        assert run(f"shared.set('k', {value})", session=session)[1] == []
    assert [run("return shared.get('k')", session=name) for name in "abcd"] == [(1, []), (1, HIT), (2, []), (None, [])]


@pytest.mark.parametrize(
    "body", ["Date.now()", "Math.random()", "out.writeFile('w', '')", "sleep(0)", "throw 1", "fs.stat(1e20)"]
)
def test_what_is_more_than_a_function_of_its_reads_is_never_reused(body, run):
    assert run(body)[1] == run(body)[1] == []


def test_an_outside_read_is_never_reused(trace):
    agent = Agent(tools=[tool(name="price", effect="read")(lambda: 1)])
    code = 'import { price } from "host:tools"; export default () => price()'
    assert [trace(agent, agent.execute(code), "workcache") for _ in range(2)] == [[], []]


def test_a_hit_needs_todays_grants(base, tmp_path):
    (base / "secret").write_text("s3cret")
    code = 'import { readFile } from "host:fs-read"; export default (event) => readFile(event.path)'
    event = {"path": str(base / "secret")}
    assert Agent(base_dir=base).execute(code, event).output == {"content": "s3cret"}
    assert "denied" in Agent(base_dir=tmp_path / "other").execute(code, event).output["error"]
    assert "switched off" in Agent().execute(code, event).error


def test_a_hit_needs_todays_policies(base):
    (base / "secret").write_text("s3cret")

    def read(*rules):
        tools = [spec("execute_javascript", "none")]
        given = pack(stage(policyRefs=["p"]), tools=tools, policies=[policy("p", *rules, default="allow")])
        model = ScriptedModel(js(handler("return fs.readFile('secret')")), "end")
        Agent(model, pack=given, base_dir=base).run({})
        return model.results[0]

    assert "s3cret" in read()
    refused = read({"effect": "deny", "sideEffectLevels": ["read"]})
    assert ("s3cret" in refused, "denied" in refused) == (False, True)


async def test_what_a_hit_read_is_in_the_lineage_of_what_follows(base):
    (base / "in.csv").write_text("n\n1\n")
    model = ScriptedModel(
        js(handler("return fs.readTable('in.csv')")), call("write_output", path="o", content="1"), "ok"
    )
    async with Agent(model, base_dir=base).runs() as runs:
        await runs.start("go")
        (base / "o").unlink()
        hit, kept = await runs.start("go"), Artifacts(runs.store, runs.user)
        events = [type(each.event).__name__ async for each in runs.store.run_events(await runs.find(hit.run_id))]
        (made,) = await kept.list(run=hit.run_id)
        assert events.count("WorkReused") == 2
        assert [each.path for each in (await kept.lineage(made.id)).inputs] == [str(base / "in.csv")]


def test_a_handler_that_stopped_matching_part_way_resumes_from_its_journal(base):
    body = "const n = fs.readFile('a').content; if (n === '2') out.writeFile('w', n); return n"
    agent = Agent(base_dir=base, confirm_writes=True)
    (base / "a").write_text("1")
    agent.execute(handler(body))
    (base / "a").write_text("2")
    waiting = agent.execute(handler(body))
    (base / "a").write_text("1")
    assert (Agent(workcache="off").approve(waiting.run_id).output, (base / "w").read_text()) == ("2", "2")


def test_other_code_reuses_a_parsed_table_and_document(base, run):
    (base / "t.csv").write_text("n\n1\n2\n")
    docx.Document().save(base / "d.docx")
    read = "fs.readDocument('d.docx'); const rows = fs.readTable('t.csv');"
    assert run(f"{read} return rows.length") == (2, [])
    assert run(f"{read} return rows[0].n") == (1, ["observation", "tool"])
    (base / "t.csv").write_text("n\n7\n")
    assert run(f"{read} return rows[0].n") == (7, ["observation"])


def test_a_table_larger_than_a_block_is_reused_for_as_long_as_the_store_has_it(base, run, tmp_path, monkeypatch):
    monkeypatch.setenv("HYPHA_WORKCACHE_MAX_BLOCK_BYTES", "500")
    monkeypatch.setenv("HYPHA_WORKCACHE", "sqlite")
    (base / "t.csv").write_text("n\n" + "1\n" * 2000)
    body = "return fs.readTable('t.csv').length"
    assert [run(body), run(body)] == [(2000, []), (2000, ["tool", "computation"])]
    assert run(body, store=tmp_path / "empty.db") == (2000, HIT)


def test_a_clean_check_of_a_handler_is_reused(trace):
    def hits(code):
        agent = Agent(ScriptedModel(call("register_handler", name="h", code=code), "ok"))
        return [[line["tree"] for line in trace(agent, agent.run("go"), "workcache")] for _ in range(2)]

    assert hits("export default () => 1") == [[], ["plan"]]
    assert hits("export default (") == [[], []]


@pytest.mark.parametrize(("budget", "reused"), [("4096", 1), ("100", 0)])
def test_a_prompts_front_is_reused_within_the_budget(budget, reused, monkeypatch, trace):
    monkeypatch.setenv("HYPHA_WORKCACHE_PROMPT_BUDGET_TOKENS", budget)
    model = ScriptedModel("ok")
    agent = Agent(model, workcache="sqlite")
    agent.run("a")
    built = model.prompt
    assert len(trace(agent, agent.run("b"), "workcache.prefix")) == reused
    assert (model.prompt.system, model.prompt.tools) == (built.system, built.tools)
    Agent(model, workcache="sqlite", instructions="Rhyme.").run("a")
    assert "Rhyme." in model.prompt.system


def test_a_failure_that_was_slow_to_pass_is_waited_out_in_one_go(monkeypatch, trace):
    monkeypatch.setattr(consultant, "Retry", lambda *most, **policy: Retry(*most, **policy | {"backoff": 0.01}))
    failures = []

    def step(prompt):
        if failures:
            raise Failure(f"Busy (request {failures.pop()}).", "transient_dependency")
        return "ok"

    agent = Agent(ScriptedModel(step))
    failures += ["a1", "b2", "c3"]
    slow = trace(agent, agent.run("go"), "recovery")
    failures += ["d4"]
    result = agent.run("go")
    (hinted,) = trace(agent, result, "recovery")
    assert [line["tree"] for line in trace(agent, result, "workcache.hit")] == ["recovery"]
    assert hinted["retry_at"] - slow[-1]["at"] >= slow[-1]["retry_at"] - slow[0]["at"] >= 50


def test_code_cannot_reach_a_cache_that_lies_in_its_folder(base, run, monkeypatch):
    monkeypatch.setenv("HYPHA_WORKCACHE_SQLITE_PATH", str(base / "work.db"))
    listed, written = run("return [fs.listDir('.'), out.writeFile('work.db', '')]", workcache="sqlite")[0]
    assert (listed, "error" in written) == ([], True)


NAMES = st.sampled_from("ab")
PIECES = st.one_of(
    NAMES.map("seen.push(fs.readFile('{}').content);".format),
    NAMES.map("seen.push(fs.readFile(fs.readFile('{}').content ?? 'a').content);".format),
    NAMES.map("seen.push(shared.get('{}'));".format),
    NAMES.map("if (seen.at(-1) === 'b') out.appendFile('{}', 'x');".format),
    NAMES.map("shared.set('{}', seen.length);".format),
    st.sampled_from(["console.log(seen);", "seen.push(fs.listDir('.'));", "if (seen.includes('a')) throw 1;"]),
)
EDITS = st.lists(st.tuples(NAMES, st.sampled_from(["a", "b", None])), min_size=2, max_size=4)


def test_any_run_gives_the_same_result_with_caches_on_off_or_failing(base, tmp_path, monkeypatch, trace):
    (tmp_path / "broken").write_text("not a database" * 100)
    hits = set()

    def play(programs, edits, store, path):
        monkeypatch.setenv("HYPHA_WORKCACHE_SQLITE_PATH", str(tmp_path / path))
        monkeypatch.setenv("HYPHA_SERVING_CACHE_SQLITE_PATH", str(tmp_path / path))
        steps = [js(handler(f"const seen = []; {' '.join(pieces)} return seen")) for pieces in programs]
        model = ScriptedModel(*steps, lambda prompt: repr(prompt.messages))
        agent = Agent(model, base_dir=base, workcache=store, serving_cache=store)
        for file in base.iterdir():
            file.unlink()
        for name, content in edits:
            (base / name).write_text(content) if content else (base / name).unlink(missing_ok=True)
            result = agent.run(f"Do {programs}")  # Like any model's, this one's replies follow from its prompt.
            lines = trace(agent, result, "")
            hits.update((store, path, line["type"]) for line in lines if "cache.hit" in line["type"])
            journal = [(line["address"], line["call"]) for line in lines if line["type"].startswith("effect.")]
            yield result.status, result.output, journal, {file.name: file.read_text() for file in base.iterdir()}
        assert agent.replay(result.run_id).difference is None

    @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.lists(st.lists(PIECES, min_size=1, max_size=3), min_size=1, max_size=2), EDITS)
    def check(programs, edits):
        off = list(play(programs, edits, "off", "unused"))
        for setup in ("memory", "unused"), ("sqlite", "sound"), ("sqlite", "broken"):
            assert list(play(programs, edits, *setup)) == off

    check()
    on = ("memory", "unused"), ("sqlite", "sound")
    assert hits == {(*setup, hit) for setup in on for hit in ("workcache.hit", "llm.cache.hit")}


def test_a_hit_follows_a_workspace_on_either_database(location, trace):
    agent = Agent(workspace="w", workcache="sqlite")
    code, seen = handler("return fs.readTable('t.csv').at(-1).n + fs.listDir().length"), []
    for name, rows in ("t.csv", 2000), ("t.csv", 2000), ("other", 1), ("t.csv", 3000):
        agent.workspace().write(name, "\n".join(["n", *map(str, range(rows))]).encode())
        result = agent.execute(code)
        seen.append((result.output, [line["tree"] for line in trace(agent, result, "workcache.hit")]))
        assert agent.replay(result.run_id).difference is None
    assert seen == [(2000, []), (2000, ["tool", "computation"]), (2001, ["tool"]), (3001, [])]


def test_a_caught_failure_counts_like_any_other_reply(base, run):
    body = "try { return fs.readTable('t.csv').length } catch (error) { return 'none' }"
    assert [run(body), run(body)] == [("none", []), ("none", HIT)]
    (base / "t.csv").write_text("n\n1\n")
    assert run(body) == (1, [])


def test_an_upgrade_ends_a_handlers_entry(run, monkeypatch):
    assert [run("return 1", workcache="sqlite")[1] for _ in range(2)] == [[], HIT]
    monkeypatch.setattr("wardian.cache.work._installation", lambda: b"upgraded")
    assert run("return 1", workcache="sqlite")[1] == []
