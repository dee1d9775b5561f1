"""Giving a pack what it needs from outside: its tools, skills, prompts and providers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from wardian.core.failures import Failure, UsageError, suggest
from wardian.core.options import WRITES
from wardian.core.values import encode
from wardian.core.workflow.process import Process, skill_folder
from wardian.packs.compile import compiled
from wardian.packs.load import Loaded, Source, open_pack
from wardian.packs.refusals import refusals
from wardian.packs.selection import Choice
from wardian.packs.stages import Guide
from wardian.runtime.app import App
from wardian.runtime.settings import Settings
from wardian.skills import guidance, library
from wardian.tools.catalog import BUILT_IN


def find_prompt(folders: Iterable[Path], name: str) -> str | None:
    """`prompts/NAME.md` in the first of them that has it."""
    for file in (folder / "prompts" / f"{name}.md" for folder in folders if Path(name).name == name):
        try:
            if file.is_file():
                return library.text_of(file).strip()
        except (Failure, OSError) as error:
            raise UsageError(f"The prompt {file} cannot be loaded. {error}") from None
    return None


def filled(name: str, text: str, variables: Mapping[str, Any]) -> str:
    """A value is put in as text, and is not filled in its turn."""

    def value(place: re.Match[str]) -> str:
        if place[1]:
            return place[0][1:]
        if place[2] not in variables:
            remedy = "Only a request's promptRefs can give `variables`. To keep it as text, put a backslash before it"
            raise UsageError(f"The prompt {name} has {place[0]}, which has no value. {remedy}.")
        found = variables[place[2]]
        return found if isinstance(found, str) else encode(found).decode()

    return re.sub(r"(\\)?\{\{ *([A-Za-z_][\w.-]*) *\}\}", value, text)


def _find_skill(beside: Iterable[Path], own: str, name: str) -> Guide | None:
    for place in (*(str(folder / "skills") for folder in beside), own):
        known = library.load(place)
        if name in known.broken or (name in known.skills and (place == own or not known.skills[name].bundled)):
            skill = known.find(name)
            return Guide("\n\n".join(guidance.guides([skill]).values()), skill.description, skill.allowed_tools)
    return None


def process_of(loaded: Loaded, settings: Settings, choose: Mapping[str, str | None] | None = None) -> Process:
    for name in set(choose or ()).difference(Choice.__struct_fields__):
        raise UsageError(f"A pack has no {name} to choose. {suggest(name, Choice.__struct_fields__)}")
    loaded.refuse(refusals(loaded.pack))
    beside = [loaded.path.parent] if loaded.path else []

    def find(kind: Literal["skill", "prompt"], name: str, required: bool) -> Guide | None:
        """Beside the pack first, then among the user's own."""
        if kind == "skill":
            file = f"skills/{skill_folder(name)}/SKILL.md"
            guide = _find_skill(beside, settings["skills_dir"], skill_folder(name))
        else:
            file, text = f"prompts/{name}.md", find_prompt([*beside, settings.home], name)
            guide = None if text is None else Guide(filled(name, text, {}))
        if required and not guide:
            raise UsageError(f"The pack needs the {kind} {name}. Put it in {file}, beside the pack or in WARDIAN_HOME.")
        return guide

    return compiled(loaded.pack, Choice(**choose or {}), find)


def _unbound(process: Process, app: App, settings: Settings) -> Iterator[str]:
    configured = settings.chosen.get("mcp_servers", {})
    for name, wanted in process.tools.items():
        tool = app.tools.get(name) or BUILT_IN.get(name)
        if wanted.server:
            if not (wanted.server in configured or process.servers.get(wanted.server)):
                yield f"The tool {wanted.id} needs the MCP server {wanted.server}. `wardian mcp add` sets one up."
        elif tool is None:
            near = suggest(name, app.tools) if app.tools else ""
            yield (
                f"The tool {wanted.id} is unbound. Supply {name} with --app MODULE:AGENT or Agent(tools=…), "
                f"or in httpTools. {near}"
            )
        elif tool.effect in WRITES and wanted.level in ("none", "read"):
            yield f'The pack says that {wanted.id} only reads. If so, declare it with effect="read".'
        elif wanted.keyed and tool.effect in ("write", "composite"):
            yield f'The pack says that {wanted.id} honours an idempotency key. If so, declare effect="idempotent".'
        elif tool.effect == "composite" and (wanted.timeout or wanted.attempts):
            yield f"{wanted.id} only calls other tools, so it takes no time-out or retries. Put them on the stage."
        elif wanted.attempts and wanted.attempts.most > 1 and tool.effect == "write" and not tool.reconcile:
            yield f'{wanted.id} could write twice if it were retried. Give it reconcile=, or effect="idempotent".'
    if memory := process.memory:
        if memory.provider and memory.provider not in settings.chosen.get("memory_providers", {}):
            yield f"The pack selects the memory provider {memory.provider}. Add it to memoryProviders."
        if memory.embedder and not settings["embedding_model"]:
            yield f"The pack needs embeddings ({memory.embedder}). Choose a model with --embedding-model."


def with_process(app: App, process: Process, settings: Settings) -> App:
    """The agent keeps only the tools that the pack has."""
    if app.output is not None:
        raise UsageError("A pack has its own output contract. Leave out output=.")
    if problems := [problem.strip() for problem in _unbound(process, app, settings)]:
        raise UsageError("\n".join(problems))
    tools = {name: app.tools[name] for name, tool in process.tools.items() if name in app.tools and not tool.server}
    contracts = tuple(tool.contract for tool in tools.values())
    return replace(app, spec=msgspec.structs.replace(app.spec, tools=contracts, process=process), tools=tools)


def with_pack(
    app: App, pack: Source | Loaded, settings: Settings, choose: Mapping[str, str | None] | None = None
) -> App:
    """Raises `UsageError` for whatever is missing, before anything is stored."""
    loaded = pack if isinstance(pack, Loaded) else open_pack(pack)
    return with_process(app, process_of(loaded, settings, choose), settings)
