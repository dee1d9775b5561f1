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
def store(path):
    with closing(Store(path)) as store:
        yield store


@pytest.fixture
def rival(path):
    """A second owner. Locks on files are held by descriptor, so it is kept out just as another process would be."""
    with closing(Store(path)) as store:
        yield store


@pytest.fixture
def sql(path):
    def run(statement, *values):
        with closing(apsw.Connection(str(path))) as connection:
            return connection.execute(statement, values).fetchall()

    return run


@pytest.fixture
def elsewhere(cli):
    """Starts Python code in another process, and returns once that has printed a line."""

    def start(code):
        Path("elsewhere.py").write_text(code)
        process = cli.start("elsewhere.py", program=sys.executable, stdin=subprocess.PIPE)
        assert process.stdout.readline(), process.communicate()
        return process

    return start
