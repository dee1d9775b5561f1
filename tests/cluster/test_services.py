"""What a server offers beside runs, when workers do the work."""

import asyncio
import json
import os
import signal
from contextlib import closing
from hashlib import sha256

import psycopg
import pytest
from fetch import web as stubs
from mcp_servers.bank import Bank, Web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from wardian.store.location import locate
from wardian.store.store import Store

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(400)]

CHARGE = {"tool": "charge", "arguments": {"order": "one"}}
REFUND = {"tool": "refund", "arguments": {"order": "two"}}
DONE = {"say": "done"}
BANK = "/mcp/servers/bank"


@pytest.fixture
def bank(tmp_path):
    with Web(bank := Bank(tmp_path)) as web:
        (config := tmp_path / "config.json").write_text(json.dumps({"mcpServers": {"bank": {"url": web.url}}}))
        bank.flags = "--config", config
        yield bank


def counted(servers, name):
    pages = [text_string_to_metric_families(server.http.get("/metrics").text) for server in servers]
    return sum(each.value for page in pages for family in page for each in family.samples if each.name == name)


def test_two_servers_count_and_trace_each_run_of_the_workers_once(cluster, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with stubs.Server() as collector:
        collector.routes = {"/v1/traces": stubs.reply(content_type="application/x-protobuf")}
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.port}")
        cluster.workers(1)
        servers = cluster.server(), cluster.server()
        runs = [servers[n % 2].start(f"s{n}", CHARGE, DONE) for n in range(10)]
        tokens = sum(servers[0].reaches(run, "completed")["usage"]["inputTokens"] for run in runs)
        for server in servers:
            usage = server.ask("GET", "/usage/stats")
            assert (usage["requests"], usage["inputTokens"]) == (20, tokens)
        assert tokens
        assert counted(servers, "wardian_run_duration_seconds_count") == 10
        assert counted(servers, "wardian_model_request_duration_seconds_count") == 20
        for server in servers:
            server.send(signal.SIGTERM)
        assert [server.process.wait(100) for server in servers] == [0, 0]
    sent = [each for seen in collector.seen for each in ExportTraceServiceRequest.FromString(seen.body).resource_spans]
    traces = [span.trace_id for each in sent for scope in each.scope_spans for span in scope.spans]
    assert sorted(traces) == sorted([sha256(run.encode()).digest()[:16] for run in runs] * 4)


def test_what_the_operator_says_of_an_mcp_server_binds_the_workers(bank, cluster):
    cluster.workers(1, *bank.flags)
    server = cluster.server(*bank.flags)
    server.ask("POST", f"{BANK}/connect")

    def waiting_payment(amount):
        return server.ask("POST", "/tools/execute", {"name": "bank.pay", "params": {"amount": amount}})["id"]

    first, second = waiting_payment(7), waiting_payment(9)
    server.ask("POST", f"/tool-approvals/{first}/approve")
    server.ask("POST", f"{BANK}/capabilities/pay/quarantine")
    assert "quarantined bank.pay" in server.http.post(f"/tool-approvals/{second}/approve").text
    assert bank.paid == [7]


def test_a_server_of_one_machine_moves_into_a_cluster(bank, cluster, cli, tmp_path):
    flags, file = ("--multi-user", *bank.flags), tmp_path / "alone.db"
    alone = cluster.server(*flags, WARDIAN_STORE=str(file), WARDIAN_TEMPORAL="")
    account = {"email": "fern@example.com", "password": "a-long-enough-password"}
    token = alone.ask("POST", "/auth/register", account | {"username": "fern"})["accessToken"]
    key = alone.ask("POST", "/auth/api-key", {"name": "all", "permissions": ["*"]}, token)["apiKey"]
    alone.ask("POST", f"{BANK}/connect")
    alone.ask("POST", f"{BANK}/capabilities/pay/quarantine")
    alone.reaches(run := alone.start("s", CHARGE, REFUND, DONE, key=key), "waiting_human", key)
    pages = "/usage/stats", "/usage/recent", "/runtime/runs"

    def seen(server):
        return [server.ask("GET", page, key=key) for page in pages], server.ask("GET", "/mcp/capabilities")

    before = seen(alone)
    alone.send(signal.SIGTERM)
    assert alone.process.wait(100) == 0
    cli("store", "copy", file)
    server, (worker,) = cluster.server(*flags), cluster.workers(1)
    assert seen(server) == before
    token = server.ask("POST", "/auth/login", account)["accessToken"]
    server.ask("POST", f"/runtime/runs/{run}/decision", {"decision": "approve"}, token)
    server.reaches(run, "completed", key)
    assert cluster.book("ledger") == [("one", alone.pid), ("two", worker.pid)]
    assert (before[0][0]["requests"], server.ask("GET", "/usage/stats", key=key)["requests"]) == (2, 3)


@pytest.mark.usefixtures("settings")
@pytest.mark.parametrize("command", [["worker"], ["serve", "--port", "0"], ["serve", "--port", "0", "--temporal="]])
def test_a_bucket_that_refuses_the_keys_is_named_at_start(cli, bucket, monkeypatch, command):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-wrong-secret")
    said = cli(*command, exits=1).stderr
    assert f"The bucket {bucket} cannot be used: SignatureDoesNotMatch" in said
    assert "the-wrong-secret" not in said


async def test_trying_a_bucket_leaves_nothing_in_it(bucket, s3_server, home):
    with closing(Store(home / "wardian.db", bucket)) as store:
        await store.blobs.check()
    assert s3_server.objects(bucket) == {}


async def test_an_owner_that_lets_go_late_does_not_drop_a_session_that_is_being_posted_to(postgres_url):
    with closing(Store(locate(postgres_url))) as store, psycopg.connect(postgres_url) as poster:
        token = await store.leases.acquire("s", "owner")
        await store.db.rows("UPDATE sessions SET owner = NULL, token = token + 1")  # Another has come and gone.
        poster.execute("UPDATE sessions SET head = head")
        poster.execute("INSERT INTO mail (session, box, sender, body) VALUES ('s', 'in', '', '')")
        release = asyncio.create_task(store.leases.release("s", token))
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        while not (release.done() or await store.db.rows(waiting)):
            pass
        poster.commit()
        await release
        assert await store.db.rows("SELECT id FROM sessions") == [("s",)]
