"""`wardian --server`, against the real server. Both run in this process, each with a home of its own."""

import asyncio
import io
import json
import re
import shlex
import signal
import socket
import socketserver
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from loopback import call, js, say

from wardian import Agent, tool
from wardian.cli.main import main
from wardian.runtime.python import background
from wardian.server import accounts
from wardian.server.app import serving
from wardian.store.stalls import Denied
from wardian.testing import ScriptedModel
from wardian.testing import call as scripted_call

KEY = "owner-key-for-the-tests"
WRITE = 'import { writeFile } from "host:fs-write"; export default () => { writeFile("a.txt", "hi"); return 2; }'
SIGNAL = 'import { waitForSignal } from "ha:runtime"; export default () => waitForSignal("go");'


@pytest.fixture
def wardian(monkeypatch, capsys):
    def run(*args, exits=0, typed=""):
        monkeypatch.setattr(sys, "argv", ["wardian", *map(str, args)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        code = ended.value.code or 0
        assert exits in (None, code), out + err
        return SimpleNamespace(out=out, err=err, code=code)

    return run


@pytest.fixture
def serve(monkeypatch, tmp_path, home):
    """`serve(model, **settings)` gives its address. Calling it again replaces the server, on the same store."""
    from argon2 import PasswordHasher

    monkeypatch.setenv("WARDIAN_API_KEY", KEY)
    monkeypatch.setattr(accounts, "_hasher", PasswordHasher(1, 64, 1))
    with ExitStack() as stack:

        def start(model=None, **settings):
            stack.close()
            monkeypatch.setenv("WARDIAN_HOME", str(tmp_path / "server"))
            agent = Agent(model, name="wardian", **{"port": 0, "drain_time": 0} | settings)
            monkeypatch.setenv("WARDIAN_HOME", str(home))
            held = serving(agent.settings, agent.app)
            url = background.wait(held.__aenter__()).url
            stack.callback(lambda: background.wait(held.__aexit__(None, None, None)))
            return url

        yield start


@pytest.fixture
def listen():
    with ExitStack() as stack:

        def start(kind, handler):
            server = stack.enter_context(kind(("127.0.0.1", 0), handler))
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_address[1]}"

        yield start


def plain(text):
    """Without what differs between any two runs."""
    for pattern, name in {
        r"  wardian artifacts get \w+\n": "",
        r"\b[0-9a-f]{64}\b": "HASH",
        r"workspace:\w+": "workspace:W",
        r"\b(run|ses|art|mem)_[0-9a-f]+": r"\1",
        r"\d{4}-\d\d-\d\d \d\d:\d\d|\b\d{13}\b|[\d.]+ m?s\b": "TIME",
        r"[\d,]+ tokens|(?<=_tokens\":)\d+|(?<=\"ms\":)\d+": "N",
    }.items():
        text = re.sub(pattern, name, text)
    return text


@pytest.fixture
def compare(wardian, serve, loopback, monkeypatch):
    """Plays a scenario here and then on a server, and returns what the server's turn printed."""

    def play(scenario):
        printed = []
        for remote in False, True:
            if remote:
                monkeypatch.delenv("WARDIAN_WORKSPACE")
                monkeypatch.setenv("WARDIAN_SERVER", serve())
            else:
                monkeypatch.setenv("WARDIAN_WORKSPACE", "w")
            printed.append([])

            def run(*args, **more):
                done = wardian(*args, **{"exits": None} | more)
                printed[-1].append((plain(" ".join(args)), done.code, plain(done.out), plain(done.err)))
                return done

            scenario(run)
        for here, there in zip(*printed, strict=True):
            assert there == here

    return play


def test_a_task_and_its_record_read_the_same_on_a_server(compare, wardian, loopback):
    loopback.script(js(WRITE), say("Done \x1b[2J"))
    shapes = []

    def scenario(run):
        waiting = json.loads(run("--prompt", "go", "--confirm-writes", "--json", exits=3).out)
        short = waiting["run_id"][:10]
        run("runs", "answer", short, "x", exits=2)
        run("runs", "undo", short, exits=2)
        assert run("runs", "approve", short, exits=0).out == "Done \\x1b[2J\n"
        for command in "list", "list --json", f"show {short}", f"show {short} --json", f"export {short} -":
            run("runs", *command.split(), exits=0)
        assert "No difference" in run("runs", "replay", short, exits=0).out
        run("runs", "replay", short, "--json", exits=0)
        shapes.append([list(json.loads(line)) for line in wardian("runs", "events", short).out.splitlines()])
        (artifact,) = json.loads(run("artifacts", "list", "--run", short, "--json", exits=0).out)
        run("artifacts", "show", artifact["id"][:9], exits=0)
        assert run("artifacts", "get", artifact["id"][:9], "-", exits=0).out == "hi"
        run("--resume", exits=0)
        assert "Restored" in run("runs", "undo", short, exits=0).out
        run("runs", "fork", short, "--paused", exits=3)
        run("--resume", exits=3)
        for missing in "runs show nope", "artifacts get nope", "--resume nope", "runs cancel run_":
            run(*missing.split(), exits=2)
        run("sessions", "delete", waiting["session_id"][:10], exits=0)
        run("runs", "show", short, exits=2)

    compare(scenario)
    assert shapes[0] == shapes[1] != []


def test_code_signals_and_failures_read_the_same_on_a_server(compare):
    def scenario(run):
        assert run("exec", "-", "--event", "20", typed="export default (n) => { console.log(n); return n + 1 }").out
        run("exec", "-", typed="export default () => { throw new Error('no') }", exits=1)
        first, second = (json.loads(run("exec", "-", "--json", typed=SIGNAL, exits=3).out)["run_id"] for _ in "ab")
        for _ in "ab":
            assert run("runs", "signal", first, "go", "[1]", "--idempotency-key", "ké", exits=0).out == "[1]\n"
        run("runs", "pause", second, exits=3)
        run("runs", "cancel", second, exits=1)
        run("--prompt", " ", exits=2)

    compare(scenario)


def test_a_run_that_is_set_aside_fails_the_command_at_once_with_the_reason(wardian, serve, monkeypatch):
    @tool(effect="read")
    def look() -> None:
        """Look."""
        raise Denied("The bucket refuses the key.")

    monkeypatch.setenv("WARDIAN_SERVER", serve(ScriptedModel(scripted_call("look")), tools=[look]))
    assert "The bucket refuses the key." in wardian("--prompt", "go", exits=1).err


def test_a_conversation_reads_the_same_on_a_server(compare, loopback):
    loopback.models = ["scripted", "large"]
    loopback.script(js(WRITE), say("one"), call("ask_user", question="Which?"), say("two"))

    def scenario(run):
        lines = "a\n/files\n/tokens\n/sessions\n/undo\n/undo\n/model openai:larg\n/model openai:large\n/models\nb\n"
        assert "Restored" in run(typed=lines, exits=3).out
        assert run("--resume", typed="/module list\n", exits=3).err
        run("--list-models", exits=0)
        run("--list-models", "--json", exits=0)
        run(typed="/resume\n/cancel\n/new\n/cancel\n", exits=2)

    compare(scenario)


def test_memory_reads_the_same_on_a_server(compare):
    def scenario(run):
        id = run("memory", "add", "Tea at four", "--tag", "food", "--expires", "2d", "--key", "k", exits=0).out.strip()
        assert run("memory", "add", "Tea at four", "--tag", "food", "--expires", "2d", "--key", "k").out.strip() == id
        assert "Tea at four" in run("memory", "search", "tea", "--explain", "--tag", "food", exits=0).out
        for command in (
            f"update {id} Coffee --revision 1 --reason taste --expires never", f"show {id}", f"history {id}",
            "list --json --type semantic", f"delete {id}", f"restore {id}", f"delete {id} --hard --json",
        ):  # fmt: skip
            run("memory", *command.split(), exits=0)
        run("memory", "reindex")
        said = run(typed="/memory add Ann's cat is \"Bo\"\n/memory search cat's\n/memory\n", exits=0).out
        assert said.count('Ann\'s cat is "Bo"') == 2
        assert "No memories" in run(typed=f"/memory forget {re.search(r'mem_[0-9a-f]+', said)[0]}\n/memory\n").out

    compare(scenario)


def test_a_memory_scope_holds_on_a_server_too(compare, monkeypatch):
    def scenario(run):
        for scope in "acme", "other", "acme/apollo":
            monkeypatch.setenv("WARDIAN_MEMORY_SCOPE", scope)
            run("memory", "add", f"Tea for {scope}", exits=0)
        found = json.loads(run("memory", "list", "--json", exits=0).out)
        assert {record["scope"] for record in found} == {"acme", "acme/apollo"}

    compare(scenario)


def test_a_pack_reads_the_same_on_a_server(compare, wardian, loopback, serve):
    wardian("pack", "init")
    loopback.script(say('{"urgent": true}'), say('{"reply": "Hello."}'))

    def scenario(run):
        line = "pack", "run", "starter.domain.yaml", "--input", '{"message": "a"}', "--idempotency-key", "k", "--json"
        assert run(*line, exits=0).out == wardian(*line).out
        run("pack", "run", "starter.domain.yaml", "--input", "[]", exits=2)

    compare(scenario)
    url = serve(packs="starter.domain.yaml")
    assert wardian("workflows", "--server", url).out.startswith("starter@")
    assert "Hello." in wardian("pack", "run", "starter", "--server", url, "--input", '{"message": "a"}').out


def test_tools_and_usage_read_the_same_on_a_server(compare, wardian, loopback, monkeypatch):
    loopback.script(say("a"))
    loopback.models = ["gpt-4o"]

    def scenario(run):
        assert "No model was asked" in run("usage", exits=0).err
        assert "write_output" in run("tools", exits=0).out
        assert all(tool["inputSchema"] for tool in json.loads(run("tools", "--json", exits=0).out))
        code = json.dumps({"code": "export default () => 7"})
        assert json.loads(run("tools", "run", "execute_javascript", "-p", code).out)["result"] == 7
        assert "write_output" in run("tools", "run", "write_outpt", exits=2).err
        assert "path" in run("tools", "run", "write_output", exits=1).err
        run("tools", "run", "no.such", exits=1)
        run("tools", "run", "write_output", "--input", "[]", exits=2)
        used = json.loads(wardian("--prompt", "go", "--model", "openai:gpt-4o", "--json").out)["usage"]
        dollars = (used["input_tokens"] * 2.5 + used["output_tokens"] * 10) / 1e6
        assert json.loads(wardian("usage", "--json").out)["cost"] == pytest.approx(dollars)
        assert f"${dollars:.4f}  $2.5 in, $10 out" in wardian("usage").out

    compare(scenario)


def test_attachments_go_up_and_written_files_come_down(wardian, serve, home):
    url = serve(model := ScriptedModel("seen"))
    Path("n 1.txt").write_text("20")
    code = """import { readFile } from "host:fs-read"; import { writeFile } from "host:fs-write";
        export default () => { writeFile("out.txt", readFile("n 1.txt").content + "!") }"""
    done = wardian("exec", "-", "--attach", "n 1.txt", "--server", url, typed=code)
    fetch = done.err.splitlines()[-1].split()
    assert fetch[:5] == ["wardian", "--server", url, "artifacts", "get"]
    wardian(*fetch[1:])
    assert Path("out.txt").read_text() == "20!"
    lines = wardian("--server", url, "runs", "events", "run_", "--trace").out.splitlines()
    assert list(json.loads(lines[0]))[:3] == ["seq", "at", "type"]
    assert f"wardian --server {url} runs signal" in wardian("--server", url, "exec", "-", typed=SIGNAL, exits=3).err
    wardian("--server", url, "--prompt", "look", "--attach", "-", "--attach", "n 1.txt", typed="piped")
    assert 'your folder: "stdin", "n 1.txt"' in model.prompt.messages[0].text
    (home / "secret").write_text("x")
    assert "belongs to Wardian" in wardian("--server", url, "--prompt", "a", "--attach", home / "secret", exits=2).err
    assert not list(home.glob("wardian.db*"))


def test_a_scoped_key_can_do_no_more_than_elsewhere(wardian, serve, loopback, monkeypatch):
    loopback.script(say("a"))
    monkeypatch.setenv("WARDIAN_SERVER", url := serve())
    made = httpx2.post(f"{url}/api/v1/auth/api-key", json={}, headers={"X-API-Key": KEY}, trust_env=False)
    monkeypatch.setenv("WARDIAN_API_KEY", made.json()["data"]["apiKey"])
    assert wardian("--prompt", "go").out == "a\n"
    assert "lacks tools:write" in wardian("exec", "-", typed="export default () => 1", exits=2).err
    assert "lacks workflows:write" in wardian("pack", "run", "any", exits=2).err
    assert "This server offers" in wardian("--prompt", "go", "--model", "openai:dear", exits=2).err


def test_what_cannot_work_remotely_is_refused_by_name(wardian, serve, monkeypatch, home):
    monkeypatch.setenv("HYPHA_BASE_URL", f"{serve(ScriptedModel())}/api/v1/")
    for name, line in {
        "--base-dir": "--prompt a --base-dir .",
        "--store": "runs list --store x.db",
        "--max-steps up to 50": "--prompt a --max-steps 51",
        "`wardian store verify`": "store verify",
        "`wardian workspaces list`": "workspaces list",
        "`wardian artifacts hold`": "artifacts hold x",
    }.items():
        assert name in wardian(*line.split(), exits=2).err
    said = wardian(typed="/fork\n/timeout cpu 5\n/module lock a\n/help\n", exits=2)
    assert re.findall(r"(.*) does not work with --server", said.err) == ["/fork", "/timeout cpu", "/module lock"]
    assert ("/undo" in said.out, "/fork" in said.out) == (True, False)
    assert not list(home.glob("wardian.db*"))
    wardian("workspaces", "list", "--server", "")


def test_a_key_goes_only_to_a_wardian_server_that_was_named(wardian, serve, listen, monkeypatch):
    url, heard = serve(ScriptedModel()), []

    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.path, self.headers["Authorization"]))
            site, _, path = self.path.partition("/api/v1")
            self.send_response(307 if (site, path) == ("/moved", "/auth/me") else 200)
            self.send_header("Location", "/trap")
            self.end_headers()
            self.wfile.write(b'{"success":true,"data":{"service":"wardian"}}' if site else b"<html>")

        def log_message(self, *_):
            pass

    other = listen(ThreadingHTTPServer, Other)
    assert "not answer as a Wardian" in wardian("whoami", "--server", other, exits=2).err
    assert heard == [("/api/v1/status", None)]
    assert "redirects to /trap" in wardian("whoami", "--server", f"{other}/moved", exits=2).err
    assert heard[-1][0] == "/moved/api/v1/auth/me"
    monkeypatch.setenv("HTTP_PROXY", other)
    monkeypatch.setenv("NO_PROXY", "")
    assert (wardian("whoami", "--server", url).out, len(heard)) == (f"owner at {url}\n", 3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert (
            "Cannot reach" in wardian("whoami", "--server", f"http://127.0.0.1:{unused.getsockname()[1]}", exits=1).err
        )
    monkeypatch.setenv("WARDIAN_API_KEY", "wrong")
    assert "Check WARDIAN_API_KEY" in wardian("runs", "list", "--server", url, exits=2).err
    monkeypatch.setattr(httpx2, "Client", None)  # These must be refused before any connection.
    for address in "http://example.invalid", "http://127.0.0.1.invalid", "http://192.0.2.1:3000":
        assert "Use https" in wardian("whoami", "--server", address, exits=2).err
    for address in "localhost:3000", "https://me:key@example.invalid", "http://h:x":
        assert "is an address such as" in wardian("whoami", "--server", address, exits=2).err


def test_a_sign_in_is_private_refreshed_and_ended(wardian, serve, monkeypatch, home):
    url = serve(ScriptedModel("hello"), multi_user=True, open_registration=True)
    owners = json.loads(wardian("--server", url, "--prompt", "a", "--json").out)
    account = {"email": "ann@example.com", "username": "ann", "password": "correct horse"}
    httpx2.post(f"{url}/api/v1/auth/register", json=account, trust_env=False).raise_for_status()
    monkeypatch.delenv("WARDIAN_API_KEY")
    monkeypatch.setenv("WARDIAN_SERVER", url)
    assert "wardian login" in wardian("whoami", exits=2).err
    assert "password is wrong" in wardian("login", "--email", account["email"], typed="no\n", exits=2).err
    with monkeypatch.context() as patch:
        patch.setitem(accounts.LIFETIMES_MS, "access", -5000)
        wardian("login", "--email", account["email"], typed="correct horse\n")
    (file,) = home.glob("logins/*.json")
    expired = file.read_text()
    assert wardian("whoami").out == f"ann <ann@example.com> at {url}\n"
    fresh = file.read_text()
    assert (file.stat().st_mode & 0o777, fresh != expired) == (0o600, True)
    assert wardian("--prompt", "a").out == "hello\n"
    assert "There is no run" in wardian("runs", "show", owners["run_id"], exits=2).err
    assert "There is no key" in wardian("whoami", "--server", url.replace("127.0.0.1", "localhost"), exits=2).err
    wardian("logout")
    assert not file.exists()
    file.write_text(fresh)
    assert "did not let you in" in wardian("whoami", exits=2).err


class Halting(ScriptedModel):
    """Says half of its answer, and the rest once it may."""

    def __init__(self):
        super().__init__("first half, second half")
        self.may = threading.Event()

    async def reply(self, prompt, on_delta):
        on_delta("text", "first half, ")
        while not self.may.is_set():
            await asyncio.sleep(0.005)
        return await super().reply(prompt, lambda kind, text: on_delta(kind, "second half"))


def relay(url, cut, sent):
    """Passes bytes on, and hangs up at those of the server's for which `cut` says so."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            def up():
                with suppress(OSError):
                    while data := self.request.recv(65536):
                        sent.append(data)
                        far.sendall(data)
                with suppress(OSError):
                    far.shutdown(socket.SHUT_RDWR)

            with socket.create_connection(("127.0.0.1", httpx2.URL(url).port)) as far, suppress(OSError):
                threading.Thread(target=up, daemon=True).start()
                while (data := far.recv(65536)) and not cut(data):
                    self.request.sendall(data)
                self.request.shutdown(socket.SHUT_RDWR)

    return Relay


def test_dropped_connections_repeat_neither_a_run_nor_its_text(wardian, serve, listen, home):
    model, sent, cuts = Halting(), [], [b"202 Accepted", b"second half"]
    url = serve(model)

    def cut(data):
        if b"first half" in data:
            model.may.set()
        return cuts and cuts[0] in data and cuts.pop(0)

    near = listen(socketserver.ThreadingTCPServer, relay(url, cut, sent))
    done = wardian("--server", near, "--prompt", "go", "--transcript")
    assert (done.out, done.err.count("Started"), model.requests, cuts) == ("first half, second half\n", 1, 1, [])
    assert "Wardian: first half, second half\n" in next(home.glob("logs/*.txt")).read_text()
    first, again = re.findall(rb"Idempotency-Key: (\w+)", b"".join(sent))
    assert first == again
    assert [int(n) > 0 for n in re.findall(rb"Last-Event-ID: (\d+)", b"".join(sent))] == [False, True]


@pytest.mark.parametrize("moment", [b"202 Accepted", b"first half"])
def test_ctrl_c_cancels_the_run_on_the_server(wardian, serve, listen, moment):
    url, moments = serve(Halting()), [moment]

    def interrupt(data):
        if hit := moments and moments[0] in data and moments.pop():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return hit

    near = listen(socketserver.ThreadingTCPServer, relay(url, interrupt, []))
    assert json.loads(wardian("--server", near, "--prompt", "go", "--json", exits=1).out)["status"] == "cancelled"
    assert [run["status"] for run in json.loads(wardian("--server", url, "runs", "list", "--json").out)] == [
        "cancelled"
    ]


def test_a_run_is_followed_across_a_restart_of_the_server(wardian, serve, until):
    url = serve(before := Halting())
    before.reply = lambda *args: setattr(before, "asked", True) or Halting.reply(before, *args)

    def restart():
        until(lambda: hasattr(before, "asked"))
        serve(ScriptedModel("from the second"), port=httpx2.URL(url).port)

    (thread := threading.Thread(target=restart)).start()
    assert wardian("--server", url, "--prompt", "go").out == "from the second\n"
    thread.join()


def test_a_server_that_stays_away_is_given_up_on(wardian, serve, listen, monkeypatch):
    monkeypatch.setattr("wardian.cli.remote.link.PATIENCE_SECONDS", 0.3)
    near = listen(socketserver.ThreadingTCPServer, relay(serve(ScriptedModel()), lambda data: b"[]" in data, []))
    assert f"Gave up on {near}" in wardian("--server", near, "runs", "list", exits=1).err


def test_a_proxy_that_refuses_a_size_is_named(wardian, listen, monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path.endswith("/status") else 413)
            self.end_headers()
            self.wfile.write(b'{"success":true,"data":{"service":"wardian"}}' * self.path.endswith("/status"))

    monkeypatch.setenv("WARDIAN_API_KEY", KEY)
    assert "as too large" in wardian("whoami", "--server", listen(ThreadingHTTPServer, Proxy), exits=2).err


def test_long_lists_come_in_pages(wardian, serve, monkeypatch):
    monkeypatch.setenv("WARDIAN_SERVER", serve(ScriptedModel("a")))
    monkeypatch.setattr("wardian.cli.remote.runs.PAGE", 2)
    for title in "123":
        wardian("--prompt", title)
    assert [line[-1] for line in wardian("runs", "list").out.splitlines()] == ["3", "2", "1"]


def test_a_suggested_command_goes_where_this_one_went(wardian):
    hint = wardian("exec", "-", "--store", "my store.db", typed=SIGNAL, exits=3).err.splitlines()[-1]
    assert wardian(*shlex.split(hint)[1:-2], "go", "7").out == "7\n"


def test_a_workspace_session_has_its_own_modules(wardian, loopback, home):
    loopback.script(call("register_module", name="mine", source="export const a = 1", description="A"), say("ok"))
    (home / "modules").mkdir()
    (home / "modules" / "at-home.js").write_text("export const b = 1")
    said = wardian("--workspace", "w", "--auto-approve", typed="go\n/module lock mine\n/module\n").out
    assert (bool(re.search(r"mine +locked", said)), "at-home" in said) == (True, False)
    assert "no module 'at-home'" in wardian("--workspace", "w", typed="/module lock at-home\n", exits=2).err


@pytest.mark.slow
def test_the_runtime_is_not_imported(cli, serve):
    probe = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from wardian.cli.main import main; main()"
    )
    loaded = cli("-c", probe, "--server", serve(ScriptedModel("hi")), "--prompt", "go", program=sys.executable).stdout
    assert loaded.startswith("hi\n")
    assert not {"wardian.runtime.runs", "wardian.runtime.driving.driver", "fastapi"} & set(loaded.split())
