"""Loading a skill, and saving one."""

import os
from dataclasses import replace
from difflib import unified_diff
from pathlib import Path
from typing import Annotated, Any, TypedDict

from msgspec import Meta

from wardian.core.failures import Failure
from wardian.gate.context import Context
from wardian.gate.files import Edit
from wardian.gate.jail import explained
from wardian.gate.tool import builtin
from wardian.gate.waits import iso
from wardian.plugins import skill_files
from wardian.skills import front_matter, guidance, library, shared
from wardian.tools import modules, user_modules

MAX_SAVED_BYTES = 64 << 10


class Companion(TypedDict):
    name: str
    source: str
    description: str


def _library(ctx: Context) -> library.Library:
    return library.load(ctx.gate.config["skills_dir"])


def _shown(ctx: Context, path: Path | str) -> str:
    """Where the operator keeps things is no business of a server's other users, or of their models."""
    return "/".join(["~/skills", *Path(path).parts[-2:]]) if ctx.gate.config.get("guest") else str(path)


@builtin("read")
async def skill(ctx: Context, name: str, path: str = "") -> str:
    """Load a skill's guidance, or its file at `path`."""
    found = skill_files.skill_named(ctx, name)
    if path:
        real = skill_files.locate(found, path)
        try:
            return library.text_of(Path(real))
        except Failure as failure:
            raise Failure(f"{failure} {guidance.for_code(found)}" if os.path.isfile(real) else str(failure)) from None
    return "\n\n".join(f"[{title}]\n{text}" for title, text in guidance.guides([found]).items())


async def _question(ctx: Context, name: str, text: str, module: Companion | None, overwrite: bool) -> dict[str, Any]:
    known = _library(ctx)
    if (name in known.skills or known.file_of(name).exists()) and not overwrite:
        raise Failure(f"There is a skill {name} already. Choose another name, or pass overwrite: true.")
    file = known.file_of(name)
    files: list[tuple[str, str | None, str]] = [
        (_shown(ctx, file), library.text_of(file) if file.exists() else "", text)
    ]
    if module:
        files.append((*await modules.replaceable(ctx, module["name"]), module["source"]))
    lines: list[str] = []
    for path, old, new in files:
        lines += unified_diff((old or "").splitlines(), new.splitlines(), path, path, lineterm="")
    return {
        "message": f"Save the skill {name}{' and its module' if module else ''}?",
        "tool": "generate_skill",
        "arguments": {"name": name},
        "diff": "\n".join(lines),
        "risk": "It will guide the model in later sessions. `runs undo` can take it back.",
    }


@builtin("read", "generate_skill", approval=_question)
async def _approved_path(ctx: Context, name: str, text: str, module: Companion | None, overwrite: bool) -> Any:
    """The real path, and whether its folder is still to be made."""
    known = _library(ctx)
    with explained(str(known.folder)):
        known.folder.mkdir(parents=True, exist_ok=True)
    path = known.file_of(name).resolve()
    return str(path), not path.parent.exists()


@builtin("checkable", "save_skill")
async def _write(path: str, text: str | None) -> Edit:
    return Edit("mkdir", path, path) if text is None else Edit("write", path, path, text.encode())


@builtin("composite", success_key=True)
async def generate_skill(
    ctx: Context,
    name: str,
    description: Annotated[str, Meta(min_length=1, max_length=280)],
    triggers: Annotated[list[str], Meta(min_length=1, max_length=50)],
    guidance: Annotated[str, Meta(pattern=r"\S")],
    allowed_tools: tuple[str, ...] = (),
    patterns: tuple[str, ...] = (),
    anti_patterns: tuple[str, ...] = (),
    requires_mcp: tuple[str, ...] = (),
    companion_module: Companion | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Save a skill; companionModule is {name, source, description}."""
    module = companion_module
    if not user_modules.NAME.fullmatch(name) or name in library.RESERVED:
        raise Failure(f"A skill's name has up to 64 of a-z, 0-9 and -, and is none of {', '.join(library.RESERVED)}.")
    fields: front_matter.Fields = {
        "name": name, "description": description, "triggers": triggers, "allowed-tools": [*allowed_tools],
        "patterns": [*patterns], "antiPatterns": [*anti_patterns], "requires-mcp": [*requires_mcp],
        "modules": [module["name"]] if module else [],
    }  # fmt: skip
    text = front_matter.joined(fields, guidance)
    if len(text.encode()) > MAX_SAVED_BYTES:
        raise Failure(f"A skill may take {MAX_SAVED_BYTES >> 10} KB. Shorten it, or put its code in companionModule.")
    if module:
        await modules.check(ctx, module["name"], module["source"], module["description"])
    path, is_new = await ctx.call(_approved_path, name=name, text=text, module=module, overwrite=overwrite)
    saved: dict[str, Any] = {"skill": {"name": name, "filePath": _shown(ctx, path), "triggers": triggers}}
    if module:
        await ctx.call(replace(modules.save, approval=False), **module, at=iso(ctx.frame.now))
        saved["module"] = {"name": module["name"], "importAs": f"ha:{module['name']}"}
    if is_new:
        await ctx.call(_write, path=os.path.dirname(path), text=None)
    await ctx.call(_write, path=path, text=text)
    if ctx.state.options.served and not ctx.gate.replaying:
        await shared.publish(ctx.gate.log.store, ctx.state.user, _library(ctx).file_of(name), text.encode())
    return saved
