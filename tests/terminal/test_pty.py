"""The real command on a pseudo-terminal, read through a terminal emulator."""

import json
import os
import re
import sys
import threading
import time
from pathlib import Path

import pexpect
import pyte
import pytest
from loopback import Response, call, chunk, frame, js, say, together


class Terminal:
    def __init__(self, *args, columns=80, **env):
        self.raw = ""
        self._screen = pyte.Screen(columns, 100)
        self._stream = pyte.Stream(self._screen)
        env = os.environ | {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"} | env
        command = str(Path(sys.executable).with_name("wardian"))
        self.child = pexpect.spawn(command, [*map(str, args)], env=env, encoding="utf-8", dimensions=(100, columns))

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    def shows(self, pattern):
        deadline = time.monotonic() + 60
        while not re.search(pattern, self.text, re.DOTALL):
            assert time.monotonic() < deadline, self.text
            try:
                data = self.child.read_nonblocking(1 << 16, 1)
            except pexpect.TIMEOUT:
                continue
            except pexpect.EOF:
                pytest.fail(self.text)
            self.raw += data
            self._stream.feed(data)

    def type(self, keys, then):
        self.child.send(keys)
        self.shows(then)

    def enter(self, line, then=""):
        """Returns at the next prompt."""
        self.type(f"{line}\r", rf"{re.escape(line)}\n.*{then}.*\n>$")

    def exit_code(self):
        self.child.expect(pexpect.EOF)
        return self.child.wait()


@pytest.fixture
def terminal(loopback):
    opened = []

    def start(*args, ready=r"\n>$", **traits):
        opened.append(Terminal(*args, **traits))
        opened[-1].shows(ready)
        return opened[-1]

    yield start
    for each in opened:
        each.child.close(force=True)
        assert "Traceback" not in each.raw


def last_request(loopback):
    return json.dumps(loopback.requests[-1]["messages"][-1])


def test_an_answer_is_drawn_as_it_comes_and_ctrl_c_keeps_the_conversation(terminal, loopback):
    over = threading.Event()

    def unfinished():
        yield frame(chunk(content="# Title\n\nhalf **way** there"))
        over.wait(60)

    loopback.script(js("export default () => 6 * 7"), Response(unfinished()))
    screen = terminal()
    screen.type("first\r", r"✓ execute_javascript +[\d.]+ m?s +\(\) => 6 \* 7\n\nTitle\n\nhalf way there")
    screen.type("\x03", r"cancelled.*\n>$")
    over.set()
    loopback.answer = say("again")
    screen.enter("second", r"again\n.*tokens in, 10 out")
    assert (screen.text.count("half way"), loopback.results) == (1, ['{"result":42}'])
    screen.child.send("\x04")
    assert screen.exit_code() == 0


def test_a_write_shows_its_diff_and_can_be_refused_approved_and_undone(terminal, loopback, base):
    (base / "a.txt").write_text("old\n")
    write = call("write_output", path="a.txt", content="new\n")
    loopback.script(write, write, say("Changed."))
    screen = terminal("--base-dir", base, "--confirm-writes", columns=200)
    screen.type("go\ry\r", r"-old\n +\+new.*instead:$")  # The y came before the question.
    screen.type("try later\r", r"try later.*instead:$")
    assert ("try later" in loopback.results[0], (base / "a.txt").read_text()) == (True, "old\n")
    screen.type("y\r", rf"Changed.*Wrote {base / 'a.txt'}\n.*\n>$")
    screen.enter("/plugin list", "fs-write +enabled")
    screen.enter("/undo", "Restored")
    assert (base / "a.txt").read_text() == "old\n"


def test_paste_completion_history_and_suggestions(terminal, loopback, home):
    Path("my data.csv").write_text("secret,7\n")
    loopback.answer = say("Run `/timeout cpu 7000` or `/exit`.")
    screen = terminal()
    screen.type("\x1b[200~one\ntwo\x1b[201~ @my", "my data.csv")
    screen.type("\t", '@"my data.csv"')
    screen.type("\r\r", "Attaching.*Suggested: /timeout cpu 7000.*Tab runs")
    assert len(loopback.requests) == 1
    assert "one\\ntwo" in last_request(loopback)
    time.sleep(0.4)
    screen.type("\t", r"cpu timeout +7000 ms\n+>$")
    screen.type("/conf", "Show the model")
    screen.type("\t", "> /config")
    screen.type("\r", r"sandbox.*\n>$")
    screen.type("\x1b[A", r"> /config$")
    assert (home / "history").stat().st_mode & 0o777 == 0o600


def test_a_question_takes_a_number(terminal, loopback):
    loopback.script(call("ask_user", question="Which?", choices=["red", "blue"], allowFreeform=False))
    screen = terminal("--prompt", "go", ready=r"2\. blue.*:$")
    screen.type("green\r", r"from 1 to 2.*:$")
    screen.type("2\r", "done")
    assert (screen.exit_code(), json.loads(loopback.results[0])["answer"]) == (0, "blue")


def test_yes_covers_one_call_and_always_covers_the_later_ones(terminal, loopback, home):
    (home / "config.json").write_text(
        json.dumps({"httpTools": {"ping": {"method": "POST", "url": f"{loopback.url}/api/show", "description": "P"}}})
    )
    loopback.script(call("ping"), call("ping"), call("ping"), say("Sent."))
    screen = terminal("--prompt", "go", ready=r"\[a\]lways.*instead:$")
    screen.type("y\r", r"instead: y.*\[a\]lways.*instead:$")
    assert loopback.paths.count("/api/show") == 1
    screen.type("a\r", r"Sent\.")
    assert (screen.exit_code(), loopback.paths.count("/api/show")) == (0, 3)


@pytest.mark.parametrize(
    ("key", "then", "paid", "code"),
    [
        ("d", r"Paid\..*\n>$", "x", 0),
        ("r", r"Paid\..*\n>$", "xx", 0),
        ("f", r"gave up.*\n>$", "x", 0),
        ("l", "runs resolve", "x", 3),
    ],
)
def test_a_quarantine_is_put_to_the_person(terminal, loopback, cli, until, key, then, paid, code):
    Path("shop.py").write_text(
        "import time\nfrom wardian import Agent, tool\n"
        "@tool\ndef pay() -> None:\n    'Pay.'\n    open('paid', 'a').write('x')\n"
        "    time.sleep(60 * (open('paid').read() == 'x'))\n"
        "agent = Agent(tools=[pay])\n"
    )
    loopback.script(call("pay"), say("Paid."))
    first = cli.start("--app", "shop", "--prompt", "go")
    until(lambda: Path("paid").exists() and Path("paid").read_text())
    cli.kill(first)
    screen = terminal("--app", "shop", "--resume", "--auto-approve", ready=r"\[l\]ater\?$")
    screen.type("y\r", r"\? y\n.*\[l\]ater\?$")
    screen.type(f"{key}\r", then)
    if not code:
        screen.child.send("\x04")
    assert (screen.exit_code(), Path("paid").read_text()) == (code, paid)


def test_escapes_are_shown_and_a_narrow_window_without_colour_loses_nothing(terminal, loopback):
    bad = "\x1b]0;title\x07\x9b2J\u202e"
    table = "| a | b | c |\n|-|-|-|\n| 123456789012345 | 123456789012345 | 1234567890Z |"
    answer = f"{bad} &#x202e; <http://a.org/%1b]0;title%07> [here](http://b.org) <T>\n\n{table}"
    loopback.script(together(js(f"export default () => {{ throw Error('{bad}') }}"), call(bad[-3:])), say(answer))
    screen = terminal("-vv", "--show-code", columns=30, NO_COLOR="1")
    screen.enter("go", "tokens")
    assert not re.search(r"\x1b\]|[\x07\x9b\u202e]|\x1b\[([\d;]*;)?[349]\d[;m]", screen.raw)
    assert all(part in screen.text for part in ("\\x1b]0;title", "http://b.org", "<T>", "Z")), screen.text


@pytest.mark.slow
def test_a_conversation_on_a_server_asks_for_approval_at_the_terminal(terminal, loopback, cli, monkeypatch):
    write = 'import { writeFile } from "host:fs-write"; export default () => writeFile("a.txt", "hi");'
    loopback.script(js(write), say("It is **written**."))
    monkeypatch.setenv("WARDIAN_API_KEY", "owner-key-for-the-tests")
    url = re.search(r"http://[\d.]+:\d+", cli.start("serve", "--port", 0).stderr.readline())[0]
    talk = terminal("--server", url, "--confirm-writes")
    talk.type("go\r", r"openai:scripted.*\+hi.*Approve\?")
    talk.type("y\r", r"It is written\..*artifacts get art_\w+.*tokens in.*\n>$")
    talk.type("/resume \t", r"> /resume\s+ses_\w+")


@pytest.mark.slow
def test_a_plugin_asks_for_the_settings_that_it_needs_or_offers(terminal, home):
    (folder := home / "plugins/greet").mkdir(parents=True)
    word = {"type": "string", "default": "Hello", "description": "How to greet."}
    manifest = {"name": "greet", "version": "1", "description": "d", "hostModules": ["greet"], "promptKeys": ["word"]}
    (folder / "plugin.json").write_text(json.dumps(manifest | {"configSchema": {"word": word}}))
    (folder / "index.js").write_text("export const createHostFunctions = () => ({greet: {hello() {}}})")
    screen = terminal()
    screen.type("/profile apply web-research\r", "allowedDomains:$")
    screen.type("a.test, b.test\r", r"On: .*fetch.*\n>$")
    screen.enter("/plugin enable fetch", "GET to a.test, b.test")
    screen.type("/plugin enable greet\r", r"Enable it\? \[y/N\]:$")
    screen.type("y\r", r'How to greet.\nword \["Hello"\]:$')
    screen.type("Hi\r", r"greet: on.*\n>$")
    screen.enter("/plugin info greet", '"word":"Hi"')
    screen.enter("/plugin enable mcp", "MCP is always on")
