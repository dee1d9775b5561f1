from loopback import call, say


async def test_a_like_chat_in_another_session_is_served_from_the_cache(serve, loopback):
    loopback.script(call("write_output", path="a.txt", content="hi"), say("Written."))
    api = await serve(model="openai:scripted", serving_cache="memory")
    for session in "one", "two":
        assert (await api.chat(sessionId=session))["content"] == "Written."
        assert (await api.send("GET", f"/runtime/sessions/{session}/files/a.txt")).text == "hi"
    assert [event async for event in api.events("/chat/stream", {"message": "go"})][-1]["content"] == "Written."
    assert len(loopback.requests) == 2
