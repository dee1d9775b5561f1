import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zlib import crc32

import pytest

from wardian import Agent
from wardian.memory import memory as memory_module
from wardian.memory import stored, vectors
from wardian.runtime.memory import memory_of

SYNONYMS = {"automobile": "car", "physician": "doctor"}


class Embeddings(ThreadingHTTPServer):
    """OpenAI's protocol. A text is its long words, with an offset that makes all texts look alike, as E5's do."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.texts, self.status, self.refuses, self.meanwhile = [], 200, None, lambda texts: None

    def vector(self, model, text):
        vector, words = [0.1] * (200 if model == "small" else 509), re.findall(r"\w{3,}", text.lower())
        for word in words:
            vector[crc32(SYNONYMS.get(word, word).encode()) % len(vector)] += len(words) ** -0.5
        return vector if model != "other" else [-value for value in vector]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, asked = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert self.path == "/v1/embeddings"
        server.texts += asked["input"]
        server.meanwhile(asked["input"])
        status = 400 if server.refuses in asked["input"] else server.status
        data = [{"index": n, "embedding": server.vector(asked["model"], text)} for n, text in enumerate(asked["input"])]
        body = json.dumps({"data": data[::-1]} if status == 200 else {"error": {"message": "no"}}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def embeddings(monkeypatch):
    with Embeddings() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for variable in "VLLM_BASE_URL", "OLLAMA_HOST":
            monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WARDIAN_EMBEDDING_MODEL", "vllm:words")
        yield server
        server.shutdown()


@pytest.fixture
def later(monkeypatch):
    """Moves memory's clock on by some seconds."""

    def move(seconds):
        clock = stored.now_ms
        for module in memory_module, stored, vectors:
            monkeypatch.setattr(module, "now_ms", lambda: clock() + seconds * 1000)

    return move


def _use(kind, request, monkeypatch):
    if kind == "postgresql":
        monkeypatch.setenv("WARDIAN_STORE", request.getfixturevalue("postgres_url"))
    if kind == "outside":
        monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
        home = request.getfixturevalue("home")
        monkeypatch.setenv("MEMORY_FOLDER", str(home / "folder"))
        (home / "config.json").write_text(json.dumps({"memoryProviders": {"default": "memory_folder:Folder"}}))
    return kind


DATABASES = ["sqlite", pytest.param("postgresql", marks=pytest.mark.cluster)]


@pytest.fixture(params=DATABASES)
def database(request, monkeypatch):
    return _use(request.param, request, monkeypatch)


@pytest.fixture(params=[*DATABASES, "outside"])
def provider(request, monkeypatch):
    return _use(request.param, request, monkeypatch)


@pytest.fixture
async def memory(provider):
    async with Agent(memory="user").runs() as runs:
        yield memory_of(runs)
