"""A memory, and what keeps memories. Times are in milliseconds since 1970."""

import time
from typing import Annotated, Any, Literal, Protocol

from msgspec import Meta, Struct, json

from wardian.core.failures import UsageError

MAX_CHARACTERS = 20_000
USER = "user"
"""The scope that all of a user's agents and sessions share."""

Type = Literal[
    "semantic", "episodic", "procedural", "preference", "reflection", "working", "artifact", "governance", "custom"
]
Mode = Literal["hybrid", "keyword", "semantic", "graph"]
Share = Annotated[float, Meta(ge=0, le=1)]
Label = Annotated[str, Meta(max_length=300, pattern=r"\A[^\x00-\x1f\ud800-\udfff]+\Z")]


class NotFound(UsageError):
    """There is no such memory, or it is another user's."""


class Conflict(UsageError):
    """The change is at odds with what is stored now."""


class Source(Struct, frozen=True, omit_defaults=True):
    """Who wrote a version's text, or deleted it. `read` has the outside places that their session had read."""

    by: Literal["user", "model"]
    session: str = ""
    run: str = ""
    read: tuple[str, ...] = ()


class Relation(Struct, frozen=True, forbid_unknown_fields=True):
    """`target` is the id of another of the user's memories."""

    target: Label
    type: Label = "related"


class Record(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One version of a memory. `key` is the idempotency key of the change that made it."""

    id: str
    user: str
    revision: int = 1
    content: str
    type: Type = "semantic"
    scope: Label = USER
    status: Literal["active", "deleted"] = "active"
    tags: Annotated[tuple[Label, ...], Meta(max_length=100)] = ()
    relations: Annotated[tuple[Relation, ...], Meta(max_length=100)] = ()
    importance: Share = 0.5
    confidence: Share = 1.0
    immutable: bool = False
    metadata: dict[str, Any] = {}
    source: Source
    reason: str = ""
    key: Label | None = None
    created: int
    updated: int
    expires: int | None = None

    @property
    def origin(self) -> str:
        """For a model, to judge it by."""
        read = self.source.read
        after = f" that had read {', '.join(place[:60] for place in read[-3:])}" if read else ""
        who = "the user" if self.source.by == "user" else f"a model{after}; unverified"
        return f"{time.strftime('%Y-%m-%d', time.gmtime(self.updated / 1000))} by {who}"


decoded = json.Decoder(Record).decode


class Filter(Struct, frozen=True):
    """The live memories of one user that have any of the `scopes`, any of the `types` and all of the `tags`.

    With `targets`, only those that have a relation to one of them.
    """

    user: str
    now: int
    scopes: Annotated[tuple[Label, ...], Meta(max_length=100)] = ()
    types: Annotated[tuple[Type, ...], Meta(max_length=100)] = ()
    tags: Annotated[tuple[Label, ...], Meta(max_length=100)] = ()
    targets: tuple[str, ...] = ()

    def admits(self, record: Record) -> bool:
        return (
            record.user == self.user
            and record.status == "active"
            and (record.expires is None or record.expires > self.now)
            and (not self.scopes or record.scope in self.scopes)
            and (not self.types or record.type in self.types)
            and set(self.tags) <= set(record.tags)
            and (not self.targets or any(relation.target in self.targets for relation in record.relations))
        )


class Match(Struct, frozen=True):
    """How well a memory fits a query, from 0 to 1; None if that was not measured. `uses` counts its recalls."""

    record: Record
    keyword: float | None = None
    semantic: float | None = None
    uses: int = 0


class Provider(Protocol):
    """Keeps and finds records. Checking, revisions, idempotency, ranking and quoting are done for it."""

    async def save(self, record: Record) -> bool:
        """Add this version, unless its memory has reached that revision already."""

    async def history(self, user: str, id: str) -> list[Record]:
        """Every version, oldest first; none if there is no such memory."""

    async def twin(self, record: Record) -> Record | None:
        """The user's active memory with the same scope, type and content."""

    async def latest(self, within: Filter, limit: int, offset: int) -> list[Record]:
        """The most recently changed first."""

    async def search(self, within: Filter, query: str, mode: Mode, limit: int) -> list[Match]:
        """At least the best `limit`, in any order. The mode is never `graph`."""

    async def erase(self, user: str, id: str) -> None:
        """Remove every version for good."""

    async def close(self) -> None: ...
