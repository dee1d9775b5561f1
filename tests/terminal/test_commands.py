import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import call, js, say, think, together

SPIN = "export default () => { for (;;); }"


@pytest.fixture
def talk(cli, loopback):
    def pipe(*lines, flags=(), exits=0):
        done = cli(*flags, typed="\n".join(lines) + "\n", exits=exits)
        return done.stdout + done.stderr

    return pipe


def test_mistakes_name_the_remedy_and_the_conversation_goes_on(talk, loopback):
    loopback.models = ["scripted", "large"]
    remedies = {
        "/modle": "/model",
        "/plugin enabel x": "/plugin enable",
        "/plugin enable fech": "Did you mean fetch?",
        "/plugin enable fetch allowedDomain=a.org": "Did you mean allowedDomains?",
        "/plugin enable fetch allowPost=maybe": "true or false",
        "/timeout cpu soon": "whole number",
        "/timeout cpu": "Write it as: /timeout cpu MS",
        "/model openai:larg": "large",
        "/profile apply heavy": "no profile",
        "/resume nope": "no session",
        "/export 'a.js": "No closing quotation",
        "/export --force a.js": "Write it as: /export FILE.js",
        "/cancel": "No run is waiting",
        "/open 1": "/files",
        "/undo": "nothing to undo",
    }
    text = talk(*remedies, "/tmp/a.txt is no command", exits=2)
    assert [remedy for remedy in remedies.values() if remedy not in text] == []
    assert [request["model"] for request in loopback.requests] == ["scripted"]


def test_settings_reach_the_next_run(talk, loopback):
    loopback.script(js(SPIN), say("one"), say("two"))
    text = talk("/timeout cpu 50", "go", "/reasoning conversation low", "/model anthropic:other", "/config", "again")
    assert "50 ms" in loopback.results[0]
    assert loopback.requests[-1]["model"] == "other"
    assert re.search("reasoning effort +low", text)


def test_a_reset_undoes_what_a_profile_raised(talk):
    text = talk("/profile apply heavy-compute", "/timeout reset", "/set reset", "/profile show")
    assert re.findall(r"cpu timeout +(\d+)", text) == ["60000", "5000", "5000"]
    assert re.findall(r"heap size +(\d+)", text) == ["1024", "256", "256"]


def test_a_typed_grant_needs_no_other_approval_and_can_be_withdrawn(talk, loopback, base):
    write = call("write_output", path="a.txt", content="a")
    loopback.script(write, say("one"), write, say("two"))
    lines = "/plugin enable fs-write", "go", "/files", "/export s.js", "/plugin disable fs-write", "again"
    assert f"1  {base / 'a.txt'}" in talk(*lines, flags=["--base-dir", base])
    assert ["error" in json.loads(text) for text in loopback.results] == [False, True]
    assert "write_output" in Path("s.js").read_text()
    assert "a.org" in talk("/profile apply web-research allowedDomains=[a.org,b.org]", "/config")


def test_undo_goes_back_a_writing_run_at_a_time(talk, loopback, base):
    steps = [step for text in "12" for step in (call("write_output", path="a", content=text), say("ok"))]
    loopback.script(*steps)
    talk("one", "two", "thanks", "/undo", flags=["--base-dir", base])
    assert (base / "a").read_text() == "1"
    talk("/undo", flags=["--resume"])
    assert not (base / "a").exists()


def test_sessions_are_forked_listed_and_resumed(talk, loopback):
    text = talk("apples", "/fork", "pears", "/new", "plums", "/sessions", "/tokens")
    first = re.search(r"/resume (ses_\w+)", text)[1]
    assert re.search(rf"\* ses_\w+ .* plums\n.* pears\n +{first} .* apples", text)
    talk(f"/resume {first[4:10]}", "figs", "/plugin list")
    talk("dates", flags=["--resume", first[4:10]])
    said = [[m["content"] for m in r["messages"] if m["role"] == "user"] for r in loopback.requests]
    assert said[1:] == [["apples", "pears"], ["plums"], ["apples", "figs"], ["apples", "figs", "dates"]]


def test_cost_adds_up_where_the_price_is_known(talk):
    text = talk("a", "b", "/tokens", "/model openai:unheard-of", "c", "/tokens", flags=["--model", "openai:gpt-4.1"])
    session, last = map(float, re.findall(r"\$([\d.]+)", text))
    assert session > last > 0
    assert "no price is known" in text


