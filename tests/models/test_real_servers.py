"""`llamacpp:` and `ollama:` against the real servers, which .ci/llama-server installs."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from wardian.core.failures import Failure
from wardian.core.messages import AssistantMessage, Image, ToolCall, ToolResult, ToolResults, UserMessage

pytestmark = [pytest.mark.local, pytest.mark.timeout(900)]

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "wardian-servers")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
MODELFILE = '''FROM {weights}
PARAMETER num_predict 8
PARAMETER num_thread 1
PARAMETER temperature 0
TEMPLATE """{{{{ .Tools }}}}{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}{{{{ range .ToolCalls }}}}<tool_call>{{{{ .Function }}}}</tool_call>{{{{ end }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
'''


def program(name):
    if not (path := CACHE / name / "bin" / name).exists():
        pytest.skip("run .ci/llama-server")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def serving(command, ready_url, env=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                assert process.poll() is None, "the server did not start"
                with suppress(OSError), opener.open(ready_url):
                    break
                time.sleep(0.2)
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module", params=["llamacpp", "ollama"])
def real(request, tmp_path_factory):
    """A model's name, and the variables that reach it."""
    weights = pytest.importorskip("wardian.models.local.weights").fetch("tiny")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    if request.param == "llamacpp":
        options = f"--port {port} --alias tiny --ctx-size 512 --parallel 1 --threads 1 --predict 8 --temp 0"
        with serving([program("llama-server"), "--model", weights, *options.split()], f"{url}/health"):
            yield "llamacpp:tiny", {"LLAMA_CPP_BASE_URL": url}
        return
    home = tmp_path_factory.mktemp("ollama")
    env = {"HOME": str(home), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "512"}
    (home / "Modelfile").write_text(MODELFILE.format(weights=weights))
    with serving([program("ollama"), "serve"], url, env):
        subprocess.run([program("ollama"), "create", "tiny"], cwd=home, env=env, check=True, capture_output=True)
        yield "ollama:tiny", {"OLLAMA_INFERENCE_BASE_URL": url}


@pytest.fixture
def chat(real, connect):
    name, env = real
    return connect(name, **env)


async def test_a_history_with_calls_is_answered(chat):
    chat.messages += [
        AssistantMessage("other:m", calls=(ToolCall("look", '{"at":"it"}', id=1),)),
        ToolResults((ToolResult(1, "a fern"),)),
        UserMessage("Say hello."),
    ]
    first = await chat.reply(context_window=512)
    assert first.message.text == "".join(text for _, text in chat.deltas) != ""
    chat.messages.append(UserMessage("Again."))
    second = await chat.reply(context_window=512)
    assert second.usage.input_tokens > first.usage.input_tokens > 20
    if chat.model.name.startswith("llamacpp"):
        assert second.usage.cached_tokens >= first.usage.input_tokens - 1


async def test_the_servers_responses_api_is_read(real, connect):
    (url,) = real[1].values()
    chat = connect("openai:tiny", OPENAI_BASE_URL=f"{url}/v1", WARDIAN_OPENAI_API="responses")
    reply = await chat.reply(tools=())
    assert reply.message.text == "".join(text for _, text in chat.deltas) != ""
    assert reply.usage.input_tokens > 5


async def test_the_compatible_endpoint_loses_no_words_unnoticed(real, connect):
    (url,) = real[1].values()
    with pytest.raises(Failure) as caught:
        await connect("openai:tiny", OPENAI_BASE_URL=f"{url}/v1").reply(messages=[UserMessage("fern " * 2000)])
    assert caught.value.category == "context_overflow"


async def test_the_model_is_listed(chat):
    name = chat.model.name
    assert await chat.models.list(name.partition(":")[0]) in ([name], [f"{name}:latest"])
    assert [can["vision"] for can in (await chat.models.described(name.partition(":")[0])).values()] == [False]


async def test_one_user_cannot_hit_the_prefix_that_another_left(chat):
    if not chat.model.name.startswith("llamacpp"):
        pytest.skip("this Ollama does not report cache hits")
    secret = {"messages": [UserMessage("fern " * 200)], "tools": ()}
    hits = [(await chat.reply(user=user, **secret)).usage.cached_tokens for user in ("ann", "ann", "bob")]
    assert hits[2] < 20 < 200 < hits[1]


async def test_a_prompt_past_the_window_is_refused_with_the_remedy(chat):
    with pytest.raises(Failure, match=r"--ctx-size|--context-window") as caught:
        await chat.reply(messages=[UserMessage("fern " * 2000)], context_window=512)
    assert caught.value.category == "context_overflow"


async def test_an_image_is_refused_and_then_left_out(chat):
    chat.messages = [UserMessage("What is this?", (Image("image/png", PIXEL),))]
    with pytest.raises(Failure, match="Use a model that sees"):
        await chat.reply(context_window=512)
    chat.messages.append(UserMessage("Say hello."))
    assert (await chat.reply(context_window=512)).message.text
