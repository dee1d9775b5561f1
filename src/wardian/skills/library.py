"""The skills that there are: the bundled ones, then the user's, each a folder with a SKILL.md."""

import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from msgspec import Struct

from wardian.core.failures import Failure, UsageError, suggest
from wardian.documents.text import decode
from wardian.gate.jail import explained, open_file
from wardian.skills.front_matter import items, split

HERE = Path(__file__).resolve().parent
NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,63}")
RESERVED = ("info", "edit", "delete", "list", "reload")
MAX_BYTES = 256 << 10


class Skill(Struct, frozen=True):
    """A pattern is read as one too."""

    name: str
    description: str
    body: str
    path: Path
    triggers: tuple[str, ...]
    allowed_tools: tuple[str, ...]
    modules: tuple[str, ...]
    patterns: tuple[str, ...]
    anti_patterns: tuple[str, ...]
    requires_mcp: tuple[str, ...]
    priority: int = 0

    @property
    def bundled(self) -> bool:
        return str(self.path).startswith(f"{HERE}{os.sep}")


def text_of(path: Path) -> str:
    with explained(path.name), open_file(os.path.realpath(path)) as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Failure(f"It is over {MAX_BYTES >> 10} KB. Split it into several files.")
    try:
        return decode(data, None, "%s")[0]
    except Failure as failure:
        cause = str(failure).partition(". ")[0]  # The readings are of no use: there is nowhere to name one.
        raise Failure(f"{cause}. Save it as UTF-8 (in Notepad: Save As, then Encoding).") from None


@lru_cache(1024)
def _read(path: Path, *_version: int) -> Skill:
    fields, body = split(text_of(path))
    name = "-".join(str(fields.get("name") or path.parent.name).lower().replace("_", " ").split())
    if not NAME.fullmatch(name) or name in RESERVED:
        raise Failure(f"Its name {name!r} must be up to 64 of a-z, 0-9 and -, and none of {', '.join(RESERVED)}.")
    if not body:
        raise Failure("It has no guidance. Write that below the front matter.")
    return Skill(
        name,
        ", ".join(items(fields, "description", "\n")),
        body,
        path,
        items(fields, "triggers"),
        items(fields, "allowedtools", r"[,\s\[\]\"']"),
        items(fields, "modules"),
        items(fields, "patterns"),
        items(fields, "antipatterns", "\n"),
        items(fields, "requiresmcp"),
        int(priority) if re.fullmatch(r"-?[0-9]{1,9}", priority := str(fields.get("priority"))) else 0,
    )


@cache
def shipped(kind: str) -> dict[str, Skill]:
    """`kind` is "bundled" or "patterns"."""
    return {path.parent.name: _read(path) for path in sorted((HERE / kind).glob("*/*.md"))}


def user_files(folder: str) -> list[Path]:
    with suppress(OSError):
        if os.listdir(folder):  # Every run looks, and most people have none.
            return sorted(Path(folder).glob("[!.]*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))
    return []


def real_folders(folder: str) -> list[str]:
    """Wherever a change would change a skill. Many people link their skills in from a project."""
    linked = (os.path.realpath(path) for file in user_files(folder) for path in (file.parent, file))
    return [str(HERE), folder, *(path for path in linked if not path.startswith(f"{folder}/"))]


class Library(Struct, frozen=True):
    """`broken` has the reason for each of the user's folders that could not be loaded."""

    folder: Path
    skills: dict[str, Skill]
    broken: dict[str, str]

    @property
    def problems(self) -> list[str]:
        return list(self.broken.values())

    def find(self, name: str) -> Skill:
        """A broken copy of the user's is not passed over for the bundled one."""
        skill = self.skills.get(name.lower())
        if not skill or (skill.bundled and name in self.broken):
            raise UsageError(self.broken.get(name) or f"There is no skill {name!r}. {suggest(name, self.skills)}")
        return skill

    def file_of(self, name: str) -> Path:
        """Where the user's copy is, or would be."""
        if (skill := self.skills.get(name)) and not skill.bundled:
            return skill.path
        found = (path for path in user_files(str(self.folder)) if path.parent.name == name)
        return next(found, self.folder / name / "SKILL.md")

    def editable(self, name: str) -> Path:
        if name not in self.broken and (skill := self.find(name)).bundled:
            name = skill.name
            with explained(str(self.folder)):
                self.file_of(name).parent.mkdir(parents=True, exist_ok=True)
                with self.file_of(name).open("xb") as copy:
                    copy.write(skill.path.read_bytes())
        return self.file_of(name if name in self.broken else name.lower())

    def delete(self, name: str) -> None:
        """Its resources stay."""
        if name not in self.broken and self.find(name).bundled:
            raise UsageError(f"{name} comes with Wardian, so it cannot be deleted. --skip-suggest keeps it out.")
        path = self.editable(name)
        with explained(str(path)):
            path.unlink()
        with suppress(OSError):
            path.parent.rmdir()


def load(folder: str) -> Library:
    own: dict[str, Skill] = {}
    broken = {}
    for path in user_files(folder):
        try:
            with explained(path.name):
                status = path.stat()
            skill = _read(path, status.st_ino, status.st_ctime_ns, status.st_size)
            if other := own.get(skill.name):
                raise Failure(f"{other.path} has the name {skill.name!r} too. Rename one.")
            own[skill.name] = skill
        except Failure as failure:
            broken[path.parent.name] = f"The skill {path} cannot be loaded. {failure}"
    return Library(Path(folder), dict(sorted((shipped("bundled") | own).items())), broken)


def save_request(name: str) -> str:
    return (
        f"Save what we have learnt in this conversation as a skill{name and f' called {name}'}, with generate_skill. "
        "Keep the steps and code that worked and the mistakes to avoid. Leave out secrets and one-off details."
    )
