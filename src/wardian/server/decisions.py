"""Who may settle what a run waits for. It is the run's own user, but for a review that names an `approverRole`."""

import msgspec

from wardian.core import events as ev
from wardian.core.places import OWNER
from wardian.core.result import Result
from wardian.server.accounts import Identity
from wardian.server.callers import Caller
from wardian.server.http import Refusal
from wardian.server.views import View, run_view, task_view
from wardian.store.store import NEEDS_A_PERSON, RUN_COLUMNS, RunInfo


def _role(wait: ev.Wait | None) -> str:
    return str(wait.detail.get("approverRole") or "") if wait else ""


def _may_pass(caller: Caller, roles: list[str], info: RunInfo, wait: ev.Wait | None) -> bool:
    """The owner holds every role. Nobody else passes a review of their own run."""
    holds = caller.user == OWNER or (_role(wait) in roles and info.user_id != caller.user)
    return bool(_role(wait)) and holds and caller.holds("admin")


async def reviews_for(caller: Caller) -> list[View]:
    store, accounts, found = caller.store, caller.server.accounts, []
    roles = (await accounts.profile(caller.user))["roles"]
    sql = f"SELECT {RUN_COLUMNS}, result FROM runs WHERE {NEEDS_A_PERSON} ORDER BY started DESC"
    for *row, result in await store.db.rows(sql) if roles or caller.user == OWNER else ():
        info, wait = RunInfo(*row), msgspec.json.decode(result, type=Result).pending
        if wait and _may_pass(caller, roles, info, wait):
            name = (await accounts.profile(info.user_id))["username"]
            found.append(task_view(info, wait) | {"userId": info.user_id, "username": name})
    return found


async def decide(
    caller: Caller, run: str, decision: ev.Decision, text: str, task: str | None = None, subject: str | None = None
) -> View:
    """`task` and `subject` say what the person was shown. Nobody learns more of another's run than that."""
    store, server = caller.store, caller.server
    (info,) = await store.runs("id = ?", run) or [await caller.run(run)]
    wait = (await store.result(run)).pending
    passes = bool(_role(wait)) and _may_pass(caller, (await server.accounts.profile(caller.user))["roles"], info, wait)
    if passes and info.user_id != caller.user:
        caller.touched = info.session
        theirs = Caller(server, Identity(info.user_id), caller.key and f"{caller.user} {caller.key}")
    else:
        await (theirs := caller).run(run)
        await caller.check_quotas()
    if _role(wait) and decision != "deny" and not passes:
        raise Refusal(403, f"That review is for another user with the role {_role(wait)!r}, or the server's owner.")
    shown = task_view(info, wait) if wait else {}
    if task not in (None, shown.get("id")) or subject not in (None, shown.get("subjectHash")):
        raise Refusal(409, f"Run {run} no longer waits for that. Look at it again.", "HUMAN_TASK_STALE")
    if not wait:  # Or the decision would go to whatever opens next, which may be a review.
        raise Refusal(409, f"Run {run} is not waiting for a decision. It is {info.status}.")
    await theirs.runs.decide(run, decision, text, wait, theirs.key, "" if theirs is caller else caller.user)
    if theirs is not caller:
        return {"id": run}
    info = await caller.run(run)
    return await run_view(store, info) | {"stalled": await server.stalled(info)}
