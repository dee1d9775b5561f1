"""Every test gets a home and a current folder of its own, and sees none of the user's settings."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from loopback import Loopback

pytest_plugins = ["services"]
# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

_PROVIDERS = ("OPENAI_", "ANTHROPIC_", "AZURE_", "GEMINI_", "OPENROUTER_", "OLLAMA_", "SGLANG_", "VLLM_", "LLAMA_CPP_")
_PROVIDERS += ("DEEPSEEK_", "GOOGLE_", "KIMI_", "SILICONFLOW_", "GROQ_", "TOGETHER_")
_SETTINGS = ("WARDIAN_", "HYPERAGENT_", "HYPERLIGHT_", "HYPHA_", "COPILOT_", "OTEL_", "TEMPORAL_", *_PROVIDERS)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith(_SETTINGS):
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home").resolve()
    monkeypatch.setenv("WARDIAN_HOME", str(folder))
    monkeypatch.setenv("WARDIAN_SANDBOX", "process")
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    return folder


@pytest.fixture
def base(tmp_path):
    """A folder to grant."""
    folder = tmp_path.resolve() / "base"
    folder.mkdir()
    return folder


@pytest.fixture
def loopback(monkeypatch):
    """A scripted model over HTTP, which `openai:` and `anthropic:` now point at."""
    server = Loopback()
    for name, value in (server.env | {"WARDIAN_MODEL": "openai:scripted"}).items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()
    assert server.faults == []


class Command:
    """The real `wardian` command, or another program."""

    def __init__(self):
        self.started = []

    def start(self, *args, program=None, stdin=subprocess.DEVNULL):
        argv = [program or Path(sys.executable).with_name("wardian"), *map(str, args)]
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(subprocess.Popen(argv, encoding="utf-8", start_new_session=True, **pipes))
        return self.started[-1]

    def __call__(self, *args, exits=0, typed="", program=None):
        process = self.start(*args, program=program, stdin=subprocess.PIPE)
        out, err = process.communicate(typed, timeout=100)
        assert "Traceback" not in err
        assert process.returncode == exits, out + err
        return subprocess.CompletedProcess(args, exits, out, err)

    def json(self, *args, exits=0):
        return json.loads(self(*args, "--json", exits=exits).stdout)

    @staticmethod
    def kill(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture
def cli():
    command = Command()
    yield command
    for process in command.started:
        if process.poll() is None:
            command.kill(process)


@pytest.fixture
def until():
    def wait(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.005)
        return value

    return wait
