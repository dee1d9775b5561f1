import asyncio
import re

import pytest

from wardian.server.app import ROUTERS
from wardian.testing import call

ROUTES = [(method, route) for router in ROUTERS for route in router.routes for method in route.methods]
OPEN = {"/health", "/ready", "/status", "/auth/login", "/auth/register", "/auth/refresh"}
SECRET = "Zanzibar"


def filled(route, ids):
    return re.sub(r"\{(\w+)(:path)?\}", lambda name: ids.get(name[1], "x"), route.path)


def example(schema, document, ids, name=""):
    """The least that fits, with the ids wherever it has a field for one."""
    if "$ref" in schema:
        return example(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]], document, ids, name)
    if name in ids:
        return ids[name]
    if "anyOf" in schema:
        return example(schema["anyOf"][0], document, ids, name)
    if "properties" in schema:
        wanted = {*schema.get("required", ()), *ids, "input", "content"}
        return {key: example(part, document, ids, key) for key, part in schema["properties"].items() if key in wanted}
    plain = {"integer": 1, "number": 1, "boolean": False, "object": {}, "array": []}
    return schema["enum"][0] if "enum" in schema else plain.get(schema.get("type"), "x")


async def test_every_route_refuses_a_missing_or_wrong_key(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.limits.SIGN_INS_A_MINUTE", 10_000)
    api = await serve()
    served = {path.removeprefix("/api/v1") for path in (await api.send("GET", "/openapi.json")).json()["paths"]}
    assert served <= {route.path_format for _, route in ROUTES}
    for method, route in ROUTES:
        for key in () if route.path in OPEN else (None, "wrong"):
            assert (await api.using(key).refusal(method, filled(route, {})))[0] == 401, route.path


async def test_every_route_refuses_another_users_ids(serve):
    steps = call("write_output", path="a.txt", content=SECRET), call("ask_user", question=SECRET)
    owner = await serve(*steps, multi_user=True)
    ada, bob = await owner.user("ada"), await owner.user("bob")
    chat = await ada.chat(SECRET)
    run, task = f"/runtime/runs/{chat['runId']}", chat["pending"]
    ids = {
        "runId": chat["runId"], "sessionId": chat["sessionId"], "taskId": task["id"],
        "artifactId": (await ada.get("/artifacts"))[0]["id"], "keyId": (await ada.post("/auth/api-key", {}))["keyId"],
        "userId": (await ada.get("/auth/me"))["id"], "expectedSubjectHash": task["subjectHash"],
        "memoryId": (await ada.post("/memory/records", {"content": SECRET}))["id"],
    }  # fmt: skip
    shared_by_all = {"serverId": "x", "name": "x", "path": "a.txt"}
    document, before = (await owner.send("GET", "/openapi.json")).json(), await ada.get(f"{run}/events")
    for number, (method, route) in enumerate(ROUTES):
        names = set(re.findall(r"\{(\w+)", route.path))
        assert names <= {*ids, *shared_by_all}, f"Give this test one of Ada's ids for {route.path}."
        if route.path in OPEN or route.path in ("/auth/logout", "/runtime/stream"):
            continue
        operation = document["paths"].get(f"/api/v1{route.path_format}", {}).get(method.lower(), {})
        shape = operation.get("requestBody", {}).get("content", {}).get("application/json")
        body = shape and example(shape["schema"], document, ids)
        headers, query = {"Idempotency-Key": str(number)}, ids | {"q": SECRET}
        reply = await bob.send(method, filled(route, ids | shared_by_all), body, headers, params=query)
        assert SECRET not in reply.text, route.path
        if ids.keys() & {*names, *(body or ())}:
            assert reply.status_code in (403, 404), f"{method} {route.path}: {reply.text}"
        else:
            assert reply.status_code < 500, f"{method} {route.path}: {reply.text}"
    assert await ada.get(f"{run}/events") == before
    assert (await owner.refusal("POST", f"{run}/decision", {"decision": "deny"}))[0] == 404


@pytest.mark.parametrize(
    "body",
    [
        b"", b"{", b"[]", b"\xff", b'{"message": ""}', b'{"message": " "}', b'{"message": "\\ud800"}',
        b'{"message": "go", "sesionId": "s"}', b'{"message": "go", "sessionId": "a\\u0000"}',
        b'{"message": "go", "model": "nobody:x"}', b"[" * 100_000, b"[" * 100 + b"]" * 100,
    ],
    ids=lambda body: repr(body[:40]),
)  # fmt: skip
async def test_a_malformed_body_is_refused(serve, body):
    api = await serve(hand_over=lambda *_: pytest.fail("a run was started"))
    reply = await api.send("POST", "/chat", headers={"Content-Type": "application/json"}, content=body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "VALIDATION_ERROR")


async def raw(api, head, body=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", api.http.base_url.port)
    writer.write(f"{head}\r\nHost: localhost\r\nContent-Type: application/json\r\n\r\n".encode() + body)
    status = int((await reader.readline()).split()[1])
    writer.close()
    return status


async def test_a_body_that_is_too_large_or_stops_coming_is_refused_without_being_read(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.routing.SILENCE_SECONDS", 0.05)
    api = await serve()
    chat = f"POST /api/v1/chat HTTP/1.1\r\nX-API-Key: {api.key}\r\n"
    assert await raw(api, f"{chat}Content-Length: {11 << 20}") == 413
    assert await raw(api, f"{chat}Content-Length: 100", b"{") == 408
    assert await raw(api, "POST /api/v1/chat HTTP/1.1\r\nContent-Length: 100") == 401
    endless = b"8000\r\n" + b" " * 0x8000
    assert await raw(api, "POST /api/v1/auth/login HTTP/1.1\r\nTransfer-Encoding: chunked", endless) == 413
    assert await api.refusal("POST", "/chat", content=b'{"message": "go"}') == (415, "UNSUPPORTED_MEDIA_TYPE")
    assert await api.refusal("GET", "/nothing") == (404, "NOT_FOUND")
    assert (await api.refusal("PUT", "/runtime/sessions/s/files/%2E%2E%2Fout", content=b"x"))[0] == 400


async def test_too_many_requests_are_refused_but_never_the_probes_or_a_good_key(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.limits.SIGN_INS_A_MINUTE", 2)
    owner = await serve(multi_user=True, rate_limit=3)
    ada = await owner.user("ada")
    replies = [await ada.send("GET", "/auth/me") for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert 0 < int(replies[-1].headers["Retry-After"]) <= 20
    guess = {"email": "ada@example.com", "password": "guess"}
    assert [(await ada.refusal("POST", "/auth/login", guess))[0] for _ in range(3)] == [401, 401, 429]
    assert [(await ada.using("guess").refusal("GET", "/auth/me"))[0] for _ in range(3)] == [401, 401, 429]
    assert [(await owner.send("GET", path)).status_code for path in ("/ready", "/health", "/auth/me")] == [200] * 3


async def test_other_sites_are_kept_out_by_host_and_origin(serve):
    api = await serve(allowed_hosts="agents.example.com", allowed_origins="https://app.example.com")
    for status, headers in [
        (403, {"Host": "rebound.example.org"}),
        (403, {"Host": "localhost.example.org"}),
        (403, {"Origin": "https://other.example.org"}),
        (403, {"Origin": "http://127.0.0.1:1"}),
        (403, {"Origin": "null"}),
        (200, {"Host": "[::1]:3000"}),
        (200, {"Host": "Agents.example.com", "Origin": "https://agents.example.com"}),
        (200, {"Origin": api.server.url}),
        (200, {"Origin": "https://app.example.com"}),
    ]:
        reply = await api.send("GET", "/auth/me", headers=headers)
        assert reply.status_code == status, headers
    assert reply.headers["Access-Control-Allow-Origin"] == "https://app.example.com"


async def test_the_docs_need_nothing_from_elsewhere(serve):
    api = (await serve()).using(None)
    page = (await api.send("GET", "/docs")).text
    links = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(links) >= 2
    assert "//" not in "".join(links)
    assert {(await api.send("GET", api.server.url + link)).status_code for link in links} == {200}
