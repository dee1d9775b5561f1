"""Real servers and workers, each with a home of its own, on real PostgreSQL and Temporal."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

KEY = "the-owner-key-of-the-tests"
OWNER = {"Authorization": f"Bearer {KEY}"}
SHOP = Path(__file__).with_name("shop.py")


class Node:
    def __init__(self, home, arguments, env):
        home.mkdir()
        self.output = home / "output"
        argv = [Path(sys.executable).with_name("wardian"), *map(str, arguments)]
        with open(self.output, "w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            env = os.environ | {"WARDIAN_HOME": str(home)} | env
            self.process = subprocess.Popen(argv, cwd=home, env=env, start_new_session=True, **streams)
        self.pid = self.process.pid

    @property
    def said(self):
        return self.output.read_text()

    def hear(self, pattern):
        def heard():
            assert self.process.poll() is None, self.said
            return re.search(pattern, self.said)

        return eventually(heard)

    def send(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def kill(self):
        if self.process.poll() is None:
            self.send(signal.SIGKILL)
        self.process.wait()


class Server(Node):
    def ask(self, method, path, body=None, key=KEY):
        headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": os.urandom(8).hex()}
        reply = self.http.request(method, path, json=body, headers=headers)
        assert reply.is_success, reply.text
        return reply.json()["data"]

    def start(self, session, *steps, key=KEY):
        path = f"/runtime/sessions/{session}/commands/start-run"
        return self.ask("POST", path, {"input": json.dumps(steps)}, key)["runId"]

    def run(self, run, key=KEY):
        return self.ask("GET", f"/runtime/runs/{run}", key=key)

    def reaches(self, run, status, key=KEY):
        def reached():
            found = self.run(run, key)
            assert found["status"] == status or found["status"] not in ("completed", "failed", "cancelled"), found
            return found["status"] == status and found

        return eventually(reached)


def eventually(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


class Cluster:
    eventually = staticmethod(eventually)

    def __init__(self, folder, postgres, url, temporal):
        self.folder, self.postgres, self.url, self.temporal = folder, postgres, url, temporal
        self.nodes = []

    def node(self, kind, command, *flags, app="agent", **env):
        named = ["--app", f"{SHOP}:{app}"] if app else []
        self.nodes.append(kind(self.folder / f"home-{len(self.nodes)}", [command, *named, *flags], env))
        return self.nodes[-1]

    def workers(self, count, *flags, **more):
        workers = [self.node(Node, "worker", *flags, **more) for _ in range(count)]
        for worker in workers:
            self.queue = worker.hear(r"Working on the queue (\S+)")[1]
        return workers

    def server(self, *flags, **more):
        server = self.node(Server, "serve", "--port", 0, *flags, **more)
        url = server.hear(r"(http://127.0.0.1:\d+)\. ")[1]
        server.http = httpx2.Client(base_url=f"{url}/api/v1", headers=OWNER, timeout=150, trust_env=False)
        return server

    def book(self, name):
        """Its entries, each with the process that made it."""
        lines = (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []
        return [(entry, int(pid)) for entry, pid in map(str.split, lines)]

    def author(self, book, entry):
        """The worker that makes this entry, once one has."""
        pid = eventually(lambda: dict(self.book(book)).get(entry))
        return next(node for node in self.nodes if node.pid == pid)

    def open(self, gate):
        (self.folder / gate).touch()

    def sql(self, statement):
        return self.postgres.sql(statement, self.url.rpartition("/")[2])

    def ask_temporal(self, *arguments):
        arguments = *arguments, "--address", self.temporal.address, "--output", "json"
        process = self.temporal.spawn("temporal", *arguments, stdout=subprocess.PIPE)
        return json.loads(process.communicate()[0] or "null")


@pytest.fixture
def settings(monkeypatch, postgres_url, temporal_server, tmp_path):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    monkeypatch.setenv("WARDIAN_STORE", postgres_url)
    monkeypatch.setenv("WARDIAN_TEMPORAL", temporal_server.address)


@pytest.fixture
def cluster(settings, tmp_path, monkeypatch, postgres_server, postgres_url, temporal_server):
    for name, value in {"WARDIAN_LEASE_SECONDS": "3", "WARDIAN_API_KEY": KEY, "SHOP": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    cluster = Cluster(tmp_path, postgres_server, postgres_url, temporal_server)
    yield cluster
    for node in cluster.nodes:
        node.kill()
        if hasattr(node, "http"):
            node.http.close()
        print(node.output, node.pid, node.said[-3000:], sep="\n")
    assert not [node.output for node in cluster.nodes if "Traceback" in node.said]
