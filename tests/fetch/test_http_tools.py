import json
import re

import loopback as wire
import pytest
from fetch.web import HANG_UP, Server, redirect, reply

from wardian import Agent
from wardian.core.failures import UsageError
from wardian.plugins.http_tools import http_tools
from wardian.testing import ScriptedModel, call


@pytest.fixture
def api(network):
    """A private service, in plain HTTP."""
    with Server() as server:
        network.own_ports.append(server.port)
        server.url = f"http://127.0.0.1:{server.port}"
        yield server


def use(declared, *arguments, **settings):
    model = ScriptedModel(*(call("api", **each) for each in arguments), "Done.")
    tools = {"api": {"description": "Calls the API."} | declared}
    return Agent(model, http_tools=tools, **{"auto_approve": True} | settings).run("Go."), model


def test_arguments_stay_text_in_the_path_the_query_and_headers(api):
    api.routes = {"/items/..%2Fadmin%3Fx%23": reply({"stock": 3})}
    declared = {
        "url": api.url + "/items/{id}?v=1&q={q}",
        "headers": {"X-Tenant": "t-{tenant}"},
        "inputSchema": {"properties": {"tag": {"type": "array"}, "all": {"type": "boolean"}}},
    }
    good = {"id": "../admin?x#", "q": "a&v=2 {id}", "tenant": "{q}", "tag": ["é", 2], "all": True}
    wrong = [{"id": ".."}, {"id": ""}, {"tenant": "x\r\nX-Admin: 1"}, {"v": "2"}, {"id": [5]}]
    _, model = use(declared, good, *(good | each for each in wrong))
    (seen,) = api.seen
    assert seen.path == "/items/..%2Fadmin%3Fx%23?v=1&q=a%26v%3D2%20%7Bid%7D&tag=%C3%A9&tag=2&all=true"
    assert seen.headers["x-tenant"] == "t-{q}"
    assert [[*json.loads(text)] for text in model.results] == [["stock"], *[["error"]] * len(wrong)]


def test_text_in_an_unnamed_code_page_comes_with_its_readings(api):
    api.routes = {"/t": reply("Tromsø".encode("cp1252"), content_type="text/csv")}
    found = json.loads(use({"url": api.url + "/t"}, {})[1].results[0])
    assert 'gives "Tromsø"' in found["bodyError"]
    remedy = re.search(r"as in (new TextDecoder.*\)\))", found["bodyError"])[1]
    assert Agent().execute(f"export default ({{ base64 }}) => {remedy}", found).output == "Tromsø"


def test_a_placeholder_takes_a_number(api):
    api.routes = {"/items": reply([])}
    use({"url": api.url + "/items?page={page}"}, {"page": 2})
    assert api.seen[0].path == "/items?page=2"


def test_a_write_needs_approval_and_sends_the_rest_as_json(api):
    api.routes = {"/orders/7": reply(status=204)}
    declared = {"url": api.url + "/orders/{id}", "method": "PUT", "inputSchema": {"properties": {"count": {}}}}
    waiting, _ = use(declared, {"id": "7", "count": 2}, auto_approve=False)
    assert (waiting.pending.detail["arguments"], api.seen) == ({"id": "7", "count": 2}, [])
    _, model = use(declared | {"approval": False}, {"id": "7", "count": 2}, auto_approve=False)
    assert (api.seen[0].body, model.results) == (b'{"count":2}', ['{"status":204}'])


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
@pytest.mark.parametrize("answer", [HANG_UP, reply("", 504)])
def test_a_write_in_doubt_is_quarantined_and_not_resent(api, method, answer):
    api.routes = {"/": answer}
    result, _ = use({"url": api.url, "method": method}, {})
    assert (result.status, len(api.seen)) == ("quarantined", 1)


