"""What sets each provider apart. The scripted streams follow the providers' SDK types and reported traffic."""

import time
from itertools import permutations

import pytest
from loopback import Response, call, chunk, item, lines, raw, say, think, together

from wardian.core.failures import Failure
from wardian.core.messages import Usage, UserMessage
from wardian.models.catalog import PROVIDERS, address
from wardian.models.endpoint import from_environment

RESPONSES = "openai:gpt-5.5"
EVERY = [RESPONSES, *(f"{prefix}:m" for prefix in PROVIDERS)]
GO = UserMessage("go")


def completed(**response):
    return {"type": "response.completed", "response": {"status": "completed"} | response}


@pytest.mark.parametrize("name", EVERY)
async def test_a_turn_with_reasoning_and_two_calls(server, connect, name):
    server.script(together(think("hmm"), say("Looking."), call("look", a=1), call("look")), say("Seen."))
    chat = connect(name)
    reply = await chat.reply()
    assert [(each.name, each.arguments) for each in reply.message.calls] == [("look", '{"a":1}'), ("look", "{}")]
    assert chat.deltas == [("reasoning", "hmm"), ("text", "Looking.")]
    assert reply.usage == Usage(server.sizes[0] // 4, 10)
    chat.answer("one", "two")
    chat.resume()
    assert (await chat.reply()).message.text == "Seen."
    assert server.results == ["one", "two"]
    assert "hmm" in str(server.requests[-1])


async def test_history_survives_every_switch(server, connect):
    for first, second in permutations([RESPONSES, "anthropic:m", "gemini:m", "ollama:m"], 2):
        server.script(together(think("private"), say("Looking."), call("look", at="moon")), say("Seen."))
        chat = connect(first)
        await chat.reply()
        chat.answer("cheese")
        chat.resume(second)
        assert (await chat.reply()).message.text == "Seen."
        sent = str(server.requests[-1])
        assert all(word in sent for word in ("Looking.", "moon", "cheese"))
        assert "private" not in sent


@pytest.mark.parametrize(
    ("name", "env", "path"),
    [
        ("openai:gpt-5.2", {}, "/v1/chat/completions"),
        ("openai:deepseek-v4-pro", {}, "/v1/chat/completions"),
        ("openai:gpt-5.1-codex", {}, "/v1/responses"),
        ("openai:gpt-6-sol", {}, "/v1/responses"),
        ("openai:gpt-6-sol", {"WARDIAN_OPENAI_API": "chat"}, "/v1/chat/completions"),
        ("azure:mine", {"WARDIAN_OPENAI_API": "responses"}, "/openai/v1/responses"),
        ("sglang:m", {"SGLANG_ENDPOINT": "/generate"}, "/v1/chat/completions"),
        ("llamacpp:m", {"LLAMA_CPP_ENDPOINT": "/completion"}, "/v1/chat/completions"),
        ("sglang:m", {"SGLANG_ENDPOINT": "/openai/generate"}, "/openai/v1/chat/completions"),
        ("vllm:m", {"VLLM_ENDPOINT": "/v1/completions"}, "/v1/chat/completions"),
        ("ollama:m", {"OLLAMA_INFERENCE_ENDPOINT": "/api/generate"}, "/api/chat"),
        ("vllm:m", {"VLLM_ENDPOINT": "/openai/v1/chat/completions"}, "/openai/v1/chat/completions"),
    ],
)
async def test_paths(server, connect, name, env, path):
    await connect(name, **env).reply()
    assert server.paths == [path]


@pytest.mark.parametrize(
    ("prefix", "variable", "typed", "meant"),
    [
        ("vllm", "VLLM_BASE_URL", "http://gpu.example/v1/", "http://gpu.example"),
        ("azure", "AZURE_OPENAI_ENDPOINT", "https://a.example/openai/v1/", "https://a.example"),
        ("ollama", "OLLAMA_HOST", "gpu.example", "http://gpu.example:11434"),
        ("ollama", "OLLAMA_HOST", "gpu.example:81", "http://gpu.example:81"),
    ],
)
def test_addresses_as_people_type_them(prefix, variable, typed, meant):
    assert address(PROVIDERS[prefix], {variable: typed}) == (variable, meant)


async def test_a_back_ends_own_time_limit(server, connect):
    server.answer = lambda _: time.sleep(0.5) or say("late")
    with pytest.raises(Failure, match=r"0\.05 s.*VLLM_TIMEOUT_MS"):
        await connect("vllm:m", VLLM_TIMEOUT_MS="50").reply()


async def test_vllm_picks_its_own_model_when_none_is_named(server, connect):
    await connect("vllm:default").reply()
    assert "model" not in server.requests[0]


@pytest.mark.parametrize("name", ["ollama:m", "openai:m"])
async def test_a_silently_shortened_prompt_is_noticed(server, connect, name):
    usage = {"usage": {"prompt_tokens": 2051}, "system_fingerprint": "fp_ollama"}
    native = lines({"done": True, "message": {"content": "Eh?"}, "prompt_eval_count": 2051})
    server.answer = lambda _: native if name == "ollama:m" else raw(chunk("stop", content="Eh?"), usage, "[DONE]")
    chat = connect(name)
    with pytest.raises(Failure, match=r"only 2,051 tokens.*OLLAMA_CONTEXT_LENGTH") as caught:
        await chat.reply(messages=[UserMessage("The quick brown fox. " * 3200)])
    assert caught.value.category == "context_overflow"
    assert (await chat.reply(messages=[UserMessage("-" * 64_000)])).message.text == "Eh?"


async def test_ollama_is_given_the_window_and_told_not_to_shorten(server, connect):
    await connect("ollama:m").reply(context_window=20_000)
    assert (server.requests[0]["options"], server.requests[0]["truncate"]) == ({"num_ctx": 20_000}, False)


FAILED = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded", "message": "Long"}}}


@pytest.mark.parametrize(
    ("name", "response", "category"),
    [
        ("ollama:m", lines({"done": False, "message": {"content": "Half"}}), "transient_dependency"),
        ("ollama:m", lines({"error": "the input length exceeds the context length"}), "context_overflow"),
        ("ollama:m", Response(b"<title>Router</title>"), "permanent_dependency"),
        (RESPONSES, raw({"type": "response.output_text.delta", "delta": "Half"}), "transient_dependency"),
        (RESPONSES, raw(FAILED), "context_overflow"),
        (RESPONSES, raw({"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"}), "rate_limit"),
        (RESPONSES, raw(completed(incomplete_details={"reason": "content_filter"})), "authorization"),
    ],
)
async def test_failures_inside_a_stream(server, connect, name, response, category):
    server.script(response)
    with pytest.raises(Failure) as caught:
        await connect(name).reply()
    assert caught.value.category == category


async def test_responses_items_go_back_in_order_with_their_phases(server, connect):
    def said(text, phase):
        return item({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]})

    sealed = {"type": "reasoning", "summary": [], "encrypted_content": "x-signed"}
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 5}}
    server.script(
        raw(*said("One.", "commentary"), *item(sealed), *said("Two.", "final_answer"), completed(usage=usage))
    )
    chat = connect(RESPONSES)
    reply = await chat.reply()
    assert (reply.message.text, reply.usage) == ("One.\n\nTwo.", Usage(9, 2, 5))
    chat.messages.append(GO)
    chat.resume()
    await chat.reply()
    one, thought, two = server.requests[1]["input"][1:-1]
    assert (one["phase"], thought, two["phase"], two["content"].strip()) == (
        "commentary",
        sealed,
        "final_answer",
        "Two.",
    )
    assert server.requests[1]["store"] is False


