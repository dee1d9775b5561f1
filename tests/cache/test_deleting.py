"""What a user deletes is gone from the caches too."""

import json

import pytest
from click.testing import CliRunner

from wardian import Agent
from wardian.cli.main import wardian
from wardian.testing import ScriptedModel, js


@pytest.fixture
def quoted(home, monkeypatch):
    """A run whose secret is in both caches, and a function that names the caches that hold it."""
    monkeypatch.setenv("HYPHA_SERVING_CACHE", "sqlite")
    monkeypatch.setenv("HYPHA_WORKCACHE", "sqlite")

    def holders():
        return {path.name.partition(".")[0] for path in home.glob("cache/*.db*") if b"QUOKKA" in path.read_bytes()}

    result = Agent(ScriptedModel(js("export default () => 'QUOKKA-4711'"), "It is QUOKKA-4711.")).run("The code?")
    assert holders() == {"serving", "work"}
    return result, holders


def command(*arguments):
    result = CliRunner().invoke(wardian, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_deleting_a_session(quoted):
    result, holders = quoted
    command("sessions", "delete", result.session_id)
    assert holders() == set()


def test_a_hard_delete_of_a_memory(quoted):
    record = json.loads(command("memory", "add", "The door code is QUOKKA-4711", "--json"))
    command("memory", "delete", record["id"], "--hard")
    assert quoted[1]() == set()
