"""Which skills a request calls for, and what the model reads of them."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from wardian.sandbox import reference
from wardian.sandbox.modules import builtin_modules
from wardian.skills.library import Library, Skill, shipped

MAX_MATCHES = 2
SCANNED_CHARS = 2000
"""At each end of a request. What lies between them is pasted data."""
MAX_RESOURCES = 100


def matching(library: Library, request: str) -> list[Skill]:
    """Best first: by the number of triggers, then priority, then the user's own."""
    text = " ".join(f"{request[:SCANNED_CHARS]} {request[SCANNED_CHARS:][-SCANNED_CHARS:]}".casefold().split())
    triggers = [(skill, word.casefold()) for skill in library.skills.values() for word in skill.triggers]
    scores = Counter(skill for skill, word in triggers if word in text and _has(text, word))
    return sorted(scores, key=lambda skill: (-scores[skill], -skill.priority, skill.bundled))[:MAX_MATCHES]


def _has(text: str, trigger: str) -> bool:
    """Whole words, so that `excel` is not in `excellent`. Scripts without spaces match anywhere."""
    return bool(re.search(rf"(?<![a-z]){re.escape(trigger)}(e?s|e?d|ing)?(?![a-z])", text))


def guides(skills: Iterable[Skill]) -> dict[str, str]:
    """By title, so that what several share is said once."""
    found = {}
    for skill in skills:
        found[f"Skill {skill.name}"] = _guide(skill)
        patterns = list(filter(None, map(shipped("patterns").get, skill.patterns)))
        found |= {f"Pattern {pattern.name}": pattern.body for pattern in patterns}
        for name in (f"ha:{name.removeprefix('ha:')}" for each in (skill, *patterns) for name in each.modules):
            found[f"Module {name}"] = _signatures(name)
    return found


def _guide(skill: Skill) -> str:
    files = () if skill.bundled else _resources(skill)
    lists = {
        "Avoid": skill.anti_patterns,
        "Connect these servers with manage_mcp": skill.requires_mcp,
        "Its files, for the skill tool's `path`": files,
    }
    lines = [f"{title}: {'; '.join(found)}" for title, found in lists.items() if found]
    return "\n".join([skill.body, *lines, *[for_code(skill)] * bool(files)])


def for_code(skill: Skill) -> str:
    return f'Code gets a file as a Uint8Array with readSkillFile("{skill.name}", path), from host:skills.'


def _resources(skill: Skill) -> list[str]:
    def walk() -> Iterable[str]:
        for folder, folders, names in os.walk(skill.path.parent):
            folders[:] = sorted(name for name in folders if name[0] != ".")
            paths = (os.path.join(folder, name) for name in sorted(names) if name[0] != ".")
            yield from (os.path.relpath(path, skill.path.parent) for path in paths if path != str(skill.path))

    return [path for path in islice(walk(), MAX_RESOURCES) if path.isprintable()]


def _signatures(module: str) -> str:
    if module not in builtin_modules():
        return "module_info gives its exports."
    described = reference.describe(builtin_modules()[module])
    usable = [export for export in described.exports.values() if export.shape != ": never"]
    return "\n".join([f"These need no module_info. {described.notes}".strip(), reference.render(usable, docs=False)])


def index(library: Library) -> dict[str, str]:
    """The user's skills, of which the model could not know."""
    lines = [f"{skill.name}: {skill.description[:1024]}" for skill in library.skills.values() if not skill.bundled]
    return {"The user's skills, for the skill tool": "\n".join(lines)} if lines else {}
