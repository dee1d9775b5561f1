"""One user's memory: what the tools, the command line, the server and `Agent.memory` all call."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pkgutil import resolve_name
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from wardian.core.failures import UsageError
from wardian.core.values import encode, well_formed
from wardian.gate.services import Services
from wardian.memory import words
from wardian.memory.graph import widened
from wardian.memory.ranking import WEIGHTS, Hit, ranked
from wardian.memory.records import (
    MAX_CHARACTERS,
    USER,
    Conflict,
    Filter,
    Mode,
    NotFound,
    Provider,
    Record,
    Source,
    Type,
)
from wardian.memory.stored import Stored, sessions_quoting
from wardian.store.store import Store, now_ms

T = TypeVar("T")
MAX_RESULTS = 1000
EDITABLE = ("content", "type", "scope", "tags", "relations", "importance", "confidence", "immutable", "metadata")
PERSON = Source("user")


def _checked(kind: type[T], fields: Mapping[str, Any]) -> T:
    try:
        return msgspec.json.decode(encode(fields), type=kind)
    except (msgspec.MsgspecError, RecursionError, OverflowError) as error:
        types = f" The types are {', '.join(get_args(Type))}." if "$.type" in str(error) else ""
        raise UsageError(f"A memory cannot have that: {error}.{types}") from None


def _record(base: Mapping[str, Any], changes: Mapping[str, Any], now: int) -> Record:
    """`ttl` is in seconds; None keeps it for good."""
    fields = {**base, **changes, "updated": now}
    for name in changes.keys() - {*EDITABLE, "ttl"}:
        raise UsageError(f"A memory has no field {name!r}. It has {', '.join(EDITABLE)} and ttl.")
    if "ttl" in changes:
        if (ttl := fields.pop("ttl")) is not None and not (isinstance(ttl, int | float) and 0 < ttl < 1e11):
            raise UsageError(f"ttl is a number of seconds above 0, not {ttl!r}.")
        fields["expires"] = ttl and now + round(ttl * 1000)
    if not isinstance(content := fields["content"], str) or not content.strip():
        raise UsageError("A memory is text, and cannot be empty.")
    if len(content) > MAX_CHARACTERS:
        raise UsageError(f"A memory may have {MAX_CHARACTERS:,} characters. Split it, or keep it in a file.")
    record = _checked(Record, fields | {"content": content.strip().replace("\r\n", "\n")})
    if len(encode([record.metadata, record.reason])) > MAX_CHARACTERS:
        raise UsageError(f"A memory's metadata and reason may take {MAX_CHARACTERS:,} bytes.")
    return record


def _count(number: int, name: str, least: int, most: int) -> int:
    if not isinstance(number, int) or not least <= number <= most:
        raise UsageError(f"{name} is a whole number from {least} to {most:,}, not {number!r}.")
    return number


@dataclass
class Memory:
    """`config` is the user's settings. Unless told, `add` puts a memory in `scope`, and a search looks in `scopes`.

    An id is known only within `scopes`.
    """

    store: Store
    services: Services
    config: Mapping[str, Any]
    user: str
    scope: str = USER
    provider_name: str = ""
    scopes: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.stored = Stored(self.store.db, self.services, self.config.get("embedding_model"))

    @property
    def provider(self) -> Provider:
        named = self.config.get("memory_providers", {})
        if not (target := named.get(self.provider_name) or named.get("default")):
            return self.stored
        try:
            provider: Provider = self.services[resolve_name(target)]
        except Exception as error:
            raise UsageError(f"Cannot load {target} of memoryProviders: {error!r}. Write MODULE:CLASS.") from error
        return provider

    async def add(self, /, content: str, *, key: str | None = None, source: Source = PERSON, **fields: Any) -> Record:
        """What is there already, or was added under the same `key`, is not added again."""
        seed = os.urandom(16) if key is None else encode([self.user, key])
        id = f"mem_{sha256(seed).hexdigest()[:16]}"
        for _ in range(10):
            now = now_ms()
            base = {"id": id, "user": self.user, "scope": self.scope, "source": source, "key": key, "created": now}
            new = _record(base, fields | {"content": content}, now)
            if earlier := await self.provider.history(self.user, id):
                if (earlier[0].content, earlier[0].scope) != (new.content, new.scope):
                    raise Conflict(f"That idempotency key belongs to another memory, {id}. Use a new key.")
                return earlier[0]
            await self._check_relations(new)
            twin = await self.provider.twin(new)
            if twin and Filter(self.user, now).admits(twin):
                # It gains the fields that were given, and lasts as long as either would.
                changes = {name: getattr(new, name) for name in fields.keys() - {"ttl"}}
                expires = twin.expires and new.expires and max(twin.expires, new.expires)
                merged = replace(twin, expires=expires, **changes)
                # A person's word vouches for a model's memory; a model's echo changes nothing of a person's.
                echo = (source.by, twin.source.by) == ("model", "user")
                if echo or twin.immutable or (merged == twin and source.by == twin.source.by):
                    return twin
                new = replace(merged, revision=twin.revision + 1, source=source, key=key, reason="", updated=now)
            if await self.provider.save(new):
                return new
        raise Conflict("That memory is being changed by somebody else. Try again.")

    async def _check_relations(self, new: Record, old: Record | None = None) -> None:
        """One that it has already may stay, though its target has gone."""
        for relation in new.relations:
            if not (old and relation in old.relations):
                await self.get(relation.target)

    async def history(self, id: str) -> list[Record]:
        """Oldest first. A memory that has been deleted, but not for good, still has one."""
        return await self._versions(id, now_ms())

    async def _versions(self, id: str, now: int) -> list[Record]:
        versions = await self.provider.history(self.user, id) if isinstance(id, str) and id.isprintable() else []
        if not versions or not Filter(self.user, now, (*self.scopes,)).admits(replace(versions[-1], status="active")):
            where = f" within the memory scope {self.scope}" if self.scopes else ""
            raise NotFound(f"There is no memory {id!r}{where}. `wardian memory list` shows what there is.")
        return versions

    async def get(self, id: str) -> Record:
        if (record := (await self.history(id))[-1]).status == "deleted":
            raise NotFound(f"Memory {id} has been deleted. `wardian memory restore {id}` brings it back.")
        return record

    async def update(
        self,
        /,
        id: str,
        *,
        revision: int | None = None,
        reason: str = "",
        key: str | None = None,
        source: Source = PERSON,
        **fields: Any,
    ) -> Record:
        """With `revision`, it raises `Conflict` unless that is still the latest."""
        old = await self.get(id)
        source = source if "content" in fields else old.source  # A new tag does not make a model's words the user's.
        new = _record(msgspec.structs.asdict(old) | {"reason": reason, "key": key, "source": source}, fields, now_ms())
        await self._check_relations(new, old)
        return await self.supersede(old, new, revision)

    async def delete(
        self, id: str, *, revision: int | None = None, reason: str = "", key: str | None = None, source: Source = PERSON
    ) -> Record:
        """It is no longer found, but keeps its history."""
        old = await self.get(id)
        gone = {"status": "deleted", "reason": reason, "key": key, "source": source}
        return await self.supersede(old, _record(msgspec.structs.asdict(old) | gone, {}, now_ms()), revision)

    async def restore(self, id: str, revision: int | None = None) -> Record:
        """Make an earlier version the latest. The default is the one before it."""
        versions = await self.history(id)
        wanted = versions[_count(revision or max(1, len(versions) - 1), "The revision", 1, len(versions)) - 1]
        # Not its expiry: one that has passed would erase the memory with all its versions.
        back = replace(wanted, reason=f"restored {wanted.revision}", key=None, expires=versions[-1].expires)
        return await self.supersede(versions[-1], back)

    async def supersede(self, old: Record, new: Record, expected: int | None = None) -> Record:
        if old.immutable:
            raise Conflict(f"Memory {old.id} is immutable. Only `wardian memory delete --hard` removes it.")
        new = replace(new, revision=old.revision + 1, updated=now_ms())
        twin = await self.provider.twin(new) if new.status == "active" else None
        if twin and twin.id != old.id and Filter(self.user, new.updated).admits(twin):
            raise Conflict(f"Memory {twin.id} says that already. Delete {old.id} instead.")
        if expected not in (None, old.revision) or not await self.provider.save(new):
            raise Conflict(f"Memory {old.id} is not at revision {expected or old.revision}. Read it again.")
        return new

    async def erase(self, id: str) -> list[str]:
        """Remove it for good, with the user's cached replies. Returns the sessions that still quote it."""
        from wardian.cache.caches import Caches

        versions = await self._versions(id, 0)  # One that has expired may still be in the store.
        # A few characters could be anywhere by chance.
        texts = dict.fromkeys(version.content for version in versions[-100:] if len(version.content.encode()) >= 12)
        sessions = await sessions_quoting(self.store, self.user, [id, *texts])
        await self.services[Caches].forget(self.config, self.user)
        async with self.store.db.transaction():  # A server keeps its answers about a memory under that id.
            await self.store.db.rows("DELETE FROM replies WHERE user_id = ? AND session = ?", self.user, id)
        await self.provider.erase(self.user, id)
        return sessions

    def _filter(self, scopes: Sequence[str], types: Sequence[Type], tags: Sequence[str]) -> Filter:
        given = {"scopes": scopes or self.scopes, "types": types, "tags": tags}
        return _checked(Filter, {"user": self.user, "now": now_ms(), **given})

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        mode: Mode = "hybrid",
        scopes: Sequence[str] = (),
        types: Sequence[Type] = (),
        tags: Sequence[str] = (),
        min_score: float = 0,
        weights: Mapping[str, float] = WEIGHTS,
    ) -> list[Hit]:
        """Best first. Any text is a query; of a very long one, the start and the end count."""
        if not isinstance(query, str) or mode not in get_args(Mode):
            raise UsageError("A query is text, and its mode is hybrid, keyword, semantic or graph.")
        query, within = well_formed(words.ends(query)).strip(), self._filter(scopes, types, tags)
        _count(limit, "The limit", 1, MAX_RESULTS)
        found = await self.provider.search(within, query, "hybrid" if mode == "graph" else mode, limit) if query else []
        if not (matches := [match for match in found if within.admits(match.record)]):
            return []
        hits = ranked(matches, query, within.now, WEIGHTS | dict(weights), limit)
        if mode == "graph":
            hits = await widened(self.provider, within, hits, limit)
        return [hit for hit in hits if hit.score >= min_score]

    async def reindex(self) -> int:
        """Embed every memory that the embedding model has not seen. Returns how many are left."""
        return await self.stored.reindex(self.user)

    async def list(
        self,
        *,
        limit: int = 100,
        offset: int = 0,
        scopes: Sequence[str] = (),
        types: Sequence[Type] = (),
        tags: Sequence[str] = (),
    ) -> list[Record]:
        """The most recently changed first."""
        within = self._filter(scopes, types, tags)
        page = _count(limit, "The limit", 1, MAX_RESULTS), _count(offset, "The offset", 0, 2**31)
        return [record for record in await self.provider.latest(within, *page) if within.admits(record)]
