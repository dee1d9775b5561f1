"""/skills: those that come with Wardian, and the caller's own. The owner installs into the owner's folder."""

import asyncio
import os
import re
from hashlib import sha256
from pathlib import Path as File
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import Path, Response
from pydantic import Field

from wardian.core.failures import Failure
from wardian.gate.jail import explained, open_file
from wardian.plugins.fetch import rules
from wardian.plugins.fetch.config import Config
from wardian.server.callers import Caller
from wardian.server.http import Body, Id, Refusal, ok
from wardian.server.routing import Admin, Who, routes
from wardian.server.views import View
from wardian.skills import front_matter, library, shared
from wardian.skills.library import MAX_BYTES, Skill

router = routes("skills", "/skills")
Name = Annotated[Id, Path()]


def _folder(caller: Caller, enabled: bool = True) -> File:
    return File(caller.runs.settings["skills_dir"], "" if enabled else shared.DISABLED)


def _skills(caller: Caller) -> dict[str, Skill]:
    enabled, disabled = (library.load(str(_folder(caller, on))).skills for on in (True, False))
    own = {name: skill for name, skill in enabled.items() if not skill.bundled}
    return dict(sorted((disabled | own).items()))


def _find(caller: Caller, name: str, own: bool = False) -> Skill:
    if not (skill := _skills(caller).get(name)):
        raise Refusal(404, f"There is no skill {name!r}.", "SKILL_NOT_FOUND")
    if own and skill.bundled:
        raise Refusal(409, f"{name} comes with Wardian. Install one of that name to replace it.")
    return skill


def _view(skill: Skill) -> View:
    return {
        "id": skill.name, "name": skill.name, "description": skill.description, "triggers": skill.triggers,
        "priority": skill.priority, "allowedTools": skill.allowed_tools,
        "source": "bundled" if skill.bundled else "installed",
        "enabled": skill.path.parent.parent.name != shared.DISABLED,
    }  # fmt: skip


@router.get("")
async def list_skills(caller: Who) -> Response:
    return ok([*map(_view, _skills(caller).values())])


@router.get("/installed")
async def installed_skills(caller: Who) -> Response:
    return ok([_view(skill) for skill in _skills(caller).values() if not skill.bundled])


@router.get("/{name}")
async def get_skill(name: Name, caller: Who) -> Response:
    return ok(_view(skill := _find(caller, name)) | {"content": skill.body})


@router.post("/reload")
async def reload_skills(caller: Admin) -> Response:
    """The folder is read for every run anyway. This says what in it cannot be loaded."""
    found = library.load(str(_folder(caller)))
    return ok({"count": len(found.skills), "problems": found.problems})


class Install(Body):
    source: Literal["inline", "path", "url"]
    content: str | None = Field(None, max_length=MAX_BYTES)
    path: str | None = Field(None, pattern=r"^[^\x00]+$", max_length=4096, description="A file on the server.")
    url: str | None = None
    expected_sha256: str | None = Field(None, pattern="^[0-9a-fA-F]{64}$", description="A url needs it.")
    activate: bool = True


async def _download(caller: Caller, address: str) -> bytes:
    from wardian.plugins.fetch.client import ERRORS, Client, explain

    url = rules.parse(address)
    rules.check_url(config := Config(allowed_domains=(url.raw_host or "",)), url)
    client, data = caller.server.resources.services[Client], b""
    try:
        async with await client.send("GET", url, {"user-agent": config.user_agent}, None, config, True, False) as reply:
            if reply.status != 200:
                raise Failure(f"{url.raw_host} answered {reply.status}. Give the file's own address.")
            while len(data) <= MAX_BYTES and (piece := await reply.content.read(MAX_BYTES)):
                data += piece
    except ERRORS as error:
        raise explain(error, url, config, False) from None
    return data


def _read(path: str) -> bytes:
    with explained(path), open_file(os.path.realpath(os.path.expanduser(path))) as file:
        return file.read(MAX_BYTES + 1)