def test_a_module_can_be_locked_and_deleted(talk, home):
    (home / "modules").mkdir()
    (home / "modules/mine.js").write_text("export const one = 1;\n")
    lines = "/module lock mine", "/module list", "/module delete mine", "/module unlock mine", "/module delete mine"
    text = talk(*lines, exits=1)
    assert re.search("mine +locked", text)
    assert "has locked" in text
    assert not (home / "modules/mine.js").exists()


@pytest.mark.slow
def test_custom_plugins_and_mcp_servers(talk, home):
    root = Path(__file__).parents[2]
    server = "from mcp.server import MCPServer\ns = MCPServer('s')\n@s.tool()\ndef ping() -> int: return 1\ns.run()"
    (home / "config.json").write_text(
        json.dumps({"mcpServers": {"s": {"command": sys.executable, "args": ["-c", server]}}})
    )
    lines = "/plugin approve notes", "/plugin unapprove notes", "/plugin enable notes", "/plugin list"
    text = talk(
        *lines, "/mcp enable s", "/mcp disable s", "/mcp list", flags=["--plugins-dir", root / "examples/plugins"]
    )
    assert re.search(r"notes +enabled.*s is connected\. +ping.*s +idle", text, re.DOTALL), text


def test_a_skill_is_a_command(talk, loopback, home):
    (home / "skills/terse").mkdir(parents=True)
    (home / "skills/terse/SKILL.md").write_text("---\ndescription: Few words\n---\nAnswer in haiku.\n")
    text = talk("/skills", "/ters", "/terse", "what's up", "/skills delete terse", exits=2)
    assert re.search("/terse +yours +Few words.*Did you mean /terse", text, re.DOTALL)
    assert "Answer in haiku." in json.dumps(loopback.requests)
    assert not (home / "skills/terse/SKILL.md").exists()


def test_a_request_after_a_skills_name_keeps_its_quotes(talk, loopback):
    talk("""/skills mcp-services what's in "Q1  sales"?""")
    assert loopback.requests[0]["messages"][-1]["content"].startswith("""what's in "Q1  sales"?\n""")


def test_a_skill_can_be_saved_while_another_narrows_the_tools(talk, loopback, home):
    (home / "skills/terse").mkdir(parents=True)
    (home / "skills/terse/SKILL.md").write_text("---\nallowed-tools: [execute_javascript]\n---\nBe brief.\n")
    save = call("generate_skill", name="new", description="d", triggers=["t"], guidance="g")
    loopback.script(save, say("saved"))
    talk("/save-skill new", "go", flags=["--skill", "terse", "--auto-approve"])
    assert (home / "skills/new/SKILL.md").exists()
    assert "execute_bash" not in [tool["function"]["name"] for tool in loopback.requests[-1]["tools"]]


def test_a_broken_skill_is_named_and_stops_nothing_else(cli, talk, home):
    (home / "skills/bad").mkdir(parents=True)
    (home / "skills/bad/SKILL.md").write_text("No front matter.\n")
    problem = "bad/SKILL.md cannot be loaded"
    assert problem in cli("--prompt", "go").stderr
    assert talk("/bad", exits=2).count(problem) == 2


def test_an_undo_that_leaves_something_fails_the_script(talk, loopback, base):
    loopback.script(call("write_output", path="a", content="ours"))
    talk("go", flags=["--base-dir", base])
    (base / "a").write_text("theirs")
    assert "Left alone" in talk("/undo", flags=["--resume"], exits=1)


def test_cancel_gives_up_a_waiting_run_and_frees_the_session(talk, loopback):
    loopback.script(call("manage_plugin", action="enable", name="fs-write"), say("free again"))
    text = talk("go", "/cancel", "next", "/config")
    assert re.search("is waiting.*was cancelled", text, re.DOTALL)
    assert re.search("free again.*plugins +none", text, re.DOTALL)


def test_an_audit_has_its_own_effort_and_goes_to_the_sessions_model(talk, loopback, monkeypatch):
    talk("go", flags=["--model", "openai:private"])
    monkeypatch.delenv("WARDIAN_MODEL")
    flags = "--resume", "--plugins-dir", Path(__file__).parents[2] / "examples/plugins"
    talk("/reasoning audit low", "/plugin audit differ", "again", flags=flags)
    asked = [(request["model"], request.get("reasoning_effort")) for request in loopback.requests]
    assert asked == [("private", None), ("private", "low"), ("private", None)]


