"""The store's own indexes, on both databases."""

import asyncio
import random
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wardian import Agent, Failure, UsageError
from wardian.memory import search, vectors
from wardian.runtime.memory import memory_of
from wardian.runtime.python import background

CAR, DOCTOR = "blue car", "kind doctor"


def found(query, mode="hybrid", **settings):
    return [hit.record.content for hit in Agent(**settings).memory.search(query, mode=mode)]


def rows(sql):
    async def ask():
        async with Agent().runs() as runs:
            return await runs.store.db.rows(sql)

    return background.wait(ask())


@settings(max_examples=60)
@given(st.lists(st.sets(st.integers(0, 30)), max_size=6))
def test_keyword_candidates_come_best_first(holders):
    keywords = search.Keywords(holders, [*map(len, holders)], 31)
    order = list(keywords.best_first())
    assert sorted(order) == sorted(set().union(*holders))
    scores = [keywords.score(memory) for memory in order]
    assert scores == pytest.approx(sorted(scores, reverse=True))
    assert all(0 < score <= 1 + 1e-9 for score in scores)


async def test_a_shortcut_for_common_words_changes_no_result(database, monkeypatch):
    monkeypatch.setattr(search, "CANDIDATES", 1)
    async with Agent().runs() as runs:
        for n in range(24):
            await runs.memory.add(" ".join(f"w{k}" for k in (1, 2, 3, 7, 11, 23) if n % k == 0) + f" n{n}")

        async def results():
            queries = "w1 w7", "w1 w2 w11", "w2 w3", "w1 w2 w3 w23", "w1 absent", "w2 n5"
            found = [await runs.memory.search(query, limit=limit) for query in queries for limit in (1, 3)]
            return [[(hit.record.id, hit.parts["keyword"]) for hit in hits] for hits in found]

        plain = await results()
        monkeypatch.setattr(search, "COMMON", 6)
        assert await results() == plain


def test_meaning_needs_a_model(database):
    with pytest.raises(UsageError, match="--embedding-model"):
        found("car", "semantic")


def test_a_providers_model_finds_by_meaning(database, embeddings):
    for content in CAR, DOCTOR:
        Agent().memory.add(content)
    assert found("automobile") == found("automobile", "semantic", embedding_model="ollama:words") == [CAR]
    assert found("automobile", "keyword") == found("zebra") == []
    assert embeddings.texts.count(CAR) == 1  # The same model by another name needs no new vectors.


@pytest.mark.parametrize("model", ["vllm:small", "vllm:other"])
def test_another_model_reindexes(database, embeddings, model):
    Agent().memory.add(CAR)
    assert found("automobile", embedding_model=model) == [CAR]
    assert embeddings.texts.count(CAR) == 2
    assert rows("SELECT count(*) FROM memory_vectors") == [(1,)]


def test_a_model_that_does_not_work_costs_no_vectors(database, embeddings):
    Agent().memory.add(CAR)
    for model, why in (
        ("anthropic:x", "no embedding models"),
        ("words", "PROVIDER:NAME"),
        ("local:./none", "embed|onnx"),
    ):
        assert found("car", embedding_model=model) == [CAR]
        with pytest.raises((Failure, UsageError), match=why):
            found("car", "semantic", embedding_model=model)
    assert found("automobile") == [CAR]
    assert embeddings.texts.count(CAR) == 1


async def test_an_outage_loses_nothing_and_is_told(database, embeddings):
    async with Agent().runs() as runs:
        told = []
        memory, embeddings.status = memory_of(runs, told.append), 503
        await memory.add(CAR)
        assert len(await memory.search("car")) == 1
        assert ["503" in warning for warning in told] == [True, True]
        embeddings.status = 200
        assert len(await memory.search("automobile")) == 1


def test_a_refused_text_is_tried_five_times_and_holds_up_no_other(database, embeddings, later):
    for content in DOCTOR, CAR:
        Agent(embedding_model="").memory.add(content)
    embeddings.refuses = DOCTOR
    for _ in range(8):
        cars = found("automobile")
        later(1000)
    assert (cars, embeddings.texts.count(DOCTOR)) == ([CAR], vectors.ATTEMPTS)
    with pytest.raises(Failure, match="400"):
        Agent().memory.reindex()
    embeddings.refuses = None
    assert Agent().memory.reindex() == 0
    assert found("physician") == [DOCTOR]


async def held_up(embeddings, work):
    """Starts `work`, and returns once it waits for CAR's vector."""
    asked, go = threading.Event(), threading.Event()
    embeddings.meanwhile = lambda texts: CAR in texts and not asked.is_set() and (asked.set(), go.wait(30))
    task = asyncio.create_task(work)
    assert await asyncio.to_thread(asked.wait, 30)
    return task, go


