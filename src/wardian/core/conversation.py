"""What the fold puts into the conversation: requests, a stage's briefing, and summaries."""

from collections.abc import Iterable, Iterator
from zlib import crc32

from wardian.core import events as ev
from wardian.core.compaction import compacted, estimate_tokens
from wardian.core.messages import Message, UserMessage
from wardian.core.state import Run, State
from wardian.core.values import encode
from wardian.core.workflow.process import Flow, Process
from wardian.core.workflow.steps import instructions

NAMED_FILES = 20


def say(state: State, message: Message) -> None:
    state.messages.append(message)
    state.context_tokens += estimate_tokens(message)


def attached(names: Iterable[str]) -> str:
    listed = ", ".join(f'"{name}"' for name in names)
    return listed and f"[Attached, for host:fs-read and read_input: {listed}]"


def _is_new(state: State, title: str, text: str) -> bool:
    """Guidance is said once, for as long as the conversation holds it. This notes it as said."""
    said = state.holdings.said
    earlier, said[title] = said.get(title), crc32(text.encode())
    return earlier != said[title]


def request_of(state: State, run: Run, notes: list[str], guides: dict[str, str]) -> UserMessage:
    parts = [run.prompt, *filter(None, notes)]
    if state.agent.process and run.brief.metadata:
        parts.append(f"[Metadata]\n{encode(run.brief.metadata).decode()}")
    for title, text in guides.items():
        if _is_new(state, title, text):
            parts.append(f"[{title}]\n{text}")
        elif title in run.brief.skills:
            parts.append(f"[{title}: as above]")
    parts += [text for memory, text in run.brief.recalled.items() if _is_new(state, memory, text)]
    return UserMessage("\n\n".join(parts), run.brief.images)


def compact(state: State, run: Run, event: ev.Compacted) -> None:
    """The request stays word for word, with its images and the skills that the user asked for."""
    held, brief = state.holdings, run.brief
    # The note and the attachments were said once, in any turn.
    summary = "\n\n".join(filter(None, [event.summary, held.note, attached([*held.attached][-NAMED_FILES:])]))
    held.said.clear()
    request = None
    if run.request_index < event.cut:
        request = request_of(state, run, [], brief.skills)
    else:  # It may refer to guidance that was above it.
        kept = state.messages[run.request_index]
        assert isinstance(kept, UserMessage)
        summary += "".join(f"\n\n[{title}]\n{text}" for title, text in brief.skills.items() if text not in kept.text)
    if (process := state.agent.process) and (flow := run.flow):
        if flow.message_index < event.cut:
            summary += f"\n\n[Variables]\n{encode(flow.variables).decode()}\n\n{briefing(state, process, flow)}"
        else:  # Its message may lean on guidance that was above it.
            summary += "".join(f"\n\n{guide}" for guide in _guides(state, process, flow))
        flow.message_index = max(0, flow.message_index - event.cut + 1)
    state.messages = compacted(state.messages, event.cut, summary, request)
    state.context_tokens = sum(map(estimate_tokens, state.messages))
    state.summarising, state.summary_failed = None, False
    run.request_index = max(0, run.request_index - event.cut + 1)
    run.trouble = None


def _guides(state: State, process: Process, flow: Flow) -> Iterator[str]:
    for title in process.stages[flow.stage].guides:
        text = process.guides[title]
        yield f"[{title}]\n{text}" if _is_new(state, title, text) else f"[{title}: as above]"


def briefing(state: State, process: Process, flow: Flow) -> str:
    return "\n\n".join([*_guides(state, process, flow), instructions(process, flow)])