@pytest.mark.parametrize(
    ("flags", "typed"),
    [
        ([], "What is @a.png?"),
        (["--attach", "a.png", "--prompt", "go"], ""),
        (["--attach", "a.png", "--model", "anthropic:other"], "go"),
    ],
)
def test_an_attached_image_reaches_the_model(cli, loopback, flags, typed):
    Path("a.png").write_bytes(data := b"\x89PNG\r\n\x1a\n and more than sixteen bytes")
    cli(*flags, typed=typed)
    assert re.search(f"image/png.*{re.escape(base64.b64encode(data).decode())}", json.dumps(loopback.requests))


def test_odd_arguments_do_not_break_the_display(cli, loopback):
    deep = json.loads("[" * 400 + "]" * 400)
    loopback.script(together(call("list_plugins", n=10**400), call("use_tool", name=deep), call("x", n=deep)))
    assert cli("--prompt", "go", "-vv").stdout == "done\n"


def test_a_mention_grants_that_file_alone(talk, loopback):
    Path("a.txt").write_text("granted")
    Path("b.txt").write_text("withheld")
    loopback.script(together(call("read_input", path="a.txt"), call("read_input", path="b.txt")))
    assert "no file c.txt" in talk("Read @a.txt, @c.txt and me@b.txt, @param")
    assert ("granted" in loopback.results[0], "withheld" in loopback.results[1]) == (True, False)


def test_piped_data_can_be_attached(cli, loopback):
    loopback.script(call("read_input", path="/attached/stdin"))
    cli("--attach", "-", "--prompt", "go", typed="1,2,3")
    assert "1,2,3" in loopback.results[0]
    assert "--prompt" in cli("--attach", "-", exits=2).stderr


def test_each_log_is_private_and_holds_its_part(cli, loopback, home, monkeypatch):
    thought = call("llm_thought", category="decision", message="use code")
    loopback.script(together(think("hmm"), thought, js("export default () => 6 * 7")), say("an \x1b[1m answer"))
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("HYPERAGENT_TIMING_LOG", str(home / "logs/timing-mine.jsonl"))
    done = cli("--prompt", "a task", "--transcript", "--show-code", "--debug", "--tune")
    logs = {path.name.split("-")[0]: path for path in sorted((home / "logs").iterdir())}
    assert {path.stat().st_mode & 0o777 for path in logs.values()} == {0o600}
    assert re.search(r"You: a task.*\"result\":42.*an \\x1b\[1m answer", logs["transcript"].read_text(), re.DOTALL)
    coloured = logs["transcript"].with_suffix(".log").read_text()
    assert coloured != re.sub(r"\x1b\[\d+m", "", coloured) == logs["transcript"].read_text()
    assert "6 * 7" in logs["code"].read_text()
    timing, debug, tune = ([*map(json.loads, logs[n].read_text().splitlines())] for n in ("timing", "debug", "tune"))
    assert 0 < timing[1]["ms"] <= timing[-1]["toolsMs"] < timing[-1]["ms"]
    assert [line["type"] for line in debug].count("tool.call.completed") == 2
    assert [(line["category"], line["message"]) for line in tune] == [("reasoning", "hmm"), ("decision", "use code")]
    assert "    export default" in done.stderr


@pytest.mark.parametrize(
    ("flags", "shown"), [([], []), (["--verbose"], ["hmm", "42"]), (["-vv"], ["hmm", "42", "fs-read"])]
)
def test_verbosity(cli, loopback, flags, shown):
    loopback.script(together(think("hmm"), js("export default () => 6 * 7"), call("list_plugins")), say("**it**"))
    done = cli("--prompt", "go", *flags)
    assert ([word for word in ("hmm", "42", "fs-read") if re.search(rf'(^|[":]){word}\b', done.stderr, re.M)]) == shown
    assert done.stdout == "**it**\n"


def test_flags_for_markdown_effort_and_models(cli, loopback):
    loopback.answer, loopback.models = say("**it**"), ["a", "b"]
    assert cli("--reasoning-effort", "--markdown", "--prompt", "go").stdout.strip() == "it"
    assert loopback.requests[0]["reasoning_effort"] == "high"
    assert cli("--list-models").stdout.split() == ["openai:a", "openai:b", "anthropic:a", "anthropic:b"]


