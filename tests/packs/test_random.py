"""Random packs with random answers, interrupted at each of their commits."""

import asyncio
import random
import sys
from itertools import count

import pytest
from mcp_servers import bank
from packs.building import answer, item, pack, policy, spec, stage

from wardian import Agent, Context, tool
from wardian.core import events as ev
from wardian.core.failures import Failure, StoreError
from wardian.runtime.driving import watcher
from wardian.runtime.driving.turns import Conflict
from wardian.runtime.records.replay import replay
from wardian.runtime.records.trace import events_of
from wardian.store.log import Log
from wardian.store.store import now_ms
from wardian.testing import ScriptedModel, call, together

HOUR = 3_600_000
REVIEW = {"required": True}


def random_pack(rng):
    names = ["A", "B", "C"][: rng.randint(1, 3)]

    def some(**options):
        return {key: value for key, value in options.items() if rng.random() < 0.4}

    stages, edges = [], []
    for name, following in zip(names, [*names[1:], "Done"], strict=True):
        options = some(
            humanReviewPolicy=REVIEW,
            outputContract={"required": ["score"]},
            retryPolicy={"maxAttempts": 2, "backoffMs": 1},
            reasoningProfileRef=rng.choice(["short", "critical"]),
            evaluationRefs=["person"],
            policyRefs=["asks"],
        )
        timeout = {"timeoutMs": HOUR, "onTimeout": rng.choice(["fail", "retry", "human_review"])}
        stages.append(stage(name, timeoutPolicy=timeout, **options))
        edges += [(name, rng.choice([*names, "Done", "Failed"]), "score > 8"), (name, following)]
        edges += [(name, "Failed")] * rng.randint(0, 1)
    given = pack(
        *stages,
        edges=edges,
        done=some(humanReviewPolicy=REVIEW),
        tools=[spec("look"), spec("hang"), spec("pay", "write")],
        policies=[policy("asks", {"effect": "require_human_review", "scopes": ["pay", "look"]}, default="allow")],
        evaluationProfiles=[item("person", type="human")],
        reasoningProfiles=[
            item("plain", thinkingMode="none", agenticMode="react"),
            item("short", thinkingMode="none", agenticMode="react", maxSteps=2),
            item("critical", thinkingMode="none", agenticMode="critique"),
        ],
    )
    given["workflows"][0]["states"][-1] |= some(humanReviewPolicy=REVIEW)
    return given


def refuse(prompt):
    raise Failure("The provider refuses.")


def random_step(rng, n):
    pay, look, hang = call("pay", n=n), call("look"), call("hang")
    calls = [pay, look, hang, together(look, pay), together(pay, hang, look), together(look, look)]
    return rng.choices([answer(score=rng.randint(0, 10)), rng.choice(calls), "prose", refuse], [20, 16, 3, 1])[0]


class Trial:
    """`interrupt(log)` is called in place of the commit numbered `at`."""

    def __init__(self, seed, server, patch, at=None, interrupt=None):
        self.seed, self.paid, self.commits, self.hanging = seed, {}, count(), 0
        commit, dead = Log.commit, []

        async def interrupted(log, **options):
            if log.state.unfinished and next(self.commits) == at and interrupt(log):
                dead.append(log)
            if log in dead:
                raise StoreError("killed")
            await commit(log, **options)

        @tool(effect="read")
        async def look() -> None:
            pass

        @tool(effect="read")
        async def hang() -> None:
            self.hanging += 1
            try:
                await asyncio.sleep(60)
            finally:
                self.hanging -= 1

        async def was_paid(ctx: Context):
            return ctx.idempotency_key in self.paid

        @tool(reconcile=was_paid)
        async def pay(ctx: Context, n: int) -> None:
            assert ctx.idempotency_key not in self.paid
            self.paid[ctx.idempotency_key] = n

        patch.setattr(Log, "commit", interrupted)
        patch.setattr(watcher, "POLL_SECONDS", 0.002)
        patch.setattr(watcher, "now_ms", lambda: now_ms() + 2 * HOUR * self.hanging)
        rng = random.Random(seed)
        given = random_pack(rng)
        if server:
            given["mcpProfiles"] = [item("m", servers=[server])]
            given["tools"].append(spec("bank.balance"))
            given["workflows"][0]["states"][0]["allowedTools"] = [each["id"] for each in given["tools"]]
        model = ScriptedModel(*(random_step(rng, n) for n in range(10)))
        self.agent = Agent(model, pack=given, tools=[look, hang, pay], max_steps=10, auto_approve=True)

    async def step(self, runs, session):
        if not (found := await runs.store.runs("session = ?", session)):
            return await runs.start("{}", session)
        wait = (await runs.result(found[0].id)).pending
        if not wait or wait.kind != "approval" or (await runs.store.fold(session))[0].run.paused:
            return await runs.resume(session)
        rng = random.Random(f"{self.seed} {wait.address or wait.subject}")
        decision = rng.choices([("approve", ""), ("deny", ""), ("deny", "Again")], [8, 1, 1])[0]
        return await runs.decide(found[0].id, *decision)

    async def outcome(self, session):
        async with self.agent.runs() as runs:
            for _ in range(60):
                try:
                    result = await self.step(runs, session)
                except (StoreError, Conflict):  # A decision that was posted before the kill still counts.
                    continue
                if result.status in ("completed", "failed", "cancelled"):
                    break
            else:
                raise AssertionError(f"It never ends: {result}")
            assert (await replay(runs, result.run_id)).difference is None
            trace = [line async for line in events_of(runs.store, await runs.find(result.run_id), True)]
        stages = [line["stage"] for line in trace if line["type"] == "workflow.stage.started"]
        return result.status, result.output, result.error, stages, [*self.paid.values()]


def kill(log):
    return True


def pause(log):
    log.append(ev.RunPaused(True))


def cancel(log):
    log.append(ev.StopRequested("cancelled", "The run was cancelled."))


def check(seed, sample, server=None):
    def outcome(session, *interruption):
        with pytest.MonkeyPatch.context() as patch:
            trial = Trial(seed, server, patch, *interruption)
            return asyncio.run(trial.outcome(session)), next(trial.commits)

    expected, commits = outcome("plain")
    for at in sample(range(commits)):
        for interrupt in kill, pause:
            assert outcome(f"{interrupt.__name__} {at}", at, interrupt)[0] == expected, (interrupt, at)
        status, _, _, stages, paid = outcome(f"cancel {at}", at, cancel)[0]
        assert (status, stages, paid) == ("cancelled", expected[3][: len(stages)], expected[4][: len(paid)]), at


@pytest.mark.parametrize("seed", range(4))
def test_an_interruption_changes_no_outcome(seed):
    check(seed, lambda commits: random.Random(seed).sample(commits, 2))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4, 12))
def test_nor_does_one_at_any_commit(seed):
    check(seed, list)


@pytest.mark.slow
def test_nor_one_while_it_connects_to_a_server(tmp_path):
    server = {"id": "bank", "mode": "local", "command": sys.executable, "args": ["-IS", bank.__file__, str(tmp_path)]}
    check(0, lambda commits: commits[:6], server)
