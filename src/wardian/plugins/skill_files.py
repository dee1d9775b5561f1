"""`host:skills`: the templates, pictures and other files that come with a skill."""

import os

from wardian.core.failures import Failure, UsageError
from wardian.gate.context import Context
from wardian.gate.jail import Jail, explained, open_file
from wardian.gate.tool import builtin
from wardian.skills.library import Skill, load

MAX_BYTES = 32 << 20


def skill_named(ctx: Context, name: str) -> Skill:
    try:
        return load(ctx.gate.config["skills_dir"]).find(name)
    except UsageError as error:
        raise Failure(str(error)) from None


def locate(skill: Skill, path: str) -> str:
    return Jail(os.path.realpath(skill.path.parent), ()).resolve(path)


@builtin("read", "readSkillFile")
async def read_skill_file(ctx: Context, skill: str, path: str) -> bytes:
    """readSkillFile(skill, path) -> Uint8Array"""
    with explained(path), open_file(locate(skill_named(ctx, skill), path)) as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise Failure(f"{path} is over {MAX_BYTES >> 20} MB. Ask the user to attach a copy instead.")
        return file.read()


FUNCTIONS = {read_skill_file.name: read_skill_file}
