"""A test that takes `location`, or a fixture built on it, runs on both databases."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from wardian.store.store import Store


@pytest.fixture
def path(home):
    return home / "wardian.db"


@pytest.fixture
def store(location):
    with closing(Store(location)) as store:
        yield store


@pytest.fixture
def rival(location):
    """A second owner, which is kept out just as another process would be."""
    with closing(Store(location)) as store:
        yield store


@pytest.fixture
def sql(location, request):
    def run(statement):
        if not isinstance(location, Path):
            return request.getfixturevalue("postgres_server").sql(statement, str(location).rpartition("/")[2])
        with closing(apsw.Connection(str(location))) as connection:
            connection.set_busy_timeout(10_000)
            return connection.execute(statement).fetchall()

    return run


@pytest.fixture
def seem_dead(location, sql):
    """Makes every owner look dead, as a cleaner of old files or a long silence would."""
    if isinstance(location, Path):
        return lambda: shutil.rmtree(f"{location}-owners")
    return lambda: sql("DELETE FROM owners")


@pytest.fixture
def elsewhere(cli):
    """Starts Python code in another process, and returns once that has printed a line."""

    def start(code):
        Path("elsewhere.py").write_text(code)
        process = cli.start("elsewhere.py", program=sys.executable, stdin=subprocess.PIPE)
        assert process.stdout.readline(), process.communicate()
        return process

    return start
