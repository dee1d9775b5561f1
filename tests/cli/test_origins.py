"""What people who come from HyperAgent or hypha type."""

import json
import sys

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


def test_a_built_in_plugin_needs_no_approval(wardian):
    assert "/plugin enable fetch" in wardian("plugins", "approve", "fetch", exits=2)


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
