import os
from unittest import mock
from uuid import uuid4

import pytest

from wardian.runtime.python import background
from wardian.runtime.records.trace import events_of


@pytest.fixture(params=["memory", "sqlite", pytest.param("redis", marks=pytest.mark.cluster)])
def kind(request, monkeypatch):
    """Both caches are on, in each store in turn."""
    for family in "HYPHA_SERVING_CACHE", "HYPHA_WORKCACHE":
        monkeypatch.setenv(family, request.param)
        monkeypatch.setenv(f"{family}_REDIS_PREFIX", f"{uuid4()}[*]:")
        monkeypatch.setenv(f"{family}_OPERATION_TIMEOUT_MS", "20000")
    if request.param == "redis":
        monkeypatch.setenv("REDIS_URL", request.getfixturevalue("redis_server").url)
    return request.param


@pytest.fixture(autouse=True)
def _own_variables(home):
    """Reading a config.yaml sets variables, and no test may find the user's Redis."""
    with mock.patch.dict(os.environ):
        for name in [name for name in os.environ if name.startswith("REDIS_")]:
            del os.environ[name]
        yield


@pytest.fixture
def trace():
    """A run's events, derived ones too, whose type begins with `prefix`."""

    def of(agent, result, prefix):
        async def read():
            async with agent.runs() as runs:
                lines = events_of(runs.store, await runs.find(result.run_id), derived=True)
                return [line async for line in lines if line["type"].startswith(prefix)]

        return background.wait(read())

    return of
