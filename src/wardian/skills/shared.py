"""In a cluster, a skill that changes on one machine goes through the store to the folders of the others."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from wardian.skills.library import load
from wardian.store.store import Store

DISABLED = ".disabled"
"""The library passes over a folder whose name begins with a dot."""
TOPIC = "homes"
_PUBLISH = """
    INSERT INTO shared_skills SELECT ?, ?, ?, ?, ? FROM chores WHERE name = 'join a cluster'
    ON CONFLICT (user_id, name) DO UPDATE SET enabled = excluded.enabled, hash = excluded.hash, body = excluded.body
"""


def is_skill(path: str, skills: str) -> bool:
    return Path(path).name.lower() == "skill.md" and Path(path).parent.parent == Path(skills).resolve()


async def publish(store: Store, user: str, file: Path, body: bytes | None) -> None:
    """`body` is what that SKILL.md now holds, or None if it has gone. Outside a cluster nothing is kept."""
    enabled, digest = file.parent.parent.name != DISABLED, "" if body is None else sha256(body).hexdigest()
    await store.db.rows(_PUBLISH, user, file.parent.name, enabled, digest, body)
    store.db.announce(TOPIC)


def install(skills: str, name: str, enabled: bool, body: bytes | None) -> None:
    """Make a folder of skills agree with what was published. Files beside the SKILL.md move with it, and stay."""
    here, there = (Path(skills, "" if on else DISABLED, name) for on in (enabled, not enabled))
    if there.exists() and not here.exists():
        here.parent.mkdir(exist_ok=True)
        there.rename(here)
    file, other = (load(str(folder.parent)).file_of(name) for folder in (here, there))
    other.unlink(missing_ok=True)
    if body is None:
        file.unlink(missing_ok=True)
        with suppress(OSError):
            here.rmdir()
    elif not (file.exists() and file.read_bytes() == body):
        here.mkdir(parents=True, exist_ok=True)
        (draft := here / f".incoming-{os.getpid()}").write_bytes(body)
        draft.replace(file)
