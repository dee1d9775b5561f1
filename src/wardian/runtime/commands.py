"""`Runs`, with the rest of what a command line asks for. See `cli.protocols`."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from wardian.core.failures import UsageError
from wardian.core.state import State
from wardian.runtime.records.spending import Ledger
from wardian.runtime.runs import Runs
from wardian.store.artifacts import Artifacts
from wardian.store.store import END, RunInfo
from wardian.store.upkeep import delete_session

if TYPE_CHECKING:
    from wardian.runtime.records.fork import Fork
    from wardian.runtime.records.replay import Replay


class Commands(Runs):
    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(self.store, self.user)

    async def listed(
        self,
        session: str | None = None,
        requests: bool = False,
        limit: int = END,
        last: RunInfo | None = None,
        only: str = "",
    ) -> list[RunInfo]:
        """Newest first, after `last`. `requests` leaves only this agent's prompts. `only` is a condition in SQL."""
        # The || keeps the planner on the session's index.
        where = {"user_id || ''": self.user, "session": session} if session else {"user_id": self.user}
        where |= {"agent": self.app.spec.name, "kind": "prompt"} if requests else {}
        sql = " AND ".join(filter(None, [*(f"{column} = ?" for column in where), only]))
        return await self.store.runs(sql, *where.values(), limit=limit, after=(last.started, last.n) if last else None)

    async def standing(self, session: str | None) -> tuple[str, int]:
        """The session's model, and the tokens in its context."""
        state = (await self.store.fold(session))[0] if session else State()
        return state.options.model, state.context_tokens

    async def last_writer(self, session: str) -> str:
        """The last run that changed something, and has not been undone."""
        found = await self.listed(session)
        undone = {
            info.title.removeprefix("undo ") for info in found if info.kind == "undo" and info.status == "completed"
        }
        for info in found:
            if info.kind != "undo" and info.id not in undone:
                writes = await self.store.journal(info.session, info.first_call, info.last_call, writes_only=True)
                if info.expired or any(entry.committed or entry.in_doubt for entry in writes):
                    return info.id
        raise UsageError("There is nothing to undo in this session.")

    async def delete(self, session: str) -> None:
        from wardian.cache.caches import Caches

        await self.resources.services[Caches].forget(self.settings.chosen, self.user)
        await delete_session(self.store, self.user, session)

    async def tools(self) -> list[dict[str, Any]]:
        from wardian.runtime.toolbox import callable_tools, tool_view

        return [*map(tool_view, callable_tools(self.app).values())]

    async def usage(self, since: int) -> dict[str, Any]:
        return await Ledger(self.store, self.user).usage(since)

    async def events(self, run: str, derived: bool) -> AsyncIterator[dict[str, Any]]:
        from wardian.runtime.records.trace import events_of

        async for line in events_of(self.store, await self.find(run), derived):
            yield line

    async def replay(self, run: str) -> "Replay":
        from wardian.runtime.records.replay import replay

        return await replay(self, run)

    async def fork(self, run: str, step: int, model: str | None) -> "Fork":
        from wardian.runtime.records.fork import fork

        return await fork(self, run, step, model)

    async def export(self, run: str) -> str:
        from wardian.runtime.records.export import export

        return await export(self, run)