async def test_a_leased_job_is_taken_over_only_when_its_lease_ends(database, embeddings, later):
    async with Agent().runs() as runs:
        first, go = await held_up(embeddings, memory_of(runs).add(CAR))
        assert await memory_of(runs).search("automobile") == []
        later(vectors.LEASE_MS // 1000 + 1)
        assert len(await memory_of(runs).search("automobile")) == 1
        go.set()
        await first
        assert await runs.store.db.rows("SELECT count(*) FROM memory_vectors") == [(1,)]


async def test_a_vector_that_comes_after_a_change_is_dropped(database, embeddings):
    async with Agent().runs() as runs:
        first, go = await held_up(embeddings, memory_of(runs).add(CAR))
        await memory_of(runs).update((await memory_of(runs).list())[0].id, content=DOCTOR)
        go.set()
        await first
        assert [len(await memory_of(runs).search(query)) for query in ("automobile", "physician")] == [0, 1]


@pytest.mark.parametrize(("others", "sifted"), [(12, 4), (40, 4), (12, 600)])
def test_a_narrow_filter_finds_what_the_sieve_would_miss(others, sifted, database, embeddings, monkeypatch):
    monkeypatch.setattr(search, "SIFTED", sifted)
    monkeypatch.setattr(search, "CANDIDATES", 1)
    memory = Agent().memory
    wanted = memory.add("car with rust", scope="project:a")
    for n in range(others):
        memory.add(f"car {n}")
    assert [hit.record for hit in memory.search("automobile", limit=1, scopes=["project:a"])] == [wanted]
    assert memory.search("automobile", limit=1)[0].record != wanted


@pytest.mark.parametrize("size", [128, 101])
async def test_the_sieve_keeps_the_nearest(size, embeddings, monkeypatch):
    def dense(_, text):
        words = [random.Random(word) for word in text.split()]
        return [sum(word.gauss() for word in words) for _ in range(size)]

    embeddings.vector = dense
    monkeypatch.setattr(search, "SIFTED", 4)
    monkeypatch.setattr(search, "CANDIDATES", 1)
    async with Agent().runs() as runs:
        texts = [f"alpha{n} beta{n} gamma{n}" for n in range(20)]
        for text in texts:
            await runs.memory.add(text)
        hits = [await runs.memory.search(f"{text}x", mode="semantic", limit=1) for text in texts]
    assert [hit.record.content for (hit,) in hits] == texts


def test_records_alone_are_enough_to_rebuild_the_indexes(database, embeddings):
    Agent().memory.add(CAR)
    for table in "indexed", "jobs", "words", "vectors", *["bits"] * (database == "sqlite"):
        rows(f"DELETE FROM memory_{table}")
    assert found("car", "keyword") == found("automobile") == [CAR]


@pytest.mark.parametrize("how", ["erase", "expire"])
def test_no_bytes_are_left(home, embeddings, later, how):
    memory = Agent().memory
    id = memory.add("The door code is quokka", ttl=60).id
    for n in range(20):
        memory.add(f"filler {n}")
    ((old,),) = rows("SELECT embedding FROM memory_vectors WHERE memory = 1")
    memory.update(id, content="The door code is wombat", reason="quokka leaked")
    ((new,),) = rows("SELECT embedding FROM memory_vectors WHERE memory = 1")
    traces = [b"quokka", b"wombat", old, new, *(t[4:].encode() for t in search.tokens("owner", ["quokka", "wombat"]))]

    def left():
        data = b"".join(file.read_bytes() for file in home.glob("wardian.db*") if file.is_file())
        return [trace for trace in traces if trace in data]

    assert left() == traces
    if how == "erase":
        memory.erase(id)
    else:
        later(61)
        memory.search("something else")
        rows("PRAGMA wal_checkpoint(TRUNCATE)")
    assert left() == []


@pytest.mark.cluster
def test_postgresql_keeps_no_bytes_in_its_tables(postgres_server, postgres_url, monkeypatch):
    monkeypatch.setenv("WARDIAN_STORE", postgres_url)
    memory = Agent().memory
    id = memory.add("The door code is quokka").id
    memory.add("filler")
    memory.update(id, content="The door code is wombat")
    rows("ANALYZE")
    ((folder,),) = rows("SELECT oid FROM pg_database WHERE datname = current_database()")
    traces = [b"quokka", b"wombat", search.tokens("owner", ["wombat"])[0].encode()]

    def left():
        postgres_server.sql("CHECKPOINT")
        data = b"".join(file.read_bytes() for file in (postgres_server.data / "base" / str(folder)).iterdir())
        return [trace for trace in traces if trace in data]

    assert left() == traces
    memory.erase(id)
    assert left() == []


PARAPHRASES = {
    "I am allergic to peanuts": "which foods could make me ill",
    "My car is a blue Toyota Corolla": "what vehicle do I drive",
    "We deploy to production every Friday afternoon": "when do releases ship",
    "My daughter's birthday is on 3 March": "when was my kid born",
    "The office wifi password is sunflower": "how do I get on the wireless network at work",
    "Invoices must be paid within thirty days": "deadline for settling bills",
    "I prefer short answers without emoji": "keep replies brief",
    "Our dog Biscuit needs a walk at noon": "pet exercise schedule",
}


@pytest.mark.local
def test_a_real_model_finds_paraphrases_that_keywords_miss(database, monkeypatch):
    from wardian.testing import ScriptedModel

    monkeypatch.setenv("WARDIAN_EMBEDDING_MODEL", "local:Xenova/all-MiniLM-L6-v2")
    agent = Agent(model := ScriptedModel("ok"))
    for content in *PARAPHRASES, "Zzz " * 4000:
        agent.memory.add(content)
    for content, query in PARAPHRASES.items():
        assert found(query, "keyword") == []
        assert found(query)[0] == content
        agent.run(query)
        assert content in model.prompt.messages[0].text
    for unrelated in "What is 2+2?", "Write a haiku about autumn", "Fix the failing test in parser.py":
        agent.run(unrelated)
        assert "<memory" not in model.prompt.messages[0].text