async def test_geminis_signature_goes_back_and_a_foreign_call_is_excused(server, connect):
    extra = {"google": {"thought_signature": "sealed"}}
    calls = [
        {"id": "a", "function": {"name": "look"}, "extra_content": extra},
        {"id": "b", "function": {"name": "look"}},
    ]
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}}
    server.script(raw(chunk("stop", tool_calls=calls), usage, "[DONE]"))
    chat = connect("gemini:m")
    assert (await chat.reply()).usage.output_tokens == 105
    chat.answer("one", "two")
    for name, signature in ("gemini:m", "sealed"), ("gemini:other", "skip_thought_signature_validator"):
        chat.resume(name)
        await chat.reply(messages=chat.messages[:3])
        first, second = server.requests[-1]["messages"][2]["tool_calls"]
        assert first["extra_content"] == {"google": {"thought_signature": signature}}
        assert "extra_content" not in second


async def test_openrouters_details_are_joined_and_follow_their_call(server, connect):
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "opaque", "id": "tool_b", "index": 0}
    server.script(
        raw(
            *(chunk(reasoning=piece, reasoning_details=[text | {"text": piece}]) for piece in ("Let", " me")),
            chunk(reasoning_details=[text | {"signature": "signed"}, sealed]),
            chunk("tool_calls", tool_calls=[{"id": f"tool_{n}", "function": {"name": "look"}} for n in "ab"]),
            "[DONE]",
        )
    )
    chat = connect("openrouter:anthropic/m")
    await chat.reply()
    assert chat.deltas == [("reasoning", "Let"), ("reasoning", " me")]
    chat.answer("one", "two")
    chat.resume()
    await chat.reply()
    sent = server.requests[-1]["messages"][2]
    whole = text | {"text": "Let me", "signature": "signed"}
    assert sent["reasoning_details"] == [whole, sealed | {"id": sent["tool_calls"][1]["id"]}]


