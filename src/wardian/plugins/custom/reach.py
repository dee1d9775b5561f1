"""What a plugin is enabled with: its settings, and the permissions that follow from them."""

import os
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from wardian.core.failures import Failure, suggest
from wardian.core.places import in_workspace
from wardian.gate.context import Context
from wardian.gate.jail import Jail, inside
from wardian.models.catalog import PROVIDERS
from wardian.plugins.custom import script
from wardian.plugins.custom.package import Field, Package, Permissions, broken
from wardian.plugins.plugin import Config, real_folder

MAX_SEARCHED = 1_000_000
_FORMS = {
    "net": (r"((\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-fA-F:]+\])(:\d{1,5})?", "a host, such as api.example.com:443"),
    "env": (r"[A-Za-z_]\w*", "a variable's name"),
    "sys": (r"[a-zA-Z]+", "the name of one of Deno's system APIs, such as hostname"),
    "read": (r"[^\0,]+", "a path without a comma"),
}
_FORMS["write"] = _FORMS["read"]
_TYPES: dict[str, Any] = {"string": str, "number": int | float, "boolean": bool}


def described(package: Package) -> tuple[dict[str, Field], Any]:
    """Its settings and hints. A script's `SCHEMA` and `_HINTS` are read from its source."""
    entry, manifest = package.entry, package.manifest
    known = {} if package.is_python else script.constants(script.parse(package.files[entry], entry == "index.ts"))
    try:
        schema = msgspec.convert(known.get("SCHEMA") or {}, dict[str, Field])
    except msgspec.ValidationError as error:
        raise broken(package.name, f"SCHEMA in {entry} is not a schema of plain values: {error}.") from error
    schema = {
        key: replace(field, prompt_key=True) if key in manifest.prompt_keys else field
        for key, field in (schema or manifest.config_schema).items()
    }
    return schema, manifest.hints or known.get("_HINTS") or manifest.system_message


def configure(package: Package, given: Config) -> Config:
    """A key that the schema lacks is left for the companions, if there are any. With no schema, anything goes."""
    schema, config = described(package)[0], {}
    for key in sorted(given.keys() - schema.keys()) if schema and not package.manifest.companions else ():
        raise Failure(f"The plugin {package.name} has no setting {key!r}. {suggest(key, schema)}")
    for key, field in schema.items():
        if (value := field.default if given.get(key) is None else given[key]) is not None:
            try:
                config[key] = _checked(field, value)
            except ValueError as error:
                raise Failure(f"Invalid config for {package.name}: {key}: {error}.") from error
        elif field.required:
            raise Failure(f"The plugin {package.name} needs config.{key} ({field.type}). {field.description}".strip())
    return config if schema else given


def _checked(field: Field, value: Any) -> Any:
    if field.type == "array":
        item = field.items.get("type") if isinstance(field.items, dict) else field.items
        kind = list[_TYPES.get(str(item), Any)]  # type: ignore[misc,valid-type]
        return msgspec.convert(value, Annotated[kind, Meta(max_length=field.max_length)], strict=False)
    value = msgspec.convert(value, _TYPES[field.type], strict=False)
    if field.type == "number":
        msgspec.convert(value, Annotated[float, Meta(ge=field.minimum, le=field.maximum)])
    elif field.type == "string":
        msgspec.convert(value, Annotated[str, Meta(max_length=field.max_length)])
    return value


def permissions_for(ctx: Context, package: Package, config: Config) -> tuple[Permissions, Config]:
    """Paths become real ones, in the config too: Deno compares them as they are spelled."""
    asked, config, granted = asdict(package.manifest.permissions), dict(config), {}
    for kind, entries in asked.items():
        if package.is_python and entries and kind != "env":
            raise broken(package.name, f"a plugin.py is not confined, so permissions.{kind} would mean nothing.")
        found = []
        for entry in entries:
            value = config.get(entry[1:], []) if entry.startswith("$") else entry
            items = [_resolved(ctx, package.name, kind, item) for item in (value if type(value) is list else [value])]
            if entry.startswith("$") and items:
                _check_choice(ctx, package, kind, entry[1:], value)
                config[entry[1:]] = items if type(value) is list else items[0]
            found += items
        granted[kind] = tuple(dict.fromkeys(found))
    check(ctx, package.name, permissions := Permissions(**granted))
    return permissions, config


def _check_choice(ctx: Context, package: Package, kind: str, key: str, value: Any) -> None:
    """With nobody to see it, a model could name any of the user's variables, or a host on the private network."""
    if kind in ("read", "write") or not ctx.state.options.auto_approve:
        return
    field = described(package)[0].get(key)
    held = ctx.state.holdings.plugins.get(package.name, {}).get("config", {})
    if value not in (field and field.default, held.get(key)):
        raise Failure(
            f"{key} gives the plugin {package.name} a {kind} permission, so --auto-approve grants only its default. "
            "The user can make this value the default, or approve it by hand."
        )


def _resolved(ctx: Context, name: str, kind: str, item: Any) -> str:
    form, wanted = _FORMS[kind]
    if kind in ("read", "write") and in_workspace(ctx.state.options.base_dir):
        raise Failure(f"The plugin {name} needs a folder of this machine, which a session in a workspace never gets.")
    if kind in ("read", "write") and isinstance(item, str) and re.fullmatch(form, item):
        item = real_folder(ctx, {"baseDir": item}, {})["baseDir"]
    if not (isinstance(item, str) and re.fullmatch(form, item, re.ASCII)):
        raise broken(name, f"its {kind} permission {item!r} must be {wanted}.")
    return item


def _overlaps(ctx: Context, real: str) -> bool:
    protected = ctx.gate.protected
    return Jail(real, protected).protects(real) or any(map(Jail(real, (real,)).protects, protected))


def check(ctx: Context, name: str, permissions: Permissions) -> None:
    """Refuses what no approval can give. It is done again at each start, since files and settings change."""
    kept = [variable for each in PROVIDERS.values() for variable in (each.key_variable, *each.url_variables)]
    kept = [variable.upper() for variable in (*kept, *ctx.gate.config.get("secrets", ()))]
    for variable in permissions.env:
        if variable.upper() in kept or variable.upper().startswith(("WARDIAN_", "DENO_")):
            raise broken(name, f"it asks for {variable}, which Wardian keeps to itself. Give it a variable of its own.")
    for path in *permissions.read, *permissions.write:
        if _overlaps(ctx, path):
            raise broken(name, f"{path} holds Wardian's own files, or is one of them. Give it a narrower folder.")
        if os.path.realpath(path) != path:
            raise broken(name, f"{path} now leads somewhere else. Enable the plugin again.")


def outward_links(ctx: Context, name: str, roots: tuple[str, ...]) -> list[str]:
    """The links that lead out of these paths. Deno would follow them, so they have to be denied by name."""
    links, folders, searched = [], list(filter(os.path.isdir, roots)), 0
    while folders:
        try:
            entries = list(os.scandir(folders.pop()))
        except OSError:
            continue
        if (searched := searched + len(entries)) > MAX_SEARCHED:
            raise broken(name, f"its folders hold over {MAX_SEARCHED:,} files. Give it narrower ones.")
        folders += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        for link in (entry.path for entry in entries if entry.is_symlink()):
            if not any(inside(os.path.realpath(link), root) for root in roots):
                if "," in link or _overlaps(ctx, os.path.realpath(link)):
                    raise broken(name, f"the link {link} leads where a plugin may not go. Remove it.")
                links.append(link)
    return links