def test_the_shell_completes_flags_and_values(cli):
    script = f"""PATH={Path(sys.executable).parent}:$PATH; eval "$(wardian completion bash)"
        COMP_WORDS=(wardian --profile he); COMP_CWORD=2; _wardian_completion wardian; echo "${{COMPREPLY[@]}}" """
    assert cli("-c", script, program="bash").stdout == "heavy-compute\n"


def test_without_a_terminal_nothing_that_draws_is_imported(cli, loopback, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = cli(typed="go\n").stderr
    assert "terminal.view" in imported
    assert not re.search(r"\| +(rich|prompt_toolkit)\b", imported)


def test_the_runtime_is_not_imported_before_the_first_line(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = cli().stderr
    assert "terminal.conversation" in imported
    assert not re.findall(r"wardian\.(?:runtime\.runs|tools\.catalog|store\.store)|email\.utils", imported)


def test_a_run_that_hangs_and_is_killed_leaves_its_logs(cli, loopback, home, until):
    loopback.script(js(SPIN))
    process = cli.start("--prompt", "go", "--debug", "--transcript", "--cpu-timeout", 60000, "--wall-timeout", 60000)
    until(lambda: any("tool.call.started" in path.read_text() for path in home.glob("logs/debug-*")))
    assert process.poll() is None
    cli.kill(process)
    lines = [json.loads(line) | {"timestamp": 0} for line in next(home.glob("logs/debug-*")).read_text().splitlines()]
    assert [line for line in lines if lines.count(line) > 1] == []
    assert "You: go" in next(home.glob("logs/*.txt")).read_text()


def test_a_piped_line_answers_only_the_question_that_was_open(talk, loopback):
    loopback.script(call("ask_user", question="Which?", choices=["red", "blue"]), call("ask_user", question="Sure?"))
    talk("go", exits=3)
    assert "Sure?" in talk("2", "an unrelated request", flags=["--resume"], exits=3)
    talk("quite", "next", flags=["--resume"])
    assert ("blue" in loopback.results[0], "quite" in loopback.results[1]) == (True, True)
    assert loopback.requests[-1]["messages"][-1]["content"] == "next"


def test_a_piped_approval_must_be_a_plain_yes(talk, loopback):
    loopback.script(call("manage_plugin", action="enable", name="fs-write"))
    talk("go", exits=3)
    assert "yes, always, no, /cancel" in talk("yesterday's figures", flags=["--resume"], exits=3)
    assert "fs-write is on" in talk("y", "/config", flags=["--resume"])


def test_a_silent_pipe_does_not_hold_up_a_run_that_still_waits(cli, talk, loopback):
    loopback.script(call("ask_user", question="Which?"))
    talk("go", exits=3)
    process = cli.start("--resume", stdin=subprocess.PIPE)
    process.stdin.write("/config\nhalf an ans")
    process.stdin.flush()
    assert process.wait(30) == 3
    assert "Which?" in process.communicate()[1]


def test_a_refused_request_keeps_its_file_and_skill_for_the_next(talk, loopback):
    loopback.script(call("ask_user", question="Which?"))
    Path("a.txt").write_text("a")
    talk("go", exits=3)
    text = talk("/mcp-services hi", "/cancel", "next", "last", flags=["--resume", "--attach", "a.txt"], exits=2)
    assert "Kept for the next request: a.txt, /mcp-services" in text
    sent = [request["messages"][-1]["content"] for request in loopback.requests[1:]]
    assert [("a.txt" in each, "Skill mcp-services" in each) for each in sent] == [(True, True), (False, False)]


def test_a_file_that_cannot_be_attached_can_be_dropped(talk, loopback):
    assert "Dropped gone.txt" in talk("/mcp-services hi", "/detach", "next", flags=["--attach", "gone.txt"], exits=2)
    assert [request["messages"][-1]["content"] for request in loopback.requests] == ["next"]


def test_models_are_marked_as_their_provider_describes_them(talk, loopback, monkeypatch):
    monkeypatch.setenv("OLLAMA_INFERENCE_BASE_URL", loopback.back_ends["OLLAMA_INFERENCE_BASE_URL"])
    loopback.models, loopback.capabilities = ["scripted"], ["vision", "thinking"]
    text = talk("/models")
    assert re.search(r"openai:scripted +← current\n.*ollama:scripted +vision  reasoning\n", text, re.DOTALL)
    assert "Unmarked models of openai:, anthropic: may" in text
