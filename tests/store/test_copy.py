"""`wardian store copy`."""

from contextlib import closing

import pytest
from services import PASSWORD

from wardian import Agent, StoreError, UsageError
from wardian.store.copy import copy_store
from wardian.store.location import locate
from wardian.store.log import own
from wardian.store.store import Store
from wardian.testing import ScriptedModel, call

pytestmark = pytest.mark.cluster
STEPS = call("write_output", path="a.txt", content="moss\0" * 2000), call("ask_user", question="Well?"), "done"


@pytest.fixture
def waiting(base):
    (base / "a.txt").write_text("fern")
    return Agent(ScriptedModel(*STEPS), base_dir=base).run("Go\0.")


@pytest.fixture
def stores(waiting, path, postgres_url):
    with closing(Store(path)) as source, closing(Store(locate(postgres_url))) as target:
        yield source, target


@pytest.mark.parametrize("blobs", ["database", "bucket"])
def test_everything_carries_on_in_the_copy(waiting, cli, path, base, postgres_url, monkeypatch, request, blobs):
    cli("memory", "add", "The ferns are watered on Mondays.")
    lists = ("runs", "list"), ("artifacts", "list")
    before = [cli.json(*command) for command in lists]
    monkeypatch.setenv("WARDIAN_STORE", postgres_url)
    folder = blobs == "bucket" and request.getfixturevalue("bucket")
    said = cli("store", "copy", path).stdout
    assert ("runs 1," in said, "memories 1" in said, PASSWORD in said) == (True, True, False)
    assert not folder or request.getfixturevalue("s3_server").objects(folder)
    assert [cli.json(*command) for command in lists] == before
    assert all(before)
    cli("memory", "add", "Ferns like shade.")
    assert len(cli.json("memory", "search", "ferns")) == 2
    agent = Agent(ScriptedModel(*STEPS), base_dir=base)
    assert agent.answer(waiting.run_id, "Yes.").output == "done"
    assert agent.replay(waiting.run_id).difference is None
    agent.undo(waiting.run_id)
    assert (base / "a.txt").read_text() == "fern"
    assert "Copy into an empty database" in cli("store", "copy", path, postgres_url, exits=2).stderr


async def test_every_table_is_copied_but_those_that_are_made_again(stores):
    source, target = stores
    left = (await source.db.tables()).keys() - (await copy_store(source, target)).keys()
    assert {table for table in left if not table.startswith("memory_")} == {"claims", "chores", "objects"}
    assert "memory_versions" not in left


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("UPDATE events SET crc = 0 WHERE seq = 2", "event 2 .* is missing or altered"),
        ("UPDATE runs SET title = x'00'", "the table runs does not read back"),
        ("CREATE TABLE notes (text)", "not Wardian's. Drop notes"),
    ],
)
async def test_a_copy_that_would_not_be_true_is_not_made(stores, spoil, message):
    source, target = stores
    await source.db.rows(spoil)
    with pytest.raises((StoreError, UsageError), match=message):
        await copy_store(source, target)
    assert await target.db.rows("SELECT id FROM sessions UNION SELECT session FROM events") == []


async def test_a_store_in_use_is_not_copied(stores, waiting):
    async with own(stores[0], waiting.session_id, "owner"):
        with pytest.raises(UsageError, match="is in use"):
            await copy_store(*stores)
    assert (await copy_store(*stores))["runs"] == 1


def test_a_source_that_is_not_there_is_not_made(cli, postgres_url, tmp_path):
    assert "There is no store" in cli("store", "copy", tmp_path / "typo.db", postgres_url, exits=2).stderr
    assert "Name a SQLite file" in cli("store", "copy", postgres_url, exits=2).stderr
    assert list(tmp_path.iterdir()) == []
