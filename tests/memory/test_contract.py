"""What holds on SQLite, on PostgreSQL and with an outside provider."""

import asyncio
import dataclasses
import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wardian import Agent, UsageError
from wardian.memory.records import Conflict, NotFound, Source
from wardian.runtime.memory import memory_of
from wardian.runtime.python import background

fixtures_are_shared = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


async def found(memory, query, **options):
    return [hit.record.content for hit in await memory.search(query, **options)]


async def test_a_change_is_a_new_version_and_only_the_latest_is_found(memory):
    first = await memory.add("The standup is on Monday", tags=["team"], metadata={"room": 4})
    second = await memory.update(first.id, content="The standup is on Friday", revision=1, reason="moved")
    assert await memory.history(first.id) == [first, second]
    assert (second.revision, second.tags, second.metadata, second.created) == (2, ("team",), {"room": 4}, first.created)
    assert await found(memory, "monday") == []
    assert await found(memory, "standup") == ["The standup is on Friday"]


async def test_of_rival_updates_one_wins(memory):
    id = (await memory.add("draft")).id
    updates = [memory.update(id, content=f"version {n}", revision=1) for n in range(5)]
    results = await asyncio.gather(*updates, return_exceptions=True)
    assert sum(isinstance(result, Conflict) for result in results) == 4
    assert await memory.get(id) in results
    assert len(await memory.history(id)) == 2


async def test_adding_again_adds_nothing(memory):
    first, *others = await asyncio.gather(*(memory.add("Tea, no sugar") for _ in range(4)))
    assert others == [first] * 3
    assert await memory.add(" Tea, no sugar\r\n") == first
    keyed = await memory.add("Coffee", key="k")
    await memory.update(keyed.id, content="Espresso")
    assert await memory.add("Coffee", key="k") == keyed
    with pytest.raises(Conflict, match="another memory"):
        await memory.add("Cocoa", key="k")
    with pytest.raises(Conflict, match="says that already"):
        await memory.update(keyed.id, content="Tea, no sugar")
    assert len(await memory.list()) == 2


async def test_adding_again_keeps_the_longer_life_and_takes_new_fields(memory):
    await memory.add("Tea", ttl=60, importance=0.9)
    again = await memory.add("Tea", tags=["drink"])
    assert (again.revision, again.expires, again.importance, again.tags) == (2, None, 0.9, ("drink",))
    assert await memory.add("Tea", ttl=5) == again


async def test_a_deleted_memory_can_be_restored_and_an_erased_one_cannot(memory):
    id = (await memory.add("The gate code is 9041")).id
    await memory.delete(id)
    assert (await found(memory, "gate"), await memory.list()) == ([], [])
    with pytest.raises(NotFound, match="restore"):
        await memory.get(id)
    assert (await memory.restore(id)).revision == 3
    assert await found(memory, "gate") == ["The gate code is 9041"]
    assert await memory.erase(id) == []
    with pytest.raises(NotFound):
        await memory.restore(id)


async def test_an_immutable_memory_can_only_be_erased(memory):
    id = (await memory.add("Never pay on Sundays", immutable=True)).id
    for change in memory.update(id, immutable=False), memory.delete(id):
        with pytest.raises(Conflict, match="immutable"):
            await change
    await memory.erase(id)
    assert await memory.list() == []


async def test_an_expired_memory_is_gone(memory, later):
    id = (await memory.add("Parked on level 3", ttl=3600)).id
    assert await found(memory, "parked")
    later(3601)
    assert (await found(memory, "parked"), await memory.list()) == ([], [])
    with pytest.raises(NotFound):
        await memory.history(id)
    assert (await memory.add("Parked on level 3")).id != id


