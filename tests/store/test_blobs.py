"""Blobs, in the database and in a bucket."""

import asyncio
from contextlib import closing
from hashlib import sha256

import pytest
from services import free_ports

from wardian import Agent, StoreError, UsageError
from wardian.core import events as ev
from wardian.store import bucket as buckets
from wardian.store.log import own
from wardian.store.stalls import is_passing
from wardian.store.store import Damaged, Store
from wardian.store.upkeep import Retention, collect, delete_session, verify
from wardian.testing import ScriptedModel, call

DATA = b"fern " * 2000
HASH = sha256(DATA).hexdigest()


async def put(store, session):
    async with own(store, session, "me") as log:
        log.append(ev.SessionCreated("me"))
        log.put(DATA)
        await log.commit()


@pytest.fixture
def remote(location, bucket):
    with closing(Store(location, bucket)) as store:
        yield store


async def test_a_blob_that_is_held_outlives_its_session_until_it_is_dropped(store):
    await put(store, "s")
    with pytest.raises(Damaged):
        await store.blobs.hold("another", "keeper", HASH)
    await store.blobs.hold("me", "keeper", HASH)
    await delete_session(store, "me", "s")
    await store.blobs.drop("another", "keeper")
    await store.blobs.sweep()
    assert await store.blob("me", HASH) == DATA
    await store.blobs.drop("me", "keeper")
    await store.blobs.sweep()
    assert await store.db.rows("SELECT hash FROM blobs") == []


async def test_a_sweep_does_not_take_a_blob_that_is_being_named(store, rival):
    async with store.db.transaction():
        await store.blobs.save(await store.blobs.stage("me", {HASH: DATA}))
    async with store.db.transaction():
        await store.blobs.hold("me", "keeper", HASH)
        sweep = asyncio.create_task(rival.blobs.sweep())
        await asyncio.wait([sweep], timeout=0.02 if store.db.dialect == "sqlite" else 0.5)
    await sweep
    assert await store.blob("me", HASH) == DATA


@pytest.mark.cluster
async def test_a_run_keeps_its_large_values_in_the_bucket_until_its_session_is_deleted(store, bucket, s3_server, base):
    (base / "a.txt").write_bytes(DATA)
    agent = Agent(ScriptedModel(call("write_output", path="a.txt", content="moss " * 2000), "done"), base_dir=base)
    done = agent.run("Replace it. " * 1000)
    assert DATA in s3_server.objects(bucket).values()
    assert await store.db.rows("SELECT hash FROM blobs WHERE data IS NOT NULL") == []
    assert (await verify(store), agent.replay(done.run_id).difference) == ([], None)  # This store names no bucket.
    agent.undo(done.run_id)
    assert (base / "a.txt").read_bytes() == DATA
    await delete_session(store, "owner", done.session_id)
    assert (s3_server.objects(bucket), await store.db.rows("SELECT * FROM objects")) == ({}, [])


@pytest.mark.cluster
async def test_the_upload_of_a_dead_process_is_collected_and_that_of_a_live_one_is_not(
    remote, location, bucket, s3_server
):
    with closing(Store(location, bucket)) as dead:
        await dead.blobs.stage("me", {"0": b"lost"})
    staged = await remote.blobs.stage("me", {HASH: DATA})
    await collect(remote, Retention())
    assert list(s3_server.objects(bucket).values()) == [DATA]
    async with remote.db.transaction():
        await remote.blobs.save(staged)
    await put(remote, "s")
    assert (await remote.blob("me", HASH), len(s3_server.objects(bucket))) == (DATA, 1)


@pytest.mark.cluster
async def test_an_upload_that_was_collected_while_its_process_stalled_is_never_named(remote, rival, seem_dead):
    staged = await remote.blobs.stage("me", {HASH: DATA})
    seem_dead()
    await rival.blobs.sweep()
    with pytest.raises(StoreError, match="stalled"):
        async with remote.db.transaction():
            await remote.blobs.save(staged)


@pytest.mark.cluster
async def test_a_blob_that_is_swept_after_it_was_found_to_be_there_is_stored_after_all(remote):
    await put(remote, "s")
    staged = await remote.blobs.stage("me", {HASH: DATA})
    await delete_session(remote, "me", "s")
    async with remote.db.transaction():
        await remote.blobs.save(staged)
    assert await remote.blob("me", HASH) == DATA


@pytest.mark.cluster
async def test_an_object_that_has_gone_or_changed_is_damage(remote, bucket, s3_server):
    await put(remote, "s")
    (key,), client = s3_server.objects(bucket), s3_server.client(bucket)
    for spoil in lambda: client.put(key, b"moss"), lambda: client.delete(key):
        spoil()
        assert await verify(remote) == [f"blob {HASH} is missing or altered"]


@pytest.mark.cluster
@pytest.mark.parametrize("trouble", ["key", "endpoint"])
async def test_no_event_names_a_blob_that_the_bucket_refused(location, bucket, monkeypatch, trouble):
    monkeypatch.setattr(buckets, "RETRY_SECONDS", 0.1)
    if trouble == "key":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cret")
    else:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    with closing(Store(location, bucket)) as store:
        with pytest.raises(StoreError, match=f"The bucket {bucket} cannot be used") as refused:
            await put(store, "s")
        assert "s3cret" not in str(refused.value)
        assert is_passing(refused.value) == (trouble == "endpoint")
        assert await store.db.rows("SELECT session FROM events UNION SELECT hash FROM blobs") == []


@pytest.mark.parametrize("url", ["bucket", "https://127.0.0.1/bucket", "s3://key:s3cret@bucket"])
def test_a_bucket_that_is_not_an_s3_url_is_refused(url):
    with pytest.raises(UsageError, match=r"^WARDIAN_BLOBS must be like s3://BUCKET/FOLDER\."):
        Agent(ScriptedModel(), blobs=url).run("Go.")
