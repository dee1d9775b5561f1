"""The examples for a shell."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml
from docs.pages import ROOT, case, shows
from fetch.web import Server, reply
from loopback import js, say
from services import PROGRAMS

pytestmark = pytest.mark.slow
cluster = pytest.mark.cluster
SALES = "region,amount\nNorth,3\nSouth,4\n"
DATABASE = "postgresql://wardian:PASSWORD@db.example.com/wardian"


def totalling(source="sales.csv", target=None):
    """A step of the model's that adds up a table, and may write the sum to a file."""
    write = f'writeFile("{target}", String(sum));' if target else ""
    return js(f"""import {{ readTable }} from "host:fs-read"; import {{ writeFile }} from "host:fs-write";
      export default () => {{
        const sum = readTable("{source}").reduce((n, row) => n + row.amount, 0); {write} return sum
      }}""")


def put(path, text=SALES):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.local
@pytest.mark.timeout(900)
@pytest.mark.parametrize("example", [case("README.md", "local:tiny"), case("models.md", "Result: naidraw")])
def test_the_tiny_model(example, sh, monkeypatch):
    monkeypatch.setenv("HOME", str(sh.real_home))
    monkeypatch.setenv("WARDIAN_HOME", str(Path(".wardian").resolve()))
    monkeypatch.delenv("HF_HUB_OFFLINE")
    command, _, shown = example.removeprefix("$ ").partition("\n")
    printed = sh(command, seconds=800)
    assert printed.endswith(shown or "Result: naidraw\n")


@shows("README.md", example="--base-dir reports")
def test_the_first_real_task(example, sh, loopback):
    put("reports/sales.csv")
    loopback.script(totalling(target="total.txt"), say("Here it is."))
    assert sh(example) == "Here it is.\n"
    assert (loopback.paths[0], Path("reports/total.txt").read_text()) == ("/v1/messages", "7")


@shows("README.md", example="kill -9")
def test_a_killed_run_resumes(example, sh):
    Path(".venv").symlink_to(sys.prefix)
    Path("examples").symlink_to(ROOT / "examples")
    assert sh(example).strip() == example.rpartition("# ")[2].strip()
    assert "Resumed" in sh.stderr
    sh("wardian runs undo $(last_run)")
    assert not Path("out/ledger.txt").exists()


@shows("sandbox.md", handler="wettest:", example="wettest.js")
def test_a_handler(handler, example, sh):
    put("wettest.js", handler)
    put("data/weather.csv", "day,precipitation\nMon,1.5\nTue,12.5\n")
    assert json.loads(sh(example)) == {"wettest": 12.5}


@shows(
    "artifacts.md",
    workspace="workspaces put sales",
    artifacts="artifacts list",
    rules="workspaces rules",
    modules="put .modules",
)
def test_workspaces_and_artifacts(workspace, artifacts, rules, modules, sh, loopback):
    put("2026.csv")
    loopback.script(totalling("2026.csv", "revenue.xlsx"))
    sh(workspace)
    (made,) = json.loads(sh("wardian artifacts list --json"))
    sh(artifacts, {"run_5c1e": made["run"][:8], "art_90b4": made["id"][:8]})
    assert Path("revenue.xlsx").read_text() == Path("report.xlsx").read_text() == "7"
    assert "*.pem" in sh(rules)
    put(".wardian/modules/mine.js", "export const n = 541;")
    put("use.js", 'import { n } from "ha:mine"; export default () => n')
    assert sh(f"{modules}wardian exec use.js --workspace sales").endswith("541\n")


@shows("caches.md", example="no request is made")
def test_a_repeated_task_hits_both_caches(example, sh, loopback):
    put("data/sales.csv")
    loopback.script(totalling(), say("Seven."))
    printed = sh(example, {"RUN": "$(last_run)"})
    assert (printed.count("Seven.\n"), len(loopback.requests)) == (2, 2)
    assert "llm.cache.hit" in printed
    assert "workcache.hit" in printed


