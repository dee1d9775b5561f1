"""A plugin's folder, read once into memory. The same bytes are hashed, audited and run."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from wardian.core.failures import Failure, suggest
from wardian.plugins.catalog import PLUGINS, custom_names

ENTRIES = ("plugin.py", "index.ts", "index.js")
MAX_ENTRIES, MAX_BYTES = 5_000, 32 << 20
_RESERVED = ("tools", "skills", "compute", "runtime", "shared-state", *PLUGINS)
Name = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}\Z")]


class Permissions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An entry `$key` stands for the value of that setting."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    net: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    sys: tuple[str, ...] = ()


class Function(Struct, frozen=True, forbid_unknown_fields=True):
    effect: Literal["read", "write"] = "write"
    description: str = ""


class Field(Struct, frozen=True, rename="camel", omit_defaults=True):
    type: Literal["string", "number", "boolean", "array"]
    description: str = ""
    default: Any = None
    required: bool = False
    prompt_key: bool = False
    minimum: float | None = None
    maximum: float | None = None
    max_length: Annotated[int, Meta(ge=0)] | None = None
    items: Any = None


class Manifest(Struct, frozen=True, rename="camel"):
    name: str
    version: Annotated[str, Meta(pattern=r"^\d\S{0,63}\Z")]
    description: str
    host_modules: Annotated[list[Name], Meta(min_length=1)]
    companions: tuple[str, ...] = ()
    hints: Any = None
    system_message: str = ""
    config_schema: dict[str, Field] = {}
    prompt_keys: tuple[str, ...] = ()
    permissions: Permissions = Permissions()
    functions: dict[str, Function] = {}


@dataclass(frozen=True)
class Package:
    """`name` is that of its folder."""

    name: str
    files: dict[str, bytes]
    manifest: Manifest
    entry: str
    hash: str

    @property
    def is_python(self) -> bool:
        return self.entry == "plugin.py"


def broken(name: str, problem: str) -> Failure:
    return Failure(f"The plugin {name} cannot be used: {problem}")


def load(config: Mapping[str, Any], name: str) -> Package:
    if name not in (names := custom_names(config)):
        raise Failure(f"There is no plugin {name!r}. {suggest(name, [*PLUGINS, *names])}")
    try:
        files = _read(name, Path(config["plugins_dir"], name))
        manifest = msgspec.convert(json.loads(files.get("plugin.json", b"")), Manifest)
    except OSError as error:
        raise broken(name, f"{error.filename}: {error.strerror}.") from error
    except msgspec.ValidationError as error:
        raise broken(name, f"plugin.json is not a manifest: {error}.") from error
    except (ValueError, RecursionError) as error:
        raise broken(name, f"plugin.json is not JSON in UTF-8, without comments or trailing commas: {error}") from error
    for taken in name, *manifest.host_modules:
        if taken in _RESERVED or taken.startswith("mcp-"):
            raise broken(name, f"the name {taken} belongs to Wardian. Choose another.")
    if not (entry := next((entry for entry in ENTRIES if entry in files), None)):
        raise broken(name, f"its folder needs one of {', '.join(ENTRIES)}.")
    listing = json.dumps({path: sha256(data).hexdigest() for path, data in files.items()})
    return Package(name, files, manifest, entry, sha256(listing.encode()).hexdigest())


def _read(name: str, root: Path) -> dict[str, bytes]:
    """Hidden files, such as .git and .env, and Python's bytecode are no part of a plugin."""
    files, folders, entries, room = {}, [root], 0, MAX_BYTES
    while folders:
        for path in folders.pop().iterdir():
            if path.name.startswith(".") or path.name == "__pycache__":
                continue
            if path.is_dir():
                folders.append(path)
            elif path.is_file():
                with path.open("rb") as file:
                    files[path.relative_to(root).as_posix()] = data = file.read(room + 1)
                room -= len(data)
            if (entries := entries + 1) > MAX_ENTRIES or room < 0:
                limit = f"{MAX_ENTRIES:,} files or {MAX_BYTES >> 20} MB"
                raise broken(name, f"its folder holds over {limit}. Keep only what it needs in order to run.")
    return dict(sorted(files.items()))


def unpack(package: Package, folder: Path) -> None:
    for path, data in package.files.items():
        os.makedirs((folder / path).parent, exist_ok=True)
        (folder / path).write_bytes(data)
