import os
from contextlib import asynccontextmanager

import pytest

from wardian import Agent
from wardian.runtime.resources import Resources
from wardian.runtime.runs import Runs


@pytest.fixture
def worker(location, tmp_path_factory, monkeypatch):
    """Opens the store from a home of its own, as another machine would."""

    @asynccontextmanager
    async def opened(model=None, **settings):
        monkeypatch.setenv("WARDIAN_HOME", str(tmp_path_factory.mktemp("worker")))
        agent = Agent(model, store=os.environ.get("WARDIAN_STORE", location), **settings)
        resources = Resources(agent.settings)
        try:
            yield Runs(resources, agent.settings, agent.app)
        finally:
            await resources.close()

    return opened
