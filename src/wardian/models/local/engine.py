"""llama.cpp inside this process. We talk to it over its loopback port, so replies stream and can be cancelled."""

import asyncio
import json
import secrets
import threading
import urllib.request
from concurrent.futures import Future
from pathlib import Path

import xllamacpp  # type: ignore[import-untyped]
from yarl import URL

from wardian.core.failures import Failure
from wardian.models.client import Pool
from wardian.models.endpoint import Endpoint
from wardian.models.local import weights
from wardian.models.local.coder import Coder
from wardian.models.local.names import CONTEXT_TOKENS
from wardian.models.model import Model, OnDelta, Prompt, Reply
from wardian.models.openai import ChatCompletions
from wardian.models.remote import RemoteModel


class Server:
    """Blocks while it loads. llama.cpp stops when the last reference to this goes."""

    def __init__(self, path: Path) -> None:
        key = secrets.token_urlsafe()
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.n_ctx = CONTEXT_TOKENS
        params.api_keys = [key]
        params.ui = params.warmup = False
        params.verbosity = -1
        # Loading holds the interpreter's lock, so wait for the disk before that.
        with path.open("rb") as file:
            while file.read(2**24):
                pass
        try:
            self._server = xllamacpp.Server(params)
        except RuntimeError:
            raise Failure(
                f"llama.cpp cannot load {path}. Check that it is a chat model's whole GGUF file and fits in memory.",
                "permanent_dependency",
            ) from None
        address = self._server.listening_address
        self.endpoint = Endpoint(URL(address) / "v1", key, "the model's key", "the model's file")
        request = urllib.request.Request(f"{address}/props", headers={"Authorization": f"Bearer {key}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            self.calls_tools: bool = json.load(response)["chat_template_caps"]["supports_tool_calls"]


class Engine:
    """One model's server, started on first use and shared by its sessions."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._started: Future[Server] | None = None

    async def server(self) -> Server:
        if self._started is None or (self._started.done() and self._started.exception()):
            self._started = Future()
            self._started.set_running_or_notify_cancel()  # Others may be waiting too, so no one may cancel it.
            # Not the loop's executor, which would make Ctrl-C wait for the download.
            threading.Thread(target=self._start, args=(self._started,), daemon=True).start()
        return await asyncio.wrap_future(self._started)

    def _start(self, started: Future[Server]) -> None:
        try:
            started.set_result(Server(weights.fetch(self._name)))
        except OSError as error:
            started.set_exception(Failure(f"Cannot load local:{self._name}: {error.strerror}.", "permanent_dependency"))
        except Exception as error:
            started.set_exception(error)

    def close(self) -> None:
        self._started = None


class LocalModel:
    """Only the loaded model's chat template tells whether it can call tools."""

    def __init__(self, name: str, engine: Engine, pool: Pool) -> None:
        self.name = name
        self._engine, self._pool = engine, pool
        self._model: Model | None = None

    async def reply(self, prompt: Prompt, on_delta: OnDelta) -> Reply:
        if self._model is None:
            server = await self._engine.server()
            self._model = (
                RemoteModel(ChatCompletions(self.name), server.endpoint, self._pool)
                if server.calls_tools
                else Coder(self.name, server.endpoint, self._pool)
            )
        return await self._model.reply(prompt, on_delta)
