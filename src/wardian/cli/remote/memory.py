"""`Memory`, on a server."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from msgspec import convert

from wardian.cli.remote.link import Link, segment
from wardian.memory.ranking import Hit
from wardian.memory.records import Record

_ALL = "/memory/records"


def _record(view: dict[str, Any]) -> Record:
    return convert({name: view[name] for name in Record.__struct_fields__}, Record)


@dataclass
class RemoteMemory:
    """With `scopes`, a new memory goes into the first and a search looks in all, unless it is told otherwise."""

    link: Link
    scopes: Sequence[str]

    def _within(self, scopes: Sequence[str] = (), types: Sequence[str] = (), tags: Sequence[str] = ()) -> Any:
        return {"scope": scopes or self.scopes, "type": types, "tag": tags}

    async def add(self, content: str, key: str | None = None, **fields: Any) -> Record:
        """The record keeps its key, so none is made up. What is there already is not added again anyway."""
        fields = ({"scope": self.scopes[0]} if self.scopes else {}) | fields
        return _record(self.link.send("POST", _ALL, {"content": content, **fields}, key=key and quote(key)))

    async def get(self, id: str) -> Record:
        return _record(self.link.get(f"{_ALL}/{segment(id)}"))

    async def history(self, id: str) -> Sequence[Record]:
        return [*map(_record, self.link.get(f"{_ALL}/{segment(id)}/history"))]

    async def search(self, query: str, limit: int = 10, mode: str = "hybrid", **only: Any) -> Sequence[Hit]:
        found = self.link.get(f"{_ALL}/search", q=query or " ", topK=limit, mode=mode, **self._within(**only))
        return [convert(hit | {"record": _record(hit)}, Hit) for hit in found]

    async def list(self, limit: int, offset: int = 0, **only: Any) -> Sequence[Record]:
        return [*map(_record, self.link.get(_ALL, limit=limit, offset=offset, **self._within(**only)))]

    async def update(self, id: str, revision: int | None, **fields: Any) -> Record:
        fields["expectedRevision"] = (await self.get(id)).revision if revision is None else revision
        return _record(self.link.send("PATCH", f"{_ALL}/{segment(id)}", fields))

    async def delete(self, id: str) -> Record:
        return _record(self.link.send("DELETE", f"{_ALL}/{segment(id)}"))

    async def erase(self, id: str) -> Any:
        return self.link.send("DELETE", f"{_ALL}/{segment(id)}", mode="hard")["quotedIn"]

    async def restore(self, id: str, revision: int | None) -> Record:
        return _record(self.link.send("POST", f"{_ALL}/{segment(id)}/restore", revision=revision))

    async def reindex(self) -> Any:
        return self.link.send("POST", f"{_ALL}/reindex")["left"]
