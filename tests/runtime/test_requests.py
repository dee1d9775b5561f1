"""Attachments, and what a request costs."""

import base64
import json
from pathlib import Path

import loopback as remote
import pytest

from wardian import Agent
from wardian.core.failures import UsageError
from wardian.testing import ScriptedModel, call, js

pytestmark = pytest.mark.usefixtures("location")

READ = """import { readFile, listDir } from "host:fs-read";
export default ({ paths }) => [...paths.map((path) => readFile(path)), listDir(".")].map((r) => r.content ?? r.error)"""


def test_an_attached_file_can_be_read_and_its_neighbours_cannot(base):
    for name in "a.txt", "b.txt":
        Path(name).write_text(name)
    real = str(Path("a.txt").resolve())
    model = ScriptedModel(js(READ, {"paths": [real, "a.txt", "b.txt"]}), call("read_input", path=real), "ok")
    agent = Agent(model)
    run = agent.run("read it", attach=["a.txt"])
    first, second, *refused = json.loads(model.results[0])["result"]
    assert (first, second, json.loads(model.results[1])["content"]) == ("a.txt",) * 3
    assert [each.startswith("Access denied") for each in refused] == [True, True]
    assert real in model.prompt.messages[0].text
    assert agent.replay(run.run_id).difference is None

    with_folder = Agent(base_dir=base).execute(READ, {"paths": [real, "a.txt"]}, session_id=run.session_id)
    assert with_folder.output[:2] == ["a.txt", "File not found: a.txt"]
    Path("a.txt").unlink()
    Path("a.txt").symlink_to("b.txt")
    assert "Access denied" in agent.execute(READ, {"paths": [real]}, session_id=run.session_id).output[0]


def test_piped_data_is_read_as_a_file_in_a_fork_too():
    code = 'import { readTable } from "host:fs-read"; export default () => readTable("/attached/stdin")'
    model = ScriptedModel(js(code), "ok")
    agent = Agent(model)
    run = agent.run("sum", attach=[("stdin", b"n,m\n1,2\n")])
    assert "/attached/stdin" in model.prompt.messages[0].text
    agent.resume(agent.fork(run.run_id).session_id)
    assert (model.requests, model.results) == (4, ['{"result":[{"n":1,"m":2}]}'])


@pytest.mark.parametrize(("path", "why"), [("absent", "not found"), (".", "A folder"), ("{}/x", "Wardian itself")])
def test_what_cannot_be_attached_is_refused(home, path, why):
    with pytest.raises(UsageError, match=why):
        Agent(ScriptedModel()).run("go", attach=[path.format(home)])


def test_an_attached_image_is_shown_and_is_there_in_the_next_turn(loopback):
    Path("leaf.dat").write_bytes(data := b"\x89PNG\r\n\x1a\n" + bytes(50))
    Agent().run("what colour?", session_id=Agent().run("what is this?", attach=["leaf.dat"]).session_id)
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    assert [json.dumps(request).count(url) for request in loopback.requests] == [1, 1]


def test_an_idempotency_key_covers_the_attachments():
    agent = Agent(ScriptedModel("ok"))
    first, again = (agent.run("sum", idempotency_key="k", attach=[("n", b"1")]) for _ in range(2))
    assert first == again
    with pytest.raises(UsageError, match="another request"):
        agent.run("sum", idempotency_key="k", attach=[("n", b"2")])


def test_a_run_stops_at_its_cost(loopback):
    loopback.answer = lambda _: remote.call("use_tool", name="utility_hash", arguments={"n": len(loopback.sizes)})
    agent = Agent("openai:gpt-4o", max_cost=0.01)
    run = agent.run("go")
    costs = [size // 4 * 2.5e-6 + 10 * 1e-5 for size in loopback.sizes]
    assert "Raise --max-cost" in run.error
    assert sum(costs[:-1]) < 0.01 <= sum(costs) == pytest.approx(agent.cost(run.run_id))
    assert agent.replay(run.run_id).difference is None


def test_a_budget_needs_a_price_and_a_cost_needs_no_budget(loopback):
    for models in {"model": "openai:scripted"}, {"model": "openai:gpt-4o", "fallback_model": "openai:scripted"}:
        with pytest.raises(UsageError, match="price of openai:scripted"):
            Agent(**models, max_cost=1).run("go")
    assert Agent().cost(Agent().run("go").run_id) is None
    run = Agent("openai:gpt-4o").run("go")
    assert Agent().cost(run.run_id) == pytest.approx(loopback.sizes[-1] // 4 * 2.5e-6 + 1e-4)


def test_the_trace_has_prefix_hashes_and_cache_counts(loopback, cli):
    loopback.script(remote.call("use_tool", name="list_handlers"))
    lines = map(json.loads, cli("runs", "events", Agent().run("go").run_id, "--trace").stdout.splitlines())
    first, second = (line for line in lines if line["type"] == "model.cache")
    assert first["prefix_hash"] == second["prefix_hash"]
    assert first["request_hash"] != second["request_hash"]
    assert (first["hit_tokens"], first["miss_tokens"]) == (0, loopback.sizes[0] // 4)
