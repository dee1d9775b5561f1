import pytest
from artifacts.test_artifacts import handler

from wardian.core.failures import UsageError
from wardian.store.artifacts import Artifacts


async def test_a_status_only_moves_on(worker):
    async with worker(workspace="w") as runs:
        kept = Artifacts(runs.store, runs.user)
        await runs.execute(handler('w.writeFile("a", "1"); w.writeFile("a", "2")'), None, "x")
        last, first = await kept.list(every=True)
        assert (first.status, last.status) == ("draft", "final")
        assert (await kept.mark(first.id, "final")).status == "final"
        for status in "archived", "archived", "invalidated":
            assert (await kept.mark(last.id, status)).status == status
            assert [each.id for each in await kept.list()] == [first.id]
        assert await kept.read(last.id) == b"2"
        for status, why in ("final", "is invalidated"), ("archived", "is invalidated"), ("draft", "can be marked"):
            with pytest.raises(UsageError, match=why):
                await kept.mark(last.id, status)


async def test_an_unfinished_runs_artifact_keeps_its_status(worker):
    waits = 'import { waitForSignal } from "ha:runtime";' + handler('w.writeFile("a", "1"); waitForSignal("x")')
    async with worker(workspace="w") as runs:
        kept = Artifacts(runs.store, runs.user)
        await runs.execute(waits, None, "x")
        with pytest.raises(UsageError, match="Let run"):
            await kept.mark((await kept.list())[0].id, "archived")
