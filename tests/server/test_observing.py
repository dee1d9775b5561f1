"""Models, usage, metrics and traces."""

import asyncio
import json
import os
import time
from hashlib import sha256

import loopback as wire
import pytest
from fetch import web as stubs
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from packs.building import pack
from prometheus_client.parser import text_string_to_metric_families

from wardian import Agent, tool
from wardian.core.failures import UsageError
from wardian.core.messages import Usage
from wardian.server.http import iso
from wardian.server.telemetry.observer import Observer
from wardian.store.upkeep import rebuild
from wardian.testing import ScriptedModel, call, js

SECRET = "Zanzibar"
ASK = call("ask_user", question="Which?")


@pytest.fixture(autouse=True)
def no_collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


async def scraped(api):
    families = text_string_to_metric_families((await api.send("GET", "/metrics")).text)
    return {(s.name, *map(s.labels.get, sorted(s.labels))): s.value for family in families for s in family.samples}


async def test_a_switch_is_one_users_and_lasts_while_the_operator_allows_it(serve, loopback):
    loopback.answer = lambda request: wire.say("ok")
    owner = await serve(model="openai:scripted", multi_user=True, user_models="openai:gpt-4o")
    ada, bob = await owner.user("ada"), await owner.user("bob")
    assert [each["id"] for each in await ada.get("/models")] == ["openai:scripted", "openai:gpt-4o"]
    assert (await ada.refusal("POST", "/models/switch", {"model": "openai:o3"}))[0] == 403
    assert (await ada.refusal("GET", "/models/openai:o3"))[0] == 404
    await ada.post("/models/switch", {"provider": "openai", "model": "gpt-4o"})
    chat = await ada.chat()
    assert (chat["model"], (await bob.chat())["model"]) == ("gpt-4o", "scripted")
    price, spent = (await ada.get("/usage/pricing"))[0], await ada.get("/usage/stats")
    dollars = sum(chat["usage"][f"{side}Tokens"] * price[f"{side}PerMillion"] for side in ("input", "output")) / 1e6
    assert (price["inputPerMillion"], spent["cost"]) == (2.5, pytest.approx(dollars))
    assert dollars
    assert (await bob.get("/usage/stats"))["unpricedRequests"] == 1
    assert await ada.get("/models/health") == [{"provider": "openai", "healthy": True}]
    ada = (await serve(model="openai:scripted", multi_user=True)).using(ada.key)
    assert (await ada.chat())["model"] == "scripted"


async def test_each_request_is_counted_once_whoever_drove_it_and_however_often_it_is_read(location, serve):
    elsewhere = await Agent(ScriptedModel("Hi.")).arun("go")
    api = await serve(ASK, "Done.", multi_user=True)
    chat = await api.chat()
    assert (await api.get("/usage/stats"))["requests"] == 2
    before = await scraped(api)
    assert (before["wardian_open_runs", "waiting_human"], before["wardian_queued_commands",]) == (1, 0)
    assert before["wardian_run_duration_seconds_count", "prompt", "failed"] == 0
    await api.post(f"/runtime/runs/{chat['runId']}/decision", {"decision": "answer", "text": "That."})
    used = (await api.until(chat["runId"], "completed"))["usage"]
    assert (await api.get(f"/usage/conversation/{chat['sessionId']}")).items() >= used.items()
    await scraped(api)
    await rebuild(api.server.store)
    await asyncio.gather(*(Observer(api.server.store, api.server.app).catch_up() for _ in range(2)))
    await api.data("DELETE", f"/chat/{chat['sessionId']}")
    stats, metrics = await api.get("/usage/stats"), await scraped(api)
    assert (stats["requests"], stats["inputTokens"]) == (3, used["inputTokens"] + elsewhere.usage.input_tokens)
    assert metrics["wardian_tokens_total", "scripted", "input"] == stats["inputTokens"]
    assert metrics["wardian_run_duration_seconds_count", "prompt", "completed"] == 2
    assert metrics["wardian_tool_call_duration_seconds_count", "ok", "ask_user"] == 1
    assert metrics["wardian_wait_duration_seconds_count", "question"] == 1
    page = await api.get("/usage/page?page=2&pageSize=2")
    assert ([each["runId"] for each in page["items"]], page["hasMore"]) == ([elsewhere.run_id], False)
    ada = await api.user("ada")
    assert await ada.get("/usage/recent") == []
    assert (await ada.refusal("GET", "/metrics"))[0] == 403


async def test_a_period_holds_exactly_the_requests_within_it(serve, monkeypatch):
    hour, api = 3_600_000, await serve("Hi.")
    times = [hour - 1, hour, hour + 5, 2 * hour, 3 * hour + 5, 24 * hour]
    for at in times:
        monkeypatch.setattr("wardian.store.log.now_ms", lambda at=at: at)
        await api.chat()
    edges = [0, hour - 1, hour, hour + 1, hour + 6, 3 * hour + 5, 3 * hour + 6]
    for start, end in [(start, end) for start in edges for end in edges if start <= end]:
        found = await api.get(f"/usage/stats?startDate={iso(start)}&endDate={iso(end)}")
        assert found["requests"] == sum(start <= at < end for at in times)
    assert (await api.get("/usage/stats?endDate=1970-01-01"))["requests"] == 5
    assert (await api.refusal("GET", "/usage/stats?endDate=soon"))[0] == 400


