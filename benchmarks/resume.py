"""What durability costs: resuming a long session beside a short one, and a journaled read beside a bare call."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from wardian import Agent, Context, tool
from wardian.core.messages import AssistantMessage, Usage
from wardian.models.model import OnDelta, Prompt, Reply
from wardian.testing import ScriptedModel, call

SHORT, LONG = 100, 10_000
SAMPLES = 30
READS = 5000
ROUNDS = 5


@tool(effect="read")
async def stock(sku: int) -> dict:
    return {"sku": sku, "units": 7, "place": "aisle 4, shelf 2, behind the ferns " * 4}


class Stepper:
    """It looks things up, and from step `stop` on asks the user. Compaction keeps its context the same size."""

    name = "stepper"

    def __init__(self) -> None:
        self.step, self.stop = 0, 0

    async def reply(self, prompt: Prompt, on_delta: OnDelta) -> Reply:
        if not prompt.tools:
            return Reply(AssistantMessage("", "Everything so far is in stock."), Usage())
        self.step += 1
        ask = call("ask_user", question=f"Go on after {self.step}?")
        return Reply(ask if self.step >= self.stop else call("stock", sku=self.step), Usage())


class Session:
    """Each sample is a few steps after the last, so the samples meet checkpoints and compactions at every distance."""

    def __init__(self, store: Path) -> None:
        self.model = Stepper()
        self.agent = Agent(self.model, tools=[stock], store=store, max_steps=10**6, context_window=8000)

    def grow(self, steps: int) -> None:
        self.model.stop = steps
        self.run = asyncio.run(self.agent.arun("Check the stock.")).run_id

    async def sample(self) -> float:
        """From a closed store, through the fold and the stored answer, to the next model request and wait."""
        began = time.process_time()
        async with self.agent.runs() as runs:
            assert (await runs.decide(self.run, "answer", "Yes.")).status == "waiting"
            seconds = time.process_time() - began
            self.model.stop = self.model.step + 3
            await runs.decide(self.run, "answer", "Yes.")
        return seconds


@tool(effect="composite")
async def read_all(ctx: Context, journaled: bool) -> None:
    for sku in range(READS):
        await (ctx.call(stock, sku=sku) if journaled else stock(sku))


def cost_of_reads() -> dict[str, float]:
    """Milliseconds of CPU a read, its share of the commits included."""
    times: dict[str, list[float]] = {"bare": [], "journaled": [], "replayed": []}
    for _ in range(ROUNDS):
        for kind in "bare", "journaled":
            agent = Agent(ScriptedModel(call("read_all", journaled=kind != "bare"), "done"), tools=[read_all])
            began = time.process_time()
            result = agent.run("Read.")
            times[kind].append(time.process_time() - began)
            assert result.status == "completed"
        began = time.process_time()
        assert agent.replay(result.run_id).difference is None
        times["replayed"].append(time.process_time() - began)
    return {kind: 1000 * min(seconds) / READS for kind, seconds in times.items()}


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"WARDIAN_HOME": folder, "WARDIAN_WORKCACHE": "off"}
        sessions = {steps: Session(Path(folder, f"{steps}.db")) for steps in (SHORT, LONG)}
        for steps, session in sessions.items():
            session.grow(steps)
        samples = [[asyncio.run(session.sample()) for session in sessions.values()] for _ in range(SAMPLES)]
        short, long = (1000 * statistics.median(column) for column in zip(*samples, strict=True))
        print(f"Resuming, CPU ms: {short:.2f} after {SHORT} steps, {long:.2f} after {LONG:,}")
        print(f"  {long / short:.2f} times as long. Target, at most 2: {verdict(long <= 2 * short)}")

        ms = cost_of_reads()
        extra = ms["journaled"] - ms["bare"]
        print("A read, CPU ms:", ", ".join(f"{value:.4f} {kind}" for kind, value in ms.items()))
        print(f"  {extra:.4f} more when journaled. Target, at most 0.2: {verdict(extra <= 0.2)}")
        print(f"  Target, faster when replayed: {verdict(ms['replayed'] < ms['journaled'])}")


if __name__ == "__main__":
    main()
