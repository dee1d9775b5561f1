"""Builds fixtures/format-N.db.gz, a store with every event type and journal shape, by real runs.

Every later release must open the stores of the earlier ones, so a fixture is never built again once it is released.
"""

import asyncio
import gzip
import multiprocessing
import os
import tempfile
import threading
import time
from contextlib import closing
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from unittest.mock import patch
from zlib import crc32

import apsw
from packs.building import pack, spec, stage

from wardian import Agent, Context, Failure, tool
from wardian.core.messages import AssistantMessage, Usage
from wardian.gate.context import Output
from wardian.gate.tool import builtin
from wardian.models.model import Reply
from wardian.runtime.python import background
from wardian.store.schema import FORMAT
from wardian.store.store import Store
from wardian.store.transfer import export_session, import_session
from wardian.testing import ScriptedModel, call, js

FIXTURES = Path(__file__).parent / "fixtures"
UNFINISHED = ("killed", "approval", "question", "signal")
paid = []
slow_tool_may_return = threading.Event()

FILES = """
import { appendFile, mkdir, remove, rename, writeFile } from "host:fs-write";
import { readFile, readFileBinary } from "host:fs-read";
import { book, pay } from "host:tools";
import { all, sleep } from "ha:runtime";
import { set } from "ha:shared-state";
export default ({ slip }) => {
  all([[pay, { amount: 1 }], [book, {}], [appendFile, "log.txt", "one\\n"]]);
  if (slip) throw new Error("a slip");
  writeFile("large.txt", "fern ".repeat(2000));
  appendFile("log.txt", "two\\n");
  mkdir("folder");
  rename("large.txt", "folder/large.txt");
  remove("old");
  sleep(1);
  set("kept", [1, "two"]);
  const sizes = [readFile("folder/large.txt").content.length, readFileBinary("log.txt").length];
  return [sizes, readFile("absent"), Math.random(), Date.now()];
};
"""
PAYS = 'import { pay } from "host:tools"; export default () => [12, 13, 14].forEach((amount) => pay({ amount }));'


def refund() -> None: ...


@tool(compensate=refund, approval=lambda amount: amount > 100)
def pay(amount: int) -> str:
    if amount == 13 and multiprocessing.parent_process():
        os._exit(9)
    paid.append(amount)
    return "paid"


@tool(effect="idempotent")
def book() -> Output:
    return Output(b'"fully booked"', refused=True)


@tool(timeout=0.01)
def slow() -> None:
    slow_tool_may_return.wait()


@tool(effect="read")
async def hang() -> None:
    await asyncio.sleep(60)


@tool(effect="composite")
async def listen(ctx: Context) -> str:
    return await ctx.wait_for_signal("go")


@builtin("read", approval=True, standing="browse")
async def browse(ctx: Context) -> str:
    ctx.read_from("example.org")
    return await ctx.gate.consult("Sum up.", "A page.")


def use(name, /, **arguments):
    return call("use_tool", name=name, arguments=arguments)


SCRIPTS = {
    "files": [js(FILES, {"slip": True}), js(FILES, {"slip": False})],
    "holdings": [
        call("register_handler", name="one", code="export default () => 'moss '.repeat(6000)"),
        call("execute_javascript", handler="one"),
        use("delete_handler", name="one"),
        use("configure_sandbox", cpuTimeout=1000),
        call("manage_plugin", action="disable", name="fs-write"),
    ],
    "cached": [js("export default () => { let n = 0; for (let i = 0; i < 1e8; i++) n += i % 7; return n }")],
    "kept": [
        use("memory_add", content="Moss likes rain."),
        call("write_output", path="beds/fern.txt", content="shade"),
    ],
    "killed": [js(PAYS)],
    "approval": [call("pay", amount=500)],
    "question": [call("ask_user", question="Which?")],
    "signal": [call("listen")],
    "late": [call("slow")],
}


def agent(name, **settings):
    model = ScriptedModel(*SCRIPTS.get(name, ()), "done")
    return Agent(model, tools=[pay, book, slow, listen], journal_days=1e6, sandbox="process", **settings)


class Troubled:
    """It is overloaded once, then answers in the wrong type, and talks until it has to be compacted."""

    name = "troubled"
    requests = summaries = 0

    async def reply(self, prompt, on_delta):
        self.requests += 1
        if self.requests == 1:
            raise Failure("overloaded", "rate_limit")
        if not prompt.tools:
            self.summaries += 1
            return Reply(AssistantMessage("", "A summary." * (self.summaries > 1)), Usage())
        if 2 < self.requests < 60:
            return Reply(use("report_intent", intent=f"step {self.requests} " * 10), Usage())
        return Reply(AssistantMessage("", "many" if self.requests == 2 else "7"), Usage())


def be_killed():
    agent("killed").run("Pay.", session_id="killed")


def cut_off(edit, *_):
    Path(edit.path).write_text("another writer's")
    raise Failure("the disk failed", effect="unknown")