async def test_labels_are_bounded(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.telemetry.metrics.MAX_MODELS", 1)
    api = await serve()
    for name in "first", "second":
        await Agent(ScriptedModel(call("use_tool", name=SECRET), "ok", name=name)).arun("go")
        metrics = await scraped(api)
    assert {key[1] for key in metrics if key[0] == "wardian_tokens_total"} == {"first", "other"}
    assert metrics["wardian_tool_call_duration_seconds_count", "failed", "other"] == 2
    assert SECRET not in str(metrics)


@pytest.fixture
def collector(monkeypatch):
    with stubs.Server() as server:
        server.routes = {"/v1/traces": stubs.reply(content_type="application/x-protobuf")}
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.port}")
        yield server


def received(collector):
    sent = [each for seen in collector.seen for each in ExportTraceServiceRequest.FromString(seen.body).resource_spans]
    spans = [span for each in sent for scope in each.scope_spans for span in scope.spans]
    return sent, sorted(spans, key=lambda span: (bool(span.parent_span_id), span.end_time_unix_nano))


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


async def test_a_run_of_another_process_is_traced_with_its_true_times(serve, collector, loopback, cli, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "desk")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=north")
    asked = []

    def answer(request):
        asked.append(time.time_ns())
        time.sleep(0.1)
        failure = wire.error(503, SECRET, {"Retry-After": "0.3"})
        return [failure, wire.call("read_input", path=SECRET), wire.say(SECRET)][len(asked) - 1]

    loopback.answer = answer
    await serve()
    run = await asyncio.to_thread(cli.json, "--prompt", SECRET)
    await serve.stop()
    sent, (root, failed, first, read, last) = received(collector)
    assert [span.name for span in (root, first, read)] == [
        "invoke_agent wardian",
        "chat scripted",
        "execute_tool read_input",
    ]
    assert root.trace_id == sha256(run["run_id"].encode()).digest()[:16]
    assert {span.parent_span_id for span in (failed, first, read, last)} == {root.span_id}
    for span, at in zip((failed, first, last), asked, strict=True):
        assert span.start_time_unix_nano <= at <= span.end_time_unix_nano - 99e6
    assert first.start_time_unix_nano - failed.end_time_unix_nano >= 250e6
    assert [span.status.code for span in (root, failed, first, read)] == [0, 2, 0, 2]
    tokens = [attributes(span)["gen_ai.usage.input_tokens"] for span in (root, first, last)]
    assert tokens[0] == tokens[1] + tokens[2] == run["usage"]["input_tokens"]
    assert (attributes(first)["gen_ai.provider.name"], first.kind) == ("openai", first.SPAN_KIND_CLIENT)
    names = {name for span in (root, first, read) for name in attributes(span) if name.startswith("gen_ai.")}
    assert names <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert (attributes(sent[0].resource)["service.name"], collector.seen[0].headers["x-team"]) == ("desk", "north")
    assert all(SECRET.encode() not in seen.body for seen in collector.seen)


async def test_content_is_sent_when_asked_for_and_host_calls_are_children(serve, collector, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")

    @tool(effect="read")
    def look() -> str:
        return SECRET

    api = await serve(js('import {look} from "host:tools"; export default () => look()'), "Done.", tools=[look])
    await api.chat("Where?")
    await serve.stop()
    spans = {span.name: span for span in received(collector)[1]}
    code = spans["execute_tool execute_javascript"]
    assert spans["execute_tool look"].parent_span_id == code.span_id
    assert SECRET in attributes(code)["gen_ai.tool.call.result"]
    asked = json.loads(attributes(spans["invoke_agent agent-look"])["gen_ai.input.messages"])
    assert asked == [{"role": "user", "parts": [{"type": "text", "content": "Where?"}]}]


async def test_a_pack_is_a_workflow_and_a_name_that_a_model_made_up_is_not_sent(serve, collector):
    api = await serve("{}")
    await api.post("/workflows", pack())
    await api.post("/workflows/test/execute", {"input": {}})
    await (await serve(call("use_tool", name=SECRET), "Done.")).chat()
    await serve.stop()
    spans = {span.name.split()[0]: span for span in received(collector)[1]}
    flow = attributes(spans["invoke_workflow"])
    assert spans["invoke_workflow"].name == f"{flow['gen_ai.operation.name']} {flow['gen_ai.workflow.name']}"
    assert spans["execute_tool"].name == "execute_tool other"
    assert all(SECRET.encode() not in seen.body for seen in collector.seen)


async def test_the_types_of_token_add_up_to_the_whole_and_answers_are_counted(serve):
    class Cached(ScriptedModel):
        async def reply(self, *asked):
            return replace(await super().reply(*asked), usage=Usage(100, 7, 60, 30))

    api = await serve(model=Cached("Hi."))
    await api.chat()
    await api.using("wrong").refusal("GET", "/runtime/runs")
    metrics = await scraped(api)
    tokens = {key[2]: value for key, value in metrics.items() if key[0] == "wardian_tokens_total"}
    assert tokens == {"input": 10, "output": 7, "cache_read": 60, "cache_write": 30}
    assert [metrics["wardian_http_responses_total", code] for code in ("200", "401", "500")] == [1, 1, 0]


async def test_a_protocol_that_is_not_spoken_is_refused_at_the_start(serve, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(UsageError, match="http/protobuf"):
        await serve()
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    await (await serve("Hi.")).chat()
    await serve.stop()
    assert collector.seen == []
