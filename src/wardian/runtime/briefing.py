"""What comes with a request: the skills that it names or calls for, memories, and its attachments."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from hashlib import sha256
from typing import TYPE_CHECKING

from msgspec.structs import replace

from wardian.cache.caches import Caches
from wardian.core.events import Blob, Brief, SourceRead, WorkReused
from wardian.core.failures import Failure, StoreError, UsageError
from wardian.core.messages import Image
from wardian.core.options import Options
from wardian.core.values import well_formed
from wardian.core.workflow.policy import may_recall
from wardian.gate.jail import Jail, explained, open_file
from wardian.models import images
from wardian.runtime.settings import Settings
from wardian.skills import guidance
from wardian.skills.library import Skill, load
from wardian.tools.catalog import BUILT_IN, HARMLESS

if TYPE_CHECKING:
    from wardian.runtime.runs import Runs

Attachment = str | os.PathLike[str] | tuple[str, bytes]
"""A path, or a name and bytes."""
Recall = list[SourceRead | WorkReused]
"""Events to store with the request. A session that hears a memory has read what that memory's author had."""
MAX_IMAGES = 20


async def for_model(
    runs: "Runs",
    session: str,
    run: str,
    options: Options,
    prompt: str,
    skills: Sequence[str],
    brief: Brief,
    tell: Callable[[str], None],
    events: Recall,
) -> Brief:
    if not (process := runs.app.spec.process):
        guides = _guided(runs.settings, options, runs.app.tools, prompt, skills, tell)
    elif skills or runs.settings["skill"]:
        raise UsageError("A pack brings its own skills. Leave out --skill, or add the skill to the pack.")
    else:
        guides = Brief()
    if not process or may_recall(process, prompt, brief.metadata):
        brief = replace(brief, recalled=await _recalled(runs, session, run, options, prompt, tell, events))
    tools = brief.tools or guides.tools
    if guides.tools and not (tools := tuple(name for name in tools if name in guides.tools)):
        raise UsageError("The skills allow none of the tools that the request names. Name others, or leave them out.")
    return replace(brief, skills=guides.skills, hints=guides.hints, tools=tools)


async def _recalled(
    runs: "Runs", session: str, run: str, options: Options, prompt: str, tell: Callable[[str], None], events: Recall
) -> dict[str, str]:
    any_stored = "SELECT 1 FROM memories WHERE user_id = ? LIMIT 1"
    if not (runs.settings.chosen.get("memory_providers") or await runs.store.db.rows(any_stored, runs.user)):
        return {}
    from wardian.memory.recall import Reach, recall
    from wardian.runtime.memory import memory_of

    reach = Reach.of(options, runs.app.spec, session)
    if not reach or options.model.startswith("local:"):
        return {}

    async def reuse(parts: object, produce: Callable[[], Awaitable[bytes]]) -> bytes:
        work = runs.resources.services[Caches].work(runs.settings.chosen, runs.user, session, run)
        value, hit = await work.reuse("memory", parts, produce)
        events.extend([hit] if hit else [])
        return value

    memory = memory_of(runs, tell)
    if not options.no_cache:
        memory.stored.reuse = reuse
    try:
        found = await recall(memory, reach, prompt)
    except (StoreError, UsageError):
        raise
    except Exception as error:  # An outside provider is down. The request can do without.
        tell(f"No memories were recalled: {error!r}")
        return {}
    events += [SourceRead(place) for record, _ in found for place in record.source.read]
    if recalled := {record.id: text for record, text in found}:
        tell(f"Recalled {', '.join(recalled)}")
    return recalled


def _guided(
    settings: Settings,
    options: Options,
    own_tools: Collection[str],
    prompt: str,
    names: Sequence[str],
    tell: Callable[[str], None],
) -> Brief:
    library = load(settings["skills_dir"])
    wanted = " ".join([settings["skill"] or "", *([names] if isinstance(names, str) else names)])
    invoked = [library.find(name) for name in wanted.replace(",", " ").split()]
    hints: dict[str, str] = {}
    suggested = []
    if not options.model.startswith("local:"):  # Those models call no tools, and take the whole message for the task.
        hints = guidance.index(library)
        for skill in () if invoked or settings["skip_suggest"] else guidance.matching(library, prompt):
            more = hints | guidance.guides([skill])
            # Characters against tokens: suggestions take a third of the window at most.
            if sum(map(len, more.values())) <= (options.context_window or 100_000):
                hints = more
                suggested.append(skill)
    for skill in *invoked, *suggested:
        tell(f"Using skill {skill.name}")
    allowed = {name for skill in invoked for name in _ours(skill, {*BUILT_IN, *own_tools})}
    return Brief(guidance.guides(invoked), hints, tuple(sorted({*allowed, *HARMLESS})) if allowed else ())


def _ours(skill: Skill, tools: set[str]) -> set[str]:
    """Other products' tools are ignored. A slip of the pen is not: that could leave every tool allowed."""
    from difflib import get_close_matches

    names = {name.replace(".", "_") for name in skill.allowed_tools}
    for name in sorted(names - tools):
        for near in get_close_matches(name, tools, n=1, cutoff=0.9):
            raise UsageError(f"{skill.path} allows {name!r}, which is no tool. Did you mean {near}?")
    return names & tools


def attached(
    settings: Settings, items: Sequence[Attachment], shown: bool
) -> tuple[dict[str, Blob | None], tuple[Image, ...], tuple[bytes, ...]]:
    """The files, the images among them if those are to be `shown`, and the bytes that have no file."""
    files: dict[str, Blob | None] = {}
    pictures, piped = {}, []
    for item in [items] if isinstance(items, str | os.PathLike) else items:
        if isinstance(item, tuple):
            name, data = f"/attached/{os.path.basename(well_formed(item[0])).strip('.') or 'data'}", item[1]
            if not isinstance(data, bytes) or name in files:
                raise UsageError("Attach data as a pair of a name and bytes, each with a name of its own.")
            files[name] = Blob(sha256(data).hexdigest(), len(data))
            piped.append(data)
        else:
            name, data = _opened(settings, os.fspath(item))
            files[name] = None
        if shown and images.media_type(data):
            pictures[name] = images.image(data, name)
        if len(pictures) > MAX_IMAGES:
            raise UsageError(f"A request can show {MAX_IMAGES} images. Attach fewer.")
    return files, tuple(pictures.values()), tuple(piped)


def _opened(settings: Settings, path: str) -> tuple[str, bytes]:
    """Its real path, and its bytes if it is an image."""
    if "\0" in path or (real := os.path.realpath(os.path.expanduser(path))) != well_formed(real):
        raise UsageError(f"Cannot attach {path!r}: its name is not text. Rename it.")
    if Jail("/", settings.protected).protects(real):
        raise UsageError(f"Cannot attach {path}: it belongs to Wardian itself. Attach a copy.")
    try:
        with explained(path), open_file(real) as file:
            start = file.read(16)
            return real, start + file.read(images.MAX_BYTES) if images.media_type(start) else b""
    except Failure as failure:
        raise UsageError(f"Cannot attach it. {failure}. Name a file; --base-dir grants a folder.") from None
