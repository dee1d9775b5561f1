import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from mcp_servers.kit import CONNECT, execute, results, use

from wardian import Agent
from wardian.cli.main import wardian
from wardian.plugins.mcp.declarations import type_of

ANY = {"type": "object"}


def reader(name, **more):
    return {"name": name, "inputSchema": ANY, "annotations": {"readOnlyHint": True}, **more}


def catalogue():
    kinds = "invoice", "order", "customer", "ticket", "shipment"
    things = [f"{kind}_{part}" for kind in kinds for part in "abcdefghij"]
    verbs = ["list", "get", "create", "update", "delete", "archive", "restore", "export", "merge", "count"]
    return [reader(f"{verb}_{thing}", description=f"{verb} the {thing} records") for verb in verbs for thing in things]


def test_500_tools_add_nothing_to_the_first_request(bank, stdio, loopback):
    Agent(mcp={"bank": stdio}).run("go")
    bank.behave(more=catalogue())
    Agent(mcp={"bank": stdio}).run("go")
    assert loopback.sizes[0] == loopback.sizes[1] < 11_000
    assert "MCP servers: bank" in str(loopback.requests[0])


def test_search_finds_one_tool_among_500(bank, stdio):
    wanted = reader("resendReceipt", description="Emails a copy of the proof of payment to a customer.")
    bank.behave(more=[*catalogue(), wanted])
    connected, by_words, by_name, named = results(
        {"bank": stdio},
        CONNECT,
        use("mcp_server_info", name="bank", query="emailing customers their receipts"),
        use("mcp_server_info", name="mcp-bank", query="merge_ticket_c", limit=2),
        use("mcp_tool_info", name="bank", tools=["pay", "balance", "steal"]),
    )
    assert connected["toolCount"] == 505
    assert len(str(connected)) < 2000
    assert (by_words["tools"][0], by_words["returnedToolCount"]) == ("resendReceipt", 8)
    assert "function resendReceipt(" in by_words["declarations"]
    assert by_name["tools"][0] == "merge_ticket_c"
    assert [(tool["name"], tool["safety"]) for tool in named["tools"]] == [("pay", "unknown"), ("balance", "read")]
    assert named["missingTools"] == ["steal"]


def test_a_small_server_declares_itself_on_connecting(stdio):
    servers = {"bank": stdio, "off": stdio | {"disabled": True}}
    before, connected, after = results(servers, use("list_mcp_servers"), CONNECT, use("list_mcp_servers"))
    assert "/** [write] Send money. */ function pay(input: {amount: number}): Result<any>" in connected["declarations"]
    assert [[server["state"] for server in listed["servers"]] for listed in (before, after)] == [
        ["idle", "error"],
        ["connected", "error"],
    ]


def test_awkward_names_become_distinct_exports(bank, stdio):
    names = ["a-b", "a.b", "a_b", "2fa", "delete", "default"]
    bank.behave(more=[reader(name) for name in names])
    called = execute(stdio, "['a_b_', 'a_b__', 'a_b', '_2fa', 'delete', 'default_'].map(n => bank[n]().data.name)")
    assert called.output == names


def test_a_name_from_another_client_works(stdio):
    agent = Agent(mcp={"My Bank_2": stdio}, auto_approve=True)
    source = '// @enable mcp-My-Bank_2\nimport {balance} from "host:mcp-My-Bank_2"; export default () => balance().data'
    assert agent.execute(source).output == 0


def test_allowed_and_denied_tools(stdio):
    entry = stdio | {"allowTools": ["pay", "balance"], "denyTools": ["pay"]}
    assert execute(entry, "Object.keys(bank.default)").output == ["balance"]


def test_arguments_are_checked_first_and_arrive_intact(bank, stdio):
    bank.behave(more=[reader("loose", inputSchema=ANY | {"properties": {"n": {"$ref": "#/nowhere"}}})])
    wrong, loose = execute(stdio, "[bank.pay({amount: 'x'}), bank.loose({n: null, s: 'é😀\\n'})]").output
    assert (wrong["ok"], bank.paid) == (False, [])
    assert "pay(input: {amount: number})" in wrong["error"]
    assert loose["data"]["arguments"] == {"n": None, "s": "é😀\n"}


def test_the_shapes_of_results(bank, stdio):
    image, words = {"type": "image", "data": "AAAA", "mimeType": "image/png"}, {"type": "text", "text": "Two."}
    counted = {"type": "object", "properties": {"n": {"type": "integer"}}}
    replies = {
        "mixed": {"content": [image, words]},
        "typed": {"content": [words], "structuredContent": {"n": 2}},
        "liar": {"content": [], "structuredContent": {"n": "two"}},
    }
    tools = [reader("mixed"), reader("typed", outputSchema=counted), reader("liar", outputSchema=counted)]
    bank.behave(more=tools, results=replies)
    mixed, typed, liar = execute(stdio, "[bank.mixed(), bank.typed(), bank.liar()]").output
    assert mixed == {"ok": True, "data": "Two.", "text": "Two.", "raw": [image, words]}
    assert typed["data"] == {"n": 2}
    assert "its own schema forbids" in liar["error"]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": ["string", "null"]}, "string | null"),
        ({"type": "array", "items": {"enum": ["a", 1]}}, 'Array<"a" | 1>'),
        ({"properties": {"a-b": {"description": "x */ y", "type": "integer"}}}, '{/** x * / y */ "a-b"?: number}'),
        ({"properties": {"next": {"$ref": "#"}}}, "{next?: {next?: any}}"),
        ({"anyOf": [{"$ref": "#/$defs/A"}, {"const": 0}], "$defs": {"A": {"type": "boolean"}}}, "boolean | 0"),
        ({"properties": {"odd": True}, "required": True}, "{odd?: any}"),
    ],
)
def test_types(schema, expected):
    assert type_of(schema) == expected


def test_a_schema_of_references_cannot_blow_up():
    levels = {str(n): {"properties": dict.fromkeys("ab", {"$ref": f"#/$defs/{n + 1}"})} for n in range(400)}  # noqa: RUF024
    assert len(type_of({"$ref": "#/$defs/0", "$defs": levels})) < 5000


@pytest.mark.slow
def test_the_sdk_is_not_imported_if_no_server_is_set_up():
    program = """
import sys, wardian.cli.main
from wardian import Agent, testing
model = testing.ScriptedModel(testing.call("use_tool", name="list_mcp_servers"), "ok")
assert Agent(model).run("go").output == "ok"
assert "mcp" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_module_info_describes_a_connected_server(http):
    told = results({"bank": http}, CONNECT, use("module_info", name="host:mcp-bank", functionName="pay"))[1]
    assert "function pay(input: {amount: number})" in told["declarations"]
    assert "balance" not in told["declarations"]


@pytest.mark.parametrize("engine", ["process", pytest.param("microvm", marks=pytest.mark.microvm)])
@pytest.mark.timeout(600)  # An emulated micro-VM is slow.
def test_code_and_the_command_line_get_the_data_of_a_result_that_is_only_text(bank, http, configure, engine):
    content = [{"type": "text", "text": '{"n": [1]}'}]
    bank.behave(results={"echo": {"content": content}})
    whole = {"ok": True, "data": {"n": [1]}, "text": '{"n": [1]}', "raw": content}
    assert execute(http, "bank.echo()", sandbox=engine).output == whole
    configure(bank=http)
    printed = CliRunner().invoke(wardian, ["tools", "run", "bank.echo", "--auto-approve"]).stdout
    assert json.loads(printed) == {"n": [1]}
