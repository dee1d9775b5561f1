"""The examples of settings, manifests and packs."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from docs.pages import ROOT, quotes, shows, swap
from fetch.web import reply
from loopback import call, say

from wardian import Agent

slow = pytest.mark.slow
CRM = Path(__file__).with_name("crm.py")


def fetching(host, work):
    grant = json.dumps({"allowedDomains": [host], "allowPost": True})
    return f'// @enable fetch {grant}\nimport {{ get, post }} from "host:fetch"; export default () => {work}.status'


@shows("fetch.md", config='"idempotencyHeaders"')
def test_a_post_carries_a_key(config, configure, web):
    configure(config)
    web.routes["/"] = reply("paid")
    code = fetching("api.stripe.com", 'post("https://api.stripe.com/", {})')
    assert Agent(auto_approve=True).execute(code).output == 200
    assert web.seen[0].headers["Idempotency-Key"]


@shows("fetch.md", secrets='"secrets"', tools='"httpTools"')
def test_secrets_and_http_tools(secrets, tools, configure, web, loopback, monkeypatch):
    own = {"localhost:8080": f"127.0.0.1:{web.own.port}"}
    configure(json.loads(swap(secrets, own)) | json.loads(swap(tools, own)))
    monkeypatch.setenv("GITHUB_TOKEN", "token-of-github")
    monkeypatch.setenv("SHOP_KEY", "key-of-the-shop")
    web.routes["/"] = reply("hello")
    web.own.routes = {"/stock/A-1": reply({"units": 12}), "/orders": reply({"id": 7})}
    code = """import { stock, order } from "host:tools";
      export default () => [stock({ sku: "A-1" }), order({ sku: "A-1", count: 3 })]"""
    agent = Agent(auto_approve=True)
    assert agent.execute(code).output == [{"units": 12}, {"id": 7}]
    assert agent.execute(fetching("api.github.com", 'get("https://api.github.com/")')).output == 200
    assert web.seen[0].headers["Authorization"] == "Bearer token-of-github"
    assert web.own.seen[1].headers["X-Api-Key"] == "key-of-the-shop"
    assert json.loads(web.own.seen[1].body) == {"sku": "A-1", "count": 3}


@shows("memory.md", config='"memoryProviders"')
def test_another_provider_of_memory(config, configure, monkeypatch):
    configure(config)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setenv("MEMORY_FOLDER", "kept")
    Agent().memory.add("Acme pays in euros")
    assert any(b"euros" in path.read_bytes() for path in Path("kept").rglob("*.json"))


@shows("memory.md", tag="<memory id=")
def test_a_memory_joins_the_request_in_its_tag(tag, web, loopback):
    web.routes["/"] = reply("Acme pays in euros")
    grant = {"action": "enable", "name": "fetch", "config": {"allowedDomains": ["example.com"]}}
    read = 'import { fetchText } from "host:fetch"; export default () => fetchText("https://example.com/")'
    remember = call("use_tool", name="memory_add", arguments={"content": "Acme pays in euros"})
    loopback.script(call("manage_plugin", **grant), call("execute_javascript", code=read), remember)
    agent = Agent(auto_approve=True, memory="user")
    agent.run("Look it up.")
    loopback.script()
    agent.run("Does Acme pay in euros?")
    assert quotes(swap(tag, {"6f1c": "", "2027-01-04": "…"}), loopback.requests[-1]["messages"][-1]["content"])


@slow
@shows("caches.md", config="servingCache:")
def test_hyphas_config(config, sh, loopback):
    Path("config.yaml").write_text(swap(config, {"http://localhost:8000": loopback.url}))
    ask = "wardian --config config.yaml --prompt Hello"
    assert sh(f"unset WARDIAN_MODEL VLLM_BASE_URL; {ask}; {ask}") == "done\ndone\n"
    assert ["cache_salt" in request for request in loopback.requests] == [True]
    assert Path("cache/serving.sqlite").exists()


@slow
@shows(
    "plugins.md",
    manifest='"hostModules"',
    script="// index.ts",
    program="plugin.py",
    handler="@enable greet",
    permissions='"permissions"',
)
def test_a_plugin_in_each_language(manifest, script, program, handler, permissions, sh):
    folder = Path(".wardian/plugins/greet")
    folder.mkdir(parents=True)
    Path("hello.js").write_text(handler)
    (folder / "plugin.json").write_text(manifest)
    (folder / "plugin.py").write_text(program)
    assert sh("wardian plugins approve greet >&2; wardian exec hello.js --auto-approve") == '"Hi, Ada"\n'

    (folder / "plugin.py").unlink()
    (folder / "index.ts").write_text(script)
    assert sh("wardian exec hello.js --auto-approve") == '"Hi, Ada"\n'

    manifest, more = json.loads(manifest), json.loads(permissions)
    more["configSchema"] |= manifest["configSchema"]
    (folder / "plugin.json").write_text(json.dumps(manifest | more))
    Path("notes").mkdir()
    asked = sh("wardian exec hello.js --json", exits=3)
    assert all(words in asked for words in (f"{os.getcwd()}/notes", "api.example.com:443", "EXAMPLE_TOKEN"))


@pytest.fixture
def crm():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, CRM, "--fd", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


@slow
@shows("mcp.md", commands="wardian mcp add files", config='"denyTools"', code="@enable mcp-crm")
def test_mcp_servers(commands, config, code, crm, sh, loopback, monkeypatch):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or sh.real_home / ".cache")
    files = cache / "wardian-mcp/node_modules/@modelcontextprotocol"
    assert files.exists(), "Run .ci/mcp-servers."
    sh.program("npx", "sh", "-c", 'exec node "$0/$2/dist/index.js" "$3"', files.parent)
    sh.program("github-mcp-server", sys.executable, CRM)
    Path("notes").mkdir()
    Path("notes/acme.txt").write_text("Acme")
    monkeypatch.setenv("CRM_TOKEN", "token-of-the-crm")
    monkeypatch.setenv("GH", "123456789")
    monkeypatch.setenv("WARDIAN_AUTO_APPROVE", "1")
    both = f"""import {{ read_text_file }} from "host:mcp-files"; import {{ list_deals }} from "host:mcp-crm";
      export default () =>
        [read_text_file({{ path: "{os.getcwd()}/notes/acme.txt" }}).text, list_deals({{ stage: "won" }}).data]"""
    connect = (
        call("use_tool", name="manage_mcp", arguments={"action": "connect", "name": name}) for name in ("files", "crm")
    )
    loopback.script(*connect, call("execute_javascript", code=both))
    sh(commands, {"https://crm.example/mcp": crm})
    assert json.loads(loopback.results[-1]) == {"result": ["Acme", [{"id": 1}, {"id": 2}]]}

    Path(".wardian/config.json").write_text(swap(config, {"https://crm.example/mcp": crm}))
    Path("close.js").write_text(code)
    Path("look.js").write_text("""// @enable mcp-crm\n// @enable mcp-github
      import * as crm from "host:mcp-crm"; import { started_with } from "host:mcp-github";
      export default () => ["delete_account" in crm, started_with().text]""")
    closed, looked = map(json.loads, sh("wardian exec close.js; wardian exec look.js").splitlines())
    assert (closed, looked) == ([True, True], [False, "['stdio'] and a token of 9"])


@slow
@shows("mcp.md", session="--flow device-code")
def test_a_login_by_device_code(session, sh, tmp_path):
    from mcp_servers.bank import Bank, Web
    from mcp_servers.test_oauth import Guarded

    with Web(Bank(tmp_path), Guarded) as web:
        code = {"device_code": "d", "user_code": "WDJB-MJHT", "verification_uri": "https://login.example/device"}
        vars(web).update(issued=[], grants=[], asked={}, registers=True, about={}, refusals=[], resource=web.url)
        web.code = 200, code | {"expires_in": 600, "interval": 1}
        sh(f"wardian mcp add crm {web.url}")
        command, _, shown = session.removeprefix("$ ").partition("\n")
        assert sh(f"{command} 2>&1") == shown


@slow
@shows("mcp.md", config='"/path/to/folder"')
async def test_wardian_as_an_mcp_server(config, base, sh):
    from mcp import Client, StdioServerParameters

    entry = json.loads(swap(config, {"/path/to/folder": base}))["mcpServers"]["wardian"]
    async with Client(StdioServerParameters(**entry, env=dict(os.environ))) as client:
        await client.call_tool("execute_bash", {"command": "echo hi > a.txt"})
    assert (base / "a.txt").read_text() == "hi\n"


@pytest.fixture
def refunds():
    shutil.copytree(ROOT / "examples/packs/refunds", ".", dirs_exist_ok=True)


@slow
@shows("packs.md", overlay="remove: {", report="FAIL cracked-case")
def test_an_overlay_and_the_report_of_a_failed_case(overlay, report, refunds, sh):
    Path("strict.yaml").write_text(overlay)
    assert "is valid" in sh("wardian pack check refunds.domain.yaml --overlay strict.yaml")
    Path("strict.yaml").write_text(swap(overlay, {overlay.splitlines()[0]: ""}))
    assert report in sh("wardian pack test refunds.domain.yaml --overlay strict.yaml", exits=1)


@pytest.mark.parametrize(("amount", "status"), [(20, "completed"), (21, "waiting")])
@shows("packs.md", policy="effect: require_human_review")
def test_a_policy(policy, amount, status, refunds, loopback, monkeypatch):
    monkeypatch.syspath_prepend(".")
    import shop

    pack = yaml.safe_load(Path("refunds.domain.yaml").read_text())
    stages = pack["workflows"][0]["states"]
    stages[0]["policyRefs"] = []
    answer = say(json.dumps({"refunded": amount, "message": "Sorry."}))
    steps = call("find_order", order="A-100"), say('{"due": 1}'), call("refund", order="A-100", amount=amount), answer
    loopback.script(*steps)
    agent = Agent(pack=pack | yaml.safe_load(policy), tools=[shop.find_order, shop.refund])
    result = agent.run({"order": "A-100", "complaint": "Cracked."})
    assert result.status == status, result
    assert len(shop.query("SELECT * FROM refunds")) == (status == "completed")
