"""What a chat must not cost, since a server has hundreds under way."""

import gc

import pytest
from loopback import error, js, say

from wardian.core.state import State
from wardian.store.store import Store


async def test_a_request_folds_its_session_once(serve, monkeypatch):
    api, fold, folded = await serve("One.", "Two."), Store.fold, []
    await api.chat(sessionId="s")
    monkeypatch.setattr(Store, "fold", lambda store, session: folded.append(session) or fold(store, session))
    assert (await api.chat(sessionId="s"))["content"] == "Two."
    assert folded == ["s"]


@pytest.mark.parametrize(
    ("steps", "last"),
    [([say("Hi.")], "done"), ([js("return 1"), say("Hi.")], "done"), ([error(400, "No.")], "error")],
)
async def test_a_conversation_is_freed_without_the_collector(serve, loopback, steps, last):
    loopback.script(*steps)
    api = await serve(model="openai:scripted")
    gc.disable()
    try:
        assert [each async for each in api.events("/chat/stream", {"message": str(id(api))})][-1]["type"] == last
        await api.server.drain()
        runs = [each.run for each in gc.get_objects() if type(each) is State and each.run]
    finally:
        gc.enable()
    assert str(id(api)) not in [run.prompt for run in runs]


async def test_a_long_conversation_is_not_folded_from_its_start(serve):
    api = await serve(*["Yes."] * 25)
    for _ in range(25):
        await api.chat(sessionId="s")
    state, head, checkpoint = await api.server.store.fold("s")
    assert len(state.messages) == 50
    assert head - checkpoint < 32 < head
