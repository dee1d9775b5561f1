"""Each feature through each interface, at a usual size and at ten times that: `interfaces.py [FEATURE]...`.

A cell has the milliseconds of wall time / of CPU in all processes. `handler` is one of a model's calls within a
run. The command line starts cold, and the rest are warm. Every call has new random input, so the WorkCache is on and
always misses. Needs Linux.
"""

import compileall
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import ThreadingHTTPServer
from pathlib import Path
from runpy import run_path
from statistics import median
from urllib.parse import quote

import psutil
import trustme
from packs import pack
from start import OURS, WARDIAN
from steps import Model

import wardian
from wardian.testing import ScriptedModel, call, js, together

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests/fetch"))
import web  # noqa: E402

FACES = "handler", "Python", "HTTP", "MCP", "command"
ROUNDS, CALLS = 3, 3
WORDS = "".join(random.choices("aeioubcdfghlmnprstvéü    ", k=50_000)).split()
IMPORTS = {
    "read": "host:fs-read", "write": "host:fs-write", "web": "host:fetch", "shop": "host:mcp-shop",
    "tools": "host:tools", "xlsx": "ha:xlsx", "pptx": "ha:pptx", "pdf": "ha:pdf", "docx": "ha:docx",
}  # fmt: skip
GRANTS = {
    "web": ("manage_plugin", {"action": "enable", "name": "fetch", "config": {"allowedDomains": ["a.test"]}}),
    "shop": ("manage_mcp", {"action": "connect", "name": "shop"}),
}
HEADERS = {"web": '// @enable fetch {"allowedDomains": ["a.test"]}\n', "shop": "// @enable mcp-shop\n"}


def words(count):
    return " ".join(random.choices(WORDS, k=count))


def saved(text, ending):
    Path(name := f"{random.getrandbits(40):x}.{ending}").write_text(text)
    return name


def table(rows):
    line = lambda n: f'{n},"{words(2)}, {words(1)}",{random.random() * 1e4:.2f},2026-03-{n % 28 + 1:02}\n'  # noqa: E731
    return saved("id,name,amount,day\n" + "".join(map(line, range(rows))), "csv")


def prose(parts):
    part = "## {}\n\n{}.\n\n- **{}**\n- {}\n\n| A | B |\n|-|-|\n| {} | {} |\n\n".format
    return saved("".join(part(*map(words, (3, 40, 2, 5, 1, 2))) for _ in range(parts)), "md")


def script(body):
    used = [name for name in IMPORTS if re.search(rf"(?<![.\w]){name}\b", body)]
    lines = [HEADERS.get(name, "") for name in used] + [f'import * as {name} from "{IMPORTS[name]}";' for name in used]
    return "".join(lines) + f"export default ({{ x, n }}) => {body}", [GRANTS[name] for name in used if name in GRANTS]


def made(feature, ending):
    """Input that another feature writes."""

    def make(size):
        _, source, body = CODE[feature]
        python.execute(script(body)[0], {"x": (name := source(size))})
        return f"{name}.{ending}"

    return make


def token(_):
    return f"{random.getrandbits(40):x}"


TIMES = "Array.from({ length: n }, (_, i) => %s).length"
TEXT = "read.readFile(x).content"
# The usual size, what makes the input `x`, and the handler's body.
CODE = {
    "code": (10_000, token, "Array.from({ length: n }, (_, i) => (i * 7919 % 1009) + x).sort().length"),
    "write files": (20, token, TIMES % "write.writeFile(x + i, x.repeat(200))"),
    "append": (20, token, TIMES % "write.appendFile(x, x.repeat(20))"),
    "read files": (20, lambda _: prose(5), TIMES % TEXT),
    "read text": (2000, prose, TEXT + ".length"),
    "table": (5000, table, "read.readTable(x).length"),
    "workbook": (1000, table, "xlsx.exportToFile(xlsx.tableToWorkbook({ data: read.readTable(x) }), x + '.xlsx', "
                 "write.writeFileBinary)"),
    "deck": (5, prose, f"pptx.markdownToPptx({TEXT}, x + '.pptx', write)"),
    "PDF": (10, prose, f"pdf.markdownToPdf({TEXT}, x + '.pdf', write)"),
    "Word": (10, prose, f"docx.markdownToDocx({TEXT}, x + '.docx', write)"),
    "read workbook": (1000, made("workbook", "xlsx"), "read.readTable(x).length"),
    "read PDF": (10, made("PDF", "pdf"), "read.readDocument(x).text.length"),
    "fetch": (10, token, TIMES % "web.fetchBinary(`https://a.test/page?${x}${i}`)"),
    "MCP": (10, token, TIMES % "shop.orders({ page: i % 10 }).data.length"),
    "bash": (2000, table, "tools.execute_bash({ command: `cut -d, -f4 ${x} | sort | tail -3` }).stdout"),
}  # fmt: skip