async def test_filters_apply_before_the_limit(memory):
    await memory.add("report of old", scope="project:a", type="episodic", tags=["Q1", "50%"])
    for n in range(45):
        await memory.add(f"report {n}", tags=["q1"])
    for only in {"scopes": ["project:a"]}, {"types": ["episodic"]}, {"tags": ["Q1"]}, {"tags": ["50%", "Q1"]}:
        assert await found(memory, "report", limit=1, **only) == ["report of old"]
        assert len(await memory.list(**only)) == 1
    assert len(await memory.list(offset=40)) == 6


async def test_a_score_is_the_sum_of_its_parts(memory):
    for content, importance in ("Invoices go to Dana", 0.5), ("The invoice prefix is Z", 0.5), ("An invoice is due", 1):
        await memory.add(content, importance=importance)
    hits = await memory.search("invoice prefix")
    assert [hit.record.content[:3] for hit in hits] == ["The", "An ", "Inv"]
    assert [(hit.words, hit.parts["exact"]) for hit in hits[:2]] == [(("invoice", "prefix"), 0.8), (("invoice",), 0)]
    for hit in hits:
        assert sum(hit.weights[name] * part for name, part in hit.parts.items()) == pytest.approx(hit.score, abs=1e-3)
    assert await found(memory, "invoice prefix", min_score=hits[0].score - 0.01) == ["The invoice prefix is Z"]


LANGUAGES = {
    "She was running the deployments": "run deployment",
    "Le café ouvre à huit heures": "CAFE",
    "Die Straße ist gesperrt": "Wo ist die strasse?",
    "Мы переехали в Москву": "москва",
    "我养了一只猫": "我的猫叫什么",
    "会議は東京で開かれます": "東京の天気は",
    "รหัสผ่านของสำนักงาน": "สำนักงาน",
    "회의는 서울에서 열립니다": "서울",
    "मेरी पसंदीदा किताब": "किताब",
    "ＺＥＢＲＡ－７７ is the prefix": "zebra-77",
    "I like The Who": "the who",
}


async def test_keywords_work_across_languages_and_grammar_matches_nothing(memory):
    for content in LANGUAGES:
        await memory.add(content)
    assert {content: await found(memory, query) for content, query in LANGUAGES.items()} == {c: [c] for c in LANGUAGES}
    for query in "What is the time?", "Wer ist die Chefin?", "我的狗是什么", "thanks, that is all":
        assert await found(memory, query) == []


SYNTAX = [
    '"',
    "a AND",
    "NEAR(a b)",
    "*",
    "terms:x",
    "' OR 1=1 --",
    "a & !b:*",
    "\0",
    "\ud800",
    "%_\\",
    "?",
    "word " * 10**5,
]


def test_any_text_is_a_query_and_a_memory(provider):
    memory = Agent().memory
    memory.add("An anchor")
    for query in SYNTAX:
        assert [hit.record.content for hit in memory.search(f"anchor {query}")] == ["An anchor"]
        assert memory.search(query) == []

    @fixtures_are_shared
    @given(st.text(st.characters(exclude_categories=()), max_size=30))
    def check(text):
        record = memory.add(f"beacon {text}")
        assert record.id in [hit.record.id for hit in memory.search(record.content)]
        memory.search(text)

    check()


