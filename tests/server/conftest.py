"""The real server, on a free port, inside the test's loop."""

import asyncio
import json
from contextlib import AsyncExitStack

import httpx2
import pytest

from wardian import Agent
from wardian.server.app import serving
from wardian.testing import ScriptedModel

KEY = "owner-key-for-the-tests"


class Api:
    def __init__(self, server, http, key=KEY):
        self.server, self.http, self.key = server, http, key

    def using(self, key):
        return Api(self.server, self.http, key)

    def _headers(self, more):
        return ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | (more or {})

    async def send(self, method, path, body=None, headers=None, **more):
        return await self.http.request(method, path, json=body, headers=self._headers(headers), **more)

    async def data(self, method, path, body=None, once=None, **more):
        reply = await self.send(method, path, body, once and {"Idempotency-Key": once}, **more)
        assert reply.is_success, reply.text
        return reply.json()["data"]

    async def refusal(self, method, path, body=None, once=None, **more):
        reply = await self.send(method, path, body, once and {"Idempotency-Key": once}, **more)
        assert reply.json()["success"] is False, reply.text
        return reply.status_code, reply.json()["error"]["code"]

    def get(self, path):
        return self.data("GET", path)

    def post(self, path, body=None, once=None):
        return self.data("POST", path, body, once)

    def chat(self, message="go", **more):
        return self.post("/chat", {"message": message, **more})

    async def events(self, path, body=None, headers=None):
        """Each with its `id:`, if it has one, as `@`."""
        async with self.http.stream(
            "POST" if body else "GET", path, json=body, headers=self._headers(headers)
        ) as reply:
            assert reply.status_code == 200, await reply.aread()
            number = {}
            async for line in reply.aiter_lines():
                if line.startswith("id: "):
                    number = {"@": int(line[4:])}
                elif line.startswith("data: "):
                    yield json.loads(line[6:]) | number
                    number = {}

    async def until(self, run, status):
        async with asyncio.timeout(30):
            while (found := await self.get(f"/runtime/runs/{run}"))["status"] != status:
                assert status == "failed" or found["status"] != "failed", found
                await asyncio.sleep(0.01)
        return found

    async def user(self, name):
        body = {"email": f"{name}@example.com", "username": name, "password": "correct horse"}
        return self.using((await self.post("/auth/register", body))["accessToken"])


@pytest.fixture
async def serve(monkeypatch, location):
    """`await serve(*steps, **settings)`. Calling it again stops the server before, and starts another on its store."""
    from argon2 import PasswordHasher

    monkeypatch.setenv("WARDIAN_API_KEY", KEY)
    monkeypatch.setattr("wardian.server.accounts._hasher", PasswordHasher(1, 64, 1))
    async with AsyncExitStack() as stack:

        async def start(*steps, model=None, hand_over=None, **settings):
            await stack.aclose()
            agent = Agent(model or ScriptedModel(*steps), **{"port": 0, "drain_time": 0} | settings)
            server = await stack.enter_async_context(serving(agent.settings, agent.app, hand_over))
            http = httpx2.AsyncClient(base_url=f"{server.url}/api/v1", trust_env=False, timeout=60, verify=False)
            return Api(server, await stack.enter_async_context(http))

        start.stop = stack.aclose
        yield start
