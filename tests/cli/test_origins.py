"""What people who come from HyperAgent or hypha type."""

import json
import os
import sys
from pathlib import Path

import pytest
from loopback import js, say

from wardian.cli.main import main
from wardian.cli.signposts import SIGNPOSTS
from wardian.runtime.settings import Settings


@pytest.fixture
def wardian(monkeypatch, capsys):
    def run(*args, exits=0):
        monkeypatch.setattr(sys, "argv", ["wardian", *args])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == exits, printed
        return printed.err if exits else printed.out

    return run


def test_a_command_of_theirs_names_ours(wardian):
    for typed, ours in SIGNPOSTS.items():
        assert ours in wardian(*typed.split(), "more", exits=2)
    assert "No such command" in wardian("runs", "chat", exits=2)


@pytest.mark.parametrize("verb", ["audit", "approve", "unapprove"])
def test_a_built_in_plugin_is_always_approved(wardian, verb):
    assert "/plugin enable fetch" in wardian("plugins", verb, "fetch")


def test_the_setup_flags_add_servers(wardian, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GITHUB_TOKEN", "not-a-real-token")
    for flag in "everything", "github", "filesystem", "filesystem":
        wardian(f"--mcp-setup-{flag}")
    assert (tmp_path / "mcp-files").is_dir()
    assert "--force" in wardian("--mcp-setup-filesystem", "my notes", exits=2)
    wardian("--mcp-setup-filesystem", "my notes", "--force")
    wardian("--mcp-add-http", "crm", "https://crm.example/mcp")
    assert "NAME URL" in wardian("--mcp-add-http", "crm", exits=2)
    assert [row.get("url") or row["command"] for row in json.loads(wardian("--json", "--mcp-show-config"))] == [
        "npx -y @modelcontextprotocol/server-everything",
        "https://api.githubcopilot.com/mcp/readonly",
        f"npx -y @modelcontextprotocol/server-filesystem '{Path('my notes').resolve()}'",
        "https://crm.example/mcp",
    ]


def test_hyphas_env_file_names_no_server(wardian, loopback, monkeypatch):
    monkeypatch.setattr("os.environ", dict(os.environ))
    Path(".env").write_text(f"HYPHA_BASE_URL={loopback.url}/api/v1")
    assert wardian("--env-file", ".env", "--prompt", "go") == "done\n"


def test_repeated_profiles_and_skills_add_up(wardian, loopback, monkeypatch):
    asked = []
    monkeypatch.setattr("wardian.runtime.settings.Settings.folder", lambda self: asked.append(self.chosen))
    profiles = "--profile", "file-builder", "--profile", "mcp-network"
    wardian(*profiles, "--skill", "pdf-expert", "--skill", "web-scraper", "--prompt", "go")
    assert (asked[0]["profile"], asked[0]["skill"]) == ("file-builder mcp-network", "pdf-expert web-scraper")


def test_hyphas_variables_choose_the_model(monkeypatch):
    monkeypatch.setenv("HYPHA_MODEL", "qwen3:8b")
    monkeypatch.setenv("HYPHA_PROVIDER", "ollama")
    assert Settings({})["model"] == "ollama:qwen3:8b"
    monkeypatch.setenv("WARDIAN_MODEL", "openai:gpt-5.1")
    assert Settings({})["model"] == "openai:gpt-5.1"


def test_a_session_can_be_listed_and_read(wardian, loopback):
    loopback.script(js("export default () => 1"), say("One."), say("Two."))
    long = "first " * 200
    session = json.loads(wardian("--prompt", long, "--json"))["session_id"]
    wardian("--resume", "--prompt", "second")
    assert [row["session_id"] for row in json.loads(wardian("sessions", "list", "--json"))] == [session]
    turns = json.loads(wardian("sessions", "show", session[4:10], "--json"))
    assert [(turn["prompt"].strip(), turn["result"]["output"]) for turn in turns] == [
        (long.strip(), "One."),
        ("second", "Two."),
    ]
    assert "> second\nTwo.\n" in wardian("sessions", "show", session)


def test_a_memory_is_found_through_its_relation(wardian):
    acme = wardian("memory", "add", "Acme pays in euros").strip()
    wardian("memory", "add", "Invoices go to Dana", "--relate", f"about:{acme}")
    assert f"via: {acme}" in wardian("memory", "search", "Acme", "--mode", "graph", "--explain")
    assert json.loads(wardian("memory", "list", "--json"))[0]["relations"] == [{"target": acme, "type": "about"}]
