"""Real servers, each on loopback ports of its own. `.ci/services` installs them; tests that use them are `cluster`.

Each test process starts a server when it first needs one. A test that stops one must start it again.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

ROOT = os.geteuid() == 0
_CACHE = Path("/opt" if ROOT else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PROGRAMS = _CACHE / "wardian-servers" / "services" / "bin"
PASSWORD = "fern-and-moss"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Service:
    """Its data is in `folder`, and survives `stop` and `start`."""

    user = None
    stop_signal = signal.SIGKILL

    def __init__(self):
        if not (PROGRAMS / self.program).exists():
            pytest.fail(f"{self.program} is not installed. Run .ci/services.", pytrace=False)
        self.folder = Path(tempfile.mkdtemp(prefix=f"wardian-{self.program}-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port, *self.ports = free_ports(9)
        self.process = None
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.close()
            raise

    def spawn(self, program, *args, **more):
        env = {"PATH": os.defpath, "HOME": str(self.folder), "LC_ALL": "C"}
        with open(self.folder / "log", "a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | more
            argv = [PROGRAMS / program, *map(str, args)]
            return subprocess.Popen(argv, cwd=self.folder, env=env, user=self.user, start_new_session=True, **streams)

    def prepare(self):
        pass

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True

    def start(self):
        self.process = self.spawn(self.program, *self.arguments)
        deadline = time.monotonic() + 90
        while not self.ready():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
            assert time.monotonic() < deadline, (self.folder / "log").read_text()[-3000:]
            time.sleep(0.05)

    def stop(self):
        """Abruptly, as in a crash."""
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)


class PostgreSQL(Service):
    program = "postgres"
    user = "nobody" if ROOT else None
    stop_signal = signal.SIGQUIT

    def prepare(self):
        self.data = self.folder / "data"
        (self.folder / "password").write_text(PASSWORD)
        options = "--username=wardian --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-sync"
        # Like most real ones, it does not sort text by its bytes.
        locale = "--locale=C --locale-provider=icu --icu-locale=en-US"
        made = self.spawn("initdb", self.data, *options.split(), *locale.split())
        assert made.wait() == 0, (self.folder / "log").read_text()
        self.arguments = "-D", self.data, "-h", "127.0.0.1", "-p", self.port, "-k", ""

    def url(self, database="postgres"):
        return f"postgresql://wardian:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def ready(self):
        return self.spawn("pg_isready", "-h", "127.0.0.1", "-p", self.port, "-U", "wardian", "-q").wait() == 0

    def sql(self, statement, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self, options=""):
        """The URL of an empty one."""
        self.sql(f"CREATE DATABASE {(name := f'd{os.urandom(6).hex()}')} {options}")
        return self.url(name)


class S3(Service):
    """Without the keys in `env`, a client would ask the cloud's metadata address for some."""

    program = "weed"

    def prepare(self):
        keys = [{"accessKey": "wardian", "secretKey": PASSWORD}]
        identity = {"name": "wardian", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = [f"-{name}={port}" for name, port in zip(names, [self.port, *self.ports], strict=False)]
        options = "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3.port.iceberg=0 -volume.max=0"
        small = "-master.volumeSizeLimitMB=16 -s3.localSocket=s3.sock -filer.localSocket=filer.sock"
        self.arguments = "server", "-s3", "-s3.config=s3.json", *options.split(), *small.split(), *ports
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "wardian",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
        }

    def client(self, url="s3://wardian"):
        from obstore.store import S3Store

        config = {name.lower(): value for name, value in self.env.items()}
        return S3Store.from_url(
            url, config=config, client_options={"allow_http": True}, retry_config={"max_retries": 0}
        )

    def ready(self):
        """An administrator's first upload makes the bucket."""
        from obstore.exceptions import BaseError

        with suppress(BaseError, OSError):
            return bool(self.client().put("ready", b"ready" * 1000))

    def objects(self, url):
        client = self.client(url)
        return {each["path"]: bytes(client.get(each["path"]).bytes()) for page in client.list() for each in page}


class Temporal(Service):
    program = "temporal"

    def prepare(self):
        self.address = f"127.0.0.1:{self.port}"
        ports = "--port", self.port, "--http-port", self.ports[0], "--metrics-port", self.ports[1]
        self.arguments = "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--db-filename", "data.db", *ports

    def ready(self):
        asked = "operator", "namespace", "describe", "--namespace", "default", "--address", self.address
        return super().ready() and self.spawn("temporal", *asked).wait() == 0


class Redis(Service):
    program = "redis-server"

    def prepare(self):
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.arguments = "--bind", "127.0.0.1", "--port", self.port, "--save", ""


def _shared(kind, name):
    @pytest.fixture(scope="session", name=name)
    def service():
        with closing(kind()) as server:
            yield server

    return service


postgres_server = _shared(PostgreSQL, "postgres_server")
s3_server = _shared(S3, "s3_server")
temporal_server = _shared(Temporal, "temporal_server")
redis_server = _shared(Redis, "redis_server")


@pytest.fixture
def postgres_url(postgres_server):
    url = postgres_server.new_database()
    yield url
    postgres_server.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def bucket(s3_server, monkeypatch, home):
    """An empty folder in a bucket, which WARDIAN_BLOBS now names."""
    url = f"s3://wardian/{os.urandom(6).hex()}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (s3_server.env | {"WARDIAN_BLOBS": url}).items():
        monkeypatch.setenv(name, value)
    return url


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.cluster)])
def location(request, home, monkeypatch):
    """Runs a test on each database. WARDIAN_STORE names the store, and `Store(location)` opens it."""
    from wardian.store.location import locate

    if request.param == "sqlite":
        return home / "wardian.db"
    monkeypatch.setenv("WARDIAN_STORE", url := request.getfixturevalue("postgres_url"))
    return locate(url)