@pytest.mark.parametrize("status", [301, 307, 422])
def test_a_write_that_was_turned_away_is_an_error(api, status):
    api.routes = {"/": reply("Not here", status, location="/other"), "/other": reply()}
    _, model = use({"url": api.url, "method": "POST"}, {})
    assert (f"HTTP {status}" in json.loads(model.results[0])["error"], len(api.seen)) == (True, 1)


def test_a_keyed_write_is_repeated_with_its_key(api):
    api.routes = {"/": [reply("", 502), reply("made")]}
    _, model = use({"url": api.url, "method": "POST"}, {}, idempotency_headers={f"127.0.0.1:{api.port}": "Key"})
    assert model.results == ["made"]
    assert api.seen[0].headers["key"] == api.seen[1].headers["key"] is not None


def test_a_tool_stays_on_its_own_origin(api, web):
    api.routes = {"/": redirect("/next"), "/next": redirect("https://a.test/")}
    _, model = use({"url": api.url}, {})
    assert ("stays on its own host" in model.results[0], len(api.seen), web.seen) == (True, 2, [])


@pytest.mark.parametrize(
    "fault",
    [
        {"url": "https://{host}/x"},
        {"url": "https://a.test{rest}"},
        {"url": "https://me:pass@a.test/"},
        {"url": "a.test"},
        {"method": "FETCH"},
        {"headers": {"Host": "b.test"}},
        {"inputSchema": {"type": "thing"}},
        {"inputSchema": {"properties": []}},
        {"headers": {"Authorization": "Bearer ${TOKEN}"}},
        {"timeout": 5},
    ],
)
def test_a_wrong_declaration_is_refused_at_the_start(fault):
    with pytest.raises(UsageError, match="The HTTP tool api is invalid"):
        http_tools({"http_tools": {"api": {"url": "https://a.test/", "description": "x"} | fault}})


def test_the_command_offers_declared_tools_with_their_secrets(web, wardian, loopback, home, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "k-8d02c1f6a7")
    stock = {"url": "https://a.test/stock/{sku}", "description": "Units in the warehouse."}
    config = {"httpTools": {"shop.stock": stock}, "secrets": {"SHOP_KEY": {"host": "a.test"}}}
    (home / "config.json").write_text(json.dumps(config))
    web.routes = {"/stock/x": lambda seen: reply({"you": seen.headers["authorization"]})}
    code = 'import { shop_stock } from "host:tools"; export default () => shop_stock({ sku: "x" }).you'
    loopback.script(wire.call("shop_stock", sku="x"), wire.js(code))
    wardian("--prompt", "Go.")
    assert loopback.results == ['{"you":"Bearer [secret]"}', '{"result":"Bearer [secret]"}']


def test_a_key_written_into_the_declaration_is_hidden_like_a_bound_one(api):
    api.routes = {"/": lambda seen: reply(f"{seen.path} {seen.headers['x-api-key']} {seen.headers['x-mode']}", 403)}
    headers = {"X-Api-Key": "in-the-header", "X-Mode": "production"}
    declared = {"url": api.url + "/?token=in-the-address", "method": "POST", "headers": headers}
    waiting, _ = use(declared, {}, auto_approve=False)
    assert waiting.pending.detail["request"] == f"POST {api.url}/?token=[hidden token]"
    assert "/?token=[secret] [secret] production" in use(declared, {})[1].results[0]


def test_an_approval_does_not_follow_a_tool_to_another_url(api):
    api.routes = {"/test": reply(), "/live": reply()}
    code = 'import { pay } from "host:tools"; export default () => pay()'
    trial, live = (
        Agent(http_tools={"pay": {"description": "Pays.", "method": "POST", "url": api.url + path}})
        for path in api.routes
    )
    session = trial.approve(trial.execute(code).run_id).session_id
    assert trial.execute(code, session_id=session).status == "completed"
    asked = live.execute(code, session_id=session).pending.detail
    assert (asked["sources"], [seen.path for seen in api.seen]) == ([f"127.0.0.1:{api.port}"], ["/test"] * 2)