@shows("memory.md", example="ZEBRA-77")
def test_a_memory_joins_a_request(example, sh, loopback):
    assert "ZEBRA-77" in sh(example)
    assert "ZEBRA-77" in json.dumps(loopback.requests[0]["messages"][-1])


@shows("memory.md", example="--relate")
def test_a_relation_is_followed(example, sh):
    assert "Invoices go to Dana" in sh(example)


@shows("models.md", example="VLLM_BASE_URL=")
def test_your_own_server(example, sh, loopback):
    assert sh(example, {"http://gpu.example:8000": loopback.url, "http://localhost:1234": loopback.url}) == "done\n" * 3
    assert [request.get("model") for request in loopback.requests] == [None, "qwen3", "my-model"]
    assert loopback.requests[1]["options"]["num_ctx"] == 32768


@shows("packs.md", example="pack init")
def test_a_pack_is_made_run_and_tested(example, sh, loopback):
    loopback.script(say('{"urgent": false}'), say('{"reply": "Refunded."}'))
    printed = sh(example, {"RUN": "$(last_run)"})
    assert '"Refunded."' in printed
    assert re.search(r"ok +double-charge", printed, re.IGNORECASE)


@shows("from-hyperagent.md", example="cp -Rp")
def test_hyperagents_home_is_used(example, sh, loopback, monkeypatch):
    put(".hyperagent/config.json", '{"maxRiskLevel": "HIGH", "maxAuditLogSizeMb": 10, "mcpServers": {}}')
    put(".hyperagent/modules/mine.js", "// @module mine\n// @author user\n\nexport const n = 541;\n")
    monkeypatch.delenv("WARDIAN_MODEL")
    loopback.script(js('import { n } from "ha:mine"; export default () => n'), say("It is 541."))
    assert sh(example) == "It is 541.\n"
    assert (loopback.requests[0]["model"], loopback.results) == ("gpt-5.1", ['{"result":541}'])


@shows("from-hypha.md", example="--env-file")
def test_hyphas_settings_are_used(example, sh, loopback, monkeypatch):
    put(".env", f"HYPHA_INFERENCE_DEFAULT_BACKEND=sglang\nSGLANG_BASE_URL={loopback.url}\n")
    put("config.yaml", "servingCache: {store: sqlite}\nserver: {port: 1}\n")
    monkeypatch.delenv("WARDIAN_MODEL")
    loopback.script(js("export default () => 541"), say("It is 541."))
    assert "It is 541." in sh(example)
    assert (loopback.requests[0]["model"], Path(".wardian/cache/serving.db").exists()) == ("default", True)


@pytest.mark.parametrize("example", [case("README.md", "wardian serve"), case("web.md", "$ wardian serve")])
def test_the_server_prints_a_link_that_signs_in(example, sh):
    reader, terminal = os.openpty()
    command, _, shown = example.removeprefix("$ ").partition("\n")
    sh(f"exec 2>{os.ttyname(terminal)}\n{command}")
    with open(reader) as screen, open(terminal):
        line = screen.readline()
    key = Path(".wardian/server.key").read_text().strip()
    assert (shown or "http://127.0.0.1:3000/#key=…").strip().replace("3000", str(sh.port)).replace("…", key) in line


@shows("server.md", chat="17 factorial", files="-X PUT")
def test_chat_and_files_over_http(chat, files, sh, loopback):
    assert json.loads(sh(chat))["data"]["content"] == "done"
    put("sales.csv")
    loopback.script(totalling(), say("Seven."))
    assert json.loads(sh(files).splitlines()[-1])["data"]["content"] == "Seven."
    assert loopback.results == ['{"result":7}']


@shows("server-routes.md", example="--packs")
def test_a_workflow_over_http(example, sh, loopback):
    loopback.script(say('{"urgent": false}'), say('{"reply": "Refunded."}'))
    assert json.loads(sh(example).splitlines()[-1])["data"]["output"] == {"reply": "Refunded."}


