"""From a pack to the `Process` that a run follows."""

from hashlib import sha256

import msgspec
from msgspec.structs import replace

from wardian.core.workflow import process as p
from wardian.core.workflow.checks import variables_in
from wardian.packs import format as f
from wardian.packs import parts
from wardian.packs.parts import text_of
from wardian.packs.selection import WHOLE, Choice, Selection, ids
from wardian.packs.stages import Finder, Stages

COMPILER = 1


def compiled(pack: f.Pack, choice: Choice, find: Finder) -> p.Process:
    """Raises `UsageError`."""
    chosen = Selection(pack, choice)
    task, session, built = chosen.task, chosen.session, Stages(chosen, find)
    stages = {state.id: built.stage(state) for state in chosen.workflow.states}
    admission = [
        p.Check("The input's schema", "input", text_of(task.input_schema)),
        *parts.checks_of_metadata(session, task),
        *built.metadata_checks,
        *chosen.rule_checks(WHOLE, ["precondition"]),
        *(check for check in chosen.rule_checks(WHOLE, ["constraint"]) if not variables_in(check.guard)),
    ]
    refs = chosen.of_rules((*WHOLE, "output"), lambda rule: rule.evaluation_refs)
    evaluated, assessment = chosen.evaluations(refs)
    output = [
        p.Check("The output contract", "output", chosen.contract),
        *chosen.rule_checks(WHOLE, ["constraint", "postcondition"]),
        *chosen.rule_checks(["output"], ["constraint", "precondition", "postcondition"]),
        *evaluated,
    ]
    bound = {tool.server for tool in built.tools.values()}
    built.servers |= {s.id: (s, profile) for profile in pack.mcp_profiles for s in profile.servers if s.id in bound}
    deployment = pack.deployment_profile
    process = p.Process(
        f"{pack.id}@{pack.version}",
        chosen.workflow.id,
        "",
        chosen.workflow.initial_state,
        stages,
        admission=tuple(admission),
        output=tuple(check for check in output if check.schema or check.guard),
        output_policies=ids(chosen.of_rules(["output"], lambda rule: rule.policy_refs)),
        output_review=assessment,
        before_call={kind: chosen.rule_checks([kind], ["precondition", "constraint"]) for kind in ("tool", "memory")},
        after_call={kind: chosen.rule_checks([kind], ["postcondition"]) for kind in ("tool", "memory")},
        metadata=pack.metadata | session.default_metadata,
        risk=task.risk_profile.default_risk_level if task.risk_profile else "low",
        tools={name: replace(tool, listed=name in built.listed) for name, tool in sorted(built.tools.items())},
        policies={policy.id: parts.policy_of(policy) for policy in pack.policies},
        guides=built.guides,
        servers={name: parts.entry_of(server) for name, (server, _) in built.servers.items()},
        versions={
            n: s.version for n, (s, of) in built.servers.items() if s.version and of.version_pinning is not False
        },
        memory=parts.memory_of(chosen.memory, chosen.context),
        token_budget=chosen.context.token_budget if chosen.context else None,
        priced=any(evaluation.type == "cost" for evaluation in pack.evaluation_profiles),
        single_user=bool(deployment and deployment.runtime_mode == "single-user"),
    )
    process = replace(process, decisive=_decisive(process))
    digest = sha256(msgspec.json.encode([COMPILER, chosen.workflow.version, process], order="sorted")).hexdigest()
    return replace(process, hash=f"sha256:{digest}")


def _decisive(process: p.Process) -> dict[str, bool]:
    stages = process.stages.values()
    guards = [
        *(edge.guard for stage in stages for edge in stage.edges),
        *(check.guard for stage in stages for check in stage.before),
        *(rule.expression for policy in process.policies.values() for rule in policy.rules),
        *(check.guard for checks in (*process.before_call.values(), *process.after_call.values()) for check in checks),
    ]
    contracted = {name for stage in stages for name in stage.sets}
    return {name: name in contracted for guard in guards for name in variables_in(guard)}
