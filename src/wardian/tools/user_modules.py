"""The user's own `ha:` modules: files, each led by `// @key value` lines.

The owner's are in the home folder. Any other user's, and those of a session in a workspace, are in the store.
"""

import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from wardian.core.failures import Failure
from wardian.core.places import MODULES, OWNER, SCHEME, in_workspace
from wardian.documents.text import as_utf8
from wardian.gate import folders
from wardian.gate.context import Context
from wardian.gate.versions import versions_of
from wardian.sandbox.modules import builtin_modules

NAME = re.compile(r"[a-z][a-z0-9-]{0,63}")
MAX_BYTES = 512 << 10
_HEADER_LINE = re.compile(r"// @(module|description|created|modified|mutable|author)\b *(.*)\n")
_IMPORTED = re.compile(rf"""["']ha:({NAME.pattern})["']""")


def path_of(home: Path, name: str) -> Path:
    if not NAME.fullmatch(name):
        raise Failure(f"A module's name has up to 64 of a-z, 0-9 and -, and starts with a letter; {name!r} does not.")
    return home / "modules" / f"{name}.js"


def names(home: Path) -> list[str]:
    return _usable(path.stem for path in (home / "modules").glob("*.js") if path.is_file())


def _usable(found: Iterable[str]) -> list[str]:
    return sorted(name for name in found if NAME.fullmatch(name) and f"ha:{name}" not in builtin_modules())


def read(home: Path, name: str) -> str:
    path = path_of(home, name)
    try:
        if path.stat().st_size > 2 * MAX_BYTES:
            raise Failure(f"The module {path} is over {MAX_BYTES >> 10} KB. Split it.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise Failure(f"Cannot read the module {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise Failure(f"The module {path} is not UTF-8 text. Save it as UTF-8.") from error


def _in_store(ctx: Context) -> bool:
    return ctx.state.user != OWNER or in_workspace(ctx.state.options.base_dir)


def place_for(ctx: Context, name: str) -> str:
    path = path_of(ctx.gate.home, name)
    return f"{SCHEME}{MODULES}/{path.name}" if _in_store(ctx) else str(path)


async def names_for(ctx: Context) -> list[str]:
    if not _in_store(ctx):
        return names(ctx.gate.home)
    nodes = (await folders.children(ctx, SCHEME + MODULES))[0]
    return _usable(name[:-3] for name, node in nodes.items() if name.endswith(".js") and not node.is_folder)


async def text_for(ctx: Context, name: str) -> str:
    if not _in_store(ctx):
        return read(ctx.gate.home, name)
    data = (await folders.read(ctx, place_for(ctx, name)))[0]
    if not isinstance(data, bytes) or len(data) > 2 * MAX_BYTES or (text := as_utf8(data)) is None:
        raise Failure(f"The module {name} is not UTF-8 text of up to {MAX_BYTES >> 10} KB. Store it again.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def split(text: str) -> tuple[dict[str, str], str]:
    """The header's fields, and the source."""
    fields, at = {}, 0
    while line := _HEADER_LINE.match(text, at):
        fields[line[1]], at = line[2].strip(), line.end()
    return fields, text[at:]


def joined(fields: dict[str, str], source: str) -> str:
    return "".join(f"// @{key} {' '.join(value.split())}\n" for key, value in fields.items()) + source


def mentioned(code: str) -> list[str]:
    return sorted({name for name in _IMPORTED.findall(code) if f"ha:{name}" not in builtin_modules()})


async def sources(ctx: Context, wanted: list[str]) -> dict[str, str]:
    """The sources that those names lead to. The other modules come empty, so that an error can suggest them."""
    found = dict.fromkeys(await names_for(ctx) if wanted else (), "")
    unread, queue = set(found), list(wanted)
    while queue:
        if (name := queue.pop()) in unread:
            unread.remove(name)
            text = await text_for(ctx, name)
            versions_of(ctx).read(ctx, place_for(ctx, name), sha256(text.encode()).hexdigest())
            found[name] = split(text)[1]
            queue += mentioned(found[name])
    return found
