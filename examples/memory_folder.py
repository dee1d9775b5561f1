"""A memory provider that keeps each version as a JSON file, under MEMORY_FOLDER.

With this folder on PYTHONPATH, put {"memoryProviders": {"default": "memory_folder:Folder"}} in config.json.
"""

import os
import shutil
import tempfile
from hashlib import sha256
from pathlib import Path

import msgspec

from wardian.memory import words
from wardian.memory.records import Match, Record


def _name(text):
    return sha256(text.encode()).hexdigest()[:24]


class Folder:
    def __init__(self):
        self.root = Path(os.environ["MEMORY_FOLDER"])

    def _versions(self, folder):
        return [msgspec.json.decode(file.read_bytes(), type=Record) for file in sorted(folder.glob("*.json"))]

    def _current(self, user):
        return [record for folder in (self.root / _name(user)).glob("*") for record in self._versions(folder)[-1:]]

    async def save(self, record):
        folder = self.root / _name(record.user) / _name(record.id)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder) as draft:
            draft.write(msgspec.json.encode(record))
            draft.flush()
            try:
                os.link(draft.name, folder / f"{record.revision:08}.json")  # Only one rival gets the name.
            except FileExistsError:
                return False
        return True

    async def history(self, user, id):
        return self._versions(self.root / _name(user) / _name(id))

    async def twin(self, record):
        same = "active", record.scope, record.type, record.content
        twins = [r for r in self._current(record.user) if (r.status, r.scope, r.type, r.content) == same]
        return max(twins, key=lambda twin: twin.updated, default=None)

    async def latest(self, within, limit, offset):
        records = filter(within.admits, self._current(within.user))
        return sorted(records, key=lambda record: -record.updated)[offset : offset + limit]

    async def search(self, within, query, mode, limit):
        sought = words.sought(query).keys()
        shared = ((record, sought & words.terms(record.content).keys()) for record in self._current(within.user))
        return [Match(record, keyword=len(terms) / len(sought)) for record, terms in shared if terms]

    async def erase(self, user, id):
        shutil.rmtree(self.root / _name(user) / _name(id))

    async def close(self):
        pass
