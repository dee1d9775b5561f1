"""Slash commands for what is remembered between sessions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wardian.cli import show
from wardian.cli.terminal.commands import command

if TYPE_CHECKING:
    from wardian.cli.terminal.conversation import Conversation
    from wardian.memory.records import Record

LISTED = 20


def _show(talk: "Conversation", records: "Sequence[Record]") -> None:
    talk.table([(r.id, r.source.by, show.one_line(r.content, 300)) for r in records], "No memories.")


@command("/memory list")
def memory_list(talk: "Conversation") -> None:
    """List the latest memories."""
    found = talk.client.memory(lambda memory: memory.list(limit=LISTED + 1))
    _show(talk, found[:LISTED])
    if found[LISTED:]:
        talk.say(f"`{show.program()} memory list` shows more.")


@command("/memory search", "TEXT")
def memory_search(talk: "Conversation", text: str) -> None:
    """Find memories, best first."""
    _show(talk, [hit.record for hit in talk.client.memory(lambda memory: memory.search(text))])


@command("/memory add", "TEXT")
def memory_add(talk: "Conversation", text: str) -> None:
    """Remember something in later sessions."""
    talk.say(f"Remembered as {talk.client.memory(lambda memory: memory.add(text)).id}.")


@command("/memory forget", "ID")
def memory_forget(talk: "Conversation", id: str) -> None:
    """Stop a memory from being found."""
    record = talk.client.memory(lambda memory: memory.delete(id))
    talk.say(f"Forgotten. `{show.program()} memory restore {record.id}` brings it back.")
