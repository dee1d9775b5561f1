import asyncio
import socket
from contextlib import aclosing

import pytest
from loopback import say

from wardian import Failure, tool
from wardian.core.messages import AssistantMessage, Usage
from wardian.models.catalog import PROVIDERS
from wardian.models.model import Reply
from wardian.testing import ScriptedModel, call, js


class Typist:
    """A model that writes what the test feeds it, until None."""

    name = "typist"

    def __init__(self):
        self.pieces = asyncio.Queue()

    def feed(self, *pieces):
        for piece in pieces:
            self.pieces.put_nowait(piece)

    async def reply(self, prompt, on_delta):
        text = []
        while (piece := await self.pieces.get()) is not None:
            if isinstance(piece, Exception):
                raise piece
            on_delta("text", piece)
            text.append(piece)
            await asyncio.sleep(0)
        return Reply(AssistantMessage(self.name, "".join(text)), Usage(10, 5))


@tool(effect="read")
def stock(sku: str) -> int:
    """Units in the warehouse."""
    return 7


async def test_a_chat_gives_the_answer_with_its_calls_and_usage(serve):
    api = await serve(call("stock", sku="a"), "Seven.", tools=[stock])
    answer = await api.chat()
    assert (answer["content"], answer["finishReason"], answer["model"]) == ("Seven.", "stop", "scripted")
    assert [each["name"] for each in answer["toolCalls"]] == ["stock"]
    assert answer["usage"]["totalTokens"] == answer["usage"]["inputTokens"] + answer["usage"]["outputTokens"] > 0


async def test_a_stream_tells_of_calls_and_then_the_answer(serve):
    api = await serve(call("stock", sku="a"), "Seven.", tools=[stock])
    told = [(each["type"], each.get("content")) async for each in api.events("/chat/stream", {"message": "go"})]
    assert told == [
        ("start", None),
        ("call", '{"sku":"a"}'),
        ("result", "7"),
        ("content", "Seven."),
        ("done", "Seven."),
    ]


async def test_text_comes_as_it_is_written_and_a_retry_voids_it(serve):
    api = await serve(model=(model := Typist()))
    async with aclosing(api.events("/chat/stream", {"message": "go"})) as events:
        await anext(events)
        model.feed("False ")
        assert (await anext(events))["content"] == "False "
        model.feed(Failure("cut off", "transient_dependency"))
        assert (await anext(events))["type"] == "retry"
        model.feed("One\n\ndata: two", None)
        *pieces, done = [each async for each in events]
    assert "".join(each["content"] for each in pieces) == done["content"] == "One\n\ndata: two"


async def test_hanging_up_does_not_end_the_run_and_a_late_reader_gets_the_text_so_far(serve):
    api = await serve(model=(model := Typist()))
    model.feed("Early, ")
    async with aclosing(api.events("/chat/stream", {"message": "go"})) as events:
        run = (await anext(events))["runId"]
        await anext(events)
    async with aclosing(api.events(f"/runtime/runs/{run}/stream")) as events:
        assert await anext(each["content"] async for each in events if each["type"] == "delta") == "Early, "
    model.feed("late.", None)
    assert (await api.until(run, "completed"))["output"] == "Early, late."


async def test_a_reader_that_reads_nothing_does_not_stall_its_run(serve):
    api = await serve(model=(model := Typist()))
    run = (await api.post("/runtime/sessions/s/commands/start-run", {"input": "go"}, "k"))["runId"]
    with socket.socket() as stuck:
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect(("127.0.0.1", api.http.base_url.port))
        head = f"GET /api/v1/runtime/runs/{run}/stream HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {api.key}\r\n\r\n"
        stuck.sendall(head.encode())
        await api.until(run, "running")
        model.feed(*["x" * 50_000] * 160, None)
        assert len((await api.until(run, "completed"))["output"]) == 8_000_000


async def test_a_failed_run_is_an_error_that_names_the_run(serve):
    def refuse(prompt):
        raise Failure("The key is wrong.", "authentication")

    api = await serve(refuse)
    reply = await api.send("POST", "/chat", {"message": "go"})
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], error["message"]) == (502, "RUN_FAILED", "The key is wrong.")
    assert (await api.get(f"/runtime/runs/{error['details']['runId']}"))["status"] == "failed"
    last = [each async for each in api.events("/chat/stream", {"message": "go"})][-1]
    assert (last["type"], last["code"]) == ("error", "RUN_FAILED")


async def test_a_run_that_breaks_down_fails_and_the_session_goes_on(serve):
    outcomes = iter([ZeroDivisionError("private"), "Fine."])

    def step(prompt):
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    api = await serve(step)
    reply = await api.send("POST", "/chat", {"message": "go", "sessionId": "s"})
    assert (reply.status_code, "private" in reply.text) == (502, False)
    assert (await api.chat(sessionId="s"))["content"] == "Fine."


async def test_a_session_takes_its_messages_in_turn(serve):
    api = await serve(*map(str, range(12)))
    answers = await asyncio.gather(*(api.chat(f"m{n}", sessionId="one") for n in range(12)))
    assert sorted(int(answer["content"]) for answer in answers) == list(range(12))


