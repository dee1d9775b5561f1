"""The stores of every release still work. make_fixture.py builds the one for the present format."""

import gzip
import re
from contextlib import closing
from typing import get_args

import pytest
from store import make_fixture
from store.make_fixture import FIXTURES, UNFINISHED, agent

from wardian import Agent
from wardian.core.events import Event
from wardian.core.journal import Entry, FileChange
from wardian.core.options import Effect
from wardian.store.schema import FORMAT
from wardian.store.store import END, Store
from wardian.store.upkeep import verify
from wardian.testing import ScriptedModel

TOO_COSTLY = set()
"""Tags of events that the script cannot cheaply bring about."""
every_format = pytest.mark.parametrize("number", range(1, FORMAT + 1))


def unpack(number, path):
    path.write_bytes(gzip.decompress((FIXTURES / f"format-{number}.db.gz").read_bytes()))
    return closing(Store(path))


async def test_the_latest_holds_every_event_type_and_journal_shape(path):
    with unpack(FORMAT, path) as store:
        sessions = {run.session for run in await store.runs("1")}
        kinds = {type(stored.event) for session in sessions async for stored in store.events(session)}
        entries = [entry for session in sessions for entry in await store.journal(session, 0, END)]
        for table in "checkpoints", "mail", "events WHERE blob IS NOT NULL":
            assert await store.db.rows(f"SELECT 1 FROM {table}")
    missing = {kind.__struct_config__.tag for kind in get_args(Event) if kind not in kinds}
    assert missing == TOO_COSTLY, "Bring these about in make_fixture.py, and run it."
    assert {entry.effect for entry in entries} == set(get_args(Effect)) - {"composite"}
    changes = [change for entry in entries for change in entry.changes]
    for shape, records in (Entry, entries), (FileChange, changes):
        assert [name for name in shape.__struct_fields__ if len({getattr(each, name) for each in records}) < 2] == []


@every_format
def test_it_holds_no_real_path(number):
    data = gzip.decompress((FIXTURES / f"format-{number}.db.gz").read_bytes())
    assert b"/nonexistent/" in data
    assert re.findall(rb"/(?:tmp|home|root|Users|var|usr|private|work)/", data) == []


@every_format
async def test_it_opens_verifies_lists_and_replays(number, tmp_path, cli):
    path = tmp_path / "any 100% ŝtore?.db"
    with unpack(number, path) as store:
        assert await verify(store) == []
        runs = await store.runs("1")
    assert [row["run_id"] for row in cli.json("runs", "list", "--store", path)] == [run.id for run in runs]
    assert {run.status for run in runs} >= {"completed", "cancelled", "waiting", "quarantined"}
    replays = [agent("", store=path).replay(run.id) for run in runs if run.kind != "undo"]
    assert [replay for replay in replays if replay.difference] == []
    assert sum(replay.calls for replay in replays) > 50


@every_format
def test_its_memories_files_and_workflow_are_whole(number, path):
    with unpack(number, path):
        kept = agent("kept", workspace="garden")
        assert [hit.record.content for hit in kept.memory.search("moss")] == ["Moss likes rain."]
        assert kept.workspace().read("beds/fern.txt") == b"shade"
        assert [kept.artifacts.read(each.id) for each in kept.artifacts.list(session="kept")] == [b"shade"]
        carrier = Agent(ScriptedModel(*["done"] * 3), tools=[make_fixture.pay, make_fixture.hang], name="workflow")
        assert carrier.approve(carrier.resume("workflow").run_id).output == "done"


@every_format
def test_its_unfinished_runs_carry_on(number, path, monkeypatch):
    monkeypatch.setattr(make_fixture, "paid", [])
    with unpack(number, path):
        run = {name: agent(name).resume(name).run_id for name in UNFINISHED}
    results = [
        agent("killed").resolve(run["killed"], "done"),
        agent("approval").approve(run["approval"]),
        agent("question").answer(run["question"], "That one."),
        agent("signal").signal(run["signal"], "go", "now"),
    ]
    assert [result.output for result in results] == ["done"] * 4
    assert make_fixture.paid == [14, 500]
