"""What a pack costs: its policies and guards in each step, loading a large one, and replaying its recorded cases."""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from wardian import Agent, tool
from wardian.packs.load import load
from wardian.testing import ScriptedModel, call, js

ROUNDS = 7
CASES = 100
WARDIAN = Path(sys.executable).with_name("wardian")
CODE = 'import { stock } from "host:tools"; export default ({ sku }) => stock({ sku }) * 2'


@tool(effect="read")
def stock(sku: str) -> int:
    """Units in the warehouse."""
    return len(sku)


def item(id, **fields):
    return {"id": id, "version": "1", **fields}


def pack(stages):
    """Three policies of five rules, of which the last matches; a business rule; and schemas on every call."""
    denials = [
        item(f"r{n}", effect="deny", expression=f'input.sku == "X{n}" || (metadata.tier > {n} && !task.vip)')
        for n in range(4)
    ]
    rules = [*denials, item("read", effect="allow", sideEffectLevels=["none", "read"])]
    sku = {"type": "object", "required": ["sku"], "properties": {"sku": {"type": "string"}}}
    tools = [
        item("stock", description="Stock.", sideEffectLevel="read", inputSchema=sku, outputSchema={"type": "integer"}),
        item("execute_javascript", description="Code.", sideEffectLevel="none", inputSchema={}),
    ]
    states, edges = [], []
    for n in range(stages):
        contract = {"type": "object", "required": ["score"], "properties": {"score": {"maximum": 1000 + n}}}
        uses = {"allowedTools": ["stock", "execute_javascript"], "policyRefs": ["p0", "p1", "p2"]}
        states.append({"id": f"S{n}", "goal": f"Do part {n}.", "outputContract": contract, **uses})
        onward, guard = f"S{n + 1}" if n + 1 < stages else "Done", f"(score > -{n + 1} || input.vip) && score < 1e6"
        edges += [{"from": f"S{n}", "to": onward, "guard": guard}, {"from": f"S{n}", "to": "Failed"}]
    states += [{"id": name, "goal": "Stop."} for name in ("Done", "Failed")]
    return item(
        "bench",
        name="Bench",
        taskSchemas=[item("task", taskType="job", inputSchema={}, outputContractRef="out")],
        outputContracts=[item("out", schema={"type": "object"})],
        tools=tools,
        policies=[item(f"p{n}", rules=rules) for n in range(3)],
        businessRules=[item("short", scope="tool", effect="precondition", expression="!(input.sku.length > 20)")],
        workflows=[
            item("flow", initialState="S0", terminalStates=["Done", "Failed"], states=states, transitions=edges)
        ],
    )


def cpu(work):
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def steps():
    """The same 200 replies with and without the pack. Its 20 stages each make nine calls and answer."""
    calls = [call("stock", sku=f"A-{n}") for n in range(200)]
    staged = [json.dumps({"score": n}) if n % 10 == 9 else each for n, each in enumerate(calls)]
    bare = Agent(ScriptedModel(*calls[:-1], "{}"), tools=[stock], max_steps=300)
    governed = Agent(ScriptedModel(*staged), tools=[stock], max_steps=300, pack=pack(20))
    # A stage's answer is cheaper than a call, so the calls alone are compared too.
    single = Agent(ScriptedModel(*calls[:-1], '{"score": 1}'), tools=[stock], max_steps=300, pack=pack(1))

    def run(agent):
        result = agent.run("{}")
        assert (result.status, result.steps) == ("completed", 200), result

    rounds = [[cpu(lambda each=each: run(each)) / 200 for each in (bare, single, governed)] for _ in range(ROUNDS)]
    without, *others = map(min, zip(*rounds, strict=True))
    for name, ms in zip(("one stage", "20 stages"), others, strict=True):
        print(f"{name}: {ms:.3f} ms a step, {without:.3f} with no pack; {ms - without:+.3f} (target 0.2)")


def loading():
    for name, text in (
        ("large.domain.yaml", yaml.safe_dump(json.loads(json.dumps(pack(200))), sort_keys=False)),
        ("large.domain.json", json.dumps(pack(200), indent=2)),
    ):
        Path(name).write_text(text)
        first, *later = (cpu(lambda name=name: load(name)) for _ in range(ROUNDS))
        print(
            f"200 states, {len(text) >> 10} KB of {name[-4:]}: {min(later):.0f} ms, {first:.0f} at first (target 100)"
        )


def command(*argv):
    """Seconds of CPU and of wall time, in a process of its own."""

    def spent():
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime, time.monotonic()

    before = spent()
    subprocess.run(argv, check=True, capture_output=True)
    return [after - began for began, after in zip(before, spent(), strict=True)]


def ten_steps(kind, number):
    step = (lambda sku: js(CODE, {"sku": sku})) if kind == "code" else (lambda sku: call("stock", sku=sku))
    script = ['{"score": 1}' if n % 5 == 4 else step(f"A-{number}-{n}") for n in range(10)]
    agent = Agent(ScriptedModel(*script), tools=[stock], pack=f"{kind}/bench.domain.json")
    run = agent.run("{}")
    assert (run.status, run.steps) == ("completed", 10), run
    return run


def replaying(kind):
    from wardian.cli.main import wardian

    Path(kind).mkdir()
    Path(file := f"{kind}/bench.domain.json").write_text(json.dumps(pack(2)))
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        for number in range(CASES):
            wardian(["pack", "record", file, ten_steps(kind, number).run_id, f"case-{number}"], standalone_mode=False)
    rounds = [(*command(sys.executable, __file__, kind), *command(WARDIAN, "pack", "test", file)) for _ in range(3)]
    cold_cpu, cold, all_cpu, every = map(min, zip(*rounds, strict=True))
    print(
        f"{CASES} cases that call {kind}: {every:.2f} s, one cold run {cold:.2f} s; "
        f"{every / cold:.1f} times, {all_cpu / cold_cpu:.1f} in CPU (target 5)"
    )


def main():
    if sys.argv[1:]:
        ten_steps(sys.argv[1], 0)
        return
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["WARDIAN_HOME"] = os.path.join(folder, "home")
        loading()
        steps()
        replaying("tools")
        replaying("code")


if __name__ == "__main__":
    main()
