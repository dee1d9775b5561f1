"""Small packs, written as Python."""

import json

V = {"version": "1"}


def item(id, **fields):
    return {"id": id, **V, **fields}


def spec(id, level="read", **fields):
    return item(
        id, **{"description": f"Does {id}.", "inputSchema": {"type": "object"}, "sideEffectLevel": level} | fields
    )


def policy(id, *rules, default="deny"):
    return item(id, defaultEffect=default, rules=[item(f"r{n}", **rule) for n, rule in enumerate(rules)])


def stage(id="Work", **fields):
    return {"id": id, "goal": f"Do {id}.", **fields}


def pack(*stages, edges=None, contract=None, schema=None, done=None, **rest):
    """Unless `edges` are given, the stages follow in a row, and each has a failure edge. All tools are allowed."""
    tools = [tool["id"] for tool in rest.get("tools", ())]
    stages = [{"allowedTools": tools} | each for each in stages or [stage()]]
    names = [each["id"] for each in stages]
    if edges is None:
        edges = [*zip(names, [*names[1:], "Done"], strict=True), *((name, "Failed") for name in names)]
    workflow = item(
        "flow",
        initialState=names[0],
        terminalStates=["Done", "Failed"],
        states=[*stages, stage("Done", **done or {}), stage("Failed")],
        transitions=[dict(zip(("from", "to", "guard"), edge, strict=False)) for edge in edges],
    )
    return item(
        "test",
        name="Test",
        taskSchemas=[item("task", taskType="job", outputContractRef="out", inputSchema=schema or {})],
        outputContracts=[item("out", schema=contract or {})],
        workflows=[workflow],
        **rest,
    )


def answer(**fields):
    return json.dumps(fields)


def events(agent, run, derived=False):
    from wardian.runtime.records.trace import events_of

    async def read(runs):
        return [line async for line in events_of(runs.store, await runs.find(run.run_id), derived)]

    return agent._wait(read)


def path(agent, run):
    return [line["stage"] for line in events(agent, run) if line["type"] == "workflow.stage.started"]


def said(model):
    return "\n".join(getattr(message, "text", "") for message in model.prompt.messages)
