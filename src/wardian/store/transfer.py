"""A session as one file: JSON Lines that end with a checksum of everything before."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from hashlib import sha256
from typing import BinaryIO

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from wardian.core.events import RunStarted, SessionCreated, SessionImported, decode_event, event_version
from wardian.core.failures import UsageError
from wardian.core.fsm import IllegalEvent
from wardian.core.journal import Entry, FileChange
from wardian.core.options import WRITES
from wardian.core.state import call_of
from wardian.store.log import Log, own
from wardian.store.store import END, Store


class Header(Struct, tag="wardian.session"):
    session: str
    event_version: int
    expired_runs: list[str]


class EventLine(Struct, tag="event"):
    at: int
    event: Raw


class EntryLine(Struct, tag="entry"):
    entry: Entry


class BlobLine(Struct, tag="blob"):
    expires_with: str
    data: bytes


class Trailer(Struct, tag="end"):
    sha256: str


Line = Header | EventLine | EntryLine | BlobLine | Trailer


async def export_session(store: Store, user: str, session: str, file: BinaryIO) -> None:
    digest = sha256()

    def write(line: Line) -> None:
        data = msgspec.json.encode(line) + b"\n"
        digest.update(data)
        file.write(data)

    async with store.db.snapshot():
        expired = await store.runs("session = ? AND expired = 1", session)
        write(Header(session, event_version(), [run.id for run in expired]))
        async for stored in store.events(session):
            write(EventLine(stored.at, Raw(msgspec.json.encode(stored.event))))
        for entry in await store.journal(session, 0, END):
            write(EntryLine(entry))
        sql = """
            SELECT expires_with, hash FROM blob_refs WHERE session = ?
            EXCEPT SELECT '', blob FROM events WHERE session = ?
        """
        for expires_with, blob in await store.db.rows(sql, session, session):
            write(BlobLine(expires_with, await store.blob(user, blob)))
    write(Trailer(digest.hexdigest()))


async def import_session(store: Store, user: str, file: Iterable[bytes], cwd: str) -> str:
    """All of the session is stored, or none of it. Returns its id."""
    try:
        header, *lines = _read(file)
        if not isinstance(header, Header):
            raise msgspec.DecodeError("it has no header")
        if header.event_version > event_version():
            raise UsageError("That session was exported by a newer Wardian. Upgrade Wardian.")
        async with own(store, header.session, user) as log:
            if log is None or log.state.user:
                raise UsageError(f"Session {header.session} is here already. Delete it first to replace it.")
            entries = [line.entry for line in lines if isinstance(line, EntryLine)]
            wrote = {call_of(entry.address) for entry in entries if entry.effect in WRITES}
            for line in lines:
                await _add(log, line, header.event_version, user, wrote)
            log.append(SessionImported(cwd))
            for run in header.expired_runs:
                log.expire(run)
            await log.commit(sync=True)
    except (msgspec.DecodeError, UnicodeDecodeError, IllegalEvent) as error:
        raise UsageError(f"That file is not a whole session export: {error}. Export the session again.") from error
    return header.session


def _read(file: Iterable[bytes]) -> list[Line]:
    digest = sha256()
    lines: list[Line] = []
    decoder: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)
    texts = filter(None, (text.removeprefix(BOM_UTF8).strip() for text in file))
    for data in texts:
        line = decoder.decode(data)
        if lines and line == Trailer(digest.hexdigest()):
            if next(texts, None):
                raise msgspec.DecodeError("more follows its end")
            return lines
        digest.update(data + b"\n")
        lines.append(line)
    raise msgspec.DecodeError("its checksum is missing or wrong")


def _disarmed(entry: Entry) -> Entry:
    """Recovery cuts off what looks like a torn append, and an import may not point it at a file here."""
    return replace(entry, changes=tuple(FileChange(c.path, before="unknown", after="elsewhere") for c in entry.changes))


async def _add(log: Log, line: Line, version: int, user: str, wrote: set[int]) -> None:
    match line:
        case EventLine():
            event = decode_event(bytes(line.event), version)
            log.append(SessionCreated(user) if isinstance(event, SessionCreated) else event, line.at)
            if isinstance(event, RunStarted) and await log.store.runs("id = ?", event.run):
                raise UsageError(f"Run {event.run} is here already, in another session. Delete that session first.")
        case EntryLine():
            # An unfinished call that wrote nothing starts afresh, so that a grant in its journal is asked for again.
            call, run = call_of(line.entry.address), log.state.unfinished
            if call in wrote or not (run and any(c.request.id == call and not c.result for c in run.calls)):
                log.record(_disarmed(line.entry) if line.entry.in_doubt else line.entry)
        case BlobLine():
            log.keep(line.data, line.expires_with)
