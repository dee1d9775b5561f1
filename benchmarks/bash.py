"""What a bash call costs through gate and log, beside starting the machine's own bash with no sandbox.

Times are CPU, of this process and its children together. Exits 1 if the target is missed.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from wardian import Agent
from wardian.testing import ScriptedModel, call, together

TARGET_MS = 3
CALLS = 50
"""Calls in one reply. They run one after another, with no model step between them."""
WORK = {
    "small pipeline": ("printf '3\\n1\\n2\\n' | sort | head -1", 200),
    "read a file": ("grep -c north small.csv", 200),
    "write a file": ("sort small.csv > sorted.csv", 100),
    "one of 100,000 files": ("cat many/777", 200),
    "group 200,000 rows": ("awk -F, '{s[$2] += $3} END {for (k in s) print k, s[k]}' large.csv | sort", 3),
    "sort 200,000 rows": ("sort -t, -k3,3n large.csv | md5sum", 3),
    "list 100,000 files": ("ls many | wc -l", 1),
    "find 100,000 files": ("find many -type f | wc -l", 1),
}


def cpu() -> float:
    """A child's times come in ticks of 10 ms, so whatever is measured is repeated."""
    living = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return time.process_time() + living + sum(os.times()[2:4])


def fill(base: Path) -> None:
    regions = ("north", "south", "east", "west")
    rows = [f"{n},{regions[n * 7 % 4]},{n * 7919 % 1009}\n" for n in range(200_000)]
    (base / "many").mkdir(parents=True)
    (base / "small.csv").write_text("".join(rows[:100]))
    (base / "large.csv").write_text("".join(rows))
    for number in range(100_000):
        (base / "many" / str(number)).touch()


async def ours(base: Path, command: str, times: int) -> tuple[float, str]:
    calls = min(times, CALLS)
    model = ScriptedModel(together(*(call("execute_bash", command=f"{command} # {n}") for n in range(calls))), "Done.")
    agent = Agent(model, base_dir=base)
    began = cpu()
    for _ in range(times // calls):
        assert (await agent.arun("Go.")).status == "completed"
    return (cpu() - began) / times * 1000, json.loads(model.results[-1])["stdout"]


def theirs(base: Path, command: str, times: int) -> tuple[float, str]:
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
    began = cpu()
    for _ in range(times):
        output = subprocess.check_output(["bash", "-c", command], cwd=base, env=environment, text=True)
    return (cpu() - began) / times * 1000, output


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WARDIAN_HOME"] = f"{folder}/home"
        fill(base := Path(folder, "base"))
        await Agent(ScriptedModel("Done.")).arun("Load the runtime.")
        print(f"First call: {(await ours(base, 'true', 1))[0]:.0f} ms")
        print(f"{'ms':24}{'bash':>10}{'Wardian':>10}{'ratio':>8}")
        costs = {}
        for name, (command, times) in WORK.items():
            (peer, expected), (costs[name], output) = theirs(base, command, times), await ours(base, command, times)
            assert output == expected, name
            print(f"{name:24}{peer:10.2f}{costs[name]:10.2f}{peer / costs[name]:8.2f}")
    warm = max(costs["small pipeline"], costs["read a file"], costs["write a file"])
    print(f"Warm call: {warm:.2f} ms (target {TARGET_MS})")
    sys.exit(warm > TARGET_MS)


if __name__ == "__main__":
    asyncio.run(main())