def cli(*arguments, program=(WARDIAN,)):
    done = subprocess.run([*program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def http(path, body=None, method=None):
    connection.close()  # The server hangs up on one that has been idle.
    headers = {"X-API-Key": os.environ["WARDIAN_API_KEY"], "Content-Type": "application/json"}
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    connection.request(method or ("GET" if body is None else "POST"), f"/api/v1{path}", data, headers)
    text = (response := connection.getresponse()).read()
    assert response.status in (200, 201), text
    return text


def rpc(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=served.stdin, flush=True)
    result = json.loads(served.stdout.readline())["result"]
    assert not result.get("isError"), result
    return result


def mcp(tool, arguments):
    return json.loads(rpc("tools/call", name=tool, arguments=arguments)["content"][0]["text"])


def http_tool(tool, arguments):
    http("/tools/execute", {"name": tool, "params": arguments, "sessionId": "bench"})


def completed(result):
    assert result.status == "completed", result
    return result.run_id


def coded(feature, face, size):
    """Makes the input, and returns the work to time."""
    _, source, body = CODE[feature]
    (code, grants), event = script(body), {"x": source(size), "n": size}
    if face == "handler":
        events = [event, *({"x": source(size), "n": size} for _ in range(CALLS - 1))]
        calls = [js(code, each) for each in events]
        if feature == "bash":
            calls = [call("execute_bash", command=f"cut -d, -f4 {each['x']} | sort | tail -3") for each in events]
        asks = [call("use_tool", name=tool, arguments=arguments) for tool, arguments in grants]
        model = ScriptedModel(together(*asks, *calls), "Done.")

        def run():
            completed(wardian.Agent(model).run("Go."))
            assert not any("error" in json.loads(text) for text in model.results), model.results

        return run
    if face == "Python":
        return lambda: completed(python.execute(code, event))
    if face == "command":
        program = stubbed if "web." in body else (WARDIAN,)
        return partial(cli, "exec", saved(code, "js"), "--event", json.dumps(event), program=program)
    send = mcp if face == "MCP" else http_tool
    for grant in grants:
        send(*grant)
    return partial(send, "execute_javascript", {"code": code, "event": event})


def wrote(size, face):
    code, event = script(CODE["write files"][2])[0], {"x": token(0), "n": size}
    if face == "MCP":
        return mcp("execute_javascript", {"code": code, "event": event})["run_id"]
    return completed(python.execute(code, event))


def packed(stages, face):
    path = saved(json.dumps(content := pack(stages) | {"id": f"p{token(0)}"}), "json")
    if face == "HTTP":
        http("/workflows", content)
    return content["id"] if face == "HTTP" else path


def remembered(size, _):
    for _ in range(size - len(python.memory.list(limit=size))):
        python.memory.add(words(12))
    return words(4)


def some_runs(size, _):
    while len(runs) < size:
        runs.append(completed(python.execute("export default (event) => event", {"n": len(runs)})))
    return str(size)


APP, TASK, runs = ("--app", "../app.py"), {"job": "steps=2;"}, []
# The usual size, what makes the input, and the work in each interface that has the feature.
OTHERS = {
    "steps": (10, lambda size, _: f"steps={size}; {token(0)}", {
        "Python": lambda x: completed(python.run(x)),
        "HTTP": lambda x: http("/chat", {"message": x}),
        "command": lambda x: cli("--prompt", x, *APP)}),
    "pack": (3, packed, {
        "Python": lambda x: completed(wardian.Agent("openai:bench", tools=python.app.tools.values(), pack=x).run(TASK)),
        "HTTP": lambda x: http(f"/workflows/{x}/execute", {"input": TASK}),
        "command": lambda x: cli("pack", "run", x, "--input", json.dumps(TASK), *APP)}),
    "undo": (20, wrote, {
        "Python": lambda x: completed(python.undo(x)),
        "HTTP": lambda x: http(f"/runtime/runs/{x}/undo", {}),
        "MCP": lambda x: mcp("undo", {"run": x}),
        "command": lambda x: cli("runs", "undo", x)}),
    "replay": (20, wrote, {
        "Python": lambda x: python.replay(x),
        "HTTP": lambda x: http(f"/runtime/runs/{x}/replay", {}),
        "command": lambda x: cli("runs", "replay", x, *APP)}),
    "export": (20, wrote, {
        "Python": lambda x: python.export(x),
        "command": lambda x: cli("runs", "export", x, f"{x}.js")}),
    "artifacts": (20, wrote, {
        "Python": lambda x: python.artifacts.list(run=x, limit=200),
        "HTTP": lambda x: http(f"/artifacts?runId={x}&limit=200"),
        "command": lambda x: cli("artifacts", "list", "--run", x, "--limit", "200")}),
    "workspace": (20_000, lambda size, _: table(size), {
        "Python": lambda x: python.workspace("w").write(x, Path(x).read_bytes()),
        "HTTP": lambda x: http(f"/runtime/sessions/bench/files/copy-{x}", Path(x).read_bytes(), "PUT"),
        "command": lambda x: cli("workspaces", "put", "w", x)}),
    "listing": (20, some_runs, {
        "HTTP": lambda x: http(f"/runtime/runs?limit={x}"),
        "command": lambda x: cli("runs", "list", "--limit", x)}),
    "memory": (100, remembered, {
        "Python": lambda x: python.memory.search(x),
        "HTTP": lambda x: http(f"/memory/records/search?q={quote(x)}"),
        "command": lambda x: cli("memory", "search", x)}),
}  # fmt: skip


def children():
    """CPU seconds of all descendants. Linux gives each process a clock, which is finer than its count of ticks."""
    total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for child in psutil.Process().children(recursive=True):
        with suppress(OSError, psutil.Error):
            total += time.clock_gettime(~child.pid << 3 | 2) + sum(child.cpu_times()[2:4])
    return total


def timed(work):
    theirs, own, began = children(), time.process_time(), time.perf_counter()
    work()
    return time.perf_counter() - began, time.process_time() - own + children() - theirs


def cell(feature, face, size):
    def prepared():
        if feature in CODE:
            return coded(feature, face, size)
        return partial(OTHERS[feature][2][face], OTHERS[feature][1](size, face))

    if feature in OTHERS and face not in OTHERS[feature][2]:
        return ""
    rounds = 1 if face == "command" else ROUNDS  # The median drops a warm interface's first, cold round.
    wall, cpu = map(median, zip(*(timed(prepared()) for _ in range(rounds)), strict=True))
    scale = 1000 / CALLS if face == "handler" else 1000
    return f"{wall * scale:.0f} / {cpu * scale:.0f}"


def set_up(stack):
    global python, connection, served, stubbed
    folder, authority = Path(stack.enter_context(tempfile.TemporaryDirectory())), trustme.CA()
    Model.answer = '{"score": 1}'
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    site = stack.enter_context(web.Server(authority, ["a.test"]))
    site.routes = {"/page": web.reply(words(3000))}
    web.Network(setattr, site.port, model.server_port).answers["127.0.0.1"] = [["127.0.0.1"]]
    stubbed = sys.executable, web.__file__, f"{site.port},{model.server_port}"
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name in "home", "base":
        (folder / name).mkdir()
    shop = {"command": sys.executable, "args": [str(HERE / "mcp_calls.py"), "serve"]}
    config = {"mcpServers": {"shop": shop}, "maxSteps": 1000, "autoApprove": True, "baseDir": f"{folder}/base"}
    (folder / "home/config.json").write_text(json.dumps(config))
    (folder / "app.py").write_text(OURS)
    os.chdir(folder / "base")
    os.environ |= {"WARDIAN_HOME": f"{folder}/home", "WARDIAN_API_KEY": token(0) * 4, "no_proxy": "*"}
    os.environ |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1", "OPENAI_API_KEY": "bench"}
    os.environ["SSL_CERT_FILE"] = f"{folder}/ca.pem"
    python, pipe = run_path("../app.py")["agent"], subprocess.PIPE

    def launch(*arguments, **pipes):
        process = stack.enter_context(subprocess.Popen([*stubbed, *arguments, *APP], text=True, **pipes))
        stack.callback(process.terminate)
        return process

    server, served = launch("serve", "--port", "0", stderr=pipe), launch("mcp", "serve", stdin=pipe, stdout=pipe)
    connection = HTTPConnection("127.0.0.1", int(re.search(r"1:(\d+)", server.stderr.readline())[1]))
    threading.Thread(target=sys.stderr.writelines, args=[server.stderr], daemon=True).start()
    rpc("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
    print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=served.stdin, flush=True)


def main(*features):
    compileall.compile_dir(wardian.__path__[0], quiet=1)
    with ExitStack() as stack:
        set_up(stack)
        print(f"{'':22}", *(f"{face:>13}" for face in FACES))
        for feature in features or CODE | OTHERS:
            usual = (CODE | OTHERS)[feature][0]
            for size in usual, usual * 10:
                print(f"{feature:14}{size:8,}", *[f"{cell(feature, face, size):>13}" for face in FACES], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
