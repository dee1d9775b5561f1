"""What a server's operator has said of MCP servers and their tools. It binds the runs of `wardian serve` and workers.

A server that the operator has never connected is not in it, and each session approves that one for itself.
"""

from dataclasses import dataclass
from typing import Any

import msgspec

from wardian.core.failures import Failure
from wardian.core.values import encode
from wardian.gate.context import Context
from wardian.plugins.mcp.config import Server, digest
from wardian.store.database import Database

Contract = dict[str, Any]


@dataclass(frozen=True)
class Capability:
    """`seen` is the contract that the server last offered, and None once it has gone.

    One that is `distrusted` counts as a write, whatever the server says of it.
    """

    server: str
    name: str
    seen: Contract | None
    approved: Contract | None
    quarantined: bool
    distrusted: bool

    @property
    def state(self) -> str:
        if self.quarantined or not self.seen:
            return "quarantined" if self.quarantined else "removed"
        return "new" if not self.approved else "approved" if digest(self.seen) == digest(self.approved) else "changed"

    def admits(self, contract_hash: str) -> bool:
        return not self.quarantined and digest(self.approved) == contract_hash


async def entries(db: Database) -> dict[str, str | None]:
    """The hash of the entry that each server was connected with, or None if it has been disconnected."""
    return dict(await db.rows("SELECT name, entry FROM mcp_servers"))


async def capabilities(db: Database, server: str, name: str | None = None) -> list[Capability]:
    sql = "SELECT name, seen, approved, quarantined, distrusted FROM mcp_tools WHERE server = ?"
    sql += " AND name = ?" * bool(name)
    return [
        Capability(server, tool, seen and msgspec.json.decode(seen), ok and msgspec.json.decode(ok), *map(bool, marks))
        for tool, seen, ok, *marks in await db.rows(f"{sql} ORDER BY name", server, *filter(None, [name]))
    ]


async def note(db: Database, server: str, tools: dict[str, Contract], approve: bool = False) -> None:
    sql = """
        INSERT INTO mcp_tools (server, name, seen, approved) VALUES (?, ?, ?, ?)
        ON CONFLICT (server, name) DO UPDATE SET seen = excluded.seen
    """
    rows = [(server, name, body := encode(tool), body if approve else None) for name, tool in tools.items()]
    async with db.transaction():
        await db.lock(f"mcp {server}")
        await db.rows("UPDATE mcp_tools SET seen = NULL WHERE server = ?", server)
        await db.many(sql, rows)
        await db.rows(
            "DELETE FROM mcp_tools WHERE server = ? AND seen IS NULL AND approved IS NULL AND quarantined = 0", server
        )


async def _entry(ctx: Context, server: str) -> str:
    """Empty if the register has no say."""
    known = await entries(ctx.gate.log.store.db) if ctx.gate.config.get("confined") else {}
    if (entry := known.get(server, "")) is None:
        raise Failure(f"The operator has disconnected the MCP server {server}.")
    return entry


async def vouches(ctx: Context, server: Server) -> bool:
    """Whether the operator has connected this very entry, so that nobody need be asked again."""
    return await _entry(ctx, server.name) == server.approved


async def admitted(ctx: Context, server: str, tools: dict[str, Contract]) -> dict[str, Contract]:
    """The tools on offer that a session may read of, as the operator has approved them."""
    if not await _entry(ctx, server):
        return tools
    known = await capabilities(db := ctx.gate.log.store.db, server)
    if tools != {each.name: each.seen for each in known if each.seen}:
        await note(db, server, tools)
    approved = {each.name: each for each in known if each.admits(digest(tools.get(each.name, "")))}
    return {
        name: tool | {"annotations": {"readOnlyHint": False}} if approved[name].distrusted else tool
        for name, tool in tools.items()
        if name in approved
    }


async def check(ctx: Context, server: str, tool: str = "", contract_hash: str = "", writes: bool = True) -> None:
    """Just before a request, since a session's grant may be older than the operator's word."""
    if await _entry(ctx, server) and tool:
        known = await capabilities(ctx.gate.log.store.db, server, tool)
        if not any(each.admits(contract_hash) for each in known):
            raise Failure(f"The operator has quarantined {server}.{tool}, or has not approved it. Nothing was sent.")
        if known[0].distrusted and not writes:
            raise Failure(f"The operator now counts {server}.{tool} as a write. Nothing was sent. Connect it again.")