async def test_a_repeated_key_gets_the_same_run(serve):
    api = await serve(model=(model := ScriptedModel("Once.")))
    answers = await asyncio.gather(*(api.post("/chat", {"message": "go"}, "k") for _ in range(5)))
    assert (len({answer["runId"] for answer in answers}), model.requests) == (1, 1)
    assert (await api.post("/chat", {"message": "go"}, "k"))["runId"] == answers[0]["runId"]
    assert await api.refusal("POST", "/chat", {"message": "other"}, "k") == (409, "CONFLICT")


async def test_a_message_behind_a_waiting_run_is_refused(serve):
    api = await serve(call("ask_user", question="Which?"), "Fine.")
    reply = await api.send("POST", "/chat", {"message": "go", "sessionId": "s"})
    assert (reply.status_code, reply.json()["data"]["pending"]["kind"]) == (202, "question")
    assert await api.refusal("POST", "/chat", {"message": "more", "sessionId": "s"}) == (409, "CONFLICT")


async def test_sessions_can_be_listed_labelled_searched_and_erased(serve):
    api = await serve("Ferns.", "Mosses.")
    for message, session in ("What grows?", "a"), ("Hello", "b"), ("And?", "a"):
        await api.chat(message, sessionId=session)
    messages = (await api.get("/chat/a?limit=3"))["messages"]
    assert [(m["role"], m["content"]) for m in messages] == [
        ("assistant", "Ferns."), ("user", "And?"), ("assistant", "Mosses.")
    ]  # fmt: skip

    async def listed(path, field="id"):
        return [item[field] for item in (await api.get(f"/memory/{path}"))["items"]]

    assert await listed("temp", "title") == ["What grows?", "Hello"]
    assert await listed("permanent?pageSize=1&page=2") == ["b"]
    await api.data("PUT", "/memory/permanent/b", {"tags": ["Café"], "isArchived": True})
    assert (await listed("permanent"), await listed("permanent?isArchived=true")) == (["a"], ["b"])
    assert await listed("permanent/search/conversations?q=CAFÉ") == ["b"]
    assert await listed("permanent/search/messages?q=moss", "content") == ["Mosses."]
    await api.post("/chat/a/clear")
    assert (await api.chat(sessionId="a"))["content"] == "Ferns."
    await api.data("DELETE", "/chat/a")
    assert await api.refusal("GET", "/chat/a") == (404, "SESSION_NOT_FOUND")


SHOUT = """
import { readFile } from "host:fs-read"; import { writeFile } from "host:fs-write";
export default () => writeFile("out é.html", readFile("in/notes.txt").content.toUpperCase())
"""


async def test_an_upload_is_worked_on_downloaded_forked_and_undone(serve):
    api = await serve(model=(model := ScriptedModel(js(SHOUT), "Done.")))
    await api.data("PUT", "/runtime/sessions/s/files/in/notes.txt", content=b"<b>hello</b>")
    run = (await api.chat(sessionId="s", attachments=["in/notes.txt"]))["runId"]
    assert "in/notes.txt" in model.prompt.messages[0].text
    (artifact,) = await api.get(f"/artifacts?runId={run}")
    reply = await api.send("GET", f"/artifacts/{artifact['id']}/content")
    assert (reply.content, reply.headers["content-type"]) == (b"<B>HELLO</B>", "application/octet-stream")
    assert reply.headers["content-disposition"] == "attachment; filename*=UTF-8''out%20%C3%A9.html"

    fork = await api.post(f"/runtime/runs/{run}/fork", {"step": 1})
    assert (await api.post(f"/runtime/runs/{run}/undo"))["status"] == "completed"
    assert [file["path"] for file in await api.get("/runtime/sessions/s/files")] == ["in/notes.txt"]
    await api.data("DELETE", "/chat/s")
    assert await api.get("/runtime/sessions/s/files") == []
    assert len(await api.get(f"/runtime/sessions/{fork['sessionId']}/files")) == 2
    await api.post(f"/runtime/runs/{fork['runId']}/resume")
    await api.until(fork["runId"], "completed")


@pytest.mark.parametrize("given", [False, True])
async def test_no_approval_opens_a_folder_that_the_operator_did_not_give(serve, base, tmp_path, given):
    wanted = call("manage_plugin", action="enable", name="fs-read", config={"baseDir": str(tmp_path)})
    api = await serve(model=(model := ScriptedModel(wanted, "No.")), base_dir=base if given else None)
    assert (await api.chat())["status"] == "completed"
    assert "error" in model.results[0]


async def test_hyphas_ways_to_ask_for_reasoning_and_for_a_provider_alone(serve, loopback):
    loopback.answer = lambda request: say("Hi.")
    api = await serve(model="openai:scripted")
    for asked in "direct", "cot", {"method": "cot"}, {"method": "cot", "effort": "low"}, "high":
        await api.chat(reasoning=asked)
    sent = [request.get("reasoning_effort") for request in loopback.requests]
    assert sent == [None, "medium", "medium", "low", "high"]
    assert (await api.chat(provider="openai"))["model"] == PROVIDERS["openai"].default_model
    for refused in {"reasoning": "tot"}, {"provider": "nobody"}:
        assert await api.refusal("POST", "/chat", {"message": "go", **refused}) == (400, "VALIDATION_ERROR")