def _name_of(data: bytes) -> str:
    """It is loaded as any skill is, before it can replace one."""
    with TemporaryDirectory() as folder:
        (file := File(folder, "new", "SKILL.md")).parent.mkdir()
        file.write_bytes(data)
        if not front_matter.split(library.text_of(file))[0].get("name"):
            raise Failure("Its front matter needs a `name`.")
        found = library.load(folder)
        for problem in found.problems:
            raise Failure(problem.partition("cannot be loaded. ")[2])
        return next(skill.name for skill in found.skills.values() if not skill.bundled)


@router.post("/install", status_code=201)
async def install_skill(body: Install, caller: Admin) -> Response:
    """One Markdown file with front matter. It replaces the SKILL.md of an installed skill of that name."""
    field = "content" if body.source == "inline" else body.source
    given = body.model_dump(include={"content", "path", "url"}, exclude_none=True)
    if [*given] != [field]:
        raise Refusal(400, f"The source {body.source} takes {field}, and only that.")
    if body.url and not body.expected_sha256:
        raise Refusal(400, "A url needs expectedSha256, since the model will follow whatever it serves.")
    try:
        data = await _download(caller, body.url) if body.url else _read(body.path) if body.path else None
        data = (body.content or "").encode() if data is None else data
        if len(data) <= MAX_BYTES and (body.expected_sha256 or "").lower() not in ("", sha256(data).hexdigest()):
            raise Failure(f"Its SHA-256 is {sha256(data).hexdigest()}, not expectedSha256.")
        name = await asyncio.to_thread(_name_of, data)
        if (old := _skills(caller).get(name)) and not old.bundled:
            _move(caller, old, body.activate)
        file = library.load(str(_folder(caller, body.activate))).file_of(name)
        if (held := [s.name for s in _skills(caller).values() if s.path == file]) and held != [name]:
            raise Failure(f"The folder {name} holds the skill {held[0]}. Rename one.")
        _write(file, data)
    except Failure as failure:
        raise Refusal(400, f"The skill cannot be installed. {failure}", "SKILL_INVALID") from None
    await shared.publish(caller.store, caller.user, file, data)
    return ok(_view(_find(caller, name)) | {"sha256": sha256(data).hexdigest()}, 201)


def _write(file: File, data: bytes) -> None:
    with explained(str(file)):
        file.parent.mkdir(parents=True, exist_ok=True)
        (draft := file.with_name(".incoming")).write_bytes(data)
        draft.replace(file)


def _with_priority(text: str, priority: int) -> str:
    """The rest of the file stays as its author wrote it."""
    opening, *lines = text.strip().splitlines()
    end = [line.rstrip() for line in lines].index("---")
    first = next((line for line in lines[:end] if line.strip() and line[0] != "#"), "")
    indent = first.removesuffix(first.lstrip())
    kept = [line for line in lines[:end] if not re.match(rf"(?i){indent}[\"']?priority[\"']?\s*:", line)]
    return "\n".join([opening, *kept, f"{indent}priority: {priority}", *lines[end:], ""])


def _move(caller: Caller, skill: Skill, enabled: bool) -> None:
    folder, target = skill.path.parent, _folder(caller, enabled) / skill.path.parent.name
    if folder != target:
        if folder.is_symlink() or target.exists():
            raise Refusal(409, f"{folder} is a link, or {target} is in the way. Move it by hand.")
        with explained(str(target)):
            target.parent.mkdir(exist_ok=True)
            folder.rename(target)


class Change(Body):
    enabled: bool | None = None
    priority: int | None = Field(None, gt=-(10**9), lt=10**9, description="The higher is suggested first.")


@router.patch("/{name}")
async def change_skill(name: Name, body: Change, caller: Admin) -> Response:
    skill = _find(caller, name, own=True)
    if body.priority is not None:
        _write(skill.path, _with_priority(library.text_of(skill.path), body.priority).encode())
    if body.enabled is not None:
        _move(caller, skill, body.enabled)
    moved = _find(caller, name)
    await shared.publish(caller.store, caller.user, moved.path, moved.path.read_bytes())
    return ok(_view(moved))


@router.delete("/install/{name}")
async def uninstall_skill(name: Name, caller: Admin) -> Response:
    """Any files beside its SKILL.md stay."""
    file = _find(caller, name, own=True).path
    library.load(str(file.parent.parent)).delete(name)
    await shared.publish(caller.store, caller.user, file, None)
    return ok({"id": name})
