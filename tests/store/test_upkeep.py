"""Export, import, delete, verify and expiry."""

import subprocess
from io import BytesIO

import pytest

from wardian import Agent, Context, StoreError, UsageError, tool
from wardian.core.journal import Entry, FileChange
from wardian.gate.attempts import CUT_OFF
from wardian.plugins import fs_read, fs_write
from wardian.store import upkeep
from wardian.store.log import own
from wardian.store.store import END, Store
from wardian.store.transfer import export_session, import_session
from wardian.store.upkeep import DAY_MS, Retention, collect, delete_session, rebuild, verify
from wardian.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("location")
USER = "owner"


@tool(effect="composite")
async def shout(ctx: Context, path: str) -> int:
    text = (await ctx.call(fs_read.read_file, path=path))["content"]
    await ctx.call(fs_write.write_file, path=path, text=text.upper())
    return len(text)


@pytest.fixture
def agent(base):
    return Agent(ScriptedModel(call("shout", path="a.txt"), "done", "again"), tools=[shout], base_dir=base)


@pytest.fixture
def run(agent, base):
    def start(word="fern", **given):
        (base / "a.txt").write_text(f"{word} " * 5000)
        result = agent.run(f"Shout {word}. " * 500, **given)
        assert result.status == "completed"
        return result

    return start


@pytest.fixture
def other(tmp_path):
    store = Store(tmp_path / "other.db")
    yield store
    store.close()


async def exported(store, session):
    await export_session(store, USER, session, file := BytesIO())
    return file.getvalue()


async def holding(store, home, text):
    """The files and tables that have it. Another process reads the files: closing one here would drop its locks."""
    found = subprocess.run(["grep", "-rlF", text, home], capture_output=True, text=True).stdout.split()
    return found + [
        table for table in await store.db.tables() if text in repr(await store.db.rows(f"SELECT * FROM {table}"))
    ]


def test_a_session_moves_to_another_store_whole_but_without_its_grants(run, agent, cli, tmp_path):
    done, moved = run(), tmp_path / "other.db"
    cli("sessions", "export", done.session_id, "session.jsonl")
    assert cli("sessions", "import", "session.jsonl", "--store", moved).stdout.strip() == done.session_id
    there = Agent(*agent.app.models, tools=[shout], store=moved)
    assert there.resume() == done
    assert there.replay(done.run_id).difference is None
    with pytest.raises(UsageError, match="was imported"):
        there.undo(done.run_id)
    assert there.run("Again.", session_id=done.session_id).output == "again"
    refused = there.execute('import "host:fs-write"; export default () => 1', session_id=done.session_id)
    assert "Enable it with manage_plugin" in refused.error


async def test_an_export_survives_an_editor_and_is_imported_once(run, store, other):
    session = run().session_id
    data = b"\xef\xbb\xbf" + (await exported(store, session)).replace(b"\n", b"\r\n") + b"\r\n"
    await import_session(other, USER, BytesIO(data), "/")
    assert await other.journal(session, 0, END) == await store.journal(session, 0, END)
    assert await verify(other) == []
    with pytest.raises(UsageError, match="is here already"):
        await import_session(other, USER, BytesIO(data), "/")


async def test_an_export_that_is_not_whole_is_refused_and_leaves_nothing(run, store, other):
    data = await exported(store, run().session_id)
    last_line = data.rindex(b"\n", 0, -1)
    spoilt = [b"", b"\x1f\x8b\x08", b"[]", data[:last_line], data[:5000], data * 2, data.decode().encode("utf-16")]
    for bad in *spoilt, data.replace(b"Shout", b"Shoot"), data.replace(b"ses_", b"ses\xff"):
        with pytest.raises(UsageError, match="not a whole session export"):
            await import_session(other, USER, BytesIO(bad), "/")
    assert await other.db.rows("SELECT id FROM sessions UNION SELECT hash FROM blobs") == []


async def test_an_imported_session_cannot_touch_a_file_here(store, other, tmp_path):
    agent = Agent(ScriptedModel(call("ask_user", question="Well?")))
    waiting, mine = agent.run("Ask."), tmp_path / "mine.txt"
    mine.write_text("precious")
    async with own(store, waiting.session_id, USER) as log:
        torn = FileChange(str(mine), "append", after="0", length=100, head=b"precious and more")
        log.record(Entry("1.0", "appendFile", "checkable", b"", "appendFile", 1, fault=CUT_OFF, changes=(torn,)))
        await log.commit()
    await import_session(other, USER, BytesIO(await exported(store, waiting.session_id)), "/")
    assert Agent(ScriptedModel(), store=other.db.path).cancel(waiting.run_id).status == "cancelled"
    assert mine.read_text() == "precious"


async def test_delete_leaves_no_bytes_and_spares_other_sessions(run, agent, cli, store, home, base):
    kept, doomed = run("fern"), run("nightshade")
    code = 'import { set } from "ha:shared-state"; export default (word) => set(word, word.repeat(900))'
    assert agent.execute(f"{code} // nightshade", "nightshade", session_id=doomed.session_id).status == "completed"
    agent.undo(doomed.run_id)
    with pytest.raises(UsageError, match="has finished"):
        agent.signal(doomed.run_id, "nightshade")
    cli("sessions", "delete", doomed.session_id)
    assert cli.json("store", "verify") == {"problems": [], "dead_letters": []}
    assert [await holding(store, home, text) for text in ("nightshade", "NIGHTSHADE", doomed.session_id)] == [[]] * 3
    assert await holding(store, home, "fern")
    (base / "a.txt").write_text("FERN " * 5000)
    assert agent.undo(kept.run_id).output["restored"] == [str(base / "a.txt")]


