import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardian.core import events as ev
from wardian.core.compaction import choose_cut, compacted
from wardian.core.decide import decide
from wardian.core.fold import apply
from wardian.core.fsm import EDGES, IllegalEvent, Phase, walk
from wardian.core.messages import AssistantMessage, ToolCall, ToolResult, ToolResults, Usage, UserMessage
from wardian.core.options import Options
from wardian.core.recovery import Fault, Retry, Situation, choose
from wardian.core.state import State


def folded(*events):
    state = State()
    return state, [phase for event in events for phase in apply(state, event, 0)]


START = ev.RunStarted("run", "go")
CALLS = ev.ModelReplied(AssistantMessage("m", calls=(ToolCall("t", "{}", id=1),)), Usage())


def test_all_seventeen_states_can_be_reached_and_only_three_are_final():
    reached = {Phase.IDLE}
    for _ in Phase:
        reached |= {end for start, end in EDGES if start in reached}
    assert len(reached) == 17
    assert reached - {start for start, _ in EDGES} == {Phase.COMPLETED, Phase.FAILED, Phase.CANCELLED}


def test_a_step_walks_the_main_line():
    _, phases = folded(START, CALLS, ev.CallStarted(1), ev.CallFinished(1, "ok"))
    assert phases == [*list(Phase)[1:10], Phase.REASONING]


def test_an_imported_run_is_neither_approved_nor_carried_on_unasked():
    state, _ = folded(ev.OptionsSet(Options(auto_approve=True, served=True)), START, ev.SessionImported(cwd="/"))
    assert (state.options.auto_approve, state.options.served) == (False, False)


def test_a_quarantine_is_left_only_through_a_person():
    with pytest.raises(IllegalEvent):
        walk(Phase.QUARANTINED, (Phase.ACTING,))


@pytest.mark.parametrize(
    "events",
    [
        [CALLS],
        [START, START],
        [START, ev.RunFinished("completed")],
        [START, CALLS, CALLS],
        [START, CALLS, ev.CallFinished(1, "never started")],
        [START, CALLS, ev.CallStarted(1), ev.RunFinished("failed")],
        [START, ev.WaitResolved("approve")],
    ],
)
def test_events_out_of_order_are_refused(events):
    with pytest.raises(IllegalEvent):
        folded(*events)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.integers(0, 200))
def test_compaction_never_parts_a_call_from_its_result(turns, tail):
    messages, numbers = [UserMessage("go")], iter(range(100))
    for count in turns:
        ids = [next(numbers) for _ in range(count)]
        messages.append(AssistantMessage("m", "text", tuple(ToolCall("t", "{}", id=n) for n in ids)))
        messages.append(ToolResults(tuple(ToolResult(n, "result") for n in ids)) if ids else UserMessage("more"))
    kept = compacted(messages, choose_cut(messages, tail), "summary", UserMessage("go"))
    calls = [call.id for m in kept if isinstance(m, AssistantMessage) for call in m.calls]
    assert calls == [result.call for m in kept if isinstance(m, ToolResults) for result in m.results]


@pytest.mark.parametrize(
    ("fault", "situation", "strategy"),
    [
        (Fault("", "timeout"), {}, "retry"),
        (Fault("", "timeout"), {"failures_in_a_row": 3}, "wait"),
        (Fault("", "timeout"), {"attempts": 3}, "human_review"),
        (Fault("", "timeout"), {"elapsed": 300}, "human_review"),
        (Fault("", "timeout"), {"attempts": 3, "can_fall_back": True}, "fallback"),
        (Fault("", "timeout", "unknown"), {}, "quarantine"),
        (Fault("", "timeout", "unknown"), {"can_reconcile": True}, "reconcile"),
        (Fault("", "timeout", "unknown"), {"keyed": True}, "retry"),
        (Fault("", "timeout", "unknown"), {"keyed": True, "attempts": 3}, "quarantine"),
        (Fault("", "unknown", "committed"), {"can_compensate": True}, "compensate"),
        (Fault("", "unknown", "committed"), {}, "human_review"),
        (Fault("", "context_overflow"), {"can_degrade": True}, "degrade"),
        (Fault("", "authentication"), {"can_review": True}, "human_review"),
        (Fault("", "authentication"), {}, "fail"),
        (Fault("", "cancellation"), {}, "cancel"),
    ],
)
def test_the_recovery_table(fault, situation, strategy):
    facts = {"attempts": 1, "elapsed": 0, "failures_in_a_row": 1, "seed": "s"} | situation
    assert choose(fault, Situation(**facts), Retry())[0] == strategy


def test_a_retry_waits_as_long_as_the_server_asks():
    assert choose(Fault("", "rate_limit", retry_after=7), Situation(1, 0, 1, "s"), Retry()) == ("retry", 7)


@given(st.permutations(range(1, 6)))
def test_a_step_ends_with_its_last_call_in_whatever_order_they_finish(order):
    calls = tuple(ToolCall("t", "{}", id=n, overlaps=True) for n in range(1, 6))
    state, _ = folded(START, ev.ModelReplied(AssistantMessage("m", calls=calls), Usage()), *map(ev.CallStarted, order))
    for done, call in enumerate(order):
        assert [each.request.id for each in decide(state).calls] == sorted(order[done:])
        assert bool(apply(state, ev.CallFinished(call, "ok"), 0)) == (call == order[-1])
    assert [result.call for result in state.messages[-1].results] == sorted(order)