@pytest.mark.parametrize(
    ("name", "field"), [("vllm:m", "cache_salt"), ("sglang:m", "cache_salt"), ("azure:m", "prompt_cache_key")]
)
async def test_each_user_has_a_cache_of_their_own(server, connect, name, field):
    chat = connect(name)
    for user in ("ann", "bob"):
        await chat.reply(user=user, messages=[GO])
    await connect(name).reply(user="ann")
    await connect(name, WARDIAN_CACHE_SECRET="another").reply(user="ann")
    ann, bob, again, elsewhere = (request[field] for request in server.requests)
    assert ann == again
    assert len({ann, bob, elsewhere}) == 3
    assert "ann" not in ann


@pytest.mark.parametrize("prefix", ["anthropic", "azure", "gemini", "llamacpp", "ollama", "openai"])
async def test_without_a_salt_users_prompts_differ_from_their_first_line(server, connect, prefix):
    chat = connect(f"{prefix}:m")
    for user in ("ann", "bob", "ann", "owner"):
        await chat.reply(user=user, messages=[GO])
    ann, bob, again, owner = (str(sent.get("system") or sent["messages"][0]) for sent in server.requests)
    assert ann == again != bob
    assert ["'Be brief." in each for each in (ann, bob, owner)] == [False, False, True]


async def test_only_openai_itself_is_sent_its_cache_key(server, openai):
    await openai.reply(user="ann")
    assert "prompt_cache_key" not in server.requests[0]
    assert "prompt_cache_key" in from_environment({"OPENAI_API_KEY": "k"}, PROVIDERS["openai"]).for_user("ann")


async def test_prefix_hashes_follow_the_request_and_survive_a_resume(chat):
    first = (await chat.reply()).prefix
    chat.messages.append(GO)
    second = (await chat.reply()).prefix
    assert first[0] == second[0]
    assert first[1] != second[1]
    chat.resume()
    assert (await chat.reply(messages=chat.messages[:3])).prefix == second
    assert not set((await chat.reply(messages=chat.messages[:3], system="Other.")).prefix) & set(second)