@pytest.mark.parametrize("by_meaning", [False, True])
def test_nothing_crosses_users(provider, by_meaning, request):
    if by_meaning:
        request.getfixturevalue("embeddings")
    rounds = itertools.count()
    texts = st.lists(st.sampled_from(["red", "car", "key", "b", "猫"]), min_size=1, max_size=2).map(" ".join)

    async def play(steps, round):
        async with Agent(memory="user").runs() as runs:
            users = [dataclasses.replace(memory_of(runs), user=f"{round}{name}") for name in ("a", "a b", "A%")]
            own = [{}, {}, {}]
            for who, text in steps:
                own[who][text] = await users[who].add(text, key=text)
            for mine, memory in zip(own, users, strict=True):
                for record in (record for theirs in own if theirs is not mine for record in theirs.values()):
                    for act in memory.get, memory.history, memory.update, memory.delete, memory.restore, memory.erase:
                        with pytest.raises(NotFound):
                            await act(record.id)
                    # Asked of the provider itself, since Memory would drop another user's record anyway.
                    matches = await memory.provider.search(memory._filter((), (), ()), record.content, "hybrid", 10)
                    assert {match.record.user for match in matches} <= {memory.user}
                assert {record.content: record for record in await memory.list()} == mine

    @settings(fixtures_are_shared, max_examples=8)
    @given(st.lists(st.tuples(st.integers(0, 2), texts), min_size=2, max_size=5))
    def check(steps):
        background.wait(play(steps, next(rounds)))

    check()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"content": " \n"}, "empty"),
        ({"content": "x" * 20_001}, "20,000 characters"),
        ({"type": "factual"}, "factual"),
        ({"importance": 2}, "importance"),
        ({"importance": float("nan")}, "importance"),
        ({"tags": "one"}, "tags"),
        ({"scope": "a\0"}, "scope"),
        ({"ttl": -1}, "seconds"),
        ({"key": ""}, "key"),
        ({"user": "other"}, "no field 'user'"),
        ({"metadata": {"a": "x" * 30_000}}, "metadata"),
    ],
)
def test_bad_fields_are_named(fields, message):
    with pytest.raises(UsageError, match=message):
        Agent().memory.add(**{"content": "fine"} | fields)


async def test_going_back_to_a_version_does_not_bring_back_its_expiry(memory, later):
    id = (await memory.add("first", ttl=60)).id
    await memory.update(id, content="second", ttl=None)
    later(120)
    await memory.restore(id, 1)
    await memory.add("another")
    assert [version.content for version in await memory.history(id)] == ["first", "second", "first"]


async def test_a_person_vouches_for_a_models_words_and_a_model_cannot_prolong_a_persons(memory):
    await memory.add("said twice", source=Source("model"))
    assert (await memory.add("said twice")).source.by == "user"
    brief = await memory.add("for an hour", ttl=3600)
    assert await memory.add("for an hour", source=Source("model")) == brief


async def test_graph_search_follows_relations_two_steps_in_either_direction(memory):
    async def add(content, *targets, **fields):
        return (await memory.add(content, relations=[{"target": id} for id in targets], **fields)).id

    bank = await add("The bank is in Bern")
    acme = await add("Acme pays in francs", bank)
    dana = await add("Invoices go to Dana", acme)
    leave = await add("She is away in May", dana)
    await add("Three steps away", leave)
    await add("Unrelated", tags=[acme])
    await memory.update(bank, relations=[{"target": acme, "type": "serves"}])

    assert await found(memory, "acme") == ["Acme pays in francs"]
    hits = await memory.search("acme", mode="graph")
    assert {hit.record.id: hit.via for hit in hits} == {acme: None, bank: acme, dana: acme, leave: dana}
    assert [hit.score / hits[0].score for hit in hits] == pytest.approx([1, 0.8, 0.8, 0.64], abs=0.001)
    assert len(await found(memory, "acme", mode="graph", limit=2)) == 2
    assert len(await found(memory, "acme", mode="graph", min_score=hits[0].score * 0.7)) == 3

    await memory.update(dana, scope="agent:other")
    assert await found(memory, "acme", mode="graph", scopes=["user"]) == ["Acme pays in francs", "The bank is in Bern"]
    await memory.delete(dana)
    await memory.erase(bank)
    assert await found(memory, "acme", mode="graph") == ["Acme pays in francs"]
    assert (await memory.update(acme, tags=["kept"])).relations[0].target == bank


async def test_a_relation_needs_a_target_of_the_same_user(memory):
    theirs = await dataclasses.replace(memory, user="other").add("Theirs")
    mine = await memory.add("Mine")
    for target in theirs.id, "mem_none":
        with pytest.raises(NotFound):
            await memory.add("New", relations=[{"target": target}])
        with pytest.raises(NotFound):
            await memory.update(mine.id, relations=[{"target": target}])
    assert await memory.list() == [mine]
