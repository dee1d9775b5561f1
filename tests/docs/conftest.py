import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import trustme
from docs.pages import PAGES, ROOT, swap
from fetch.web import Network, Server
from services import free_ports

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
DOCS = "".join(path.read_text("utf-8") for path in PAGES.values())
PRELUDE = """set -eo pipefail
pip() { [[ $1 == install ]]; }
uv() { [[ $1 == run ]]; shift; [[ $1 != --extra ]] || shift 2; "$@"; }
curl() { command curl --fail-with-body --silent --show-error --write-out '\\n' "$@"; }
last_run() { wardian runs list | grep -o 'run_[0-9a-f]*' | sed -n 1p; }
wardian() {
  case $1 in
    worker) command wardian "$@" & ;;
    serve) command wardian "$@" &
      until curl "http://127.0.0.1:$WARDIAN_PORT/api/v1/ready" &>/dev/null; do kill -0 $!; sleep 0.1; done ;;
    *) command wardian "$@" ;;
  esac
}
"""
"""Everything is installed already, so `pip` and `uv` install nothing. A server goes on as if in another terminal."""


class Shell:
    """Runs examples in bash, in a folder that is also the user's home. Port 3000 becomes `port`."""

    def __init__(self, folder):
        self.folder, self.started, self.real_home = folder, [], Path.home()
        (self.port,) = free_ports(1)
        self.address = f"127.0.0.1:{self.port}"

    def program(self, name, *command):
        (self.folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (self.folder / name).chmod(0o755)

    def __call__(self, example, changes=None, exits=0, seconds=90):
        script = re.sub(r"(?<=127\.0\.0\.1:)3000\b|(?<=--port )3000\b", str(self.port), swap(example, changes or {}))
        for address in re.findall(r"(?:https?|postgresql|redis)://(?:\S+@)?([\w.:-]+)", script):
            ours = re.fullmatch(r"127\.0\.0\.1:\d+", address) and address not in DOCS
            assert ours, f"Point {address} at a server of the test's own."
        assert {a or b for a, b in re.findall(r"\.\[(\w+)\]|--extra (\w+)", script)} <= EXTRAS.keys()
        out, err = (self.folder / f"{len(self.started)}.{name}" for name in ("out", "err"))
        with out.open("w") as stdout, err.open("w") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.started.append(subprocess.Popen(["bash", "-c", PRELUDE + script], start_new_session=True, **streams))
        with suppress(subprocess.TimeoutExpired):
            self.started[-1].wait(seconds)
        self.stderr = err.read_text()
        said = "".join(path.read_text() for path in sorted(self.folder.glob("*.err")))
        assert (self.started[-1].returncode, "Traceback" in said) == (exits, False), out.read_text() + said
        return out.read_text()

    def close(self):
        for process in self.started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def sh(home, loopback, tmp_path, monkeypatch):
    shell = Shell(tmp_path)
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "WARDIAN_HOME"]:
        monkeypatch.delenv(name)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    ours = {"HOME": os.getcwd(), "PATH": path, "WARDIAN_PORT": str(shell.port), "HF_HUB_OFFLINE": "1"}
    for name, value in (loopback.back_ends | ours).items():
        monkeypatch.setenv(name, value)
    yield shell
    shell.close()


@pytest.fixture
def configure(home):
    return lambda text: (home / "config.json").write_text(text if isinstance(text, str) else json.dumps(text))


@pytest.fixture
def web(loopback, tmp_path, monkeypatch):
    """Stands for the hosts that examples name. This process can reach only it, `web.own` and the model."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Server(authority, ["api.github.com", "api.stripe.com", "example.com"]) as server, Server() as server.own:
        Network(monkeypatch.setattr, server.port, server.own.port, int(loopback.url.rpartition(":")[2]))
        yield server