@shows("observability.md", traces="OTEL_EXPORTER", key='"prometheus"', scrape="scrape_configs")
def test_traces_and_metrics(traces, key, scrape, sh, until, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    with Server() as collector:
        collector.routes["/v1/traces"] = reply(content_type="application/x-protobuf")
        sh(f"{traces}wardian --prompt Hello", {"http://collector:4318": f"http://127.0.0.1:{collector.port}"})
        until(lambda: any(b"invoke_agent" in seen.body for seen in collector.seen))

    secret = json.loads(sh(key))["data"]["apiKey"]
    (job,) = yaml.safe_load(scrape)["scrape_configs"]
    assert job["authorization"].keys() == {"credentials_file"}  # Prometheus sends its content as a bearer token.
    url = f"http://{job['static_configs'][0]['targets'][0]}{job['metrics_path']}"
    assert "wardian_tokens_total{" in sh(f"curl -H 'Authorization: Bearer {secret}' {url}")


@shows("remote.md", example="wardian login")
def test_the_command_line_as_a_client(example, sh, loopback, monkeypatch):
    monkeypatch.setenv("WARDIAN_OWNER_EMAIL", "owner@example.org")
    monkeypatch.setenv("WARDIAN_OWNER_PASSWORD", "fern-and-moss")
    put("sales.csv")
    loopback.script(totalling(target="chart.txt"))
    sh("WARDIAN_HOME=server wardian serve")
    changes = {
        "https://wardian.example.org": f"http://{sh.address}",
        "wardian login": "wardian login --email owner@example.org <<<fern-and-moss",
        "--attach sales.csv": "--attach sales.csv &>printed",
        "wardian artifacts get art_9f2c41d0": "$(grep -o 'wardian artifacts get .*' printed)",
    }
    sh(example, changes)
    assert Path("chart.txt").read_text() == "7"


@cluster
@shows("store.md", first="store verify")
def test_a_store_in_postgresql(first, sh, postgres_url, postgres_server):
    sh(first, {DATABASE: postgres_url})
    assert postgres_server.sql("SELECT count(*) FROM events", postgres_url.rpartition("/")[2]) == [(0,)]


@cluster
@shows("store.md", example="store copy")
def test_a_store_moves_to_postgresql(example, sh, postgres_url):
    run = json.loads(sh("wardian --prompt Hello --json"))["run_id"]
    assert sh(f"{example}last_run", {DATABASE: postgres_url}).endswith(f"{run}\n")


@cluster
@shows("store.md", example="WARDIAN_BLOBS")
def test_blobs_in_a_bucket(example, sh, s3_server, loopback):
    loopback.script(js('export default () => "fern ".repeat(100_000)'))
    changes = {
        "s3://my-bucket/wardian": "s3://wardian/docs",
        "https://s3.example.com": s3_server.env["AWS_ENDPOINT_URL"],
        **{f"{name}=…": f"{name}={s3_server.env[name]}" for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")},
    }
    sh(f"{example}wardian --prompt Hello", changes)
    assert s3_server.objects("s3://wardian/docs")


@cluster
@shows("deployment.md", example="WARDIAN_TEMPORAL=")
def test_a_server_and_a_worker(example, sh, postgres_url, temporal_server):
    put("shop.py", (ROOT / "examples/packs/refunds/shop.py").read_text())
    sh(example, {DATABASE: postgres_url, "temporal.example.com:7233": temporal_server.address})
    ask = f"WARDIAN_API_KEY=$(cat .wardian/server.key) wardian --server http://{sh.address} --prompt Hello"
    assert sh(ask) == "done\n"


@cluster
@shows("deployment.md", example="pg_dump")
def test_a_backup_is_restored(example, sh, postgres_url, postgres_server, monkeypatch):
    for name in "pg_dump", "pg_restore":
        sh.program(name, PROGRAMS / name)
    run = json.loads(sh(f"wardian --store {postgres_url} --prompt Hello --json"))["run_id"]
    monkeypatch.setenv("WARDIAN_STORE", postgres_server.new_database())
    outside_docker = {"docker compose exec -T postgres ": "", "custom wardian": f"custom {postgres_url}"}
    assert sh(f"{example}last_run", outside_docker).endswith(f"{run}\n")
