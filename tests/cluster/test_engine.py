import asyncio
import ssl
from contextlib import closing, suppress

import pytest
import trustme
from services import free_ports
from temporalio import activity
from temporalio.worker import Worker

from wardian.cluster import engine
from wardian.cluster.workflow import ADVANCE, HISTORY_EVENTS, Session
from wardian.core.failures import UsageError
from wardian.runtime.settings import Settings
from wardian.store.location import locate
from wardian.store.store import Store

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("settings")]
SECRET = "moss-under-glass"


async def connect():
    settings = Settings({})
    with closing(Store(settings.store)) as store:
        return await engine.connect(settings, store)


@pytest.mark.parametrize("command", [["worker"], ["serve", "--port", "0"]])
def test_an_unreachable_engine_is_named_without_its_key(cli, monkeypatch, command):
    monkeypatch.setenv("TEMPORAL_API_KEY", SECRET)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    said = cli(*command, "--temporal", address, exits=2).stderr
    assert f"Cannot use Temporal at {address}: Connection refused" in said
    assert SECRET not in said


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("WARDIAN_TEMPORAL", "", "Set WARDIAN_TEMPORAL"),
        ("WARDIAN_TEMPORAL", f"fern:{SECRET}@127.0.0.1:1", "A key goes in TEMPORAL_API_KEY"),
        ("WARDIAN_STORE", "", "Set WARDIAN_STORE to postgresql"),
        ("TEMPORAL_NAMESPACE", "greenhouse", "Namespace greenhouse is not found"),
        ("TEMPORAL_TLS", "true", "Cannot use Temporal at 127.0.0.1"),
        ("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "missing.pem", "Cannot read missing.pem"),
    ],
)
async def test_a_wrong_setting_is_named(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=message) as refusal:
        await connect()
    assert SECRET not in str(refusal.value)


async def test_a_client_certificate_and_a_key_are_read_as_temporals_clients_read_them(monkeypatch, temporal_server):
    authority, sent, context = trustme.CA(), bytearray(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("temporal.test").configure_cert(context)
    authority.configure_trust(context)
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED

    async def pour(reader, writer, kept):
        with closing(writer), suppress(OSError):
            while data := await reader.read(1 << 16):
                kept += data
                writer.write(data)

    async def front(reader, writer):
        back = await asyncio.open_connection("127.0.0.1", temporal_server.port)
        await asyncio.gather(pour(reader, back[1], sent), pour(back[0], writer, bytearray()))

    with closing(await asyncio.start_server(front, "127.0.0.1", 0, ssl=context)) as door:
        monkeypatch.setenv("WARDIAN_TEMPORAL", f"127.0.0.1:{door.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_DATA", authority.cert_pem.bytes().decode())
        monkeypatch.setenv("TEMPORAL_API_KEY", SECRET)
        with pytest.raises(UsageError, match="Cannot use Temporal"):
            await connect()
        assert not sent
        ours = authority.issue_cert("worker.test")
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_DATA", ours.cert_chain_pems[0].bytes().decode())
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_DATA", ours.private_key_pem.bytes().decode())
        assert (await connect()).client.api_key == SECRET
        assert sent


async def test_a_broken_profile_is_not_quoted(tmp_path):
    (tmp_path / "temporal.toml").write_text(f'[profile.default]\napi_key = "{SECRET}')
    with pytest.raises(UsageError, match=r"temporal\.toml") as refusal:
        await connect()
    assert SECRET not in str(refusal.value)


async def test_a_release_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(engine, "OLDEST", (99, 0))
    with pytest.raises(UsageError, match=r"is release 1\.\d+\.\d+\. Use 99\.0 or later"):
        await connect()


async def test_each_store_has_a_queue_of_its_own(postgres_server):
    first, settings = await connect(), Settings({})
    with closing(Store(locate(postgres_server.new_database()))) as other:
        assert (await engine.connect(settings, other)).queue != first.queue == (await connect()).queue


async def test_a_session_that_is_woken_again_and_again_keeps_a_short_history():
    temporal, turns, finished = await connect(), [], asyncio.Event()

    @activity.defn(name=ADVANCE)
    async def advance(session):
        turns.append(activity.info().workflow_run_id)
        if len(turns) < 50:
            await temporal.wake(session)
        else:
            finished.set()

    async with Worker(temporal.client, task_queue=temporal.queue, workflows=[Session], activities=[advance]):
        await temporal.wake("s")
        await finished.wait()
        await temporal.client.get_workflow_handle(temporal.workflow_of("s")).result()
    assert len(turns) == 50
    for run in set(turns):
        history = await temporal.client.get_workflow_handle(temporal.workflow_of("s"), run_id=run).fetch_history()
        assert len(history.events) < HISTORY_EVENTS + 20
