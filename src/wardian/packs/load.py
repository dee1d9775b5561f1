"""From files to a checked pack."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from wardian.core.failures import UsageError, suggest
from wardian.packs import checks, reader
from wardian.packs.format import Pack
from wardian.packs.problems import Problem, dotted
from wardian.packs.reader import Node
from wardian.packs.shape import MAX_PROBLEMS, shaped

Source = str | PathLike[str] | bytes | Mapping[str, Any]
"""A file or a folder of them, YAML text, or values that are parsed already."""
SUFFIXES = (".domain.yaml", ".domain.yml", ".domain.json")


@dataclass(frozen=True)
class Loaded:
    pack: Pack
    root: Node
    path: Path | None

    def refuse(self, problems: Iterable[Problem]) -> None:
        """Raises `UsageError` if there are any, with the file and line of each."""
        found = []
        for where, message in islice(problems, MAX_PROBLEMS + 1):
            node = self.root
            for key in where:
                inner = dict(enumerate(node.value)) if isinstance(node.value, list) else node.value
                if not isinstance(inner, dict) or key not in inner:
                    break
                node = inner[key]
            found.append((node.file, node.line, f"{node.place}: {dotted(where)}: {message}"))
        if found:
            lines = [text for *_, text in sorted(found[:MAX_PROBLEMS])]
            raise UsageError("\n".join(lines + ["There are more problems."] * (len(found) > MAX_PROBLEMS)))


def load(source: Source, overlays: Iterable[Source] = (), name: str | None = None) -> Pack:
    return open_pack(source, overlays, name).pack


def open_pack(source: Source, overlays: Iterable[Source] = (), name: str | None = None) -> Loaded:
    """`name` is `id` or `id@version`, and chooses among the packs of a folder."""
    roots = _roots(source)
    if name is None and len(roots) > 1:
        raise UsageError(f"{source!s} holds {len(roots)} packs. Choose one with --pack: {', '.join(roots)}.")
    matching = [key for key in roots if name in (None, key, key.rpartition("@")[0])]
    if not matching:
        raise UsageError(f"There is no pack {name}. {suggest(name or '', roots)}")
    return _checked(*roots[matching[-1]], overlays)


def open_all(source: Source, overlays: Iterable[Source] = ()) -> dict[str, Loaded]:
    """By `id@version`, in the order of their paths."""
    packs, errors, overlays = {}, [], tuple(overlays)
    for key, (root, path) in _roots(source).items():
        try:
            packs[key] = _checked(root, path, overlays)
        except UsageError as error:
            errors.append(str(error))
    if errors:
        raise UsageError("\n".join(errors))
    return packs


def _roots(source: Source) -> dict[str, tuple[Node, Path | None]]:
    if isinstance(source, Mapping | bytes):
        root = _read(source, "pack")
        return {_key(root): (root, None)}
    paths = [Path(source)]
    if paths[0].is_dir():
        paths = sorted(path for path in paths[0].rglob("*") if path.name.endswith(SUFFIXES) and path.name[0] != ".")
    if not paths:
        raise UsageError(f"{source} holds no pack. A pack's name ends in {', '.join(SUFFIXES)}.")
    roots: dict[str, tuple[Node, Path | None]] = {}
    for path in paths:
        root = _read(path, "pack")
        if (key := _key(root)) in roots:
            raise UsageError(f"{path} and {roots[key][1]} are both {key}. Give one another id or version.")
        roots[key] = root, path
    return roots


def _text(node: Node, key: str) -> str:
    return str(node.value[key].text) if isinstance(node.value, dict) and key in node.value else ""


def _key(root: Node) -> str:
    return f"{_text(root, 'id') or root.file}@{_text(root, 'version')}"


def _read(source: Source, name: str) -> Node:
    if isinstance(source, Mapping):
        return reader.from_values(dict(source), name)
    if isinstance(source, bytes):
        return reader.read(source, name)
    try:
        with open(source, "rb") as file:
            return reader.read(file.read(reader.MAX_BYTES + 1), str(source))
    except OSError as error:
        raise UsageError(f"Cannot read {source}: {error.strerror}.") from error


def _checked(root: Node, path: Path | None, overlays: Iterable[Source]) -> Loaded:
    for overlay in overlays:
        root = _overlaid(root, _read(overlay, "overlay"))
    pack, problems = shaped(root)
    loaded = Loaded(pack, root, path)
    loaded.refuse([*problems, *islice(checks.faults(pack), MAX_PROBLEMS + 1)])
    return loaded


def _overlaid(root: Node, overlay: Node) -> Node:
    for node in root, overlay:
        if not isinstance(node.value, dict):
            raise UsageError(f"{node.place}: Expected a mapping, with keys such as `policies:`.")
    merged, changes = dict(root.value), dict(overlay.value)
    if removals := changes.pop("remove", None):
        _remove(merged, removals)
    for key, new in changes.items():
        old = merged.get(key, new)
        if old is not new and isinstance(old.value, list) and isinstance(new.value, list):
            items, places = list(old.value), {_text(item, "id"): at for at, item in enumerate(old.value)}
            for item in new.value:
                at = places.pop(_text(item, "id"), len(items))
                items[at : at + 1] = [item]
            new = replace(old, value=items)
        elif key == "metadata" and isinstance(old.value, dict) and isinstance(new.value, dict):
            new = replace(old, value=old.value | new.value)
        elif new.value is None and isinstance(old.value, list):
            continue  # A bare `policies:` adds none. It must not delete them all.
        merged[key] = new
    return replace(root, value=merged)


def _remove(merged: dict[str, Node], removals: Node) -> None:
    lists = [key for key, node in merged.items() if isinstance(node.value, list)]
    if not isinstance(removals.value, dict) or not all(isinstance(ids.value, list) for ids in removals.value.values()):
        raise UsageError(f"{removals.place}: Write it like `remove: {{tools: [search]}}`.")
    for key, ids in removals.value.items():
        if key not in lists:
            raise UsageError(f"{ids.place}: The pack has no list {key}. {suggest(key, lists)}")
        known, gone = {_text(item, "id") for item in merged[key].value}, {name.text for name in ids.value}
        for name in ids.value:
            if name.text not in known:
                raise UsageError(f"{name.place}: {name.text} is not in {key}. {suggest(name.text, known)}")
        merged[key] = replace(merged[key], value=[item for item in merged[key].value if _text(item, "id") not in gone])