def make_the_rest():
    """A workflow, a cache's hits, a memory, a workspace and its artifacts."""
    retried = stage("Plan", timeoutPolicy={"timeoutMs": 1000, "onTimeout": "retry"})
    reviewed = stage("Pay", humanReviewPolicy={"required": True})
    given = pack(retried, reviewed, tools=[spec("pay", "write"), spec("hang")])
    model = ScriptedModel(call("hang"), '{"amount": 7}', call("pay", amount=7), "done")
    Agent(model, tools=[pay, hang], pack=given, name="workflow", journal_days=1e6).run({}, session_id="workflow")
    for _ in range(2):
        agent("cached", workcache="sqlite").run("Compute.")
    kept = agent("kept", workspace="garden", artifact_days=1e6, memory="user")
    kept.memory.add("Ferns like shade.")
    kept.run("Where do ferns like to be?", session_id="kept")
    kept.workspace().snapshot("planted")


def make_runs(base):
    (base / "old").mkdir(parents=True)
    files = agent("files", base_dir=base, notify=lambda *_: None)
    run = files.run("A long request. " * 400, session_id="files").run_id
    files.undo(run)
    files.fork(run, 2)
    files.execute("export default () => 1", session_id="exec")
    with patch("wardian.gate.files.act", cut_off):
        files.execute('import { appendFile } from "host:fs-write"; export default () => appendFile("torn", "ours")')
    agent("holdings", base_dir=base, auto_approve=True).run("Hold things.", session_id="holdings")
    agent("approval", auto_approve=True).run("Pay.", session_id="approved")
    Agent(Troubled(), output=int, context_window=2000, max_steps=99).run("Count.", session_id="troubled")
    known = Agent(ScriptedModel("done", name="openai:gpt-4o"), max_cost=1, skill="mcp-services")
    known.run("A long request. " * 5000, session_id="briefed", attach=[("stdin", b"piped")])

    process = multiprocessing.get_context("spawn").Process(target=be_killed)
    process.start()
    process.join()
    agent("killed").resume("killed")
    for name in UNFINISHED[1:]:
        agent(name).run("Wait.", session_id=name)
    agent("approval").approve(agent("approval").run("Pay.").run_id)
    browser = Agent(
        ScriptedModel(lambda prompt: call("browse") if prompt.tools else "In short.", "done"), tools=[browse]
    )
    browser.approve(browser.run("Browse.").run_id)
    agent("signal").signal(agent("signal").run("Listen.").run_id, "go", "now", idempotency_key="once")

    late = agent("late")
    run = late.run("Be slow.", session_id="late").run_id
    slow_tool_may_return.set()
    while "late_outcome" not in late.resume("late").pending.detail:
        time.sleep(0.01)
    late.cancel(run)
    agent("plain", store="elsewhere.db").run("Travel.", session_id="imported")


async def move_in(path):
    with closing(Store(Path("elsewhere.db"))) as source, closing(Store(path)) as target:
        await export_session(source, "owner", "imported", file := BytesIO())
        await import_session(target, "owner", BytesIO(file.getvalue()), os.getcwd())


def anonymous_copy(path, folder):
    """The folder's name becomes one of the same length, so that the records that hold it keep their shape."""
    real = os.fsencode(folder)
    made_up = b"/nonexistent/".ljust(len(real), b"x")[: len(real)]
    with closing(apsw.Connection(str(path))) as source:
        source.execute("VACUUM INTO 'copy.db'")
    with closing(apsw.Connection("copy.db")) as db:
        db.create_scalar_function("hide", lambda body: body.replace(real, made_up))
        db.create_scalar_function("hide_text", lambda text: text.replace(real.decode(), made_up.decode()))
        db.create_scalar_function("crc32", crc32)
        db.create_scalar_function("sha256", lambda data: sha256(data).hexdigest())
        db.execute("""
            CREATE TEMP TABLE moved AS SELECT hash AS old, sha256(hide(data)) AS new, hide(data) AS hidden
                FROM blobs WHERE hash IN (SELECT blob FROM events);
            UPDATE events SET blob = new, crc = crc32(hidden) FROM moved WHERE blob = old;
            UPDATE blobs SET hash = new, data = hidden FROM moved WHERE hash = old;
            UPDATE blob_refs SET hash = new FROM moved WHERE hash = old;
            UPDATE events SET body = hide(body), crc = crc32(hide(body)) WHERE body IS NOT NULL;
            UPDATE journal SET body = hide(body), crc = crc32(hide(body));
            UPDATE checkpoints SET body = hide(body), crc = crc32(hide(body), seq);
            UPDATE runs SET result = hide(result);
            UPDATE sessions SET options = hide(options);
            UPDATE mail SET body = hide(body);
            UPDATE artifacts SET path = hide_text(path);
            UPDATE artifact_inputs SET name = hide_text(name);
            VACUUM;
            PRAGMA journal_mode = WAL;
        """).fetchall()
    data = Path("copy.db").read_bytes()
    assert os.fsencode(folder.name) not in data
    return data


def main():
    for name in [name for name in os.environ if name.startswith("WARDIAN_")]:
        del os.environ[name]
    target = FIXTURES.resolve() / f"format-{FORMAT}.db.gz"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        os.chdir(folder)
        os.environ.update(WARDIAN_HOME=str(folder / "home"), TZ="UTC")
        make_runs(folder / "base")
        make_the_rest()
        background.wait(move_in(folder / "home" / "wardian.db"))
        target.write_bytes(gzip.compress(anonymous_copy(folder / "home" / "wardian.db", folder), mtime=0))


if __name__ == "__main__":
    main()
