"""The packs on offer: those of --packs, and those that the owner has posted."""

import re
from functools import lru_cache

import msgspec

from wardian.core.values import encode
from wardian.packs.load import Loaded, open_pack
from wardian.packs.parts import wire_name
from wardian.store.store import Store


@lru_cache(256)
def stored(body: bytes) -> Loaded:
    return open_pack(msgspec.json.decode(body))


def _order(key: str) -> list[object]:
    """1.10 comes after 1.9, and 2.0-beta before 2.0."""
    release, _, early = key.rpartition("@")[2].partition("-")
    return [[int(number[:18]) for number in re.findall("[0-9]+", release)], not early, key]


class Shelf:
    def __init__(self, store: Store) -> None:
        self._db = store.db
        self.from_files: dict[str, Loaded] = {}

    async def packs(self) -> dict[str, Loaded]:
        """By ID@VERSION, the highest version last."""
        packs = {name: stored(body) for name, body in await self._db.rows("SELECT name, body FROM packs")}
        packs |= self.from_files
        return {key: packs[key] for key in sorted(packs, key=_order)}

    async def reserved(self) -> list[str]:
        """The tools of the packs that name an approver anywhere."""
        packs = [loaded.pack for loaded in (await self.packs()).values()]
        return [wire_name(tool.id) for pack in packs if b'"approverRole":' in encode(pack) for tool in pack.tools]
