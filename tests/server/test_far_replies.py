"""A server follows a run that another process writes. Here the test plays that process."""

import asyncio
from contextlib import aclosing, closing

import pytest

from wardian.core import events as ev
from wardian.core.messages import AssistantMessage, Usage
from wardian.runtime.driving import replies
from wardian.runtime.updates import Update
from wardian.server.live import Live
from wardian.store.location import locate
from wardian.store.log import own
from wardian.store.store import Store

pytestmark = pytest.mark.cluster


class Far:
    def __init__(self, log, store):
        self.log, self.replies, self.live, self.sent = log, replies.Replies(log.store), Live(store), []
        self.text, self.loses, send = "", False, log.store.db.send

        async def counted(messages):
            self.sent += [line for lines in messages.values() for line in lines]
            await send({} if self.loses else messages)

        log.store.db.send = counted

    def say(self, text, after=None):
        self.replies.hear("s", Update("text", text, "run", after=after or self.log.position))

    async def read(self):
        async with aclosing(self.live.follow("s", "run")) as batches:
            async for _, batch in batches:
                for piece in (each for each in batch if isinstance(each, Update)):
                    self.text = self.text + piece.text if piece.kind == "text" else ""

    async def shows(self, text):
        async with asyncio.timeout(10):
            while self.text != text:
                await asyncio.sleep(0.01)

    async def commit(self, *events):
        for event in events:
            self.log.append(event)
        await self.log.commit()


def replied(text):
    return ev.ModelReplied(AssistantMessage("", text), Usage())


@pytest.fixture
async def far(postgres_url):
    with closing(Store(locate(postgres_url))) as here, closing(Store(locate(postgres_url))) as there:
        async with own(there, "s", "owner") as log:
            far = Far(log, here)
            await far.commit(ev.SessionCreated("owner"), ev.RunStarted("run", "go"))
            await asyncio.sleep(0.3)  # Until both listen.
            yield far


async def test_text_is_sent_only_while_somebody_follows_and_a_late_reader_gets_it_from_the_start(far, monkeypatch):
    monkeypatch.setattr(replies, "RENEW_SECONDS", 0.1)
    far.say(text := "Fern \0\ufdd0'\\?\n" + "🌿" * 5000)
    await asyncio.sleep(0.2)
    assert far.sent == []
    for _ in range(2):
        far.text, reading = "", asyncio.create_task(far.read())
        await far.shows(text)
        await asyncio.sleep(0.4)
        before = len(far.sent)
        for _ in range(200):
            far.say("x")
        await far.shows(text := text + "x" * 200)
        assert len(far.sent) == before + 1
        reading.cancel()
        await asyncio.wait([reading])
    await asyncio.sleep(0.6)
    far.say("unheard")
    await asyncio.sleep(0.2)
    assert "unheard" not in far.sent[-1]


async def test_a_lost_piece_only_delays_the_text(far):
    reading = asyncio.create_task(far.read())
    far.say("One ")
    await far.shows("One ")
    for far.loses, word in (True, "two "), (False, "three"):
        far.say(word)
        await asyncio.sleep(0.2)
    assert far.text == "One "
    await far.commit(replied("One two three"), ev.RunFinished("completed", "One two three"))
    await reading
    assert far.text == "One two three"


async def test_pieces_that_overtake_the_log_or_lag_behind_it_are_shown_once_and_in_order(far):
    reading, first = asyncio.create_task(far.read()), far.log.position
    far.say("Void")
    await far.shows("Void")
    far.log.append(ev.RunResumed())
    far.say("Sound")
    await asyncio.sleep(0.2)
    assert far.text == "Void"
    await far.commit()
    await far.shows("Sound")
    await far.commit(replied("Sound text"))
    await far.shows("Sound text")
    far.say(" text", first + 1)
    await asyncio.sleep(0.2)
    await far.commit(ev.RunFinished("completed", "Sound text"))
    await reading
    assert far.text == "Sound text"