async def test_delete_keeps_a_blob_that_another_session_holds(run, agent, store, base):
    first, second = run(), run()
    await delete_session(store, USER, first.session_id)
    agent.undo(second.run_id)
    assert (base / "a.txt").read_text() == "fern " * 5000


async def test_delete_refuses_a_session_in_use(run, store, rival):
    session = run().session_id
    async with own(rival, session, USER):
        with pytest.raises(UsageError, match="is in use"):
            await delete_session(store, USER, session)
    assert await store.runs("session = ?", session)


async def test_gc_drops_what_a_killed_process_left_but_not_what_a_live_one_waits_on(store, rival, sql):
    for owner, name in (store, "live"), (rival, "dead"):
        async with owner.db.transaction():
            await owner.mail.post(name, "in", b"a private request")
        await owner.leases.claim({name: True}, name)
    rival.close()
    await collect(store, Retention())
    assert sql("SELECT session FROM mail UNION ALL SELECT resource FROM claims") == [("live",), ("live",)]


async def test_after_expiry_replay_and_undo_say_so_and_the_session_goes_on(run, agent, cli, store, home):
    done = run("fern")
    assert cli.json("store", "gc", "--journal-days", 0) == {"expired": 1}
    for operation in agent.replay, agent.undo:
        with pytest.raises(UsageError, match="its journal has expired"):
            operation(done.run_id)
    assert agent.run("Again.", session_id=done.session_id).output == "again"
    assert await holding(store, home, "fern fern") == []


@pytest.mark.parametrize(
    ("days", "keep", "expired"),
    [(29, Retention(), 0), (31, Retention(), 3), (1, Retention(mb=0.12), 1), (0, Retention(mb=0), 0)],
    ids=["young", "old", "over the cap", "over the cap within the hour"],
)
async def test_the_oldest_journals_expire_first(run, store, other, monkeypatch, days, keep, expired):
    runs = [run(word) for word in ("fern", "moss", "reed")]
    later = upkeep.now_ms() + days * DAY_MS
    monkeypatch.setattr(upkeep, "now_ms", lambda: later)
    assert await collect(store, keep) == expired
    await rebuild(store)
    for index, done in enumerate(runs):
        assert bool(await store.journal(done.session_id, 0, END)) == (index >= expired)
        await import_session(other, USER, BytesIO(await exported(store, done.session_id)), "/")
        assert (await other.find_run(USER, done.run_id)).expired == (index < expired)
    assert await verify(store) == []


async def test_nothing_expires_that_an_unfinished_run_or_undo_needs(store, base):
    def refund() -> None:
        raise TimeoutError

    @tool(compensate=refund)
    def pay() -> None: ...

    (base / "a.txt").write_text("fern")
    agent = Agent(ScriptedModel(call("shout", path="a.txt"), call("pay"), "done"), tools=[shout, pay], base_dir=base)
    undoing = agent.undo(agent.run("Pay.").run_id)
    assert undoing.status == "quarantined"
    assert await collect(store, Retention(days=0)) == 0
    assert agent.resolve(undoing.run_id, "done").status == "completed"
    assert (base / "a.txt").read_text() == "fern"


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("DELETE FROM blobs WHERE length(data) = 25000", "is missing or altered"),
        ("UPDATE blobs SET data = substr(data, 2) WHERE length(data) = 25000", "is missing or altered"),
        ("UPDATE journal SET body = substr(body, 2) WHERE writes = 1", "journal of session"),
    ],
    ids=["lost copy", "altered copy", "altered journal"],
)
async def test_damage_is_reported_and_never_written_to_a_file(run, agent, store, sql, base, damage, problem):
    done = run()
    sql(damage)
    assert {problem in found for found in await verify(store)} == {True}
    with pytest.raises(StoreError, match=problem):
        agent.undo(done.run_id)
    assert (base / "a.txt").read_text() == "FERN " * 5000


async def test_a_rebuild_that_has_lost_its_lease_writes_nothing(run, store, sql, monkeypatch):
    run()
    refold = upkeep._refold

    async def overtaken(*arguments):
        found = await refold(*arguments)
        sql("UPDATE sessions SET token = token + 1, owner = NULL")
        sql("UPDATE runs SET title = 'newer'")
        return found

    monkeypatch.setattr(upkeep, "_refold", overtaken)
    await rebuild(store)
    assert sql("SELECT title FROM runs") == [("newer",)]


@pytest.mark.parametrize("harm", ["DELETE FROM runs", "UPDATE sessions SET options = (SELECT result FROM runs)"])
def test_verify_finds_a_wrong_run_list_and_rebuilds_it(run, agent, sql, cli, location, harm):
    done = run()
    sql(harm)
    assert "use --rebuild" in cli("store", "verify", exits=1).stdout
    assert cli("store", "verify", "--rebuild").stdout == f"{location} is sound.\n"
    assert agent.resume() == done
